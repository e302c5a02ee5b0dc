//===- RankOpportunities.cpp - Estimate what each opportunity saves -------===//

#include "VTC/Planning/OpportunityGraph.h"
#include "VTC/Planning/Passes.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_RANKOPPORTUNITIES
#include "VTC/Planning/Passes.h.inc"

namespace {

struct RankOpportunitiesPass
    : impl::RankOpportunitiesBase<RankOpportunitiesPass> {
  using Base::Base;

  void runOnOperation() override {
    if (exact)
      getOperation()->setAttr(kExactAttr, UnitAttr::get(&getContext()));
    auto graph = OpportunityGraph::build(getOperation(), target);
    if (!graph)
      return signalPassFailure();
    for (OpportunityGraph::Node &node : graph->getNodes()) {
      auto view = dyn_cast<ViewOp>(node.op);
      const Step *copy = graph->getPlan().getSteps().lookup(node.op);
      for (Opportunity &edge : node.edges) {
        // Such a view changes no address, so its neighbours cost the same.
        bool isFree =
            view && copy && copy->movement == node.op && isContiguous(view);
        edge.savingUs = isFree ? graph->computeCost(*copy)
                               : graph->getSaving({&node, &edge});
      }
    }
    for (OpportunityGraph::Node &node : graph->getNodes())
      setOpportunities(node.op, node.edges);
    markAllAnalysesPreserved();
  }
};

} // namespace
} // namespace vtc
