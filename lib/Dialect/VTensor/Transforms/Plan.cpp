//===- Plan.cpp - Where each tensor of a grouped function lives -----------===//

#include "VTC/Dialect/VTensor/Transforms/Plan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace vtc::vtensor {

static unsigned getPosition(const BoundMap &map, Value source) {
  return llvm::find(map.sources, source) - map.sources.begin();
}

/// The map of an update or a scatter, onto the buffer of its result.
template <typename WriteOp>
static BoundMap getWriteMap(WriteOp op) {
  BoundMap map = op.getBoundMap();
  map.sources = {op.getResult()};
  return map;
}

Plan::Plan(const Steps &steps) : steps(steps) {
  for (ViewOp view : steps.getFunction().getOps<ViewOp>())
    choices[view].isVirtual = steps.isInternal(view);
}

//===----------------------------------------------------------------------===//
// The write side
//===----------------------------------------------------------------------===//

const BoundMap &Plan::getOrigins(Operation *op) {
  std::unique_ptr<BoundMap> &map = origins[op];
  if (!map) {
    auto update = dyn_cast<UpdateOp>(op);
    map = std::make_unique<BoundMap>(
        composeViews(update ? Value(update.getValue()) : op->getResult(0)));
  }
  return *map;
}

/// The map from `origin` to the buffer of `op`, or to its own buffer for the
/// elements that `op` does not take.
std::optional<BoundMap> Plan::getRegion(Operation *op, Value origin) {
  auto [entry, isNew] = regions.try_emplace({op, origin});
  if (!isNew)
    return entry->second;

  const BoundMap &forward = getOrigins(op);
  std::optional<IndexMap> inverse =
      forward.map.invert(getDomain(origin), getPosition(forward, origin));
  if (!inverse)
    return std::nullopt;
  Value buffer = op->getResult(0);
  std::optional<BoundMap> region = BoundMap{*inverse, {buffer}};
  if (auto update = dyn_cast<UpdateOp>(op))
    region = region->then(getWriteMap(update), buffer);
  if (!region)
    return std::nullopt;

  SmallVector<Piece, 2> pieces(region->map.getPieces());
  for (Piece &piece : pieces)
    if (piece.kind == Piece::Kind::Skip)
      piece =
          Piece::getSource(region->sources.size(),
                           getIdentityCoords(inverse->getRank()), piece.guard);
  region->sources.push_back(origin);
  region->map = IndexMap(inverse->getDomain(), pieces).simplify();
  return entry->second = region->compact();
}

bool Plan::needsOwnBuffer(Value tensor) const {
  return isReturned(tensor) || llvm::any_of(tensor.getUsers(), [&](auto *user) {
           return getDest(user) == tensor;
         });
}

bool Plan::canStore(Operation *op, Value origin) {
  Value result = op->getResult(0);
  if (!steps.isStored(origin) || steps.isInternal(result) ||
      steps.isConstant(origin) != steps.isConstant(result) || isEmpty(origin) ||
      !llvm::is_contained(getOrigins(op).sources, origin))
    return false;

  if (auto update = dyn_cast<UpdateOp>(op)) {
    auto isLate = [&](Value tensor) {
      return steps.getReadyTime(tensor) >= steps.getReadyTime(origin);
    };
    if (update->hasAttr(kKeepCopyAttr) || isLate(update.getDest()) ||
        llvm::any_of(update.getLookups(), isLate))
      return false;
  }
  return getRegion(op, origin).has_value();
}

bool Plan::canWrite(Operation *op, Value origin) {
  return !needsOwnBuffer(origin) && canStore(op, origin);
}

/// The store of the region of `origin` into the buffer of `op`, and of no more.
std::optional<BoundMap> Plan::getSecondStore(Operation *op, Value origin) {
  BoundMap region = *getRegion(op, origin);
  SmallVector<Piece, 2> pieces(region.map.getPieces());
  for (Piece &piece : pieces)
    if (piece.isSource() && region.sources[piece.source] == origin)
      piece = Piece::getSkip(piece.guard);
  region.map = IndexMap(region.map.getDomain(), pieces);
  return steps.getStoredMap(origin).then(region, origin);
}

bool Plan::canDuplicate(Operation *op, Value origin) {
  return canStore(op, origin) && getSecondStore(op, origin);
}

/// Whether the two ops may both want one element of `origin`.
bool Plan::conflicts(Operation *lhs, Operation *rhs, Value origin) {
  // A concat of whole tensors, the usual case, has an answer without its maps.
  auto takesAll = [&](Operation *op) {
    return !llvm::is_contained(regions.at({op, origin})->sources, origin);
  };
  if (takesAll(lhs) && takesAll(rhs))
    return true;
  const BoundMap &left = getOrigins(lhs), &right = getOrigins(rhs);
  return left.map.isDisjointFrom(right.map, getPosition(left, origin),
                                 getPosition(right, origin)) != Answer::Yes;
}

