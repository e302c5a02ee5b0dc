//===- OpportunityGraph.h - Trying opportunities on a plan ------*- C++ -*-===//

#ifndef VTC_PLANNING_OPPORTUNITYGRAPH_H
#define VTC_PLANNING_OPPORTUNITYGRAPH_H

#include "VTC/Dialect/VTensor/Transforms/Annotations.h"
#include "VTC/Planning/CostModel.h"

#include <unordered_map>

namespace vtc {

/// The opportunities of a function, with a plan that starts as all copies and
/// the cost of each of its steps.
class OpportunityGraph {
public:
  struct Node {
    bool isPinned() const { return op->hasAttr(vtensor::kPinnedAttr); }
    /// Null if the op has no read edge.
    vtensor::Opportunity *getRead();

    mlir::Operation *op;
    SmallVector<vtensor::Opportunity, 2> edges;
  };

  /// Takes one edge of `node` in place of its present choice, or none.
  struct Move {
    Node *node;
    vtensor::Opportunity *edge;
  };

  /// Returns null after a diagnostic.
  static std::unique_ptr<OpportunityGraph> build(mlir::func::FuncOp function,
                                                 llvm::StringRef targetName);

  /// In program order.
  llvm::MutableArrayRef<Node> getNodes() { return nodes; }
  vtensor::Plan &getPlan() { return plan; }
  const Target &getTarget() const { return target; }

  /// Makes the choices that the IR marks as selected: all of them, or only
  /// those of pinned ops.
  mlir::LogicalResult applySelected(bool onlyPinned = false);

  /// Of a kernel, if there is one. Kernels that are alike share the work.
  Estimate estimate(const std::optional<vtensor::Launch> &launch);
  /// The time of the kernels of `step` under the plan as it is now.
  double computeCost(const vtensor::Step &step);
  /// Call this after changing the plan other than by a move.
  void forgetCosts() { costs.clear(); }
  double getTotalCost();

  /// The time that `move` would save; negative if it loses.
  double getSaving(Move move);
  /// Returns the steps whose cost may have changed.
  SmallVector<const vtensor::Step *> apply(Move move);
  /// The steps on whose cost the saving of `move` rests.
  SmallVector<const vtensor::Step *> getAffectedSteps(Move move);

  /// Writes the plan back to the IR.
  void annotate();

private:
  using Change = std::pair<mlir::Operation *, vtensor::Choice>;

  OpportunityGraph(vtensor::Steps steps, const Target &target)
      : steps(std::move(steps)), plan(this->steps), target(target) {}

  SmallVector<Change> getChanges(Move move);
  double getCost(const vtensor::Step &step);

  vtensor::Steps steps;
  vtensor::Plan plan;
  Target target;
  std::vector<Node> nodes;
  llvm::DenseMap<const vtensor::Step *, double> costs;
  /// By fingerprint.
  std::unordered_map<size_t, Estimate> estimates;
};

/// Does the work of `--vtc-find-opportunities`.
mlir::LogicalResult findOpportunities(mlir::func::FuncOp function);

/// Sets the function's `vtensor.decisions` from the plan of `graph`.
void recordDecisions(OpportunityGraph &graph);

} // namespace vtc

#endif // VTC_PLANNING_OPPORTUNITYGRAPH_H
