//===- PlanSpace.cpp - The plans of a function, for the search ------------===//

#include "PlanSpace.h"
#include "Fingerprint.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

/// What the kernel of `step` costs even if its memory is free.
static double getFloor(const Target &target, const Step &step) {
  if (step.movement || step.startup || llvm::all_of(step.stored, isEmpty))
    return 0;
  double us = target.launchUs;
  for (Operation *anchor : step.anchors) {
    std::optional<Contraction> product = Contraction::match(anchor);
    if (!product)
      continue;
    double count = 1;
    for (int64_t extent : product->extents)
      count *= static_cast<double>(extent);
    int64_t bytes = getElementBytes(product->lhs.getType());
    us += count / std::max(bytes == 2 ? target.halfProductsPerUs
                                      : target.singleProductsPerUs,
                           target.warpgroupProductsPerUs * 2 / double(bytes));
  }
  return us;
}

//===----------------------------------------------------------------------===//
// Variables
//===----------------------------------------------------------------------===//

PlanSpace::PlanSpace(OpportunityGraph &graph, ArrayRef<Regrouping *> fusions)
    : graph(graph), plan(graph.getPlan()) {
  for (Regrouping *fusion : fusions)
    for (const Step *step : fusion->before)
      llvm::append_range(successors[step],
                         llvm::make_pointer_range(fusion->after));
  for (OpportunityGraph::Node &node : graph.getNodes()) {
    auto view = dyn_cast<ViewOp>(node.op);
    if (node.isPinned() || (view && plan.getSteps().isInternal(view)))
      continue;
    if (view && node.getRead() && isContiguous(view)) {
      plan.choose(view, {/*isVirtual=*/true});
      continue;
    }
    addFate(node);
    if (view)
      addBypasses(view);
  }
  for (auto &[tensor, layouts] : proposeLayouts(plan, graph.getTarget())) {
    Order order{tensor, {std::nullopt}};
    llvm::append_range(order.layouts, layouts);
    placements[tensor].push_back(addVariable(order, order.layouts.size()));
  }
  for (Regrouping *fusion : fusions)
    fusionVariables.push_back(addVariable(fusion, 2));
  addFactors(fusions);
  graph.forgetCosts();
}

unsigned PlanSpace::addVariable(Variable variable, size_t count) {
  variables.push_back(std::move(variable));
  numOptions.push_back(count);
  return variables.size() - 1;
}

void PlanSpace::addFate(OpportunityGraph::Node &node) {
  if (node.edges.empty())
    return;
  Fate fate{node.op};
  SetVector<Value> origins;
  for (const Opportunity &edge : node.edges) {
    fate.choices.push_back(*plan.getChoice(node.op, edge));
    origins.insert_range(fate.choices.back().getStored());
  }
  fate.choices.emplace_back();
  unsigned position = fates[node.op] = addVariable(fate, fate.choices.size());
  for (Value origin : origins)
    placements[origin].push_back(position);
}

void PlanSpace::addBypasses(ViewOp view) {
  SetVector<const Step *> consumers;
  for (Steps::Reader reader : plan.getSteps().getReaders(view))
    if (reader.step->getGroup() && !reader.asDest)
      consumers.insert(reader.step);
  // Otherwise a bypass would leave the buffer unused.
  if (plan.getSteps().isConstant(view) || view->hasOneUse() ||
      (consumers.size() < 2 && !isReturned(view)))
    return;
  // A fused kernel always goes through the views inside it.
  for (size_t position : llvm::seq(consumers.size()))
    for (const Step *fused : successors.lookup(consumers[position]))
      if (!plan.isBypassed(view, *fused))
        consumers.insert(fused);
  for (const Step *step : consumers)
    bypasses[{view, step}] = addVariable(Bypass{view, step}, 2);
}

//===----------------------------------------------------------------------===//
// Factors
//===----------------------------------------------------------------------===//

template <typename Question>
static auto suppose(Regrouping *fusion, Question ask) {
  return fusion ? fusion->suppose(ask) : ask();
}

