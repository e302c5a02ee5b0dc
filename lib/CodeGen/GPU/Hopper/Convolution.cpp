//===- Convolution.cpp - Channels-first convolutions with wgmma -----------===//
//
// As in `halo`, a block stages a patch of the image, and each tap reads it at
// an offset. `wgmma` cannot read shared memory that way, so the pixels are A,
// in registers. The filters are B, and come by the copy engine just as they are
// stored: k counts channels, then rows and columns of the window.
//
//===----------------------------------------------------------------------===//

#include "../Window.h"
#include "Epilogue.h"
#include "TileLoop.h"
#include "VTC/Hardware/WarpgroupTiles.h"

#include "llvm/Support/FormatVariadic.h"

#include <map>
#include <set>

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using hardware::PatchTiling;
using Values = IndexEmitter::Values;

namespace {
/// In elements.
struct Patch {
  /// From a pixel of the result to what `k` multiplies there.
  Expr getOffset(const Convolution &conv, const Expr &k) const {
    Coords tap = delinearize(k, Coords{INT32_MAX, conv.y.taps, conv.x.taps});
    return tap[0] * planeStride + tap[1] * (conv.y.dilation * width) +
           tap[2] * conv.x.dilation;
  }

  int64_t height, width, planeStride;
};

class WarpgroupConvolution {
public:
  WarpgroupConvolution(GPUEmitter &e, const Convolution &conv,
                       const PatchTiling &tiling);

  LogicalResult emit();

private:
  int64_t countConflicts(const Patch &candidate) const;
  Patch choosePatch() const;
  TileLoader getFilterLoader() const;
  /// `point` is in the grid of images, rows, columns and filters.
  void fill(const Ring &ring, Value cursor, ArrayRef<Expr> point,
            const Expr &step, const TileLoader &loader);
  Values multiply(const Expr &stage, const Expr &group, Values sums);

  GPUEmitter &e;
  const Convolution &conv;
  const vtensor::Contraction &c;
  PatchTiling tiling;
  Type element;
  int64_t elementBytes;
  WarpgroupCore core;
  /// Of one step. Two fragments' worth make the copy engine's rows longer.
  int64_t channels;
  Patch patch;
  SharedTile image;
  PanelTile filters;
};
} // namespace

WarpgroupConvolution::WarpgroupConvolution(GPUEmitter &e,
                                           const Convolution &conv,
                                           const PatchTiling &tiling)
    : e(e), conv(conv), c(conv.contraction), tiling(tiling),
      element(getElementTypeOrSelf(c.lhs)),
      elementBytes(vtensor::getElementBytes(element)), core(e, element),
      channels(core.getK() *
               (c.getSize(conv.channelDims) % (2 * core.getK()) ? 1 : 2)),
      patch(choosePatch()) {}

//===----------------------------------------------------------------------===//
// Layout
//===----------------------------------------------------------------------===//

/// A load for a fragment takes eight pixels of a row at four values of k.
int64_t WarpgroupConvolution::countConflicts(const Patch &candidate) const {
  constexpr int64_t kBanks = 32, kWordBytes = 4;
  int64_t spacing = kWordBytes / elementBytes, conflicts = 0;
  for (int64_t first = 0; first < core.getK() * conv.getNumTaps(); ++first) {
    if (first % (4 * spacing) >= spacing)
      continue;
    std::map<int64_t, std::set<int64_t>> wordsByBank;
    for (int64_t k = first; k < first + 4 * spacing; k += spacing) {
      int64_t start =
          candidate.getOffset(conv, k).getConstantTerm() + conv.getLead();
      for (int64_t x = start; x < start + 8; ++x)
        wordsByBank[x / spacing % kBanks].insert(x / spacing);
    }
    conflicts += llvm::any_of(
        wordsByBank, [](const auto &bank) { return bank.second.size() > 1; });
  }
  return conflicts;
}