/// Fails if the home, or the store into it, would be over budget.
bool Plan::rebuildHome(Value origin) {
  homes.erase(origin);
  if (std::optional<Layout> layout = getLayout(origin)) {
    homes[origin] = {layout->getMap(getDomain(origin)), {origin}};
    return true;
  }
  if (hosts[origin].empty())
    return true;
  std::optional<BoundMap> home = BoundMap::getIdentity(origin);
  for (Operation *host : hosts[origin])
    if (!(home = home->then(*getRegion(host, origin), origin)))
      return false;
  if (!steps.getStoredMap(origin).then(*home, origin))
    return false;
  homes[origin] = std::move(*home);
  return true;
}

void Plan::choose(Operation *op, const Choice &choice) {
  auto isBefore = std::mem_fn(&Operation::isBeforeInBlock);
  auto setHosts = [&](Value origin, ArrayRef<Operation *> ops) {
    hosts[origin].assign(ops);
    // In program order, so that a home does not depend on the order of choices.
    llvm::sort(hosts[origin], isBefore);
    return rebuildHome(origin);
  };

  for (Value origin : getChoice(op).written) {
    SmallVector<Operation *, 1> others = hosts[origin];
    llvm::erase(others, op);
    while (!setHosts(origin, others) && !others.empty())
      llvm::erase(choices[others.pop_back_val()].written, origin);
  }
  for (Value origin : getChoice(op).duplicated)
    llvm::erase(mirrors[origin], op);

  Choice taken;
  if (auto view = dyn_cast<ViewOp>(op))
    taken.isVirtual =
        steps.isInternal(view) || (choice.isVirtual && canBeVirtual(view));
  for (Value origin : choice.written) {
    SmallVector<Operation *, 1> others = hosts[origin];
    if (taken.isVirtual || !canWrite(op, origin) ||
        llvm::any_of(others, [&](Operation *other) {
          return conflicts(op, other, origin);
        }))
      continue;
    others.push_back(op);
    if (setHosts(origin, others))
      taken.written.push_back(origin);
    else
      setHosts(origin, ArrayRef(others).drop_back());
  }
  for (Value origin : choice.duplicated) {
    if (taken.isVirtual || llvm::is_contained(taken.getStored(), origin) ||
        !canDuplicate(op, origin))
      continue;
    taken.duplicated.push_back(origin);
    mirrors[origin].push_back(op);
    llvm::sort(mirrors[origin], isBefore);
  }
  choices[op] = taken;
}

//===----------------------------------------------------------------------===//
// Layouts
//===----------------------------------------------------------------------===//

bool Plan::canLayOut(Value tensor, Layout layout) const {
  return steps.isStored(tensor) && !steps.isConstant(tensor) &&
         tensor.getDefiningOp()->getNumResults() == 1 &&
         !needsOwnBuffer(tensor) && layout.suits(getDomain(tensor)) &&
         steps.getStoredMap(tensor).then(
             {layout.getMap(getDomain(tensor)), {tensor}}, tensor);
}

std::optional<Layout> Plan::getLayout(Value tensor) const {
  auto found = layouts.find(tensor);
  if (found == layouts.end() || !hosts.lookup(tensor).empty())
    return std::nullopt;
  return found->second;
}

void Plan::setLayout(Value tensor, std::optional<Layout> layout) {
  auto found = layouts.find(tensor);
  if (found == layouts.end() ? !layout : found->second == layout)
    return;
  if (layout)
    layouts[tensor] = *layout;
  else
    layouts.erase(found);
  rebuildHome(tensor);
}

//===----------------------------------------------------------------------===//
// Updates in place
//===----------------------------------------------------------------------===//

bool Plan::ownsWholeBuffer(Value tensor) const {
  if (steps.isConstant(tensor) || homes.contains(tensor))
    return false;
  Operation *op = tensor.getDefiningOp();
  return !op || (steps.lookup(op) && !getChoice(op).isVirtual);
}

