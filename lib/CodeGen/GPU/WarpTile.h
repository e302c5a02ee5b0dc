//===- WarpTile.h - The sums that one warp holds ----------------*- C++ -*-===//

#ifndef VTC_LIB_CODEGEN_GPU_WARPTILE_H
#define VTC_LIB_CODEGEN_GPU_WARPTILE_H

#include "ResultTile.h"
#include "TensorCore.h"

namespace vtc::codegen {

/// An `m` x `n` tile of f32 sums in registers, as a row-major list of
/// tensor-core accumulators. Exact products use the same layout, so a schedule
/// differs between the two only in its innermost step.
class WarpTile {
public:
  using Values = IndexEmitter::Values;
  /// Gives `depth` consecutive f32 elements along k, for one m or one n.
  using RowFn = function_ref<Values(Expr)>;

  WarpTile(GPUEmitter &e, mlir::Type element, int64_t m, int64_t n)
      : e(e), core(e, element), rows(m / TensorCore::kM),
        columns(n / TensorCore::kN) {}

  TensorCore &getCore() { return core; }
  /// The number of fragments of A and of B.
  int64_t getNumRows() const { return rows; }
  int64_t getNumColumns() const { return columns; }

  Values getZeros();
  void addFragments(ArrayRef<Fragment> a, ArrayRef<Fragment> b, Values &sums);
  /// Adds products with FMA instructions.
  void addExactly(RowFn getA, RowFn getB, Values &sums);

  /// An operand in shared memory, from m or n equal to `first` on.
  struct Operand {
    SharedTile tile;
    Major major;
    Expr first;
  };
  /// The k of the innermost step without tensor cores.
  static constexpr int64_t kExactDepth = 4;
  /// Adds the products of `depth` steps along k, from `firstK` on.
  Values addTiles(const Operand &a, const Operand &b, const Expr &firstK,
                  int64_t depth, bool usesTensorCores, Values sums);

  /// `placeM` and `placeN` take an index of this tile to one of `result`.
  /// `placeN` must keep pairs together.
  void put(mlir::ValueRange sums, ResultTile &result, const Expr &slice,
           function_ref<Expr(Expr)> placeM, function_ref<Expr(Expr)> placeN);

private:
  GPUEmitter &e;
  TensorCore core;
  int64_t rows, columns;
};

/// The elements of a vector, or a scalar alone, as f32.
IndexEmitter::Values unpackToF32(GPUEmitter &e, mlir::Value value);

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_WARPTILE_H
