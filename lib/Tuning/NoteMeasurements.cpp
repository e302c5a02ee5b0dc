//===- NoteMeasurements.cpp - Put measurements into the decisions ---------===//

#include "Attributes.h"
#include "Keys.h"

#include "VTC/Planning/Report.h"
#include "VTC/Tuning/Passes.h"

using namespace mlir;
using namespace vtc::tuning;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_NOTEMEASUREMENTS
#include "VTC/Tuning/Passes.h.inc"

static Attribute withMeasurement(DictionaryAttr decision,
                                 const Measurement &measurement) {
  Builder builder(decision.getContext());
  NamedAttrList fields(decision);
  // The saving of a copy's decision is that of the opportunity not taken.
  double savingUs = measurement.savingUs;
  fields.set("saving_us",
             builder.getF64FloatAttr(measurement.choice == kCopy ? 0 - savingUs
                                                                 : savingUs));
  // A proof says more than a time does.
  if (fields.get("evidence") == builder.getStringAttr("estimated"))
    fields.set("evidence", builder.getStringAttr(measurement.evidence));
  return fields.getDictionary(builder.getContext());
}

/// A decision repeats the reason of its op's pin, which leads back to the
/// measurement unless a later pass has pinned the op anew.
static void updateDecisions(func::FuncOp function) {
  auto decisions = function->getAttrOfType<ArrayAttr>(kDecisionsAttr);
  if (!decisions)
    return;
  DenseMap<Attribute, Measurement> byReason;
  for (Operation &op : function.front()) {
    auto measurement = Measurement::parse(op.getAttr(kMeasuredAttr));
    if (!measurement.against.empty())
      byReason[StringAttr::get(op.getContext(), measurement.getReason())] =
          measurement;
  }
  SmallVector<Attribute> updated(decisions.getValue());
  for (Attribute &decision : updated)
    if (auto fields = dyn_cast<DictionaryAttr>(decision))
      if (auto found = byReason.find(fields.get("reason"));
          found != byReason.end())
        decision = withMeasurement(fields, found->second);
  function->setAttr(kDecisionsAttr,
                    ArrayAttr::get(function.getContext(), updated));
}

static Attribute describeChoice(Operation *op, ArrayRef<Opportunity> edges) {
  StringRef taken = kCopy;
  SetVector<StringRef> names;
  for (const Opportunity &edge : edges) {
    names.insert(getChoiceName(edge));
    if (edge.selected)
      taken = getChoiceName(edge);
  }
  names.insert(kCopy);
  names.remove(taken);

  Builder builder(op->getContext());
  StringAttr node = getNodeName(op);
  std::string about =
      (node ? node.getValue() : op->getName().stripDialect()).str() + ", " +
      describeType(op->getResult(0).getType());
  return builder.getDictionaryAttr(
      {{"key", op->getAttr(kKeyAttr)},
       {"about", builder.getStringAttr(about)},
       {"taken", builder.getStringAttr(taken)},
       {"alternatives", builder.getStrArrayAttr(names.getArrayRef())}});
}

static LogicalResult listChoices(func::FuncOp function) {
  SmallVector<Operation *> ops;
  for (Operation &op : function.front())
    if (isa<ViewOp, UpdateOp>(op) && op.hasAttr(kKeyAttr))
      ops.push_back(&op);
  llvm::sort(ops, [](Operation *a, Operation *b) {
    int64_t excess =
        estimateElements(a->getResult(0)) - estimateElements(b->getResult(0));
    return excess ? excess > 0 : a != b && a->isBeforeInBlock(b);
  });
  SmallVector<Attribute> choices;
  for (Operation *op : ops) {
    FailureOr<SmallVector<Opportunity, 2>> edges = getOpportunities(op);
    if (failed(edges))
      return failure();
    choices.push_back(describeChoice(op, *edges));
  }
  function->setAttr(kChoicesAttr,
                    ArrayAttr::get(function.getContext(), choices));
  return success();
}

namespace {

struct NoteMeasurementsPass : impl::NoteMeasurementsBase<NoteMeasurementsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function->hasAttr(kTuningAttr) || function.isExternal())
      return markAllAnalysesPreserved();
    updateDecisions(function);
    if (failed(listChoices(function)))
      signalPassFailure();
  }
};

} // namespace
} // namespace vtc
