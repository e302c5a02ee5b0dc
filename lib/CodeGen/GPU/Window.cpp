//===- Window.cpp - A contraction as a window on an image -----------------===//

#include "Window.h"

#include "VTC/CodeGen/Common/Footprint.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::Contraction;

std::optional<Convolution> Convolution::match(GPUEmitter &e) {
  std::optional<Contraction> c = getContraction(e);
  if (!c || !c->hasWindow || c->lhsCoords.size() < 2)
    return std::nullopt;
  unsigned last = c->lhsCoords.size() - 1;
  std::optional<WindowAxis> x = WindowAxis::match(*c, last);
  // With channels last, an implicit GEMM already has whole vectors.
  if (!x || Footprint::ofValue(c->lhs).getContiguousLength(last) == 1)
    return std::nullopt;

  Convolution conv{*c, WindowAxis::match(*c, last - 1).value_or(WindowAxis()),
                   *x};
  conv.outerDims = c->batchDims;
  for (unsigned dim : c->mDims)
    if (!llvm::is_contained(conv.y.pixelDims, dim) &&
        !llvm::is_contained(conv.x.pixelDims, dim))
      conv.outerDims.push_back(dim);
  for (unsigned dim : c->kDims)
    if (!llvm::is_contained(conv.y.tapDims, dim) &&
        !llvm::is_contained(conv.x.tapDims, dim))
      conv.channelDims.push_back(dim);
  // Channels are padded to a fragment's depth, where an implicit GEMM would
  // fill it with taps.
  if (conv.getNumTaps() == 1 || c->getSize(conv.channelDims) < 3 ||
      (getExtent(*c, c->nDims) * getExtent(*c, c->kDims)).hasSymbol())
    return std::nullopt;
  return conv;
}

int64_t Convolution::getVectorWidth() const {
  return std::gcd(x.end - x.begin,
                  16 / vtensor::getElementBytes(contraction.lhs.getType()));
}

Coords Convolution::getLoops(const Expr &outer, const Expr &row,
                             const Expr &column, const Expr &n,
                             const Expr &k) const {
  const Contraction &c = contraction;
  Coords loops(c.extents.size());
  unflattenLoops(c, outerDims, outer, loops);
  unflattenLoops(c, y.pixelDims, row, loops);
  unflattenLoops(c, x.pixelDims, column, loops);
  unflattenLoops(c, c.nDims, n, loops);
  SmallVector<unsigned> kDims = channelDims;
  kDims.append(y.tapDims);
  kDims.append(x.tapDims);
  unflattenLoops(c, kDims, k, loops);
  return loops;
}

ResultLayout Convolution::getResultLayout(vtensor::KernelOp kernel) const {
  const Contraction &c = contraction;
  int64_t filters = c.getSize(c.nDims);
  Domain flat(Coords{getExtent(c, outerDims), y.pixels, x.pixels, filters});
  Coords d = getIdentityCoords(4);
  Footprint stores = Footprint::ofStores(
      flat, kernel, flat.simplify(locateResult(d[0], d[1], d[2], d[3]).coords));
  bool isAlongX =
      stores.getContiguousLength(2) >= stores.getContiguousLength(3);
  return {isAlongX,
          std::gcd(stores.getVectorWidth(isAlongX ? 2 : 3,
                                         ResultLayout::kMaxVectorWidth),
                   isAlongX ? x.pixels : filters)};
}

TileElement Convolution::locateImage(const Expr &outer, const Expr &channel,
                                     const Expr &row,
                                     const Expr &column) const {
  TileElement place{
      substitute(contraction.lhsCoords,
                 getLoops(outer, 0, 0, 0, channel * getNumTaps())),
      {lessThan(channel, contraction.getSize(channelDims))}};
  auto set = [&](const WindowAxis &axis, const Expr &coord) {
    if (axis.imageDim)
      place.coords[*axis.imageDim] = coord;
    place.predicate.append({coord - axis.begin, lessThan(coord, axis.end)});
  };
  set(y, row);
  set(x, column);
  return place;
}

TileElement Convolution::locateResult(const Expr &outer, const Expr &row,
                                      const Expr &column, const Expr &n) const {
  return {
      substitute(contraction.resultCoords, getLoops(outer, row, column, n, 0)),
      {lessThan(row, y.pixels), lessThan(column, x.pixels),
       lessThan(n, contraction.getSize(contraction.nDims))}};
}
