//===- RowProduct.cpp - A product before a norm or a softmax --------------===//

#include "VTC/Dialect/VTensor/IR/RowProduct.h"

using namespace mlir;

namespace vtc::vtensor {

/// A tensor core's fragment, and the columns that a block's warps can hold.
static constexpr int64_t kMinRows = 16, kMinWidth = 8, kMaxColumns = 512;

static Contraction restate(const Contraction &product,
                           const Reduction &reduction, ArrayRef<Expr> element) {
  Contraction result{product.op, product.lhs, product.rhs};
  result.hasWindow = product.hasWindow;
  result.loops = getLoops(reduction.op);
  result.resultCoords = getIdentityCoords(result.loops.getRank());
  Coords loops = getLoopsAt(product, element);
  for (unsigned dim : product.kDims) {
    result.kDims.push_back(result.loops.getRank());
    loops[dim] = result.loops.addDim(product.loops.getExtents()[dim]);
  }
  result.extents = Symbols::of(product.op).estimate(result.loops);
  result.lhsCoords =
      result.loops.simplify(substitute(product.lhsCoords, loops));
  result.rhsCoords =
      result.loops.simplify(substitute(product.rhsCoords, loops));
  result.nDims = reduction.reductionDims;
  for (unsigned dim : reduction.parallelDims)
    (dependsOn(result.rhsCoords, dim) ? result.batchDims : result.mDims)
        .push_back(dim);
  return result;
}

Matched<RowProduct> RowProduct::match(const Contraction &product,
                                      const Reduction &reduction,
                                      const ProductReads &reads) {
  Domain loops = getLoops(reduction.op);
  if (product.loops.isEmpty() || loops.isEmpty())
    return Obstacle{"a tensor is empty"};
  std::optional<Coords> element = reads.getElement();
  if (!element)
    return Obstacle{"it is read through a lookup, in pieces or at two places"};
  if (getVolume(loops) != getVolume(getDomain(product.op->getResult(0))) ||
      IndexMap::get(loops, *element).isInjective() != Answer::Yes)
    return Obstacle{"the reduction does not read each element once"};

  Contraction restated = restate(product, reduction, *element);
  int64_t rows = restated.getSize(restated.mDims);
  int64_t columns = restated.getSize(restated.nDims);
  if (rows != product.getSize(product.mDims) ||
      llvm::any_of(restated.nDims, [&](unsigned dim) {
        return dependsOn(restated.lhsCoords, dim);
      }))
    return Obstacle{"the reduction does not run along its rows"};
  if (rows < kMinRows)
    return Obstacle{"it has fewer than 16 rows"};
  if (columns < kMinWidth || columns > kMaxColumns ||
      llvm::any_of(restated.nDims, [&](unsigned dim) {
        return loops.getExtents()[dim].hasSymbol();
      }))
    return Obstacle{"a row does not have a static length of 8 to 512"};
  if (restated.getSize(restated.kDims) < kMinWidth)
    return Obstacle{"its sums have fewer than 8 terms"};
  return RowProduct{restated};
}

std::optional<RowProduct> RowProduct::match(KernelOp kernel) {
  std::optional<Contraction> product = getInlinedProduct(kernel);
  if (!product || kernel.getKind() != KernelKind::Reduction)
    return std::nullopt;
  auto anchors = llvm::filter_to_vector(
      kernel.getOps<linalg::GenericOp>(),
      [](Operation *op) { return getAnchorKind(op).has_value(); });
  std::optional<Reduction> first =
      anchors.empty() ? std::nullopt : Reduction::match(anchors.front());
  if (!first)
    return std::nullopt;

  Domain loops = getLoops(first->op);
  Coords point = getIdentityCoords(loops.getRank());
  ProductReads reads(*product, loops);
  for (linalg::GenericOp anchor : anchors) {
    if (getLoops(anchor) != loops)
      return std::nullopt;
    reads.addInputs(anchor, point);
  }
  for (StoreOp store : kernel.getOps<StoreOp>()) {
    auto readsProduct = [&](Value tensor) {
      return reads.readsProduct(tensor);
    };
    if (llvm::any_of(store.getLookups(), readsProduct))
      return std::nullopt;
    if (getDomain(store.getValue()) == loops)
      reads.addValue(store.getValue(), point);
    else if (readsProduct(store.getValue()))
      return std::nullopt;
  }
  return match(*product, *first, reads);
}

} // namespace vtc::vtensor
