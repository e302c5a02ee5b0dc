//===- AnnotateGroups.cpp - What each group stores ------------------------===//
//
// A walk over the groups, backwards, finds the values that must reach memory,
// and the reductions that their readers can compute for themselves.
//
//===----------------------------------------------------------------------===//

#include "Grouping.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Annotations.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"

using namespace mlir;

namespace vtc::vtensor {
namespace {

/// Every block reads all that an inlined reduction does, in about the time that
/// its first weights take to arrive.
constexpr int64_t kMaxInlinedElements = 8192;

struct Annotator {
  void run();
  void findStoredInputs(ArrayRef<Value> tensors, const Group *reader);
  std::optional<int64_t> getRecomputeCost(Operation *op, Group &group,
                                          int64_t depth);
  bool isInlined(const Group &group) const;
  bool isLeftToReaders(Operation *op) const;
  void annotate();

  func::FuncOp function;
  bool fusesSmallProducts;
  const Groups &groups;
  Demands demands;
  DenseSet<Operation *> stored;
};

} // namespace

/// Stores the members of earlier groups that `reader`, or else the function's
/// caller, runs into when it computes `tensors`.
void Annotator::findStoredInputs(ArrayRef<Value> tensors, const Group *reader) {
  unsigned position = reader ? reader->position : groups.getOrder().size();
  SetVector<Value> reached(llvm::from_range, tensors);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op)
      continue;
    const Placement *placement = groups.lookup(op);
    if (!placement || placement->group->position >= position) {
      reached.insert_range(getTensorInputs(op));
      continue;
    }
    stored.insert(op);
    if (!reader || !reader->isSmallProduct)
      demands.launched.insert(placement->group);
  }
}

/// The cost of computing `op` from other stored members of `group` alone.
std::optional<int64_t> Annotator::getRecomputeCost(Operation *op, Group &group,
                                                   int64_t depth) {
  if (!isElementwise(op) || depth > kCheapCost)
    return std::nullopt;
  int64_t cost = getBodyCost(op);
  for (Value input : getTensorInputs(op)) {
    Operation *producer = input.getDefiningOp();
    const Placement *placement = groups.lookup(producer);
    if (!placement || placement->group != &group)
      return std::nullopt;
    if (stored.contains(producer))
      continue;
    std::optional<int64_t> more = getRecomputeCost(producer, group, depth + 1);
    if (!more)
      return std::nullopt;
    cost += *more;
  }
  return cost;
}

/// The map from the shape that `op`'s kernel stores to result `index`.
static IndexMap getStoredMap(Operation *op, unsigned index,
                             const Placement &placement) {
  const Group &group = *placement.group;
  if (group.kind == KernelKind::Generic)
    return IndexMap::getIdentity(getDomain(op->getResult(index)));
  if (placement.part)
    return *placement.part;
  if (!placement.perRow)
    return IndexMap::get(group.loops, placement.element);
  Domain rows;
  Coords loopCoords(group.loops.getRank(), Expr(0));
  for (unsigned dim : group.rowDims)
    loopCoords[dim] = rows.addDim(group.loops.getExtents()[dim]);
  return IndexMap::get(rows, substitute(placement.element, loopCoords));
}

/// Whether the readers of `group` compute it, so that it needs no kernel.
bool Annotator::isInlined(const Group &group) const {
  std::optional<SmallVector<int64_t>> loops = group.loops.getStaticShape();
  if (group.isInlined)
    return true;
  if (!fusesSmallProducts || group.kind != KernelKind::Reduction ||
      group.inlinedProduct || group.startup ||
      demands.launched.contains(&group) || !loops || group.loops.isEmpty())
    return false;
  if (llvm::any_of(group.members,
                   [](Operation *op) { return op->hasAttr(kApartAttr); }))
    return false;
  // A later read would make the update copy its destination.
  if (groups.readsDestination(group))
    return false;
  int64_t cost = 0;
  for (Operation *op : group.members)
    cost += getBodyCost(op);
  return cost <= kMaxPrologueCost &&
         estimateElements(group.members.front()->getResult(0)) <=
             kMaxSmallRows &&
         ShapedType::getNumElements(*loops) <= kMaxInlinedElements;
}

/// Whether the stored `op` is asked to be a prologue instead, and can be.
bool Annotator::isLeftToReaders(Operation *op) const {
  if (!fusesSmallProducts || !op->hasAttr(kFuseAttr) || !isElementwise(op) ||
      isReturned(op->getResult(0)))
    return false;
  SetVector<Value> reached(llvm::from_range, getTensorInputs(op));
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *input = reached[next].getDefiningOp();
    if (!input || stored.contains(input))
      continue;
    if (groups.lookup(input) && !isElementwise(input))
      return false;
    reached.insert_range(getTensorInputs(input));
  }
  return true;
}

void Annotator::annotate() {
  Builder builder(function.getContext());
  for (const std::unique_ptr<Group> &group : groups.getOrder()) {
    if (isInlined(*group)) {
      for (Operation *op : group->members)
        if (!isElementwise(op))
          op->setAttr(kInlinedAttr, builder.getUnitAttr());
      continue;
    }
    if (group->inlinedProduct)
      group->inlinedProduct->setAttr(kInlinedAttr, builder.getUnitAttr());
    if (group->span > 1)
      group->members.front()->setAttr(kSpanAttr,
                                      builder.getI64IntegerAttr(group->span));
    for (Operation *op : group->members) {
      if ((isElementwise(op) || op == group->inlinedProduct) &&
          !stored.contains(op))
        continue;
      if (isLeftToReaders(op))
        continue;
      op->setAttr(kGroupAttr, builder.getI64IntegerAttr(group->position));
      if (!stored.contains(op) || !isa<linalg::GenericOp, AttentionOp>(op))
        continue;
      SmallVector<Attribute> maps;
      for (unsigned index : llvm::seq(op->getNumResults()))
        maps.push_back(IndexMapAttr::get(
            op->getContext(), getStoredMap(op, index, *groups.lookup(op))));
      op->setAttr(kStoredAttr, builder.getArrayAttr(maps));
    }
  }
}

void Annotator::run() {
  findStoredInputs(getTensorInputs(function.front().getTerminator()), nullptr);
  for (const std::unique_ptr<Group> &group : llvm::reverse(groups.getOrder())) {
    SmallVector<Value> inputs;
    for (Operation *op : llvm::reverse(group->members)) {
      if (!stored.contains(op))
        continue;
      llvm::append_range(inputs, getTensorInputs(op));
      // A cast of a value that is stored anyway is not worth a second buffer.
      std::optional<int64_t> cost = getRecomputeCost(op, *group, 0);
      if (!demands.pinned.contains(op) && cost && *cost <= kCheapCost)
        stored.erase(op);
    }
    findStoredInputs(inputs, group.get());
  }
  annotate();
}

void annotateGroups(func::FuncOp function, bool fusesSmallProducts,
                    const Groups &groups, Demands demands) {
  Annotator{function, fusesSmallProducts, groups, std::move(demands)}.run();
}

} // namespace vtc::vtensor
