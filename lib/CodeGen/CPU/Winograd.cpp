//===- Winograd.cpp - 3x3 convolutions with a quarter of the products -----===//
//
// The lanes are channels or filters throughout. A block of each operand lies in
// the order in which register tiles read it:
//
//   image    point, register tile, vector of channels, tile, lane
//   filters  point, register tile, channel, filter
//   sums     register tile of filters, tile, point, filter
//
// The transforms would spread an infinity or a NaN over its whole tile. They
// would round sums that are otherwise exact, such as counts over a mask, and
// could give a blur of zeros a sign. So results are computed again by the
// definition if they are not all finite, or if a filter is *delicate*: its taps
// are all whole numbers, or all of one sign.
//
//===----------------------------------------------------------------------===//

#include "Patch.h"
#include "Prefetch.h"
#include "VTC/CodeGen/Common/LoopNest.h"
#include "WinogradPlan.h"
#include "WinogradTransforms.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using Values = Stage::Values;
using Shared = WinogradPlan::Shared;

constexpr int64_t kTile = WinogradPlan::kTile, kSpan = WinogradPlan::kSpan;
constexpr int64_t kTaps = WinogradPlan::kTaps, kPoints = WinogradPlan::kPoints;

/// The elements from one point of a block to the next.
static int64_t getImagePitch(const WinogradPlan &plan) {
  return getSpreadPitch(roundUp(plan.blockY * plan.blockX, plan.tileRows) *
                        plan.blockChannels);
}
static int64_t getFilterPitch(const WinogradPlan &plan) {
  return getSpreadPitch(plan.blockFilters * plan.blockChannels);
}

namespace {
/// Emits the steps for one block of tiles, which is all that some need.
class WinogradEmitter {
public:
  /// `block` is a group, an image, and the block's place along `y` and `x`.
  WinogradEmitter(Stage &stage, const vtensor::Contraction &contraction,
                  const WinogradPlan &plan, ArrayRef<Expr> block);

  void transformImage(const Expr &channelBlock, Value image);
  void transformFilters(const Expr &filterBlock, const Expr &channelBlock,
                        Value filters);
  Value allocateSums();
  void multiply(const Expr &filterBlock, const Expr &channelBlock, Value image,
                Value filters, Value sums);
  void finish(const Expr &filterBlock, Value sums);

private:
  /// Counted in vectors.
  LoopBlock getBlock(const Expr &index, int64_t size,
                     const LoopGroup &loops) const {
    return LoopBlock::get(index, size / lanes.count,
                          divideCeilSigned(loops.getSize(), lanes.count));
  }
  LoopBlock getChannels(const Expr &index) const {
    return getBlock(index, plan.blockChannels, plan.channels);
  }
  LoopBlock getFilters(const Expr &index) const {
    return getBlock(index, plan.blockFilters, plan.filters);
  }
  Patch::Place getPlace(const LoopGroup &loops, const Expr &vector) const {
    return {corner, loops, vector * lanes.count, plan.y, plan.x, rows, columns};
  }

  Expr getImageOffset(const Expr &point, const Expr &tile,
                      const Expr &vector) const {
    return point * getImagePitch(plan) +
           tile.floorDiv(plan.tileRows) * plan.tileRows * plan.blockChannels +
           (vector * plan.tileRows + tile.mod(plan.tileRows)) * lanes.count;
  }
  Expr getFilterOffset(const Expr &point, const Expr &channel,
                       const Expr &vector) const {
    return point * getFilterPitch(plan) +
           getColumn(vector, channel, plan.blockChannels);
  }
  Expr getSumOffset(const Expr &point, const Expr &tile,
                    const Expr &vector) const {
    return getColumn(vector, tile * kPoints + point, paddedTiles * kPoints);
  }
  /// In panels of `height` rows that are a register tile wide.
  Expr getColumn(const Expr &vector, const Expr &row, int64_t height) const {
    return ((vector.floorDiv(plan.tileVectors) * height + row) *
                plan.tileVectors +
            vector.mod(plan.tileVectors)) *
           lanes.count;
  }

