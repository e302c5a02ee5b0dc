//===- ChannelsLastDepthwise.cpp - Depthwise across channels --------------===//
//
// Where the channels of a pixel lie together, neighbouring threads take
// neighbouring channels, so every access is whole lines however small or odd
// the planes are. A thread loads the pixels under a patch of results straight
// into registers, once each. Only the filter passes through shared memory,
// since its channels usually lie apart.
//
//===----------------------------------------------------------------------===//

#include "Product.h"
#include "VTC/CodeGen/Common/LoopNest.h"
#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"
#include "VTC/IndexMap/Access.h"
#include "WarpTile.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::Contraction;
using Values = IndexEmitter::Values;

constexpr int64_t kThreads = 128;
/// Those of a block. Few, so that many pixels share the work on the filter.
constexpr int64_t kChannels = 32;
constexpr int64_t kMaxUnrolledTaps = 25, kMaxTaps = 256;

namespace {
class ChannelsLastDepthwise {
public:
  ChannelsLastDepthwise(GPUEmitter &e, const Contraction &conv)
      : e(e), conv(conv), taps(conv.getSize(conv.kDims)) {}

  LogicalResult match();
  void emit();

private:
  void choosePatch();
  Expr getPatchCount(unsigned loop) const {
    return ceilDiv(getExtent(conv, loop), patch[loop]);
  }
  Value stageFilter(Coords loops);
  Values loadPixel(ArrayRef<Expr> loops);
  /// The loops of each result of the patch that starts at `first`.
  std::vector<Coords> getPatchLoops(ArrayRef<Expr> first) const;

  GPUEmitter &e;
  const Contraction &conv;
  int64_t taps;
  unsigned channel = 0;
  /// The loops of the pixels, and the others that the filter may depend on.
  SmallVector<unsigned> pixelLoops, outerLoops;
  Lanes lanes;
  /// A thread's results along each loop.
  SmallVector<int64_t> patch;
};
} // namespace

LogicalResult ChannelsLastDepthwise::match() {
  auto isLong = [&](unsigned loop) { return getExtent(conv, loop) != 1; };
  pixelLoops = llvm::filter_to_vector<12>(conv.mDims, isLong);
  auto isTap = [&](unsigned loop) {
    return !isLong(loop) ||
           llvm::any_of(conv.lhsCoords, [&](const Expr &coord) {
             return coord.dependsOn(loop) && !coord.asDim();
           });
  };
  if (!conv.hasWindow || pixelLoops.empty() || conv.batchDims.empty() ||
      getExtent(conv, conv.kDims).hasSymbol() || taps > kMaxTaps ||
      !llvm::all_of(conv.kDims, isTap))
    return failure();

  Footprint image = Footprint::ofValue(conv.loops, conv.lhs, conv.lhsCoords);
  auto getDistance = [&](unsigned loop) {
    int64_t distance = 0;
    for (const BufferAccess &access : image.getAccesses()) {
      // A channel shuffle stays on one plane for a while, and then jumps.
      Run run = getRun(pinSymbols(conv.loops), pinSymbols(access.offset), loop);
      if (run.length == 1 || run.stride == 0)
        return INT64_MAX;
      distance = std::max(distance, std::abs(run.stride));
    }
    return distance ? distance : INT64_MAX;
  };
  channel = *llvm::min_element(conv.batchDims, [&](unsigned a, unsigned b) {
    return getDistance(a) < getDistance(b);
  });
  if (getDistance(channel) != 1 || getDistance(pixelLoops.back()) == 1)
    return failure();
  for (unsigned loop : llvm::concat<const unsigned>(conv.batchDims, conv.nDims))
    if (loop != channel)
      outerLoops.push_back(loop);
  lanes = e.getLanes(std::gcd(image.getVectorWidth(channel, 4),
                              getKnownDivisor(getExtent(conv, channel))));
  choosePatch();
  return success();
}

/// A large patch loads less, but leaves fewer threads to fill the card.
void ChannelsLastDepthwise::choosePatch() {
  int64_t vectors = conv.getSize(conv.batchDims) * conv.getSize(conv.nDims) *
                    conv.getSize(pixelLoops) / lanes.count;
  int64_t share = vectors / (2 * kThreads * e.getGPU().multiprocessors);
  patch.assign(conv.extents.size(), 1);
  patch[pixelLoops.back()] = share >= 4 ? 4 : 2;
  // Two rows of a larger window would not fit in registers.
  if (pixelLoops.size() > 1 && share >= 8 && taps <= 9)
    patch[pixelLoops.end()[-2]] = 2;
}

std::vector<Coords>
ChannelsLastDepthwise::getPatchLoops(ArrayRef<Expr> first) const {
  std::vector<Coords> points;
  for (int64_t index : llvm::seq(ShapedType::getNumElements(patch))) {
    Coords &point = points.emplace_back(delinearize(index, patch));
    for (auto [coord, start] : llvm::zip_equal(point, first))
      coord = coord + start;
  }
  return points;
}

