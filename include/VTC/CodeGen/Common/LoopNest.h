//===- LoopNest.h - Loops that suit a kernel's accesses ---------*- C++ -*-===//

#ifndef VTC_CODEGEN_COMMON_LOOPNEST_H
#define VTC_CODEGEN_COMMON_LOOPNEST_H

#include "VTC/CodeGen/Common/Footprint.h"
#include "VTC/CodeGen/Common/IndexEmitter.h"

namespace vtc::codegen {

/// Another way to run over the points of a box, in no particular order.
struct LoopNest {
  /// Splits the loops of `shape` until `exprs` are affine, then merges each
  /// pair that every expression treats as one. Each new loop is made of old
  /// loops that are all among `reductionDims`, or none. There is at least one
  /// loop that is not a reduction.
  static LoopNest get(const Domain &shape, ArrayRef<Expr> exprs,
                      ArrayRef<unsigned> reductionDims = {});

  Domain getDomain() const { return Domain(extents); }
  Coords getExtents(ArrayRef<unsigned> dims) const;

  Coords extents;
  SmallVector<unsigned> parallelDims;
  SmallVector<unsigned> reductionDims;
  /// The old loops over the new.
  Coords coords;
};

/// How far a step along `dim` moves `access`, in elements: 0 if not at all, and
/// nothing if not regularly.
std::optional<int64_t> getStride(const Domain &loops,
                                 const BufferAccess &access, unsigned dim);

/// The point of `extents` that is `index` in row-major order. The coordinates
/// are new dimensions, which keeps their divisions out of later expressions.
Coords bindPoint(IndexEmitter &e, const Expr &index, ArrayRef<Expr> extents);

/// Loops over share `part` when [0, total) is dealt into `parts` even runs.
void forEachInShare(IndexEmitter &e, const Expr &part, int64_t parts,
                    const Expr &total, function_ref<void(Expr)> body);

/// Calls `body` with the start and size of tile `index`, when [0, extent) is
/// cut into tiles of `size`. A shorter last tile gets code of its own; if its
/// size is symbolic, it is cut into still smaller tiles.
void withTile(IndexEmitter &e, const Expr &index, const Expr &extent,
              int64_t size, function_ref<void(Expr, int64_t)> body);

/// Covers [0, extent) with a loop of vectors of `width` lanes and one shorter
/// vector, or several if the rest is symbolic. `body` gets the index of each
/// lane.
void forEachStrip(IndexEmitter &e, const Expr &extent, int64_t width,
                  function_ref<void(Expr, Lanes)> body);

/// Nested loops over `extents`, in row-major order, that carry values. Inner
/// loops are unrolled while they make at most `unrollLimit` steps together.
IndexEmitter::Values foldNest(
    IndexEmitter &e, ArrayRef<Expr> extents, mlir::ValueRange inits,
    function_ref<IndexEmitter::Values(ArrayRef<Expr>, mlir::ValueRange)> body,
    int64_t unrollLimit = 1);

} // namespace vtc::codegen

#endif // VTC_CODEGEN_COMMON_LOOPNEST_H
