//===- Expansion.cpp - A pointwise convolution inside a depthwise ---------===//

#include "VTC/Dialect/VTensor/IR/Expansion.h"

using namespace mlir;

namespace vtc::vtensor {

/// A thread holds a vector of each narrow channel in registers.
static constexpr int64_t kMaxDepth = 40;
static constexpr int64_t kMaxTaps = 5;

/// Whether `conv` mixes few channels of an image that is contiguous in rows.
static bool isThinPointwise(const Contraction &conv) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(conv.op->getResult(0).getType()).getShape();
  if (conv.loops.isEmpty() || shape.size() != 4 ||
      shape[1] % Expansion::kChannels != 0 ||
      shape[3] % Expansion::kPixels != 0 ||
      conv.resultCoords != getIdentityCoords(4) ||
      !llvm::equal(conv.nDims, ArrayRef(1u)) ||
      conv.getSize(conv.batchDims) != 1 || conv.getSize(conv.kDims) > kMaxDepth)
    return false;
  BoundMap origin = composeViews(conv.lhs);
  Coords image = conv.loops.simplify(conv.lhsCoords);
  std::optional<ArrayRef<Expr>> coords = origin.map.getSingleCoords();
  return coords && !coords->empty() && image.size() == 4 &&
         image.back() == Expr::dim(3) && !dependsOn(image[1], 2) &&
         getDomain(conv.lhs).getExtents()[1] == conv.getSize(conv.kDims) &&
         coords->back() == Expr::dim(3);
}

Matched<Expansion> Expansion::match(const Contraction &pointwise,
                                    const Contraction &depthwise) {
  BoundMap image = composeViews(depthwise.lhs);
  unsigned rank = image.map.getRank();
  ArrayRef<Piece> pieces = image.map.getPieces();
  auto isZero = [](const Piece &piece) {
    return std::visit([](auto fill) { return fill == 0; }, piece.fill);
  };
  if (!pointwise.loops.getStaticShape() || !depthwise.loops.getStaticShape())
    return Obstacle{"a size is symbolic"};
  if (!isThinPointwise(pointwise))
    return Obstacle{
        "it does not turn at most 40 channels into a multiple of 16, "
        "pixel by pixel, in rows that are multiples of 4"};
  if (rank < 4 || image.sources.size() != 1 || !image.lookups.empty() ||
      !pieces.front().isSource() ||
      llvm::count_if(pieces, std::mem_fn(&Piece::isSource)) != 1 ||
      !llvm::all_of(llvm::drop_begin(pieces), isZero) ||
      getDomain(image.sources.front()) != getDomain(pointwise.op->getResult(0)))
    return Obstacle{"the image is read through more than a zero padding"};

  // Both windows are square, and the depthwise one has a single channel.
  int64_t size = depthwise.getSize(depthwise.kDims);
  int64_t taps = depthwise.extents[depthwise.kDims.back()];
  std::optional<unsigned> row = depthwise.resultCoords.size() > 1
                                    ? depthwise.resultCoords.end()[-2].asDim()
                                    : std::nullopt;
  int64_t stride = row ? depthwise.lhsCoords[rank - 2].getCoefficient(*row) : 0;
  if (taps < 2 || taps > kMaxTaps || size != taps * taps || stride < 1 ||
      stride > 2 || depthwise.getSize(depthwise.nDims) != 1 ||
      depthwise.getSize(depthwise.batchDims) != pointwise.extents[1])
    return Obstacle{"the filter is not one square of 2 to 5 taps for each "
                    "channel, with a stride of 1 or 2"};

  Coords loops = pieces.front().coords;
  llvm::append_range(
      loops, delinearize(Expr::dim(rank),
                         ArrayRef(pointwise.extents).drop_front(loops.size())));
  Domain domain = image.map.getDomain();
  int64_t depth = pointwise.getSize(pointwise.kDims);
  domain.addDim(depth);
  Coords weightCoords = domain.simplify(substitute(pointwise.rhsCoords, loops));
  if (dependsOn(weightCoords, rank - 1) || dependsOn(weightCoords, rank - 2) ||
      loops[3].getCoefficient(rank - 1) != 1)
    return Obstacle{"the image is read through more than a zero padding"};
  return Expansion{
      pointwise,    domain.simplify(substitute(pointwise.lhsCoords, loops)),
      weightCoords, depth,
      stride,       taps};
}

bool Expansion::isWorthwhile(int64_t epilogueCost) const {
  // For each cycle of a whole A100.
  constexpr double kOperations = 108 * 64, kL2Bytes = 108 * 32;
  constexpr double kLaunchCycles = 4000;
  int64_t rows = countRows(stride, taps);
  double halo = double((rows - 1) * stride + taps) / double(rows * stride);
  double work = double(depth) * halo + double(epilogueCost) * (halo - 1);
  // In elements, for each of the wide image: two, against the repeated loads.
  double saved = 2 + double(depth) / double(pointwise.extents[1]) -
                 double(depth) * halo / kChannels;
  double bytes = saved * double(getElementBytes(pointwise.lhs.getType()));
  auto elements =
      double(ShapedType::getNumElements(getShape(pointwise.op->getResult(0))));
  return elements * (work / kOperations - bytes / kL2Bytes) < kLaunchCycles;
}

} // namespace vtc::vtensor