/// The least padding of rows and planes that gives the fewest conflicts.
Patch WarpgroupConvolution::choosePatch() const {
  int64_t vector = 16 / elementBytes;
  int64_t height = conv.y.getReach(tiling.getHeight());
  int64_t least =
      llvm::alignTo(conv.getLead() + conv.x.getReach(tiling.width), vector);
  Patch best{};
  int64_t fewest = INT64_MAX;
  for (int64_t width = least; width <= least + 2 * vector; width += vector) {
    for (int64_t padding = 0; padding < 8 * vector && fewest;
         padding += vector) {
      Patch candidate{height, width, height * width + padding};
      if (int64_t conflicts = countConflicts(candidate); conflicts < fewest)
        std::tie(best, fewest) = std::pair(candidate, conflicts);
    }
  }
  return best;
}

TileLoader WarpgroupConvolution::getFilterLoader() const {
  Coords d = getIdentityCoords(3);
  return {c.rhs,
          {Domain(Coords{getExtent(c, conv.outerDims), getExtent(c, c.nDims),
                         getExtent(c, c.kDims)}),
           substitute(c.rhsCoords, conv.getLoops(d[0], 0, 0, d[1], d[2]))},
          channels * conv.getNumTaps()};
}

//===----------------------------------------------------------------------===//
// Emission
//===----------------------------------------------------------------------===//

void WarpgroupConvolution::fill(const Ring &ring, Value cursor,
                                ArrayRef<Expr> point, const Expr &step,
                                const TileLoader &loader) {
  Expr channel = step * channels;
  auto locate = [&](Expr plane, Expr offset) {
    return conv.locateImage(
        point[0], channel + plane,
        point[1] * tiling.getHeight() + offset.floorDiv(patch.width),
        point[2] * tiling.width + offset.mod(patch.width) - conv.getLead());
  };
  Coords origin = {point[0], point[3] * tiling.filters,
                   channel * conv.getNumTaps()};
  ring.fill(cursor, {{loader, filters, origin}}, [&](const Expr &stage) {
    TileCopy::start(e, image.getStage(e, stage), c.lhs, locate,
                    patch.height * patch.width)
        .finish(e);
  });
}

Values WarpgroupConvolution::multiply(const Expr &stage, const Expr &group,
                                      Values sums) {
  Value pixels = image.getStage(e, stage).base;
  PanelTile weights = filters.getStage(e, stage);
  Expr firstRow = group * WarpgroupCore::kM + e.getWarp() * TensorCore::kM;
  // The fragments of as many channels as one is deep are held at a time.
  int64_t taps = conv.getNumTaps(), depth = core.getK();
  for (int64_t first = 0; first < channels * taps; first += depth * taps) {
    SmallVector<Fragment> fragments;
    for (int64_t k = first; k < first + depth * taps; k += depth)
      fragments.push_back(TensorCore(e, element).gatherA([&](Expr i, Expr j) {
        Expr m = firstRow + i;
        return e.loadAt(pixels,
                        m.floorDiv(tiling.width) * patch.width +
                            m.mod(tiling.width) + conv.getLead() +
                            patch.getOffset(conv, j + k),
                        element);
      }));
    sums = core.begin(sums, fragments);
    for (auto [index, fragment] : llvm::enumerate(fragments))
      sums = core.multiplyAdd(
          fragment,
          MatrixDescriptor::get(e, weights, Major::K, 0,
                                first + int64_t(index) * depth),
          sums);
    core.commit();
    sums = core.wait(0, sums);
  }
  return sums;
}

