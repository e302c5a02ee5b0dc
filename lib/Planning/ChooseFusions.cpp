//===- ChooseFusions.cpp - Pick vertical fusions by their cost ------------===//
//
// Each legal fusion is one more variable of the search that selects views and
// layouts, so a fusion is weighed against the best plan without it. Only the
// verdicts are kept; the views are selected again for the final groups.
//
//===----------------------------------------------------------------------===//

#include "GroupPrices.h"
#include "PlanSpace.h"

#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Planning/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_CHOOSEFUSIONS
#include "VTC/Planning/Passes.h.inc"

using RegroupingList = SmallVector<Regrouping *>;

namespace {

struct ChooseFusionsPass : impl::ChooseFusionsBase<ChooseFusionsPass> {
  using Base::Base;

  void runOnOperation() override;
  FailureOr<double> getFinalCost(ArrayRef<Regrouping *> open,
                                 ArrayRef<Regrouping *> taken);
  FailureOr<RegroupingList> chooseExhaustively(ArrayRef<Regrouping *> open);
};

} // namespace

static bool hasRival(const Regrouping *fusion, ArrayRef<Regrouping *> taken) {
  return llvm::any_of(
      taken, [&](Regrouping *other) { return fusion->excludes(*other); });
}

/// Marks the producers of the `open` fusions, or their copies in `clones`.
static void setVerdicts(ArrayRef<Regrouping *> open,
                        ArrayRef<Regrouping *> taken,
                        const IRMapping &clones = {}) {
  for (Regrouping *fusion : open) {
    Operation *op = clones.lookupOrDefault(fusion->producer);
    if (llvm::is_contained(taken, fusion)) {
      op->removeAttr(kApartAttr);
      op->setAttr(kFuseAttr, UnitAttr::get(op->getContext()));
    } else {
      keepApart(op, hasRival(fusion, taken)
                        ? "fusing with another neighbour saves more"
                        : "one kernel is estimated to take longer");
    }
  }
}

/// What `fusion` saves under the plan as it is; negative if it loses.
static Estimate getSaving(OpportunityGraph &graph, Regrouping &fusion) {
  Estimate saving;
  auto add = [&](const Step &step, double sign) {
    Estimate price = graph.estimate(graph.getPlan().getLaunch(step));
    saving.us += sign * price.us;
    saving.bytes += sign * price.bytes;
  };
  for (const Step *step : fusion.before)
    add(*step, 1);
  return fusion.suppose([&] {
    for (const Step &step : fusion.after)
      add(step, -1);
    return saving;
  });
}

static RegroupingList chooseWithViews(OpportunityGraph &graph,
                                      ArrayRef<Regrouping *> open) {
  PlanSpace space(graph, open);
  Assignment options = searchFor(space, space.getFusionVariables());
  RegroupingList taken;
  for (auto [fusion, variable] :
       llvm::zip_equal(open, space.getFusionVariables()))
    if (options[variable])
      taken.push_back(fusion);
  return taken;
}

/// As rules would, one pattern at a time.
static RegroupingList chooseInOrder(OpportunityGraph &graph,
                                    ArrayRef<Regrouping *> open) {
  RegroupingList taken;
  for (Regrouping *fusion : open)
    if (getSaving(graph, *fusion).us > 0 && !hasRival(fusion, taken))
      taken.push_back(fusion);
  return taken;
}

/// What the later passes would make of `taken`, found on a copy. This owes
/// nothing to the steps of the regroupings, and so checks them.
FailureOr<double>
ChooseFusionsPass::getFinalCost(ArrayRef<Regrouping *> open,
                                ArrayRef<Regrouping *> taken) {
  IRMapping clones;
  OwningOpRef<func::FuncOp> copy = getOperation().clone(clones);
  setVerdicts(open, taken, clones);
  nestProducts(*copy, allowsTF32, [](auto, auto) {});
  formGroups(*copy, /*fusesProducts=*/true);
  if (failed(findOpportunities(*copy)))
    return failure();
  auto graph = OpportunityGraph::build(*copy, target);
  if (!graph || failed(graph->applySelected(/*onlyPinned=*/true)))
    return failure();
  PlanSpace space(*graph);
  return search(space).cost;
}

FailureOr<RegroupingList>
ChooseFusionsPass::chooseExhaustively(ArrayRef<Regrouping *> open) {
  constexpr size_t kMaxFusions = 12;
  if (open.size() > kMaxFusions)
    return getOperation().emitError(
        "too many fusions for an exhaustive search");
  std::vector<RegroupingList> sets(1);
  for (Regrouping *fusion : open) {
    for (size_t position : llvm::seq(sets.size())) {
      if (hasRival(fusion, sets[position]))
        continue;
      sets.push_back(RegroupingList(sets[position]));
      sets.back().push_back(fusion);
    }
  }
  SmallVector<double> costs;
  for (const RegroupingList &set : sets) {
    FailureOr<double> cost = getFinalCost(open, set);
    if (failed(cost))
      return failure();
    costs.push_back(*cost);
  }
  return sets[llvm::min_element(costs) - costs.begin()];
}

void ChooseFusionsPass::runOnOperation() {
  func::FuncOp function = getOperation();
  std::optional<Target> machine = loadTarget(function, target);
  if (!machine || failed(verifyPlannable(function)))
    return signalPassFailure();
  if (!machine->isGPU)
    return markAllAnalysesPreserved();
  FailureOr<Regroupings> found =
      Regroupings::find(function, target, allowsTF32);
  if (failed(found))
    return signalPassFailure();
  if (found->all.empty())
    return markAllAnalysesPreserved();

  OpportunityGraph &graph = *found->graph;
  if (failed(graph.applySelected(/*onlyPinned=*/true)))
    return signalPassFailure();
  for (OpportunityGraph::Node &node : graph.getNodes())
    if (node.getRead() && !node.isPinned())
      graph.apply({&node, node.getRead()});
  RegroupingList open;
  for (Regrouping &fusion : found->all) {
    // Equal sums may differ in their rounding.
    if (Estimate saving = getSaving(graph, fusion); saving.bytes > -1)
      open.push_back(&fusion);
    else
      keepApart(fusion.producer, findDrawback(saving, Estimate()));
  }

  FailureOr<RegroupingList> taken =
      method == SearchMethod::Exhaustive ? chooseExhaustively(open)
      : method == SearchMethod::Greedy   ? chooseInOrder(graph, open)
                                         : chooseWithViews(graph, open);
  if (failed(taken))
    return signalPassFailure();
  setVerdicts(open, *taken);
}

} // namespace vtc
