//===- Groups.cpp - Ops that share a kernel -------------------------------===//

#include "Groups.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Steps.h"

using namespace mlir;

namespace vtc::vtensor {

Group &Groups::insert(Group group, unsigned position) {
  unsigned numStartup =
      llvm::partition_point(order, [](auto &other) { return other->startup; }) -
      order.begin();
  position = group.startup ? std::min(position, numStartup)
                           : std::max(position, numStartup);
  order.insert(order.begin() + position,
               std::make_unique<Group>(std::move(group)));
  renumber(position);
  return *order[position];
}

void Groups::renumber(unsigned from) {
  for (unsigned index = from; index < order.size(); ++index)
    order[index]->position = index;
}

void Groups::add(Operation *op, Placement placement) {
  // What reads an op that floated until now has a later dependence than before.
  if (llvm::any_of(op->getUsers(), [&](Operation *user) {
        return latestInputs.contains(user);
      }))
    latestInputs.clear();
  Group &group = *placement.group;
  group.members.push_back(op);
  group.span = std::max(group.span, placement.span);
  group.hasParts |= placement.part.has_value();
  placements[op] = std::move(placement);
}

void Groups::absorb(Group &source, Group &dest, ArrayRef<Expr> loopCoords) {
  for (Operation *op : source.members) {
    Placement &placement = placements[op];
    placement.group = &dest;
    placement.element =
        dest.loops.simplify(substitute(placement.element, loopCoords));
  }
  dest.members.insert(dest.members.begin(), source.members.begin(),
                      source.members.end());
  source.members.clear();
  latestInputs.clear();
}

void Groups::join(Group &source, Group &dest, ArrayRef<const Group *> needed) {
  unsigned first = dest.position, last = source.position;
  absorb(source, dest, getIdentityCoords(dest.loops.getRank()));
  auto getRank = [&](const std::unique_ptr<Group> &group) {
    return std::pair(!llvm::is_contained(needed, group.get()), group->position);
  };
  llvm::sort(order.begin() + first, order.begin() + last,
             [&](auto &lhs, auto &rhs) { return getRank(lhs) < getRank(rhs); });
  order.erase(order.begin() + last);
  renumber(first);
}

const Placement *Groups::lookup(Operation *op) const {
  auto found = placements.find(op);
  return found == placements.end() ? nullptr : &found->second;
}

Group *Groups::getLatest(Value tensor) {
  Operation *op = tensor.getDefiningOp();
  if (!op)
    return nullptr;
  const Placement *placement = lookup(op);
  return placement ? placement->group : getLatestInput(op);
}

Group *Groups::getLatestInput(Operation *op) {
  if (auto found = latestInputs.find(op); found != latestInputs.end())
    return found->second;
  Group *latest = nullptr;
  for (Value input : getTensorInputs(op)) {
    Group *group = getLatest(input);
    if (group && (!latest || group->position > latest->position))
      latest = group;
  }
  return latestInputs[op] = latest;
}

bool Groups::readsDestination(const Group &group) const {
  SetVector<Value> reached;
  for (Operation *op : group.members)
    reached.insert_range(getTensorInputs(op));
  for (size_t next = 0; next < reached.size(); ++next) {
    Value tensor = reached[next];
    if (llvm::any_of(tensor.getUsers(),
                     [&](Operation *user) { return getDest(user) == tensor; }))
      return true;
    if (Operation *op = tensor.getDefiningOp(); op && !lookup(op))
      reached.insert_range(getTensorInputs(op));
  }
  return false;
}

bool Groups::isAligned(linalg::GenericOp op, ArrayRef<Expr> loopCoords,
                       Group &group) {
  return llvm::all_of(op.getDpsInputOperands(), [&](OpOperand *input) {
    Coords coords =
        substitute(getCoords(op.getMatchingIndexingMap(input)), loopCoords);
    return isAligned(input->get(), group.loops.simplify(coords), group);
  });
}

bool Groups::isAligned(Value tensor, ArrayRef<Expr> coords, Group &group) {
  if (getLatest(tensor) != &group)
    return true;
  Operation *op = tensor.getDefiningOp();
  if (const Placement *placement = lookup(op))
    return llvm::all_of(
        llvm::zip_equal(coords, placement->element), [&](auto pair) {
          auto &[read, computed] = pair;
          return group.loops.areEqual(read, computed) == Answer::Yes;
        });
  if (auto floating = dyn_cast<linalg::GenericOp>(op))
    return isAligned(floating, coords, group);

  auto view = cast<ViewOp>(op);
  return view.getLookups().empty() &&
         llvm::all_of(view.getMap().getPieces(), [&](const Piece &piece) {
           return !piece.isSource() ||
                  isAligned(
                      view.getSources()[piece.source],
                      group.loops.simplify(substitute(piece.coords, coords)),
                      group);
         });
}

/// Follows `input` back to a member of `group` and inverts the way there.
std::optional<Placement> Groups::placeBehind(linalg::GenericOp op,
                                             OpOperand &input, Group &group) {
  if (getLatest(input.get()) != &group)
    return std::nullopt;
  BoundMap origin = composeViews(input.get());
  std::optional<ArrayRef<Expr>> coords = origin.map.getSingleCoords();
  if (!coords || !origin.lookups.empty())
    return std::nullopt;
  Value source = origin.sources.front();
  const Placement *member = lookup(source.getDefiningOp());
  if (!member || !haveEqualSize(source, op.getResult(0)))
    return std::nullopt;

  std::optional<IndexMap> inverse =
      IndexMap::get(
          getDomain(op.getResult(0)),
          substitute(*coords, getCoords(op.getMatchingIndexingMap(&input))))
          .invert(getDomain(source));
  if (!inverse || !inverse->getSingleCoords())
    return std::nullopt;
  return Placement{&group,
                   group.loops.simplify(substitute(*inverse->getSingleCoords(),
                                                   member->element)),
                   member->perRow};
}

/// Places `result` on the loops `dims` of `group` in row-major order.
static std::optional<Placement>
placeInOrder(Value result, Group &group, ArrayRef<unsigned> dims, bool perRow) {
  Domain shape = getDomain(result);
  Coords coords, extents;
  for (unsigned dim : dims) {
    coords.push_back(Expr::dim(dim));
    extents.push_back(group.loops.getExtents()[dim]);
  }
  if (getVolume(Domain(extents)) != getVolume(shape))
    return std::nullopt;
  return Placement{&group,
                   group.loops.simplify(delinearize(linearize(coords, extents),
                                                    shape.getExtents())),
                   perRow};
}

std::optional<Placement> Groups::placeAligned(linalg::GenericOp op,
                                              Group &group) {
  Value result = op.getResult(0);
  auto works = [&](const std::optional<Placement> &placement) {
    return placement && isAligned(op, placement->element, group);
  };
  for (OpOperand *input : op.getDpsInputOperands())
    if (auto placement = placeBehind(op, *input, group); works(placement))
      return placement;
  if (group.kind == KernelKind::Reduction)
    if (auto placement = placeInOrder(result, group, group.rowDims, true);
        works(placement))
      return placement;
  auto allDims = llvm::to_vector(llvm::seq(group.loops.getRank()));
  if (auto placement = placeInOrder(result, group, allDims, false);
      works(placement))
    return placement;
  return std::nullopt;
}

/// The elements of the anchor of `group` behind each element of `op`.
std::optional<std::vector<Groups::Read>>
Groups::findAnchorReads(linalg::GenericOp op, Group &group) {
  // Bounds the code for one element.
  constexpr size_t kMaxReached = 128;
  Domain shape = getDomain(op.getResult(0));
  std::vector<Read> reads;
  std::vector<Read> reached = {
      {op.getResult(0), getIdentityCoords(shape.getRank()), {}}};
  for (size_t next = 0; next < reached.size(); ++next) {
    Read current = reached[next];
    auto follow = [&](Value input, ArrayRef<Expr> coords, const Guard &where) {
      if (getLatest(input) != &group)
        return;
      Guard all = current.guard;
      llvm::append_range(all, substitute(where, current.coords));
      std::optional<Guard> guard = shape.simplifyGuard(all);
      if (!guard)
        return;
      Read read{input,
                shape.simplify(substitute(coords, current.coords), *guard),
                *guard};
      if (!llvm::is_contained(reached, read))
        reached.push_back(read);
    };

    Operation *producer = current.tensor.getDefiningOp();
    if (producer == group.members.front()) {
      reads.push_back(current);
    } else if (auto view = dyn_cast<ViewOp>(producer)) {
      if (!view.getLookups().empty())
        return std::nullopt;
      for (auto [index, piece] : llvm::enumerate(view.getMap().getPieces()))
        if (piece.isSource())
          follow(view.getSources()[piece.source], piece.coords,
                 view.getMap().getAssumptions(index));
    } else {
      auto generic = cast<linalg::GenericOp>(producer);
      for (OpOperand *input : generic.getDpsInputOperands())
        follow(input->get(), getCoords(generic.getMatchingIndexingMap(input)),
               {});
    }
    if (reached.size() > kMaxReached)
      return std::nullopt;
  }
  return reads;
}

/// Computes each element of `op` at the place of one of the sums that it reads,
/// if the others lie in the same span.
std::optional<Placement> Groups::placeInPart(linalg::GenericOp op,
                                             Group &group) {
  Domain shape = getDomain(op.getResult(0));
  std::optional<std::vector<Read>> reads =
      shape.getStaticShape() ? findAnchorReads(op, group) : std::nullopt;
  if (!reads)
    return std::nullopt;
  auto home = llvm::find_if(
      *reads, [](const Read &read) { return read.guard.empty(); });
  if (home == reads->end())
    return std::nullopt;
  IndexMap places = IndexMap::get(shape, home->coords);
  std::optional<IndexMap> part = places.invert(group.loops);
  if (!part || places.getNumSymbols() ||
      places.isInBounds(group.loops) != Answer::Yes)
    return std::nullopt;

  ArrayRef<Expr> extents = group.loops.getExtents();
  int64_t columns = extents.back().getConstantTerm();
  for (int64_t span = group.span; span <= columns; span += group.span) {
    auto getRun = [&](const Read &read) {
      return linearize(read.coords, extents).floorDiv(span);
    };
    if (isValidSpan(span, columns) &&
        llvm::all_of(*reads, [&](const Read &read) {
          return shape.areEqual(getRun(read), getRun(*home), read.guard) ==
                 Answer::Yes;
        }))
      return Placement{&group, {}, /*perRow=*/false, part, span};
  }
  return std::nullopt;
}

std::optional<Placement> Groups::place(linalg::GenericOp op, Group &group) {
  if (group.loops.isEmpty() || isEmpty(op.getResult(0)))
    return std::nullopt;
  // Being aligned with a part says nothing about the sums behind it.
  if (!group.hasParts)
    if (std::optional<Placement> placement = placeAligned(op, group))
      return placement;
  return group.isSmallProduct ? placeInPart(op, group) : std::nullopt;
}

} // namespace vtc::vtensor
