//===- WholeRows.h - Reductions over a block's own sums ---------*- C++ -*-===//
//
// The ending of a product that is inlined in a norm or a softmax; see
// RowProduct.h. A team of lanes takes each row from shared memory and keeps it
// in registers between passes, so the rows need shuffles but no barrier.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_WHOLEROWS_H
#define VTC_LIB_CODEGEN_GPU_WHOLEROWS_H

#include "Product.h"
#include "VTC/CodeGen/Common/RowKernel.h"

namespace vtc::codegen {

class WholeRows {
public:
  static std::optional<WholeRows> match(GPUEmitter &e);

  /// Its n runs along one row of the reductions.
  const Product &getProduct() const { return product; }
  /// The rows of a block.
  int64_t getCount() const { return count; }

  /// Runs the reductions and the stores on `sums`, the rows from `firstRow` on.
  void finish(ResultTile &sums, const Expr &batch, const Expr &firstRow);

private:
  WholeRows(GPUEmitter &e, Product product, RowKernel kernel,
            mlir::Value result);

  Lanes chooseLanes() const;

  GPUEmitter &e;
  Product product;
  /// Over (batch, m, n).
  RowKernel rows;
  /// Of the product.
  mlir::Value result;
  int64_t count;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_WHOLEROWS_H
