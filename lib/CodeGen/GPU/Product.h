//===- Product.h - A contraction as a batch of matrix products --*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_PRODUCT_H
#define VTC_LIB_CODEGEN_GPU_PRODUCT_H

#include "ResultTile.h"
#include "TensorCore.h"
#include "VTC/Dialect/VTensor/IR/Compute.h"

namespace vtc::codegen {

/// The contraction that anchors the kernel, in the variant being emitted, if it
/// has a term to sum.
std::optional<vtensor::Contraction> getContraction(GPUEmitter &e);

/// The number of points of the loops `dims`.
Expr getExtent(const vtensor::Contraction &contraction,
               ArrayRef<unsigned> dims);

/// Whether the tensor cores may compute sums of `depth` products of `element`.
bool canUseTensorCores(const GPUTarget &gpu, mlir::Type element, int64_t depth);

/// Sets the entries `dims` of `loops` to the digits of `index`.
void unflattenLoops(const vtensor::Contraction &contraction,
                    ArrayRef<unsigned> dims, const Expr &index, Coords &loops);

/// The same over loops that are split until the operands are strided, and
/// ordered by their strides. A loop may move to or from the batch.
vtensor::Contraction arrangeLoops(const vtensor::Contraction &contraction);

/// `result[b][m][n] = sum over k of lhs[b][m][k] * rhs[b][n][k]`, where each
/// index stands for any number of the contraction's loops.
struct Product {
  struct Operand {
    /// The element for `index`, which is m or n. It is zero past the ends.
    TileElement locate(const Expr &batch, const Expr &index,
                       const Expr &k) const;

    mlir::Value tensor;
    /// Over (batch, index, k).
    Coords coords;
    /// The extents of `index` and `k`.
    Expr indexEnd, kEnd;
    /// The same if they are static, and otherwise the values to tune for.
    int64_t size, depth;
    /// The direction in which reading is cheaper, and how many elements one
    /// load can fetch along it.
    Major major;
    int64_t vectorWidth;
    /// Whether copies need registers, for arithmetic or for a fill.
    bool hasPrologue;
  };

  /// The anchor of the kernel.
  static std::optional<Product> get(GPUEmitter &e);
  /// With the loops of `contraction` as they are, and the default layout.
  static Product of(const vtensor::Contraction &contraction);

  /// Exchanges the operands, and so m and n.
  void transpose();
  /// (batch, m, n).
  Domain getResultLoops() const {
    return Domain(Coords{batchEnd, lhs.indexEnd, rhs.indexEnd});
  }
  TileElement locateResult(const Expr &batch, const Expr &m,
                           const Expr &n) const;

  mlir::Type element;
  Expr batchEnd;
  int64_t batches;
  Operand lhs, rhs;
  /// Over (batch, m, n).
  Coords resultCoords;
  ResultLayout resultLayout;
  bool hasWindow;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_PRODUCT_H