bool Plan::isDeadAtFirstWrite(Operation *op) const {
  Value dest = getDest(op);
  if (!ownsWholeBuffer(dest) || isReturned(dest))
    return false;
  const Step *self = steps.lookup(op);
  int64_t firstWrite = self->time;
  for (Value origin : getChoice(op).getStored())
    firstWrite = std::min(firstWrite, steps.getReadyTime(origin));

  // Reading a tensor that lives in `dest` reads `dest`.
  SetVector<Value> aliases;
  aliases.insert(dest);
  aliases.insert_range(getChoice(dest.getDefiningOp()).written);
  for (size_t next = 0; next < aliases.size(); ++next) {
    for (Steps::Reader reader : steps.getReaders(aliases[next])) {
      if (reader.step == self && reader.asDest)
        continue;
      if (reader.step->time >= firstWrite)
        return false;
      // So does reading a tensor whose home has a lookup into it.
      auto update = dyn_cast_if_present<UpdateOp>(reader.step->movement);
      if (update && !update.getLookups().empty() && !reader.asDest)
        aliases.insert_range(getChoice(update).written);
    }
  }
  return true;
}

bool Plan::isInPlace(Operation *op) const {
  if (!isDeadAtFirstWrite(op))
    return false;
  auto argument = dyn_cast<BlockArgument>(getDest(op));
  if (!argument)
    return true;

  // The caller's buffer may be overwritten only to become the result that it
  // was donated to.
  func::FuncOp function = steps.getFunction();
  auto donated = function.getArgAttrOfType<IntegerAttr>(
      argument.getArgNumber(), VTensorDialect::kDonatedAttr);
  if (!donated || donated.getInt() < 0 ||
      donated.getInt() >= function.getNumResults())
    return false;
  Operation *link = function.front()
                        .getTerminator()
                        ->getOperand(donated.getInt())
                        .getDefiningOp();
  while (link && link != op && getDest(link) && isDeadAtFirstWrite(link))
    link = getDest(link).getDefiningOp();
  return link == op;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

std::optional<Launch> Plan::getDestCopy(const Step &step) const {
  Value dest = step.movement ? getDest(step.movement) : Value();
  if (!dest || dest.getDefiningOp<tensor::EmptyOp>() || isEmpty(dest) ||
      isInPlace(step.movement))
    return std::nullopt;
  return Launch{KernelKind::Copy,
                &step,
                {{BoundMap::getIdentity(dest),
                  BoundMap::getIdentity(step.movement->getResult(0))}}};
}

/// The map onto the smallest box found around the pieces that are not skipped.
static IndexMap getBoundingBox(const IndexMap &map) {
  const Domain &domain = map.getDomain();
  Coords offsets, sizes;
  for (auto [dim, extent] : llvm::enumerate(domain.getExtents())) {
    if (extent.hasSymbol()) {
      offsets.push_back(0);
      sizes.push_back(extent);
      continue;
    }
    int64_t end = extent.getConstantTerm();
    Interval box{end - 1, 0};
    for (auto [index, piece] : llvm::enumerate(map.getPieces())) {
      if (piece.kind == Piece::Kind::Skip)
        continue;
      Interval range =
          domain.getRange(Expr::dim(dim), map.getAssumptions(index));
      box = {std::clamp<int64_t>(range.min, 0, box.min),
             std::clamp(range.max, box.max, end - 1)};
    }
    offsets.push_back(box.min);
    sizes.push_back(std::max<int64_t>(box.max - box.min + 1, 1));
  }
  return IndexMap::getSlice(Domain(sizes), offsets,
                            Coords(sizes.size(), Expr(1)));
}

/// Stands for the elements that a kernel's stores skip, where `guard` holds.
static Piece getUnused(Value tensor, const Guard &guard) {
  return Piece::getFill(isa<FloatType>(getElementTypeOrSelf(tensor))
                            ? FillValue(0.0)
                            : FillValue(int64_t{0}),
                        guard);
}

/// A map to read through, from one that may skip.
static BoundMap fillSkips(BoundMap map) {
  SmallVector<Piece, 2> pieces(map.map.getPieces());
  for (Piece &piece : pieces)
    if (piece.kind == Piece::Kind::Skip)
      piece = getUnused(map.sources.front(), piece.guard);
  map.map = IndexMap(map.map.getDomain(), pieces);
  return map;
}

/// What a view or an update must still copy, given what producers write.
std::optional<Transfer> Plan::getRemainder(Operation *op) {
  Value buffer = op->getResult(0);
  auto update = dyn_cast<UpdateOp>(op);
  Transfer whole = update ? Transfer{BoundMap::getIdentity(update.getValue()),
                                     getWriteMap(update)}
                          : Transfer{cast<ViewOp>(op).getBoundMap(),
                                     BoundMap::getIdentity(buffer)};
  SmallVector<Value> stored = getChoice(op).getStored();
  if (stored.empty())
    return whole;

  BoundMap from = getOrigins(op), mask = from;
  Domain domain = from.map.getDomain();
  SmallVector<Piece, 2> reads(from.map.getPieces()), writes;
  for (Piece &piece : reads) {
    if (piece.isSource() &&
        llvm::is_contained(stored, from.sources[piece.source])) {
      writes.push_back(Piece::getSkip(piece.guard));
      piece = getUnused(buffer, piece.guard);
    } else {
      writes.push_back(Piece::getSource(0, getIdentityCoords(domain.getRank()),
                                        piece.guard));
    }
  }
  if (llvm::none_of(writes, [](auto &piece) { return piece.isSource(); }))
    return std::nullopt;
  from.map = IndexMap(domain, reads);
  mask.map = IndexMap(domain, writes);
  mask.sources = {buffer};

  BoundMap box{getBoundingBox(mask.map), {buffer}};
  std::optional<BoundMap> boxFrom = box.then(from, buffer);
  std::optional<BoundMap> boxTo = box.then(mask, buffer);
  if (boxTo)
    boxTo = boxTo->then(whole.to, buffer);
  // Over budget, the written elements are copied onto themselves.
  if (!boxFrom || !boxTo)
    return whole;
  return Transfer{*boxFrom, *boxTo};
}

std::optional<Launch> Plan::getLaunch(const Step &step) {
  Launch launch{KernelKind::Copy, &step};
  Operation *op = step.movement;
  if (!op) {
    launch.kind = step.anchors.empty() ? KernelKind::Elementwise
                                       : *getAnchorKind(step.anchors.front());
    for (Value tensor : step.stored) {
      BoundMap stored = steps.getStoredMap(tensor), from = fillSkips(stored);
      std::optional<BoundMap> to = stored.then(getHome(tensor), tensor);
      launch.transfers.push_back({from, to.value_or(stored)});
      for (Operation *mirror : mirrors.lookup(tensor))
        launch.transfers.push_back({from, *getSecondStore(mirror, tensor)});
    }
  } else if (auto copy = dyn_cast<MaterializeOp>(op)) {
    launch.transfers.push_back(
        {BoundMap::getIdentity(copy.getSource()), BoundMap::getIdentity(copy)});
  } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
    launch.kind = KernelKind::Scatter;
    launch.transfers.push_back({BoundMap::getIdentity(scatter.getValue()),
                                getWriteMap(scatter), scatter.getCombiner()});
  } else if (!getChoice(op).isVirtual) {
    if (std::optional<Transfer> remainder = getRemainder(op))
      launch.transfers.push_back(*remainder);
  }

  llvm::erase_if(launch.transfers, [](const Transfer &transfer) {
    return transfer.to.map.getDomain().isEmpty() ||
           !transfer.to.map.has(Piece::Kind::Source);
  });
  if (launch.transfers.empty())
    return std::nullopt;
  return launch;
}