  /// Calls `body` with each tile's number and its corner in the block.
  void forEachTile(llvm::function_ref<void(Expr, Expr, Expr)> body);
  /// A register tile's share of fetching the shared operand, which comes from
  /// far away.
  Trickle fetchNextPoint(const Expr &point, Value shared, const Expr &panel,
                         const Expr &top);
  /// The same for the taps that the task transforms next, if they are packed.
  Trickle fetchNextTaps(const Expr &point, const Expr &vector,
                        const Expr &channel, const Expr &top);
  /// Zero past the last channel or filter.
  Value loadTaps(const Expr &vector, const Expr &channel, const Expr &tapY,
                 const Expr &tapX);
  /// An i1: whether one of a vector of filters is delicate in its first
  /// `numChannels`.
  Value isDelicate(const Expr &vector, int64_t numChannels);
  void convolveDirectly(const Expr &vector, const Patch &results);

  Stage &stage;
  const vtensor::Contraction &contraction;
  const WinogradPlan &plan;
  Lanes lanes;
  Type vectorType;
  LoopPoint corner;
  /// In results.
  LoopBlock rows, columns;
  Expr tilesY, tilesX;
  int64_t paddedTiles;
};
} // namespace

WinogradEmitter::WinogradEmitter(Stage &stage,
                                 const vtensor::Contraction &contraction,
                                 const WinogradPlan &plan, ArrayRef<Expr> block)
    : stage(stage), contraction(contraction), plan(plan),
      lanes(stage.getLanes(stage.getHost().getNumLanes())),
      vectorType(lanes.getType(stage.getBuilder().getF32Type())),
      corner(LoopPoint(contraction)
                 .with(plan.groups, block[0])
                 .with(plan.images, block[1])),
      rows(LoopBlock::get(block[2], plan.blockY * kTile,
                          plan.y.steps.getExtent())),
      columns(LoopBlock::get(block[3], plan.blockX * kTile,
                             plan.x.steps.getExtent())),
      tilesY(rows.countTiles(stage, kTile)),
      tilesX(columns.countTiles(stage, kTile)),
      paddedTiles(roundUp(plan.blockY * plan.blockX, plan.tileRows)) {}

void WinogradEmitter::forEachTile(
    llvm::function_ref<void(Expr, Expr, Expr)> body) {
  stage.forEach(tilesY, [&](Expr y) {
    stage.forEach(tilesX, [&](Expr x) {
      body(y * plan.blockX + x, y * kTile, x * kTile);
    });
  });
}

void WinogradEmitter::transformImage(const Expr &channelBlock, Value image) {
  Patch pixels(stage, plan.y.getSpan(rows.size), plan.x.getSpan(columns.size));
  LoopBlock channels = getChannels(channelBlock);
  stage.forEach(channels.getCount(stage), [&](Expr vector) {
    pixels.fill(plan.image, getPlace(plan.channels, channels.start + vector),
                plan.y.getSpan(tilesY * kTile));
    forEachTile([&](Expr tile, Expr top, Expr left) {
      winograd::transformPixels(
          stage,
          [&](int64_t y, int64_t x) { return pixels.load(top + y, left + x); },
          [&](int64_t y, int64_t x, Value point) {
            stage.storeAt(image, getImageOffset(y * kSpan + x, tile, vector),
                          point);
          });
    });
  });
}

Value WinogradEmitter::loadTaps(const Expr &vector, const Expr &channel,
                                const Expr &tapY, const Expr &tapX) {
  Expr filter = vector * lanes.count + lanes.getIndex();
  LoopPoint point = corner.with(plan.filters, filter)
                        .with(plan.channels, channel)
                        .with(plan.y.taps, tapY)
                        .with(plan.x.taps, tapX);
  return plan.filter.load(stage, plan.filter.getCoords(point), lanes,
                          {lessThan(filter, plan.filters.getSize()),
                           lessThan(channel, plan.channels.getSize())});
}

void WinogradEmitter::transformFilters(const Expr &filterBlock,
                                       const Expr &channelBlock,
                                       Value filters) {
  LoopBlock vectors = getFilters(filterBlock);
  LoopBlock channels = getChannels(channelBlock);
  stage.forEach(vectors.countTiles(stage, plan.tileVectors), [&](Expr panel) {
    stage.forEach(channels.getCount(stage) * lanes.count, [&](Expr channel) {
      stage.forEach(plan.tileVectors, [&](Expr column) {
        Expr vector = panel * plan.tileVectors + column;
        winograd::transformTaps(
            stage,
            [&](int64_t y, int64_t x) {
              return loadTaps(vectors.start + vector,
                              channels.start * lanes.count + channel, y, x);
            },
            [&](int64_t y, int64_t x, Value point) {
              stage.storeAt(filters,
                            getFilterOffset(y * kSpan + x, channel, vector),
                            point);
            });
      });
    });
  });
}

