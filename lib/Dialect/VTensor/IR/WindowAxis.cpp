//===- WindowAxis.cpp - A direction in which a filter slides --------------===//

#include "VTC/Dialect/VTensor/IR/WindowAxis.h"

#include <cmath>

using namespace mlir;

namespace vtc::vtensor {

/// Whether the slab of `map` at `index` along `dim` is all zero fill.
static bool isZeroPadding(const IndexMap &map, unsigned dim, int64_t index) {
  Coords coords = getIdentityCoords(map.getRank());
  coords[dim] = index;
  std::optional<IndexMap> slab =
      IndexMap::get(map.getDomain(), coords).then(map);
  return slab && llvm::all_of(slab->getPieces(), [](const Piece &piece) {
           return piece.kind == Piece::Kind::Fill &&
                  std::visit(
                      [](auto fill) {
                        return fill == 0 && !std::signbit(fill);
                      },
                      piece.fill);
         });
}

std::optional<WindowAxis> WindowAxis::match(const Contraction &conv,
                                            unsigned dim) {
  const Expr &coord = conv.lhsCoords[dim];
  int64_t extent = cast<ShapedType>(conv.lhs.getType()).getDimSize(dim);
  if (coord.getConstantTerm() != 0 || ShapedType::isDynamic(extent))
    return std::nullopt;
  WindowAxis axis;
  axis.imageDim = dim;
  for (const Term &term : coord.getTerms()) {
    if (term.atom.getKind() != Atom::Kind::Dim || term.coefficient < 0)
      return std::nullopt;
    unsigned loop = term.atom.getPosition();
    if (conv.loops.getExtents()[loop].hasSymbol())
      return std::nullopt;
    if (conv.extents[loop] == 1)
      continue;
    auto usesLoop = [&](const Expr &expr) { return expr.dependsOn(loop); };
    if (llvm::count_if(conv.lhsCoords, usesLoop) != 1)
      return std::nullopt;
    if (llvm::is_contained(conv.mDims, loop) && axis.pixelDims.empty()) {
      axis.pixelDims = {loop};
      axis.pixels = conv.extents[loop];
      axis.stride = term.coefficient;
    } else if (llvm::is_contained(conv.kDims, loop) && axis.tapDims.empty()) {
      axis.tapDims = {loop};
      axis.taps = conv.extents[loop];
      axis.dilation = term.coefficient;
    } else {
      return std::nullopt;
    }
  }
  if (axis.pixelDims.empty())
    return std::nullopt;

  // A patch starts at an aligned place before the padding. Bounds at the edge
  // of the padding keep whole vectors on one side; the view's own would not.
  IndexMap map = composeViews(conv.lhs).map;
  int64_t reach = axis.getReach(1);
  axis.end = extent;
  while (axis.begin < std::min(reach, extent - 1) &&
         isZeroPadding(map, dim, axis.begin))
    ++axis.begin;
  while (axis.end > std::max(extent - reach, axis.begin + 1) &&
         isZeroPadding(map, dim, axis.end - 1))
    --axis.end;
  return axis;
}

} // namespace vtc::vtensor
