//===- Separable.cpp - A depthwise convolution in a pointwise -------------===//

#include "VTC/Dialect/VTensor/IR/Separable.h"

using namespace mlir;

namespace vtc::vtensor {

/// These bound the unrolled window, and the patch in shared memory.
static constexpr int64_t kMaxReach = 7, kMaxStride = 2;

static std::optional<WindowAxis> matchShortAxis(const Contraction &conv,
                                                unsigned fromEnd) {
  unsigned rank = conv.lhsCoords.size();
  std::optional<WindowAxis> axis =
      rank > fromEnd ? WindowAxis::match(conv, rank - fromEnd) : std::nullopt;
  if (!axis || axis->taps < 2 || axis->getReach(1) > kMaxReach ||
      axis->stride > kMaxStride)
    return std::nullopt;
  return axis;
}

Matched<Separable> Separable::match(const Contraction &depthwise,
                                    const Contraction &pointwise) {
  auto isSymbolic = [](const Contraction &conv, ArrayRef<unsigned> dims) {
    return llvm::any_of(dims, [&](unsigned dim) {
      return conv.loops.getExtents()[dim].hasSymbol();
    });
  };
  if (depthwise.loops.isEmpty() || pointwise.loops.isEmpty())
    return Obstacle{"a tensor is empty"};
  if (isSymbolic(pointwise, pointwise.kDims) ||
      isSymbolic(pointwise, pointwise.nDims) ||
      isSymbolic(depthwise, depthwise.kDims))
    return Obstacle{"the number of channels or of taps is symbolic"};
  std::optional<WindowAxis> y = matchShortAxis(depthwise, 2),
                            x = matchShortAxis(depthwise, 1);
  if (!y || !x || y->taps * x->taps != depthwise.getSize(depthwise.kDims))
    return Obstacle{"the window is not 2 to 7 pixels along two static axes, "
                    "with a stride of 1 or 2"};

  ProductReads reads(depthwise, pointwise.loops);
  reads.addValue(pointwise.lhs, pointwise.lhsCoords);
  std::optional<Coords> element = reads.getElement();
  if (!element || reads.readsProduct(pointwise.rhs))
    return Obstacle{"it is read through a lookup, in pieces or at two places"};

  Coords loops = getLoopsAt(depthwise, *element);
  auto findLoop = [&](const WindowAxis &axis) -> std::optional<unsigned> {
    std::optional<unsigned> loop = loops[axis.pixelDims.front()].asDim();
    auto usesLoop = [&](const Expr &coord) { return coord.dependsOn(*loop); };
    if (!loop || !llvm::is_contained(pointwise.mDims, *loop) ||
        pointwise.loops.getExtents()[*loop] != axis.pixels ||
        llvm::count_if(loops, usesLoop) != 1)
      return std::nullopt;
    return loop;
  };
  std::optional<unsigned> rowLoop = findLoop(*y), columnLoop = findLoop(*x);
  if (!rowLoop || !columnLoop)
    return Obstacle{"its reader does not take its pixels one by one"};
  return Separable{*y, *x, loops, *rowLoop, *columnLoop};
}

} // namespace vtc::vtensor
