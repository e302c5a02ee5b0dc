//===- NestedProducts.h - Attention without a softmax -----------*- C++ -*-===//

#ifndef VTC_DIALECT_VTENSOR_IR_NESTEDPRODUCTS_H
#define VTC_DIALECT_VTENSOR_IR_NESTEDPRODUCTS_H

#include "VTC/Dialect/VTensor/IR/VTensor.h"

namespace vtc::vtensor {

/// The older spelling of an attention op's `no_softmax`.
inline constexpr llvm::StringLiteral kNoSoftmaxAttr =
    AttentionOp::kOldNoSoftmaxAttr;

/// `AttentionOp::hasSoftmax`, for an op of any type.
inline bool hasSoftmax(mlir::Operation *attention) {
  auto op = llvm::dyn_cast<AttentionOp>(attention);
  return op ? op.hasSoftmax() : !attention->hasAttr(kNoSoftmaxAttr);
}

/// How many of the `rows` of an attention op with `no_softmax` a block takes.
inline int64_t countNestedRows(int64_t rows, int64_t multiprocessors) {
  return rows <= 32 * multiprocessors ? 32 : 64;
}

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_NESTEDPRODUCTS_H
