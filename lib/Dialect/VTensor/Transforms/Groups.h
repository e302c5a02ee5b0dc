//===- Groups.h - Ops that share a kernel -----------------------*- C++ -*-===//
//
// The state of `--vtc-group`: an ordered list of groups, and for each member
// the element that it computes at each point of its group's loops. An
// elementwise op that is in no group *floats*: every kernel that needs it
// computes it.
//
//===----------------------------------------------------------------------===//

#ifndef VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_GROUPS_H
#define VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_GROUPS_H

#include "VTC/Dialect/VTensor/Transforms/Dataflow.h"

namespace vtc::vtensor {

struct Group {
  KernelKind kind;
  bool startup = false;
  /// The loops of a reduction; otherwise the shape of the first member.
  Domain loops;
  /// The parallel loops of a reduction.
  SmallVector<unsigned> rowDims;
  SmallVector<mlir::Operation *> members;
  unsigned position = 0;

  /// Whether the first member is a small product; see SmallProduct.h.
  bool isSmallProduct = false;
  int64_t span = 1;
  /// Whether some member has a `Placement::part`.
  bool hasParts = false;
  /// A product that this group computes for itself; see InlinedProduct.h.
  mlir::Operation *inlinedProduct = nullptr;
  /// Whether its only reader does so with this group, and stores none of it.
  bool isInlined = false;
};

/// Where in its group's loops an op is computed.
struct Placement {
  Group *group = nullptr;
  /// The element computed at each point.
  Coords element;
  /// Whether it is computed once for each row of a reduction.
  bool perRow = false;
  /// Behind a small product, in place of `element`: a map that may skip points,
  /// and the span within which the op reads the sums.
  std::optional<IndexMap> part;
  int64_t span = 1;
};

class Groups {
public:
  ArrayRef<std::unique_ptr<Group>> getOrder() const { return order; }
  /// Inserts an empty group before `position`. Start-up groups ignore that and
  /// run before all others.
  Group &insert(Group group, unsigned position);
  void add(mlir::Operation *op, Placement placement);
  /// Moves all members of `source` to `dest`, at each point of which the loops
  /// of `source` are at `loopCoords`.
  void absorb(Group &source, Group &dest, ArrayRef<Expr> loopCoords);
  /// Dissolves `source` in the earlier `dest`, which has the same loops. Those
  /// of the groups between them that are `needed` move in front of `dest`.
  void join(Group &source, Group &dest, ArrayRef<const Group *> needed);

  /// Null if `op` is in no group.
  const Placement *lookup(mlir::Operation *op) const;
  /// The last group that must run before `tensor` is known, if any.
  Group *getLatest(mlir::Value tensor);
  Group *getLatestInput(mlir::Operation *op);
  /// Whether `group` reads a tensor that an update could overwrite in place.
  bool readsDestination(const Group &group) const;

  /// Finds a way for `group` to compute each element of the elementwise `op`
  /// exactly once, from what it has at hand at that point of its loops.
  std::optional<Placement> place(mlir::linalg::GenericOp op, Group &group);
  /// Whether `op`, with its own loops at `loopCoords`, reads the members of
  /// `group` only at the elements that they compute at the same point.
  bool isAligned(mlir::linalg::GenericOp op, ArrayRef<Expr> loopCoords,
                 Group &group);

private:
  /// An element that a point of some op needs where `guard` holds.
  struct Read {
    bool operator==(const Read &) const = default;

    mlir::Value tensor;
    Coords coords;
    Guard guard;
  };

  void renumber(unsigned from);
  bool isAligned(mlir::Value tensor, ArrayRef<Expr> coords, Group &group);
  std::optional<Placement> placeBehind(mlir::linalg::GenericOp op,
                                       mlir::OpOperand &input, Group &group);
  std::optional<Placement> placeAligned(mlir::linalg::GenericOp op,
                                        Group &group);
  std::optional<Placement> placeInPart(mlir::linalg::GenericOp op,
                                       Group &group);
  std::optional<std::vector<Read>> findAnchorReads(mlir::linalg::GenericOp op,
                                                   Group &group);

  std::vector<std::unique_ptr<Group>> order;
  llvm::DenseMap<mlir::Operation *, Placement> placements;
  llvm::DenseMap<mlir::Operation *, Group *> latestInputs;
};

} // namespace vtc::vtensor

#endif // VTC_LIB_DIALECT_VTENSOR_TRANSFORMS_GROUPS_H