void PlanSpace::addFactor(Subject subject, const Conditions &conditions) {
  const Step &step = *subject.step;
  Dependencies dependencies = collect(step, /*underAnyPlan=*/true);
  dependencies.variables.insert_range(llvm::make_first_range(conditions));
  Factor factor{llvm::to_vector(dependencies.variables),
                getFloor(graph.getTarget(), step), std::nullopt, conditions};
  llvm::sort(factor.variables);
  // Whether an update is in place depends on more than its neighbourhood.
  if (!step.movement || !getDest(step.movement)) {
    size_t print = suppose(subject.fusion,
                           [&] { return getFingerprint(step, dependencies); });
    auto [first, isNew] = firstOfKind.try_emplace(
        llvm::hash_combine(print, subject.fusion != nullptr), factors.size());
    if (!isNew)
      factor.twin = first->second;
  }
  subjects.push_back(subject);
  factors.push_back(std::move(factor));
}

/// A step counts unless a fusion replaces it, and a fusion's if it is taken.
void PlanSpace::addFactors(ArrayRef<Regrouping *> fusions) {
  DenseMap<const Step *, Conditions> unfused;
  for (auto [fusion, variable] : llvm::zip_equal(fusions, fusionVariables)) {
    for (const Step &step : fusion->after)
      addFactor({&step, fusion}, {{variable, 1}});
    SetVector<unsigned> rivals;
    for (const Step *step : fusion->before) {
      rivals.insert_range(llvm::make_first_range(unfused[step]));
      unfused[step].emplace_back(variable, 0);
    }
    for (unsigned rival : rivals) {
      subjects.emplace_back();
      factors.push_back({{rival, variable},
                         kForbiddenCost,
                         std::nullopt,
                         {{rival, 1}, {variable, 1}}});
    }
  }
  for (const Step &step : plan.getSteps().getAll())
    addFactor({&step}, unfused.lookup(&step));
}

//===----------------------------------------------------------------------===//
// What a step's cost depends on
//===----------------------------------------------------------------------===//

/// The variables that say what is written into the result of `op`, and when.
void PlanSpace::collectUpdate(Operation *op, VariableSet &found) {
  auto fate = fates.find(op);
  if (fate == fates.end())
    return;
  found.insert(fate->second);
  for (const Choice &choice : std::get<Fate>(variables[fate->second]).choices)
    for (Value origin : choice.written)
      found.insert_range(placements.lookup(origin));
}

PlanSpace::Dependencies PlanSpace::collect(const Step &step,
                                           bool underAnyPlan) {
  VariableSet found;
  auto add = [&](const auto &positions, auto key) {
    if (auto entry = positions.find(key); entry != positions.end())
      found.insert(entry->second);
  };

  SetVector<Value> reached(llvm::from_range, step.stored);
  if (Operation *op = step.movement) {
    add(fates, op);
    Choice choice = plan.getChoice(op);
    if (choice.isVirtual && (!underAnyPlan || found.empty()))
      return {found, {}};
    reached.insert_range(getTensorInputs(op));
    if (fates.contains(op))
      reached.insert_range(plan.getOrigins(op).sources);

    if (Value dest = getDest(op)) {
      collectUpdate(dest.getDefiningOp(), found);
      // An argument is overwritten only if all later updates are in place too.
      for (Operation *link = op; link && isa<BlockArgument>(dest);) {
        collectUpdate(link, found);
        Value result = link->getResult(0);
        auto next = llvm::find_if(result.getUsers(), [&](Operation *user) {
          return getDest(user) == result;
        });
        link = next == result.user_end() ? nullptr : *next;
      }
    }
  }

  for (size_t next = 0; next < reached.size(); ++next) {
    Value tensor = reached[next];
    Operation *op = tensor.getDefiningOp();
    found.insert_range(placements.lookup(tensor));
    bool isInMemory = plan.isInMemory(tensor, step);
    if (isa_and_present<ViewOp>(op)) {
      add(fates, op);
      if (underAnyPlan || !plan.getChoice(op).isVirtual)
        add(bypasses, std::pair(op, &step));
      isInMemory &= !underAnyPlan;
    }
    if (op && !isInMemory)
      reached.insert_range(getTensorInputs(op));
  }
  return {found, reached};
}