Value WinogradEmitter::allocateSums() {
  return stage.allocateThreadScratch(4 * paddedTiles * kPoints *
                                     plan.blockFilters);
}

Trickle WinogradEmitter::fetchNextPoint(const Expr &point, Value shared,
                                        const Expr &panel, const Expr &top) {
  if (plan.shared == Shared::Nothing)
    return {};
  int64_t rowTiles = paddedTiles / plan.tileRows;
  int64_t panels = plan.blockFilters / lanes.count / plan.tileVectors;
  int64_t pitch = plan.shared == Shared::Filters ? getFilterPitch(plan)
                                                 : getImagePitch(plan);
  Value first = stage.getPointer(shared, stage.getBuilder().getF32Type(),
                                 (point + 1) * pitch);
  return Trickle::get(stage, first, 4 * pitch - kCacheLineBytes,
                      panel * rowTiles + top.floorDiv(plan.tileRows),
                      panels * rowTiles, plan.blockChannels);
}

Trickle WinogradEmitter::fetchNextTaps(const Expr &point, const Expr &vector,
                                       const Expr &channel, const Expr &top) {
  int64_t stride = kTaps * kTaps * plan.tileVectors * lanes.count;
  int64_t size = vtensor::getElementBytes(plan.filter.tensor.getType());
  if (plan.shared == Shared::Filters ||
      plan.filter.getStride(plan.channels) != stride ||
      size * kTaps * kTaps * plan.channels.getSize() * plan.filters.getSize() <
          stage.getHost().l2Bytes / 2)
    return {};
  Value first = plan.filter.getAddress(
      stage, corner.with(plan.filters, vector * lanes.count)
                 .with(plan.channels, channel)
                 .with(plan.y.taps, 0)
                 .with(plan.x.taps, 0));
  if (!first)
    return {};
  // The end of one panel leads on to the start of the next.
  int64_t rowTiles = paddedTiles / plan.tileRows, passes = kPoints * rowTiles;
  return Trickle::get(stage, first, size * stride * plan.blockChannels,
                      passes + point * rowTiles + top.floorDiv(plan.tileRows),
                      passes, plan.blockChannels);
}

void WinogradEmitter::multiply(const Expr &filterBlock,
                               const Expr &channelBlock, Value image,
                               Value filters, Value sums) {
  Expr numVectors = getChannels(channelBlock).getCount(stage);
  auto emitTile = [&](const Expr &point, const Expr &panel, const Expr &top,
                      int64_t height) {
    Expr left = panel * plan.tileVectors;
    Coords places;
    for (int64_t i = 0; i < height; ++i)
      for (int64_t j = 0; j < plan.tileVectors; ++j)
        places.push_back(getSumOffset(point, top + i, left + j));
    Values tile = stage.ifThenElse(
        {-channelBlock},
        [&] { return Values(places.size(), stage.getFloat(vectorType, 0)); },
        [&] {
          return llvm::map_to_vector<6>(places, [&](const Expr &place) {
            return stage.loadAt(sums, place, vectorType);
          });
        });
    Trickle next = fetchNextPoint(
        point, plan.shared == Shared::Filters ? filters : image, panel, top);
    Trickle nextTaps =
        fetchNextTaps(point, getFilters(filterBlock).start + left,
                      channelBlock * plan.blockChannels, top);
    tile = codegen::foldNest(
        stage, {numVectors, lanes.count}, tile,
        [&](ArrayRef<Expr> step, ValueRange old) {
          const Expr &vector = step[0], &lane = step[1];
          for (const Trickle &trickle : {next, nextTaps})
            trickle.emitStep(stage, vector * lanes.count + lane);
          Values taps, updated;
          for (int64_t j = 0; j < plan.tileVectors; ++j)
            taps.push_back(stage.loadAt(
                filters,
                getFilterOffset(point, vector * lanes.count + lane, left + j),
                vectorType));
          for (int64_t i = 0; i < height; ++i) {
            Value pixel = stage.broadcast(
                stage.loadAt(image,
                             getImageOffset(point, top + i, vector) + lane,
                             stage.getBuilder().getF32Type()),
                lanes);
            for (Value tap : taps)
              updated.push_back(stage.create<LLVM::FMulAddOp>(
                  tap, pixel, old[updated.size()]));
          }
          return updated;
        });
    for (auto [place, sum] : llvm::zip_equal(places, tile))
      stage.storeAt(sums, place, sum);
  };

  // Register tiles run at full size on whatever the buffer holds.
  Expr numTiles = (tilesY - 1) * plan.blockX + tilesX;
  Expr panels = getFilters(filterBlock).countTiles(stage, plan.tileVectors);
  stage.forEach(kPoints, [&](Expr point) {
    stage.forEach(panels, [&](Expr panel) {
      stage.forEach(
          stage.simplify(ceilDiv(numTiles, plan.tileRows)), [&](Expr step) {
            Expr top = step * plan.tileRows;
            stage.ifThen(
                {lessThan(top + plan.getShortRows(), numTiles)},
                [&] { emitTile(point, panel, top, plan.tileRows); },
                [&] { emitTile(point, panel, top, plan.getShortRows()); });
          });
    });
  });
}

