//===- Fusions.h - Groups that could be one kernel --------------*- C++ -*-===//
//
// Grouping knows which vertical fusions are legal, and the planner what they
// cost. So grouping lists them, and takes those that are asked for. The fused
// kernel is the consumer's step, and is priced like any other.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_TRANSFORMS_FUSIONS_H
#define VTC_DIALECT_VTENSOR_TRANSFORMS_FUSIONS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace vtc::vtensor {

/// On the producer of a fusion: take it, if it is legal. On an elementwise op:
/// its readers compute it, and it is not stored. Merging leaves such an op
/// alone.
inline constexpr llvm::StringLiteral kFuseAttr = "vtensor.fuse";
/// On the first anchor of a fusion that is not taken: the reason to report. The
/// rewrites below leave such a product alone, and no small product inlines such
/// a reduction.
inline constexpr llvm::StringLiteral kApartAttr = "vtensor.apart";

/// A kernel takes a prologue only if it uses each element this few times, since
/// a prologue costs a product its asynchronous copies and runs for each tile.
inline constexpr int64_t kMaxPrologueReuse = 32;

struct Fusion {
  /// Each has a header of its name in the dialect.
  enum class Kind : uint8_t {
    Expansion,
    Separable,
    RowProduct,
    NestedProducts
  };

  bool isLegal() const { return obstacle.empty(); }

  Kind kind;
  /// The first anchors of the two groups.
  mlir::Operation *producer, *consumer;
  llvm::StringRef obstacle;
};

/// Does the work of `--vtc-group` on a plannable function, and may be called
/// again. Returns the fusions in the order of their consumers. A group is the
/// producer of at most one that is legal, and the consumer of at most one. If
/// both are asked for, it takes part in the earlier.
llvm::SmallVector<Fusion> formGroups(mlir::func::FuncOp function,
                                     bool fusesProducts);

/// The pairs that `--vtc-nest-products` could take. They may overlap.
llvm::SmallVector<Fusion> findNestable(mlir::func::FuncOp function,
                                       bool allowsTF32);

/// Is told of each rewrite: the products, which may have been erased, and the
/// op that stands for them.
using RewriteObserver = llvm::function_ref<void(
    llvm::ArrayRef<mlir::Operation *> products, mlir::Operation *fused)>;

/// These do the work of `--vtc-nest-products` and `--vtc-merge-products`.
void nestProducts(mlir::func::FuncOp function, bool allowsTF32,
                  RewriteObserver observe);
void mergeProducts(mlir::func::FuncOp function, RewriteObserver observe);

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_TRANSFORMS_FUSIONS_H
