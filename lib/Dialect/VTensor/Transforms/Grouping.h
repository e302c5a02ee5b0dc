//===- Grouping.h - The walks of --vtc-group --------------------*- C++ -*-===//

#ifndef VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_GROUPING_H
#define VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_GROUPING_H

#include "Groups.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"

namespace vtc::vtensor {

// Work is counted in additions, as in `getBodyCost`.

/// Work that hides behind the load of one element.
inline constexpr int64_t kCheapCost = 4;
/// The most work in a product's prologue, over all uses of one element.
inline constexpr int64_t kMaxPrologueCost = 128;

/// What readers ask of the groups before them.
struct Demands {
  /// Members that a consumer must find in memory.
  llvm::DenseSet<mlir::Operation *> pinned;
  /// Groups with a reader that could not compute them for itself.
  llvm::DenseSet<const Group *> launched;
};

/// Fills the empty `groups`.
Demands placeOps(mlir::func::FuncOp function, bool fusesSmallProducts,
                 Groups &groups);

/// Lets independent reductions of one tensor share a group, unless one of the
/// `fusions` stands in the way.
void joinReductions(Groups &groups, ArrayRef<Fusion> fusions);

/// Finds what each of the `groups` stores, and writes them into the IR.
void annotateGroups(mlir::func::FuncOp function, bool fusesSmallProducts,
                    const Groups &groups, Demands demands);

} // namespace vtc::vtensor

#endif // VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_GROUPING_H
