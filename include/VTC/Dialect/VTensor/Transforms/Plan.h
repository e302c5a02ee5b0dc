//===- Plan.h - Where each tensor of a grouped function lives ---*- C++ -*-===//
//
// A plan is a choice for each movement op. This class works out what follows
// from the choices: which kernels run, and what each loads and stores. The
// planner tries choices on it and commit builds what it says, so the kernels
// that are costed are the kernels that are made.
//
// A buffer is named by the value that owns it: an argument, a constant, a
// stored result, or the result of a movement op that is not virtual.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_DIALECT_VTENSOR_TRANSFORMS_PLAN_H
#define VTC_DIALECT_VTENSOR_TRANSFORMS_PLAN_H

#include "VTC/Dialect/VTensor/Transforms/Annotations.h"
#include "VTC/Dialect/VTensor/Transforms/Layout.h"
#include "VTC/Dialect/VTensor/Transforms/Steps.h"

namespace vtc::vtensor {

/// What becomes of a view or an update. The default is a copy.
struct Choice {
  /// Consumers load through the view.
  bool isVirtual = false;
  /// The computed tensors that their producers store into the op's result.
  SmallVector<mlir::Value, 2> written;
  /// Those that they store there as well as into their homes.
  SmallVector<mlir::Value, 2> duplicated = {};

  /// The tensors of both kinds.
  SmallVector<mlir::Value> getStored() const {
    return llvm::to_vector(
        llvm::concat<const mlir::Value>(written, duplicated));
  }
  bool operator==(const Choice &) const = default;
};

/// Two maps on one domain: a kernel moves each element from `from`, which names
/// tensors of the original program, to `to`, which names buffers.
struct Transfer {
  BoundMap from;
  BoundMap to;
  std::optional<Combiner> combiner;
};

/// A kernel that is yet to be built.
struct Launch {
  KernelKind kind;
  const Step *step;
  SmallVector<Transfer, 1> transfers;
};

/// A map as one kernel sees it. The sources that are not `buffers` are tensors
/// that the kernel computes itself.
struct ResolvedMap {
  BoundMap map;
  llvm::SmallDenseSet<mlir::Value, 4> buffers;
};

class Plan {
public:
  /// The plan in which everything that can be a copy is one.
  explicit Plan(const Steps &steps);
  /// Makes the choices that the function's attributes mark as selected.
  mlir::LogicalResult applySelected();
  /// Makes those that the attributes of one op mark.
  mlir::LogicalResult applySelected(mlir::Operation *op);

  const Steps &getSteps() const { return steps; }

  /// A result of the function needs a buffer.
  bool canBeVirtual(ViewOp view) const { return !isReturned(view); }
  /// The map of a view, or of an update's value, through all views behind it.
  const BoundMap &getOrigins(mlir::Operation *op);
  /// Whether the producer of `origin` could store into the result of `op`, if
  /// no other choice stood in the way.
  bool canWrite(mlir::Operation *op, mlir::Value origin);
  /// Whether it could, as a second store. That conflicts with nothing.
  bool canDuplicate(mlir::Operation *op, mlir::Value origin);
  /// What taking `edge` asks for. Fails, with a diagnostic, if it names an
  /// origin that `op` does not have.
  mlir::FailureOr<Choice> getChoice(mlir::Operation *op,
                                    const Opportunity &edge);

  Choice getChoice(mlir::Operation *op) const { return choices.lookup(op); }
  /// Leaves out the origins that cannot be written, or whose region already
  /// lives elsewhere.
  void choose(mlir::Operation *op, const Choice &choice);

  /// Whether the kernel of `step`, which is a group, loads through `view` even
  /// if that has a buffer.
  bool isBypassed(ViewOp view, const Step &step) const {
    return bypasses.contains({view, &step});
  }
  /// If `op` is a stored op and no view, the kernel computes it again.
  void setBypassed(mlir::Operation *op, const Step &step, bool isBypassed);

  bool canLayOut(mlir::Value tensor, Layout layout) const;
  /// The layout of a stored tensor, unless it is row-major. It has no effect
  /// while a region of the tensor lives elsewhere.
  std::optional<Layout> getLayout(mlir::Value tensor) const;
  void setLayout(mlir::Value tensor, std::optional<Layout> layout);

  /// Whether an update or a scatter takes over its destination's buffer.
  bool isInPlace(mlir::Operation *op) const;

  /// The kernel that fills the result of an update or a scatter with its
  /// destination, unless none is needed. It runs before the first write.
  std::optional<Launch> getDestCopy(const Step &step) const;
  /// The kernel of `step`, unless it has nothing left to do.
  std::optional<Launch> getLaunch(const Step &step);

  /// Whether the kernel of `step` finds `tensor` in memory.
  bool isInMemory(mlir::Value tensor, const Step &step) const;
  /// The map onto buffers of a tensor that is in memory.
  BoundMap getHome(mlir::Value tensor) const;
  /// Follows `map` through virtual tensors, as far as the budget allows.
  ResolvedMap resolve(BoundMap map, const Step &step) const;

private:
  std::optional<BoundMap> getRegion(mlir::Operation *op, mlir::Value origin);
  bool canStore(mlir::Operation *op, mlir::Value origin);
  std::optional<BoundMap> getSecondStore(mlir::Operation *op,
                                         mlir::Value origin);
  bool needsOwnBuffer(mlir::Value tensor) const;
  bool conflicts(mlir::Operation *lhs, mlir::Operation *rhs,
                 mlir::Value origin);
  bool rebuildHome(mlir::Value origin);
  bool ownsWholeBuffer(mlir::Value tensor) const;
  bool isDeadAtFirstWrite(mlir::Operation *op) const;
  std::optional<Transfer> getRemainder(mlir::Operation *op);

  const Steps &steps;
  llvm::DenseMap<mlir::Operation *, Choice> choices;
  /// For a computed tensor, the ops whose results hold regions of it.
  llvm::DenseMap<mlir::Value, SmallVector<mlir::Operation *, 1>> hosts;
  /// For a computed tensor, the ops whose results hold duplicates of regions.
  llvm::DenseMap<mlir::Value, SmallVector<mlir::Operation *, 1>> mirrors;
  llvm::DenseMap<mlir::Value, Layout> layouts;
  /// For the tensors that have hosts or a layout.
  llvm::DenseMap<mlir::Value, BoundMap> homes;
  llvm::DenseSet<std::pair<mlir::Operation *, const Step *>> bypasses;

  // These do not depend on the choices.
  llvm::DenseMap<mlir::Operation *, std::unique_ptr<BoundMap>> origins;
  llvm::DenseMap<std::pair<mlir::Operation *, mlir::Value>,
                 std::optional<BoundMap>>
      regions;
};

} // namespace vtc::vtensor

#endif // VTC_DIALECT_VTENSOR_TRANSFORMS_PLAN_H