/// Copies the taps of the channels from that of `loops` on, as f32. An odd
/// stride between channels keeps their readers in different banks.
Value ChannelsLastDepthwise::stageFilter(Coords loops) {
  int64_t stride = taps | 1;
  Value filter = e.allocateShared(kChannels * stride * 4);
  Expr firstChannel = loops[channel];
  foldNest(
      e, ceilDiv(kChannels * stride, kThreads), {},
      [&](ArrayRef<Expr> step, ValueRange) {
        Expr item = step.front() * kThreads + e.getThread();
        loops[channel] = firstChannel + item.floorDiv(stride);
        unflattenLoops(conv, conv.kDims, item.mod(stride), loops);
        Guard isInBlock = {lessThan(item, kChannels * stride)};
        Value weight =
            e.evaluate(conv.rhs, substitute(conv.rhsCoords, loops), {},
                       {isInBlock.front(), lessThan(item.mod(stride), taps),
                        lessThan(loops[channel], getExtent(conv, channel))});
        e.ifThen(isInBlock, [&] {
          e.storeAt(filter, item, unpackToF32(e, weight).front());
        });
        return Values();
      },
      /*unrollLimit=*/8);
  e.barrier();
  return filter;
}

/// The predicate depends on the pixel alone, so that the emitter loads it once
/// for all the windows that it lies in.
Values ChannelsLastDepthwise::loadPixel(ArrayRef<Expr> loops) {
  Coords coords = substitute(conv.lhsCoords, loops);
  Domain shape = vtensor::getDomain(conv.lhs);
  Guard inImage;
  for (auto [coord, extent] : llvm::zip_equal(coords, shape.getExtents()))
    inImage.append({coord, lessThan(coord, extent)});
  return unpackToF32(e, e.evaluate(conv.lhs, coords, lanes, inImage));
}

void ChannelsLastDepthwise::emit() {
  int64_t channelThreads = kChannels / lanes.count;
  int64_t patchesPerBlock = kThreads / channelThreads;
  Coords patches = llvm::map_to_vector<4>(
      pixelLoops, [&](unsigned loop) { return getPatchCount(loop); });
  Coords block = e.launch({getExtent(conv, outerLoops),
                           ceilDiv(getProduct(patches), patchesPerBlock),
                           ceilDiv(getExtent(conv, channel), kChannels)},
                          kThreads);
  e.budgetRegisters(168);
  e.describe(llvm::formatv("patch {0}, lanes {1}",
                           ShapedType::getNumElements(patch), lanes.count));
  Coords loops(conv.extents.size());
  unflattenLoops(conv, outerLoops, block[0], loops);
  loops[channel] = block[2] * kChannels;
  Value filter = stageFilter(loops);

  Expr myChannel = e.getThread().mod(channelThreads) * lanes.count;
  Expr myPatch =
      block[1] * patchesPerBlock + e.getThread().floorDiv(channelThreads);
  Guard hasWork = {
      lessThan(myPatch, getProduct(patches)),
      lessThan(loops[channel] + myChannel, getExtent(conv, channel))};
  loops[channel] = loops[channel] + myChannel + lanes.getIndex();
  Type f32 = e.getBuilder().getF32Type();
  e.ifThen(hasWork, [&] {
    for (auto [loop, index] :
         llvm::zip_equal(pixelLoops, bindPoint(e, myPatch, patches)))
      loops[loop] = index * patch[loop];
    std::vector<Coords> points = getPatchLoops(loops);
    Coords window = llvm::map_to_vector<4>(
        conv.kDims, [&](unsigned loop) { return getExtent(conv, loop); });

    auto addTap = [&](ArrayRef<Expr> tap, ValueRange before) {
      Values weights, sums;
      for (int64_t lane = 0; lane < lanes.count; ++lane)
        weights.push_back(e.loadAt(
            filter, (myChannel + lane) * (taps | 1) + linearize(tap, window),
            f32));
      for (Coords point : points) {
        for (auto [loop, index] : llvm::zip_equal(conv.kDims, tap))
          point[loop] = index;
        Values pixel = loadPixel(point);
        for (auto [x, weight] : llvm::zip_equal(pixel, weights))
          sums.push_back(e.create<LLVM::FMAOp>(x, weight, before[sums.size()]));
      }
      return sums;
    };
    Values sums = foldNest(
        e, window, Values(points.size() * lanes.count, e.getFloat(f32, 0)),
        addTap, kMaxUnrolledTaps);

    for (auto [index, point] : llvm::enumerate(points)) {
      Guard exists;
      for (unsigned loop : pixelLoops)
        exists.push_back(lessThan(point[loop], getExtent(conv, loop)));
      ArrayRef<Value> own =
          ArrayRef(sums).slice(index * lanes.count, lanes.count);
      e.store(substitute(conv.resultCoords, point), lanes, exists,
              lanes.isScalar()
                  ? own.front()
                  : e.create<vector::FromElementsOp>(lanes.getType(f32), own));
    }
  });
}

LogicalResult codegen::emitChannelsLastDepthwise(GPUEmitter &e) {
  std::optional<Contraction> conv = getContraction(e);
  if (!conv || vtensor::getInlinedProduct(e.getKernel()))
    return failure();
  ChannelsLastDepthwise schedule(e, *conv);
  if (failed(schedule.match()))
    return failure();
  schedule.emit();
  return success();
}