LogicalResult WarpgroupConvolution::emit() {
  constexpr int64_t kMaxStages = 6, kSlackBytes = 2048;
  TileLoader loader = getFilterLoader();
  int64_t depth = channels * conv.getNumTaps();
  int64_t stages =
      std::min((e.getGPU().sharedMemoryBytes - kSlackBytes -
                tiling.groups * hardware::WarpgroupTiling::kEpilogueBytes) /
                   ((tiling.filters * depth + channels * patch.planeStride) *
                    elementBytes),
               kMaxStages);
  if (!loader.usesCopyEngine() || stages < 2)
    return failure();
  if (element.isF32())
    loader.roundToTF32();

  Roles roles{tiling.groups, /*producerCopies=*/true};
  TileLoop tiles(e,
                 {getExtent(c, conv.outerDims),
                  ceilDiv(conv.y.pixels, tiling.getHeight()),
                  ceilDiv(conv.x.pixels, tiling.width),
                  ceilDiv(getExtent(c, c.nDims), tiling.filters)},
                 roles);
  e.describe(llvm::formatv("tile {0}x{1}x{2}x{3}, stages {4}",
                           tiling.getHeight(), tiling.width, tiling.filters,
                           channels, stages));
  filters = PanelTile::allocate(e, element, tiling.filters, depth, stages);
  image = SharedTile::allocate(e, element, channels, patch.planeStride, stages,
                               /*swizzleBytes=*/0);
  Epilogue epilogue(e, conv.getResultLayout(e.getKernel()), tiling.groups,
                    tiling.filters);
  Ring ring(e, roles, stages, &loader, Ring::Copies::Any);
  Expr steps = ceilDiv(c.getSize(conv.channelDims), channels);

  auto produce = [&](ArrayRef<Expr> point, Expr, Value start) {
    return e
        .fold(steps, start,
              [&](Expr step, ValueRange cursor) -> Values {
                fill(ring, cursor.front(), point, step, loader);
                return {ring.advance(cursor.front())};
              })
        .front();
  };
  auto consume = [&](const Expr &group, ArrayRef<Expr> point, const Expr &round,
                     Value cursor) {
    Values state(tiling.filters / TensorCore::kN,
                 TensorCore(e, element).getZeroAccumulator());
    state.push_back(cursor);
    state = e.fold(steps, state, [&](Expr, ValueRange values) {
      Values next =
          multiply(ring.acquire(values.back()), group, values.drop_back());
      ring.release(values.back());
      next.push_back(ring.advance(values.back()));
      return next;
    });
    auto locate = [&](Expr row, Expr column) {
      Expr m = group * WarpgroupCore::kM + row;
      return conv.locateResult(
          point[0], point[1] * tiling.getHeight() + m.floorDiv(tiling.width),
          point[2] * tiling.width + m.mod(tiling.width),
          point[3] * tiling.filters + column);
    };
    cursor = state.pop_back_val();
    epilogue.store(group,
                   {state, round, [](Expr row) { return row; }, locate, {}});
    return cursor;
  };
  roles.emit(
      e, [&] { tiles.forEach(ring, produce); },
      [&](Expr group) {
        tiles.forEach(ring, std::bind_front(consume, group));
        epilogue.finish();
      });
  return success();
}

LogicalResult codegen::emitWarpgroupConvolution(GPUEmitter &e) {
  if (e.getGPU().computeCapability != 90)
    return failure();
  std::optional<Convolution> conv = Convolution::match(e);
  if (!conv || conv->x.stride != 1 || conv->y.stride != 1)
    return failure();
  const vtensor::Contraction &c = conv->contraction;
  std::optional<PatchTiling> tiling = PatchTiling::get(
      {c.getSize(conv->outerDims), conv->y.pixels, conv->x.pixels,
       c.getSize(conv->channelDims), c.getSize(c.nDims), conv->getNumTaps(),
       vtensor::getElementBytes(c.lhs.getType()), e.getGPU().multiprocessors});
  if (!tiling || !canUseTensorCores(e.getGPU(), getElementTypeOrSelf(c.lhs),
                                    c.getSize(c.kDims)))
    return failure();
  return WarpgroupConvolution(e, *conv, *tiling).emit();
}
