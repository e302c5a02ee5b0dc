//===- SelectOpportunities.cpp - Pick a conflict-free set of edges --------===//

#include "PlanSpace.h"

#include "VTC/Planning/Passes.h"
#include "VTC/Planning/Report.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_SELECTOPPORTUNITIES
#include "VTC/Planning/Passes.h.inc"

/// Takes every read, and then every write that is still legal.
static void selectAll(OpportunityGraph &graph) {
  for (OpportunityGraph::Node &node : graph.getNodes())
    if (node.getRead() && !node.isPinned())
      graph.apply({&node, node.getRead()});
  for (OpportunityGraph::Node &node : graph.getNodes()) {
    if (node.getRead() || node.isPinned())
      continue;
    // A second store is the last resort.
    for (Opportunity &edge : node.edges)
      if (graph.getPlan().getChoice(node.op).getStored().size() <
          edge.origins.size() + edge.duplicates.size())
        graph.apply({&node, &edge});
  }
}

namespace {

struct SelectOpportunitiesPass
    : impl::SelectOpportunitiesBase<SelectOpportunitiesPass> {
  using Base::Base;

  void runOnOperation() override {
    auto graph = OpportunityGraph::build(getOperation(), target);
    if (!graph || failed(graph->applySelected(/*onlyPinned=*/true)))
      return signalPassFailure();
    NamedAttrList summary;
    if (ignoreCost)
      selectAll(*graph);
    else if (failed(selectByCost(*graph, summary)))
      return signalPassFailure();
    getOperation()->setAttr(kSelectionAttr,
                            summary.getDictionary(&getContext()));
    graph->annotate();
    recordDecisions(*graph);
    markAllAnalysesPreserved();
  }

  LogicalResult selectByCost(OpportunityGraph &graph, NamedAttrList &summary) {
    Builder builder(&getContext());
    PlanSpace space(graph);
    int64_t edges =
        llvm::sum_of(space.numOptions) - std::ssize(space.numOptions);
    summary.set("edges", builder.getI64IntegerAttr(edges));
    if (method == SearchMethod::Greedy) {
      selectGreedily(graph);
      return success();
    }
    std::optional<SearchResult> result = method == SearchMethod::Exhaustive
                                             ? searchExhaustively(space)
                                             : search(space);
    if (!result)
      return getOperation().emitError(
          "too many plans for an exhaustive search");
    space.apply(result->options);
    summary.set("lower_bound_us", builder.getF64FloatAttr(result->lowerBound));
    return success();
  }
};

} // namespace
} // namespace vtc
