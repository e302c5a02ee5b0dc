//===- InlinedProduct.cpp - A product in its reader's kernel --------------===//

#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

using namespace mlir;

namespace vtc::vtensor {

std::optional<Contraction> getInlinedProduct(KernelOp kernel) {
  for (Operation &op : *kernel.getBody())
    if (op.hasAttr(kInlinedAttr))
      if (std::optional<Contraction> product = Contraction::match(&op))
        return product;
  return std::nullopt;
}

bool isDepthwise(const Contraction &conv) {
  auto isSummedWhole = [&](const Expr &coord) {
    std::optional<unsigned> loop = coord.asDim();
    return loop && llvm::is_contained(conv.kDims, *loop) &&
           conv.loops.getExtents()[*loop] != 1;
  };
  return conv.hasWindow && conv.getSize(conv.kDims) > 1 &&
         llvm::none_of(conv.lhsCoords, isSummedWhole);
}

Coords getLoopsAt(const Contraction &product, ArrayRef<Expr> element) {
  Coords loops(product.extents.size());
  for (auto [loop, coord] : llvm::zip_equal(product.resultCoords, element))
    loops[*loop.asDim()] = coord;
  return loops;
}

bool ProductReads::readsProduct(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op || op == product || op->isBeforeInBlock(product))
    return op == product;
  if (auto known = readers.find(tensor); known != readers.end())
    return known->second;
  SmallVector<Value> inputs;
  if (isa<ViewOp>(op))
    inputs = op->getOperands();
  else if (isElementwise(op))
    inputs = cast<linalg::GenericOp>(op).getDpsInputs();
  bool result =
      llvm::any_of(inputs, [&](Value input) { return readsProduct(input); });
  return readers[tensor] = result;
}

void ProductReads::addValue(Value tensor, ArrayRef<Expr> coords) {
  if (!isAligned || !readsProduct(tensor))
    return;
  Coords element = loops.simplify(coords);
  if (auto [known, isNew] = elements.try_emplace(tensor, element); !isNew) {
    isAligned = llvm::equal(known->second, element, [&](auto &lhs, auto &rhs) {
      return loops.areEqual(lhs, rhs) == Answer::Yes;
    });
    return;
  }
  Operation *op = tensor.getDefiningOp();
  if (op == product)
    return;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    return addInputs(generic, element);

  BoundMap origin = composeViews(tensor);
  std::optional<ArrayRef<Expr>> inner = origin.map.getSingleCoords();
  isAligned = inner && origin.lookups.empty() && origin.sources[0] != tensor;
  if (isAligned)
    addValue(origin.sources.front(), substitute(*inner, element));
}

void ProductReads::addInputs(linalg::GenericOp op, ArrayRef<Expr> coords) {
  for (OpOperand *input : op.getDpsInputOperands())
    addValue(input->get(),
             substitute(getCoords(op.getMatchingIndexingMap(input)), coords));
}

std::optional<Coords> ProductReads::getElement() const {
  auto found = elements.find(product->getResult(0));
  if (!isAligned || found == elements.end())
    return std::nullopt;
  return found->second;
}

} // namespace vtc::vtensor