//===----------------------------------------------------------------------===//
// The read side
//===----------------------------------------------------------------------===//

void Plan::setBypassed(Operation *op, const Step &step, bool isBypassed) {
  if (isBypassed)
    bypasses.insert({op, &step});
  else
    bypasses.erase({op, &step});
}

bool Plan::isInMemory(Value tensor, const Step &step) const {
  if (isImmediate(tensor))
    return false;
  Operation *op = tensor.getDefiningOp();
  if (!op || isa<arith::ConstantOp, WeightOp>(op))
    return true;
  return steps.lookup(op) && !getChoice(op).isVirtual &&
         !bypasses.contains({op, &step}) && !steps.isInternal(tensor) &&
         steps.getReadyTime(tensor) < step.time;
}

BoundMap Plan::getHome(Value tensor) const {
  auto found = homes.find(tensor);
  return found == homes.end() ? BoundMap::getIdentity(tensor) : found->second;
}

ResolvedMap Plan::resolve(BoundMap map, const Step &step) const {
  llvm::SmallDenseSet<Value, 4> overBudget;
  while (true) {
    // The latest view first, so that one reached twice is composed once.
    ViewOp latest;
    for (Value source : map.sources) {
      auto view = source.getDefiningOp<ViewOp>();
      if (view && !isInMemory(view, step) && !overBudget.contains(view) &&
          (!latest || latest->isBeforeInBlock(view)))
        latest = view;
    }
    if (!latest)
      break;
    if (std::optional<BoundMap> next = map.then(latest.getBoundMap(), latest))
      map = std::move(*next);
    else
      overBudget.insert(latest);
  }

  // A source that is listed twice must not go through its layout twice.
  map = map.compact();
  ResolvedMap resolved{map};
  for (Value source : map.sources) {
    if (!isInMemory(source, step))
      continue;
    auto home = homes.find(source);
    if (home == homes.end()) {
      resolved.buffers.insert(source);
    } else if (auto next = resolved.map.then(home->second, source)) {
      resolved.map = std::move(*next);
      resolved.buffers.insert_range(home->second.sources);
    }
  }
  return resolved;
}

} // namespace vtc::vtensor