Value WinogradEmitter::isDelicate(const Expr &vector, int64_t numChannels) {
  using enum arith::CmpFPredicate;
  Value zero = stage.getFloat(vectorType, 0);
  Value exists =
      stage.emitGuard({lessThan(vector * lanes.count + lanes.getIndex(),
                                plan.filters.getSize())},
                      lanes);
  // For each filter: all taps are whole, none is negative, none is positive.
  Values facts = codegen::foldNest(
      stage, {numChannels, kTaps, kTaps}, Values(3, exists),
      [&](ArrayRef<Expr> step, ValueRange old) -> Values {
        Value taps = loadTaps(vector, step[0], step[1], step[2]);
        auto keep = [&](Value fact, arith::CmpFPredicate how, Value other) {
          return stage.create<arith::AndIOp>(
              fact, stage.create<arith::CmpFOp>(how, taps, other));
        };
        return {keep(old[0], OEQ, stage.create<math::FloorOp>(taps)),
                keep(old[1], OGE, zero), keep(old[2], OLE, zero)};
      });
  Value delicate = stage.create<arith::OrIOp>(
      facts[0], stage.create<arith::OrIOp>(facts[1], facts[2]));
  // A filter that was pruned to zeros comes out right.
  if (numChannels == plan.channels.getSize())
    delicate = stage.create<arith::XOrIOp>(
        delicate, stage.create<arith::AndIOp>(facts[1], facts[2]));
  return stage.create<vector::ReductionOp>(vector::CombiningKind::OR, delicate);
}

void WinogradEmitter::convolveDirectly(const Expr &vector,
                                       const Patch &results) {
  stage.forEach(rows.getCount(stage), [&](Expr y) {
    stage.forEach(columns.getCount(stage), [&](Expr x) {
      Values total = codegen::foldNest(
          stage, {plan.channels.getExtent(), kTaps, kTaps},
          stage.getFloat(vectorType, 0),
          [&](ArrayRef<Expr> step, ValueRange sum) -> Values {
            LoopPoint point = corner.with(plan.y.steps, rows.start + y)
                                  .with(plan.x.steps, columns.start + x)
                                  .with(plan.channels, step[0])
                                  .with(plan.y.taps, step[1])
                                  .with(plan.x.taps, step[2]);
            Value pixel = plan.image.load(stage, plan.image.getCoords(point));
            return {stage.create<LLVM::FMulAddOp>(
                loadTaps(vector, step[0], step[1], step[2]),
                stage.broadcast(pixel, lanes), sum[0])};
          });
      results.store(y, x, total[0]);
    });
  });
}

void WinogradEmitter::finish(const Expr &filterBlock, Value sums) {
  Patch results(stage, rows.size, columns.size);
  LoopBlock vectors = getFilters(filterBlock);
  // It is finite only if all its terms are.
  Value checksum = stage.allocateThreadScratch(4 * lanes.count);
  stage.forEach(vectors.getCount(stage), [&](Expr vector) {
    stage.storeAt(checksum, 0, stage.getFloat(vectorType, 0));
    forEachTile([&](Expr tile, Expr top, Expr left) {
      Value total;
      winograd::transformSums(
          stage,
          [&](int64_t y, int64_t x) {
            return stage.loadAt(sums, getSumOffset(y * kSpan + x, tile, vector),
                                vectorType);
          },
          [&](int64_t y, int64_t x, Value result) {
            results.store(top + y, left + x, result);
            total = total ? stage.create<arith::AddFOp>(total, result) : result;
          });
      stage.storeAt(checksum, 0,
                    stage.create<arith::AddFOp>(
                        total, stage.loadAt(checksum, 0, vectorType)));
    });

    Value total = stage.create<vector::ReductionOp>(
        vector::CombiningKind::ADD, stage.loadAt(checksum, 0, vectorType),
        arith::FastMathFlags::reassoc);
    Value zero = stage.create<arith::SubFOp>(total, total);
    Value isLost =
        stage.create<arith::CmpFOp>(arith::CmpFPredicate::UNO, zero, zero);
    // One channel mostly tells ordinary filters apart.
    Expr place = vectors.start + vector;
    Value delicate = isDelicate(place, /*numChannels=*/1);
    delicate = stage.branch(
        delicate,
        [&] { return Values{isDelicate(place, plan.channels.getSize())}; },
        [&] { return Values{delicate}; })[0];
    stage.branch(
        stage.create<arith::OrIOp>(isLost, delicate),
        [&] {
          convolveDirectly(place, results);
          return Values();
        },
        nullptr);
    results.drain(contraction, getPlace(plan.filters, place));
  });
}

