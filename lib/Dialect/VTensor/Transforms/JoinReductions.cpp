//===- JoinReductions.cpp - One walk over a tensor for several sums -------===//
//
// Reductions that do not depend on each other often read the same tensor: its
// mean and its maximum, or the experts of a mixture under each task's gate. In
// one kernel they share its loads. The later group moves up to the earlier one,
// and takes along the small groups that it still waits for.
//
//===----------------------------------------------------------------------===//

#include "Grouping.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

#include <deque>

using namespace mlir;

namespace vtc::vtensor {
namespace {

/// Each keeps a vector of partial results in registers.
constexpr int64_t kMaxReductions = 4;
/// How many groups one may move past, which keeps the search linear.
constexpr unsigned kMaxDistance = 32;

/// A tensor, and its element at each point of a group's loops.
using Element = std::pair<Value, Coords>;

class Joiner {
public:
  Joiner(Groups &groups, ArrayRef<Fusion> fusions);

  /// If this succeeds, `group` is gone.
  bool joinEarlier(Group &group);

private:
  bool isFence(const Group &group) const;
  bool isJoinable(const Group &group) const;
  std::deque<Element> findFullReads(const Group &group) const;
  SetVector<const Group *> findNeeded(const Group &group, unsigned from) const;
  bool canJoin(const Group &later, const Group &earlier) const;

  Groups &groups;
  DenseSet<const Group *> fusable;
};

} // namespace

Joiner::Joiner(Groups &groups, ArrayRef<Fusion> fusions) : groups(groups) {
  for (const Fusion &fusion : fusions)
    if (fusion.isLegal())
      for (Operation *op : {fusion.producer, fusion.consumer})
        fusable.insert(groups.lookup(op)->group);
}

/// Nothing moves past an update, whose place decides whether it copies, or past
/// a vertical fusion, which is priced as if the groups around it stayed.
bool Joiner::isFence(const Group &group) const {
  return group.startup || group.members.empty() || fusable.contains(&group) ||
         group.kind == KernelKind::Copy || group.kind == KernelKind::Scatter;
}

/// Whether `group` only reduces, and has too many rows for a small product to
/// compute it instead.
bool Joiner::isJoinable(const Group &group) const {
  return group.kind == KernelKind::Reduction && !isFence(group) &&
         !group.loops.isEmpty() &&
         estimateElements(group.members.front()->getResult(0)) >
             kMaxSmallRows &&
         llvm::all_of(group.members,
                      [&](Operation *op) { return groups.lookup(op)->perRow; });
}

static int64_t countReductions(const Group &group) {
  return llvm::count_if(group.members,
                        [](Operation *op) { return !isElementwise(op); });
}

/// What the reductions of `group` and their prologues read of tensors that are
/// as large as its loops.
std::deque<Element> Joiner::findFullReads(const Group &group) const {
  std::deque<Element> reads;
  auto addInputs = [&](Operation *op, ArrayRef<Expr> point) {
    auto generic = cast<linalg::GenericOp>(op);
    for (OpOperand *input : generic.getDpsInputOperands()) {
      Value tensor = input->get();
      if (!isa<TensorType>(tensor.getType()) || isImmediate(tensor) ||
          getVolume(getDomain(tensor)) != getVolume(group.loops))
        continue;
      Coords coords = getCoords(generic.getMatchingIndexingMap(input));
      Element read{tensor, group.loops.simplify(substitute(coords, point))};
      if (!llvm::is_contained(reads, read))
        reads.push_back(read);
    }
  };
  for (Operation *op : group.members)
    if (!isElementwise(op))
      addInputs(op, getIdentityCoords(group.loops.getRank()));
  for (size_t next = 0; next < reads.size(); ++next) {
    const Element &read = reads[next];
    Operation *op = read.first.getDefiningOp();
    if (op && isElementwise(op) && !groups.lookup(op))
      addInputs(op, read.second);
  }
  return reads;
}

/// `group`, and all from position `from` on that must run before it.
SetVector<const Group *> Joiner::findNeeded(const Group &group,
                                            unsigned from) const {
  SetVector<const Group *> needed;
  needed.insert(&group);
  for (size_t index = 0; index < needed.size(); ++index) {
    const Group *reader = needed[index];
    SetVector<Operation *> computed(llvm::from_range, reader->members);
    for (size_t next = 0; next < computed.size(); ++next) {
      for (Value input : getTensorInputs(computed[next])) {
        Operation *op = input.getDefiningOp();
        if (!op)
          continue;
        const Placement *placement = groups.lookup(op);
        if (!placement || placement->group->position >= reader->position)
          computed.insert(op);
        else if (placement->group->position >= from)
          needed.insert(placement->group);
      }
    }
  }
  return needed;
}

bool Joiner::canJoin(const Group &later, const Group &earlier) const {
  if (!isJoinable(earlier) || earlier.loops != later.loops ||
      earlier.rowDims != later.rowDims ||
      countReductions(earlier) + countReductions(later) > kMaxReductions)
    return false;
  std::deque<Element> reads = findFullReads(earlier);
  return llvm::any_of(findFullReads(later), [&](const Element &read) {
    return llvm::is_contained(reads, read);
  });
}

bool Joiner::joinEarlier(Group &group) {
  if (!isJoinable(group))
    return false;
  // What moves up lives longer, so it must be smaller than what is shared.
  int64_t points = ShapedType::getNumElements(
      Symbols::of(group.members.front()).estimate(group.loops));
  auto isSmall = [&](Operation *op) {
    return estimateElements(op->getResult(0)) < points;
  };
  for (const std::unique_ptr<Group> &earlier :
       llvm::reverse(groups.getOrder()
                         .take_front(group.position)
                         .take_back(kMaxDistance))) {
    if (isFence(*earlier))
      return false;
    if (!canJoin(group, *earlier))
      continue;
    SetVector<const Group *> needed = findNeeded(group, earlier->position);
    if (needed.contains(earlier.get()) ||
        !llvm::all_of(llvm::drop_begin(needed), [&](const Group *other) {
          return llvm::all_of(other->members, isSmall);
        }))
      return false;
    groups.join(group, *earlier, needed.getArrayRef());
    return true;
  }
  return false;
}

void joinReductions(Groups &groups, ArrayRef<Fusion> fusions) {
  Joiner joiner(groups, fusions);
  for (size_t next = 0; next < groups.getOrder().size();)
    if (!joiner.joinEarlier(*groups.getOrder()[next]))
      ++next;
}

} // namespace vtc::vtensor
