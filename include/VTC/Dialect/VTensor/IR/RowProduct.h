//===- RowProduct.h - A product before a norm or a softmax ------*- C++ -*-===//
//
// A product that is inlined in reductions over its rows. A block computes whole
// rows into shared memory, where its warps reduce them. The rows are counted as
// the reductions count them, so a view between the two only reorders the loads.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_IR_ROWPRODUCT_H
#define VTC_DIALECT_VTENSOR_IR_ROWPRODUCT_H

#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"

namespace vtc::vtensor {

struct RowProduct {
  /// `reads` has all that the kernel needs, over the loops of `reduction`.
  static Matched<RowProduct> match(const Contraction &product,
                                   const Reduction &reduction,
                                   const ProductReads &reads);
  static std::optional<RowProduct> match(KernelOp kernel);

  /// The product over the loops of the reductions, which index its result, and
  /// then those of its sum.
  Contraction restated;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_IR_ROWPRODUCT_H