void cpu::addWinograd(KernelBuilder &kernel,
                      const vtensor::Contraction &contraction,
                      const WinogradPlan &plan) {
  Coords tileBlocks = {plan.groups.getExtent(), plan.images.getExtent(),
                       ceilDiv(plan.y.steps.getExtent(), plan.blockY * kTile),
                       ceilDiv(plan.x.steps.getExtent(), plan.blockX * kTile)};
  int64_t channelBlocks =
      divideCeilSigned(plan.channels.getSize(), plan.blockChannels);
  int64_t filterBlocks =
      divideCeilSigned(plan.filters.getSize(), plan.blockFilters);
  int64_t imageBytes = 4 * kPoints * getImagePitch(plan);
  int64_t filterBytes = 4 * kPoints * getFilterPitch(plan);
  auto append = [](ArrayRef<Expr> list, const Expr &last) {
    Coords result(list);
    result.push_back(last);
    return result;
  };

  bool sharesFilters = plan.shared == Shared::Filters;
  // Each task of the first stage makes one block of the shared operand.
  Coords shared = sharesFilters ? Coords{plan.groups.getExtent(), filterBlocks}
                                : append(tileBlocks, channelBlocks);
  int64_t sharedBytes = sharesFilters ? filterBytes : imageBytes;
  Expr offset =
      plan.shared == Shared::Nothing
          ? 0
          : kernel.allocateSharedScratch(getProduct(shared) * sharedBytes);
  auto getShared = [&](Stage &stage, ArrayRef<Expr> at) {
    return stage.getSharedScratch(offset + linearize(at, shared) * sharedBytes);
  };

  if (sharesFilters) {
    kernel.addStage(shared, [&](Stage &stage, ArrayRef<Expr> task) {
      WinogradEmitter(stage, contraction, plan, {task[0], 0, 0, 0})
          .transformFilters(task[1], 0, getShared(stage, task));
    });
    kernel.addStage(tileBlocks, [&](Stage &stage, ArrayRef<Expr> task) {
      stage.describe(plan.str());
      WinogradEmitter emitter(stage, contraction, plan, task);
      Value image = stage.allocateThreadScratch(imageBytes);
      Value sums = emitter.allocateSums();
      emitter.transformImage(0, image);
      stage.forEach(filterBlocks, [&](Expr block) {
        emitter.multiply(block, 0, image, getShared(stage, {task[0], block}),
                         sums);
        emitter.finish(block, sums);
      });
    });
    return;
  }

  if (plan.shared == Shared::Image)
    kernel.addStage(shared, [&](Stage &stage, ArrayRef<Expr> task) {
      WinogradEmitter(stage, contraction, plan, task)
          .transformImage(task.back(), getShared(stage, task));
    });
  kernel.addStage(
      append(tileBlocks, filterBlocks), [&](Stage &stage, ArrayRef<Expr> task) {
        stage.describe(plan.str());
        WinogradEmitter emitter(stage, contraction, plan, task);
        Value filters = stage.allocateThreadScratch(filterBytes);
        Value sums = emitter.allocateSums();
        stage.forEach(channelBlocks, [&](Expr block) {
          Value image;
          if (plan.shared == Shared::Image) {
            image = getShared(stage, append(task.drop_back(), block));
          } else {
            image = stage.allocateThreadScratch(imageBytes);
            emitter.transformImage(block, image);
          }
          emitter.transformFilters(task.back(), block, filters);
          emitter.multiply(task.back(), block, image, filters, sums);
        });
        emitter.finish(task.back(), sums);
      });
}
