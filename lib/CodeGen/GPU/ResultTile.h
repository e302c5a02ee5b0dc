//===- ResultTile.h - From a block's sums to the stores ---------*- C++ -*-===//
//
// Sums pass through shared memory on their way out. That frees the layout of
// the stores from the layout of the accumulators, so they are coalesced vectors
// for any map, and the epilogue is a loop instead of being repeated for every
// register.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_CODEGEN_GPU_RESULTTILE_H
#define VTC_LIB_CODEGEN_GPU_RESULTTILE_H

#include "SharedTile.h"

namespace vtc::codegen {

/// The direction in which the stores are contiguous, and their width.
struct ResultLayout {
  /// The sums are f32, and shared memory gives a thread 16 bytes at a time.
  static constexpr int64_t kMaxVectorWidth = 4;

  bool isAlongM = false;
  int64_t vectorWidth = 1;
};

/// The block's place when `parts` blocks share the sums of each of `tiles`.
struct SplitK {
  Expr tile, part, tiles;
  int64_t parts;
};

/// An `m` x `n` tile of f32 sums, each of which arrives as `slices` terms.
class ResultTile {
public:
  /// Takes over `memory`, by default all the block's shared memory, after a
  /// barrier.
  ResultTile(GPUEmitter &e, ResultLayout layout, int64_t m, int64_t n,
             int64_t slices, mlir::Value memory = {});
  static int64_t getSizeBytes(ResultLayout layout, int64_t m, int64_t n,
                              int64_t slices);

  /// Sets the terms from (`m`, `n`) on along n. Their number is 1, 2 or 4, and
  /// divides `n`.
  void put(const Expr &slice, const Expr &m, const Expr &n,
           ArrayRef<mlir::Value> terms);

  /// Adds up slices and parts in a fixed order, and runs the kernel's epilogue
  /// and stores. The predicates of `locate(m, n)` must be upper bounds.
  void finish(TileCopy::Locator locate, const SplitK &split);
  /// The same for an epilogue that reads any sum of its row in a run of `count`
  /// tiles side by side, which one block then finishes. The tiles are numbered
  /// run by run, `locate` takes an n within the run, and the layout is along n.
  /// The anchor's result must be row-major in m and n.
  void finishRun(TileCopy::Locator locate, const SplitK &split, int64_t count);
  /// For an ending of the schedule's own, after a barrier: the sums from (m, n)
  /// on, or from (n, m) if the layout is along m.
  mlir::Value sumSlices(const Expr &outer, const Expr &inner, Lanes lanes);

private:
  /// The row and the column of a term in `tile`.
  std::pair<Expr, Expr> getPlace(const Expr &slice, const Expr &outer,
                                 const Expr &inner) const;
  /// Has the threads visit the vectors of `outerSize` rows of `columns` by
  /// their outer and inner index.
  void forEachVector(int64_t columns, Lanes lanes, int64_t maxUnroll,
                     function_ref<void(Expr, Expr)> visit);
  mlir::Value sum(int64_t count, function_ref<mlir::Value(Expr)> getTerm);

  GPUEmitter &e;
  ResultLayout layout;
  int64_t outerSize, innerSize, slices;
  SharedTile tile;
};

} // namespace vtc::codegen

#endif // VTC_LIB_CODEGEN_GPU_RESULTTILE_H
