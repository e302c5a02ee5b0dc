//===- PinDecisions.cpp - Pin the movement ops that were measured ---------===//

#include "Attributes.h"
#include "Keys.h"

#include "VTC/Dialect/VTensor/Transforms/Plan.h"
#include "VTC/Tuning/Passes.h"

using namespace mlir;
using namespace vtc::tuning;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_PINDECISIONS
#include "VTC/Tuning/Passes.h.inc"

/// Selects the edge of `op` that `name` stands for, in `plan` and in the IR.
/// Returns false if there is none, or if it is illegal after the earlier pins.
static bool select(Plan &plan, Operation *op,
                   MutableArrayRef<Opportunity> edges, StringRef name) {
  FailureOr<Choice> choice = name == kCopy ? Choice() : FailureOr<Choice>();
  for (Opportunity &edge : edges) {
    edge.selected = failed(choice) && getChoiceName(edge) == name;
    if (edge.selected)
      choice = plan.getChoice(op, edge);
  }
  if (failed(choice))
    return false;
  plan.choose(op, *choice);
  if (plan.getChoice(op) != *choice) {
    plan.choose(op, Choice());
    return false;
  }
  setOpportunities(op, edges);
  return true;
}

/// What costs no run any time is not worth measuring.
static bool isWorthMeasuring(Operation *op, const Steps &steps) {
  auto view = dyn_cast<ViewOp>(op);
  if (view && (steps.isInternal(view) || isContiguous(view)))
    return false;
  return !steps.isConstant(op->getResult(0)) && !isEmpty(op->getResult(0));
}

static LogicalResult pinDecisions(func::FuncOp function,
                                  DictionaryAttr measurements,
                                  int64_t memoryLimitBytes) {
  FailureOr<Steps> steps = Steps::analyze(function);
  if (failed(steps))
    return failure();
  Plan plan(*steps);
  for (Operation &op : function.front())
    if (op.hasAttr(kPinnedAttr) && failed(plan.applySelected(&op)))
      return failure();

  Builder builder(function.getContext());
  SmallVector<StringAttr> used;
  for (Operation &op : function.front()) {
    FailureOr<SmallVector<Opportunity, 2>> edges = getOpportunities(&op);
    if (failed(edges))
      return failure();
    if (!isa<ViewOp, UpdateOp>(op) || edges->empty() ||
        op.hasAttr(kPinnedAttr) || !isWorthMeasuring(&op, *steps))
      continue;
    auto key = builder.getStringAttr(getKey(&op, *steps, memoryLimitBytes));
    op.setAttr(kKeyAttr, key);
    auto measurement = Measurement::parse(measurements.get(key));
    if (!select(plan, &op, *edges, measurement.choice))
      continue;
    op.setAttr(kPinnedAttr, builder.getStringAttr(measurement.getReason()));
    op.setAttr(kMeasuredAttr, measurements.get(key));
    used.push_back(key);
  }
  markAsUsed(function, used);
  return success();
}

namespace {

struct PinDecisionsPass : impl::PinDecisionsBase<PinDecisionsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto measurements = function->getAttrOfType<DictionaryAttr>(kTuningAttr);
    if (!measurements)
      return markAllAnalysesPreserved();
    if (failed(pinDecisions(function, measurements, memoryLimitBytes)))
      signalPassFailure();
  }
};

} // namespace
} // namespace vtc
