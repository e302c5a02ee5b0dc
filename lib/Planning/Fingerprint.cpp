//===- Fingerprint.cpp - Telling alike steps from others ------------------===//

#include "Fingerprint.h"

#include "VTC/Dialect/VTensor/IR/Mask.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

void Fingerprint::addTensors(ValueRange tensors) {
  add(tensors.size());
  for (Value tensor : tensors)
    add(tensor.getType(),
        numbers.try_emplace(tensor, numbers.size()).first->second);
}

ValueRange Fingerprint::addOp(Operation *op) {
  ValueRange inputs = op->getOperands();
  add(op->getName(), op->getAttr(kStoredAttr), op->hasAttr(kInlinedAttr));
  if (op->getNumRegions() == 0)
    add(op->getAttr("map"), plan.getChoice(op).isVirtual && !isOpen(op));
  for (Region &region : op->getRegions())
    for (Operation &scalarOp : region.front())
      add(scalarOp.getName());
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    inputs = generic.getInputs();
    add(op->hashProperties(), op->getAttr(kSpanAttr),
        getSplatValue(op->getOperands().back()));
  } else if (auto attention = dyn_cast<AttentionOp>(op)) {
    add(op->hashProperties(), op->getAttr(kBandAttr),
        Masks(attention.getModifier().front(), /*trustsLowest=*/true).empty());
  }
  if (op->hasAttr(kPinnedAttr))
    add(op);
  addTensors(op->getResults());
  addTensors(inputs);
  return inputs;
}

void Fingerprint::addStep(const Step &step, ArrayRef<Value> reached) {
  add(step.startup);
  if (step.movement)
    addOp(step.movement);
  addTensors(step.stored);
  for (Value tensor : reached) {
    addTensors(tensor);
    Operation *op = tensor.getDefiningOp();
    bool isLoaded =
        !isa_and_present<ViewOp>(op) && plan.isInMemory(tensor, step);
    add(isLoaded, isImmediate(tensor), plan.getSteps().isConstant(tensor),
        plan.getHome(tensor).map);
    if (op && !isLoaded)
      addOp(op);
  }
}

void Fingerprint::addChoices(Operation *op, ArrayRef<Choice> choices) {
  addOp(op);
  add(plan.getOrigins(op).map);
  addTensors(plan.getOrigins(op).sources);
  for (const Choice &choice : choices) {
    add(choice.isVirtual, choice.written.size());
    addTensors(choice.getStored());
  }
}

/// The row, if `piece` stays in a single one of `buffer` and every row has the
/// same alignment. Which it is then makes no difference to a price, so the
/// steps of an unrolled recurrence are alike.
static std::optional<int64_t> getAlignedRow(const Piece &piece, Value buffer) {
  constexpr int64_t kAlignmentElements = 64;
  auto type = cast<ShapedType>(buffer.getType());
  if (!type.hasStaticShape() || type.getRank() < 2 ||
      ShapedType::getNumElements(type.getShape().drop_front()) %
          kAlignmentElements)
    return std::nullopt;
  return piece.coords.front().asConstant();
}

void Fingerprint::addMap(const BoundMap &map,
                         function_ref<bool(Value)> isBuffer) {
  addTensors(map.sources);
  addTensors(map.lookups);
  add(map.map.getDomain().getExtents());
  for (const Piece &piece : map.map.getPieces()) {
    ArrayRef<Expr> coords = piece.coords;
    if (piece.isSource() && isBuffer(map.sources[piece.source])) {
      Value buffer = map.sources[piece.source];
      add(plan.getSteps().isConstant(buffer));
      if (std::optional<int64_t> row = getAlignedRow(piece, buffer)) {
        add(rowNumbers.try_emplace({buffer, *row}, rowNumbers.size())
                .first->second);
        coords = coords.drop_front();
      }
    }
    add(piece.kind, piece.source, ArrayRef(piece.guard), coords);
  }
}

static bool selectsRow(ViewOp view) {
  std::optional<ArrayRef<Expr>> coords = view.getMap().getSingleCoords();
  return coords && coords->size() > 1 && coords->front().asConstant() &&
         getDomain(view.getSources().front()).getExtents().front() != 1;
}

size_t Fingerprint::of(Plan &plan, const Launch &launch) {
  auto isOpen = [](Operation *) { return true; };
  auto always = [](Value) { return true; };
  Fingerprint print(plan, isOpen);
  const Step &step = *launch.step;
  SetVector<Value> reached;
  for (Operation *anchor : step.anchors)
    reached.insert(anchor->getResult(0));
  print.addTensors(reached.getArrayRef());
  for (const Transfer &transfer : launch.transfers) {
    print.addMap(transfer.from, [](Value) { return false; });
    print.addMap(transfer.to, always);
    reached.insert_range(transfer.from.sources);
  }

  for (size_t next = 0; next < reached.size(); ++next) {
    Value tensor = reached[next];
    Operation *op = tensor.getDefiningOp();
    bool isLoaded = plan.isInMemory(tensor, step);
    print.addTensors(tensor);
    print.add(isLoaded);
    if (isLoaded) {
      print.addMap(plan.getHome(tensor), always);
    } else if (auto view = dyn_cast<ViewOp>(op); view && selectsRow(view)) {
      ResolvedMap row = plan.resolve(view.getBoundMap(), step);
      auto isBuffer = [&](Value each) { return row.buffers.contains(each); };
      print.addMap(row.map, isBuffer);
      reached.insert_range(
          llvm::make_filter_range(row.map.sources, std::not_fn(isBuffer)));
    } else {
      for (Value input : print.addOp(op))
        if (isa<TensorType>(input.getType()))
          reached.insert(input);
    }
  }
  return print.get();
}

} // namespace vtc
