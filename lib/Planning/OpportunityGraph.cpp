//===- OpportunityGraph.cpp - Trying opportunities on a plan --------------===//

#include "VTC/Planning/OpportunityGraph.h"

#include "Fingerprint.h"
#include "GroupPrices.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

/// A start-up kernel costs no run any time, but its result takes memory.
static constexpr double kStartupWeight = 0.01;

Opportunity *OpportunityGraph::Node::getRead() {
  auto *read = llvm::find_if(edges, [](const Opportunity &edge) {
    return edge.direction == Opportunity::Direction::Read;
  });
  return read == edges.end() ? nullptr : read;
}

std::unique_ptr<OpportunityGraph>
OpportunityGraph::build(func::FuncOp function, StringRef targetName) {
  std::optional<Target> target = loadTarget(function, targetName);
  if (!target)
    return nullptr;
  FailureOr<Steps> steps = Steps::analyze(function);
  if (failed(steps))
    return nullptr;

  std::unique_ptr<OpportunityGraph> graph(
      new OpportunityGraph(std::move(*steps), *target));
  for (Operation &op : function.front()) {
    if (!isa<ViewOp, UpdateOp>(op))
      continue;
    FailureOr<SmallVector<Opportunity, 2>> edges = getOpportunities(&op);
    if (failed(edges))
      return nullptr;
    for (const Opportunity &edge : *edges)
      if (failed(graph->plan.getChoice(&op, edge)))
        return nullptr;
    graph->nodes.push_back({&op, std::move(*edges)});
  }
  return graph;
}

LogicalResult OpportunityGraph::applySelected(bool onlyPinned) {
  forgetCosts();
  for (Operation &op : steps.getFunction().front())
    if ((!onlyPinned || op.hasAttr(kPinnedAttr)) &&
        failed(plan.applySelected(&op)))
      return failure();
  return success();
}

SmallVector<OpportunityGraph::Change> OpportunityGraph::getChanges(Move move) {
  Operation *op = move.node->op;
  if (!move.edge)
    return {{op, Choice()}};
  if (move.edge->direction == Opportunity::Direction::Read)
    return {{op, Choice{/*isVirtual=*/true}}};

  SmallVector<Change> changes{{op, *plan.getChoice(op, *move.edge)}};
  // The views that lead only here are bypassed, so they need no copy either.
  SmallVector<Value> behind = getTensorInputs(op);
  while (!behind.empty()) {
    auto view = behind.pop_back_val().getDefiningOp<ViewOp>();
    if (!view || !view->hasOneUse() || view->hasAttr(kPinnedAttr))
      continue;
    changes.emplace_back(view, Choice{/*isVirtual=*/true});
    llvm::append_range(behind, view.getSources());
  }
  // They give up their own writes first.
  std::reverse(changes.begin(), changes.end());
  return changes;
}

SmallVector<const Step *> OpportunityGraph::getAffectedSteps(Move move) {
  SetVector<const Step *, SmallVector<const Step *>> affected;
  auto add = [&](Value tensor) {
    if (const Step *step = steps.lookup(tensor.getDefiningOp()))
      affected.insert(step);
    for (Steps::Reader reader : steps.getReaders(tensor))
      affected.insert(reader.step);
  };
  for (auto &[op, choice] : getChanges(move)) {
    add(op->getResult(0));
    llvm::for_each(choice.getStored(), add);
    llvm::for_each(plan.getChoice(op).getStored(), add);
  }
  return affected.takeVector();
}

Estimate OpportunityGraph::estimate(const std::optional<Launch> &launch) {
  if (!launch)
    return {};
  auto [entry, isNew] = estimates.try_emplace(Fingerprint::of(plan, *launch));
  if (isNew)
    entry->second = vtc::estimate(target, plan, *launch);
  return entry->second;
}

double OpportunityGraph::computeCost(const Step &step) {
  double us =
      estimate(plan.getDestCopy(step)).us + estimate(plan.getLaunch(step)).us;
  return step.startup ? kStartupWeight * us : us;
}

double OpportunityGraph::getCost(const Step &step) {
  auto [entry, isNew] = costs.try_emplace(&step);
  if (isNew)
    entry->second = computeCost(step);
  return entry->second;
}

double OpportunityGraph::getTotalCost() {
  double us = 0;
  for (const Step &step : steps.getAll())
    us += getCost(step);
  return us;
}

double OpportunityGraph::getSaving(Move move) {
  SmallVector<Change> changes = getChanges(move);
  if (llvm::all_of(changes, [&](const Change &change) {
        return plan.getChoice(change.first) == change.second;
      }))
    return 0;

  SmallVector<const Step *> affected = getAffectedSteps(move);
  double saving = 0;
  for (const Step *step : affected)
    saving += getCost(*step);
  for (auto &[op, choice] : changes)
    plan.choose(op, std::exchange(choice, plan.getChoice(op)));
  for (const Step *step : affected)
    saving -= computeCost(*step);
  for (auto &[op, choice] : llvm::reverse(changes))
    plan.choose(op, choice);
  return saving;
}

SmallVector<const Step *> OpportunityGraph::apply(Move move) {
  SmallVector<const Step *> affected = getAffectedSteps(move);
  for (auto &[op, choice] : getChanges(move))
    plan.choose(op, choice);
  for (const Step *step : affected)
    costs.erase(step);
  return affected;
}

static void setOrRemove(Operation *op, StringRef name, ArrayRef<int64_t> list) {
  if (list.empty())
    op->removeAttr(name);
  else
    op->setAttr(name, DenseI64ArrayAttr::get(op->getContext(), list));
}

void OpportunityGraph::annotate() {
  for (Node &node : nodes) {
    Choice choice = plan.getChoice(node.op);
    SmallVector<Opportunity, 2> edges = node.edges;
    for (Opportunity &edge : edges) {
      if (edge.direction == Opportunity::Direction::Read) {
        edge.selected = choice.isVirtual;
        continue;
      }
      edge.selected = !choice.getStored().empty() &&
                      edge.duplicates.empty() == choice.duplicated.empty();
      if (edge.selected)
        llvm::erase_if(edge.origins, [&](int64_t position) {
          return !llvm::is_contained(
              choice.written, plan.getOrigins(node.op).sources[position]);
        });
    }
    setOpportunities(node.op, edges);

    SetVector<int64_t> groups;
    if (auto view = dyn_cast<ViewOp>(node.op); view && !choice.isVirtual)
      for (Steps::Reader reader : steps.getReaders(view))
        if (plan.isBypassed(view, *reader.step))
          groups.insert(*reader.step->getGroup());
    setOrRemove(node.op, kBypassedByAttr, groups.getArrayRef());
  }
  for (const Step &step : steps.getAll()) {
    for (Value tensor : step.stored) {
      SmallVector<int64_t> numbers;
      if (std::optional<Layout> layout = plan.getLayout(tensor))
        numbers = {layout->extent, layout->stride};
      setOrRemove(tensor.getDefiningOp(), kLayoutAttr, numbers);
    }
  }
}

} // namespace vtc