size_t PlanSpace::getFingerprint(const Step &step,
                                 const Dependencies &dependencies) {
  auto isOpen = [&](Operation *op) { return fates.contains(op); };
  Fingerprint print(plan, isOpen);
  print.addStep(step, dependencies.tensors.getArrayRef());

  SmallVector<unsigned> positions = llvm::to_vector(dependencies.variables);
  llvm::sort(positions);
  for (unsigned position : positions) {
    print.add(variables[position].index(), numOptions[position]);
    if (auto *fate = std::get_if<Fate>(&variables[position])) {
      print.addChoices(fate->op, fate->choices);
    } else if (auto *bypass = std::get_if<Bypass>(&variables[position])) {
      print.addTensors(bypass->view.getResult());
    } else if (auto *order = std::get_if<Order>(&variables[position])) {
      auto &[tensor, layouts] = *order;
      print.addTensors(tensor);
      for (const std::optional<Layout> &layout : llvm::drop_begin(layouts))
        print.add(layout->extent, layout->stride);
    }
  }
  return print.get();
}

//===----------------------------------------------------------------------===//
// Trying options
//===----------------------------------------------------------------------===//

/// `positions` are in increasing order, which is that of the program.
void PlanSpace::apply(ArrayRef<unsigned> positions, const Assignment &options) {
  SmallVector<std::pair<Operation *, const Choice *>> wanted;
  for (unsigned position : positions) {
    unsigned option = options[position];
    if (auto *fate = std::get_if<Fate>(&variables[position]))
      wanted.emplace_back(fate->op, &fate->choices[option]);
    else if (auto *bypass = std::get_if<Bypass>(&variables[position]))
      plan.setBypassed(bypass->view, *bypass->step, option);
    else if (auto *order = std::get_if<Order>(&variables[position]))
      plan.setLayout(order->tensor, order->layouts[option]);
  }

  auto chooseAll = [&] {
    bool isGranted = true;
    for (auto [op, choice] : wanted) {
      if (plan.getChoice(op) != *choice)
        plan.choose(op, *choice);
      isGranted &= plan.getChoice(op) == *choice;
    }
    return isGranted;
  };
  if (chooseAll())
    return;
  // Writes conflict, so the outcome must not depend on who came first.
  for (auto [op, choice] : wanted)
    if (!choice->written.empty())
      plan.choose(op, Choice());
  chooseAll();
}

void PlanSpace::apply(const Assignment &options) {
  apply(llvm::to_vector(llvm::seq<unsigned>(variables.size())), options);
  graph.forgetCosts();
}

SearchProblem::Price PlanSpace::getPrice(unsigned factor,
                                         const Assignment &options) {
  ArrayRef<unsigned> positions = factors[factor].variables;
  auto [step, fusion] = subjects[factor];
  if (!step)
    return {kForbiddenCost, llvm::SmallBitVector(positions.size(), true)};
  apply(positions, options);
  Price price{suppose(fusion, [&] { return graph.computeCost(*step); })};
  VariableSet found = collect(*step, /*underAnyPlan=*/false).variables;
  for (unsigned position : positions)
    price.matters.push_back(found.contains(position));
  return price;
}

Assignment PlanSpace::guess() {
  Assignment options(variables.size());
  for (unsigned position : fates.values())
    options[position] = numOptions[position] - 1;
  apply(options);
  selectGreedily(graph);

  for (auto [op, position] : fates) {
    ArrayRef<Choice> choices = std::get<Fate>(variables[position]).choices;
    Choice taken = plan.getChoice(op);
    // A write may have lost some of its origins to others.
    options[position] =
        llvm::find_if(choices.drop_back(),
                      [&](const Choice &choice) {
                        return taken != Choice() &&
                               choice.isVirtual == taken.isVirtual &&
                               choice.duplicated == taken.duplicated;
                      }) -
        choices.begin();
  }
  return options;
}

} // namespace vtc
