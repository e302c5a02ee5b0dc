//===- PlanSpace.h - The plans of a function, for the search ----*- C++ -*-===//

#ifndef VTC_LIB_PLANNING_PLANSPACE_H
#define VTC_LIB_PLANNING_PLANSPACE_H

#include "Regrouping.h"

#include "VTC/Planning/Search.h"

#include <variant>

namespace vtc {

/// Has a factor for each step, and a variable for each open choice. Of two
/// writes that conflict, the earlier op has the region.
class PlanSpace : public SearchProblem {
public:
  /// Takes the contiguous views of `graph`, and leaves its pinned ops alone.
  /// Each of `fusions` is a choice too, which `apply` leaves to the caller.
  explicit PlanSpace(OpportunityGraph &graph,
                     ArrayRef<Regrouping *> fusions = {});

  /// One for each fusion, which option 1 takes.
  ArrayRef<unsigned> getFusionVariables() const { return fusionVariables; }

  Price getPrice(unsigned factor, const Assignment &options) override;
  /// The greedy selection.
  Assignment guess() override;

  /// Makes `options` the graph's plan.
  void apply(const Assignment &options);

private:
  /// What becomes of a movement op. The last option is a copy.
  struct Fate {
    mlir::Operation *op;
    SmallVector<vtensor::Choice, 3> choices;
  };
  /// With option 1, one consumer loads through a view that has a buffer.
  struct Bypass {
    vtensor::ViewOp view;
    const vtensor::Step *step;
  };
  /// The layout of a stored tensor. The first option is row-major.
  struct Order {
    mlir::Value tensor;
    SmallVector<std::optional<vtensor::Layout>, 3> layouts;
  };
  using Variable = std::variant<Fate, Bypass, Order, Regrouping *>;
  using Conditions = decltype(Factor::conditions);
  /// What a factor prices. That of two rival fusions has no step.
  struct Subject {
    const vtensor::Step *step = nullptr;
    /// Null for a step of the function as it is grouped.
    Regrouping *fusion = nullptr;
  };
  using VariableSet = llvm::SmallSetVector<unsigned, 16>;
  /// What the cost of a step rests on.
  struct Dependencies {
    VariableSet variables;
    llvm::SetVector<mlir::Value> tensors;
  };

  unsigned addVariable(Variable variable, size_t count);
  void addFate(OpportunityGraph::Node &node);
  void addBypasses(vtensor::ViewOp view);
  void addFactor(Subject subject, const Conditions &conditions);
  void addFactors(ArrayRef<Regrouping *> fusions);
  void collectUpdate(mlir::Operation *op, VariableSet &found);
  Dependencies collect(const vtensor::Step &step, bool underAnyPlan);
  size_t getFingerprint(const vtensor::Step &step,
                        const Dependencies &dependencies);
  void apply(ArrayRef<unsigned> positions, const Assignment &options);

  OpportunityGraph &graph;
  vtensor::Plan &plan;
  std::vector<Variable> variables;
  SmallVector<unsigned> fusionVariables;
  /// For each factor.
  std::vector<Subject> subjects;
  std::unordered_map<size_t, unsigned> firstOfKind;
  /// For a step, those of the fusions that would replace it.
  llvm::DenseMap<const vtensor::Step *, SmallVector<const vtensor::Step *>>
      successors;
  llvm::DenseMap<mlir::Operation *, unsigned> fates;
  llvm::DenseMap<std::pair<mlir::Operation *, const vtensor::Step *>, unsigned>
      bypasses;
  /// For a stored tensor, the variables that say where its producer puts it.
  llvm::DenseMap<mlir::Value, SmallVector<unsigned, 2>> placements;
};

/// Takes the largest saving again and again, as the paper does. The plan of
/// `graph` has its contiguous views, and copies otherwise.
void selectGreedily(OpportunityGraph &graph);

/// The layouts that would let a view or a convolution read a stored tensor in
/// longer runs.
llvm::MapVector<mlir::Value, SmallVector<vtensor::Layout, 2>>
proposeLayouts(vtensor::Plan &plan, const Target &target);

} // namespace vtc

#endif // VTC_LIB_PLANNING_PLANSPACE_H
