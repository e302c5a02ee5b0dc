//===- SmallProduct.cpp - Products that take more into a kernel -----------===//

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

using namespace mlir;

namespace vtc::vtensor {

std::optional<Contraction> matchSmallProduct(Operation *op) {
  // Below these it is the rows, not the matrix, that take the time.
  constexpr int64_t kMinColumns = 8, kMinDepth = 32;
  std::optional<Contraction> product = Contraction::match(op);
  if (!product || product->hasWindow || !product->loops.getStaticShape() ||
      product->loops.isEmpty() || product->nDims.empty())
    return std::nullopt;
  unsigned columns = product->nDims.back();
  if (product->getSize(product->batchDims) != 1 ||
      product->getSize(product->mDims) > kMaxSmallRows ||
      product->getSize(product->kDims) < kMinDepth ||
      product->getSize(product->nDims) != product->extents[columns] ||
      product->extents[columns] < kMinColumns ||
      product->resultCoords.back().asDim() != columns)
    return std::nullopt;
  return product;
}

bool isValidSpan(int64_t span, int64_t columns) {
  // One block keeps the sums of the fewest tiles that are whole spans, and the
  // width of a tile is a power of two.
  constexpr int64_t kMaxSpan = 256, kMaxOddFactor = 7;
  return span >= 1 && span <= kMaxSpan && columns % span == 0 &&
         span >> llvm::countr_zero<uint64_t>(span) <= kMaxOddFactor;
}

/// An inlined product is another matter; see InlinedProduct.h.
static bool isInlinedReduction(Operation *op) {
  return op->hasAttr(kInlinedAttr) && !Contraction::match(op);
}

SmallVector<Reduction, 2> getInlinedReductions(KernelOp kernel) {
  SmallVector<Reduction, 2> reductions;
  for (Operation &op : *kernel.getBody())
    if (isInlinedReduction(&op))
      if (std::optional<Reduction> reduction = Reduction::match(&op))
        reductions.push_back(*reduction);
  return reductions;
}

int64_t getSpan(KernelOp kernel) {
  for (Operation &op : *kernel.getBody())
    if (auto span = op.getAttrOfType<IntegerAttr>(kSpanAttr))
      return span.getInt();
  return 1;
}

bool hasUnalignedWork(KernelOp kernel) {
  return llvm::any_of(kernel.getOps<linalg::GenericOp>(), [](Operation *op) {
    return isInlinedReduction(op) || op->hasAttr(kSpanAttr);
  });
}

static bool canBeInlined(linalg::GenericOp op) {
  Domain loops = getLoops(op);
  return Reduction::match(op) && loops.getStaticShape() && !loops.isEmpty() &&
         ShapedType::getNumElements(getShape(op.getResult(0))) <= kMaxSmallRows;
}

LogicalResult verifyUnalignedWork(KernelOp kernel) {
  if (!hasUnalignedWork(kernel))
    return success();
  SmallVector<Operation *> anchors;
  for (auto op : kernel.getOps<linalg::GenericOp>()) {
    if (op->hasAttr(kInlinedAttr) && !canBeInlined(op))
      return op.emitOpError("is inlined, but is no reduction of a few rows of "
                            "static shape");
    if (getAnchorKind(op))
      anchors.push_back(op);
  }
  std::optional<Contraction> product =
      anchors.size() == 1 ? matchSmallProduct(anchors.front()) : std::nullopt;
  if (!product)
    return kernel.emitOpError("has an inlined reduction or a span, but its "
                              "anchor is no small product");
  int64_t span = getSpan(kernel), columns = product->getSize(product->nDims);
  if (!isValidSpan(span, columns))
    return product->op.emitOpError("of ")
           << columns << " columns cannot have a span of " << span;
  return success();
}

} // namespace vtc::vtensor
