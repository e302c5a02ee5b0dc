//===- Group.cpp - Propose which ops share a kernel -----------------------===//
//
// One walk in program order. An anchor starts a group. An elementwise op joins
// the group of its latest input if it lines up with that group's loops, which
// makes it an epilogue. Otherwise it floats, and its consumers decide whether
// to compute it as a prologue or to give it a kernel. Then come the vertical
// fusions. A second walk, backwards, finds the values that must reach memory,
// and the reductions that their readers can compute for themselves.
//
//===----------------------------------------------------------------------===//

#include "AttentionMatch.h"
#include "FuseGroups.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Annotations.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"
#include "VTC/Dialect/VTensor/Transforms/Steps.h"

using namespace mlir;

namespace vtc::vtensor {

#define GEN_PASS_DEF_GROUP
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"

namespace {

// Work is counted in additions, as in `getBodyCost`.

/// Work that hides behind the load of one element.
constexpr int64_t kCheapCost = 4;
/// Work that takes about as long as a launch.
constexpr double kLaunchCost = 1 << 18;
/// A contraction takes a prologue only if it uses each element this few times,
/// since a prologue costs it asynchronous copies and runs again for each tile.
constexpr int64_t kMaxPrologueReuse = 32;
constexpr int64_t kMaxPrologueCost = 128;
/// Bounds the code for one element, which doubles with each stencil-like step.
constexpr int64_t kMaxFloatingOps = 64;
/// One thread or block walks a row, so few long rows leave the machine idle.
constexpr int64_t kMaxSerialRow = 1 << 16;
constexpr int64_t kEnoughRows = 64;
/// Every block reads all that an inlined reduction does, in about the time that
/// its first weights take to arrive.
constexpr int64_t kMaxInlinedElements = 8192;

/// How a kernel reads a tensor.
struct Demand {
  static Demand fromMemory() { return {0, 0}; }
  static Demand anyhow(double elements) { return {elements, std::nullopt}; }
  static Demand repeatedly(Value tensor, int64_t reuse) {
    reuse = std::max<int64_t>(reuse, 1);
    if (reuse > kMaxPrologueReuse)
      return fromMemory();
    return {static_cast<double>(estimateElements(tensor)),
            kMaxPrologueCost / reuse};
  }

  /// How many elements it asks for.
  double elements;
  /// The costliest prologue that it takes, if there is a limit.
  std::optional<int64_t> maxCost;
};

/// An elementwise op in no group.
struct Floating {
  /// Of one element, with the floating inputs that are no smaller than it.
  int64_t cost = 0;
  /// In the tree of floating ops behind one element.
  int64_t numOps = 1;
  /// How many elements its consumers have asked for so far.
  double demanded = 0;
};

class Grouper {
public:
  Grouper(func::FuncOp function, bool fusesSmallProducts)
      : function(function), fusesSmallProducts(fusesSmallProducts),
        symbols(Symbols::of(function)), constants(function) {}

  SmallVector<Fusion> run();

private:
  void visitElementwise(linalg::GenericOp op);
  void visitReduction(const Reduction &reduction);
  void visitAnchor(Operation *op, KernelKind kind);
  void visitMovement(Operation *op);
  void computeLookupsEarly(UpdateOp update);

  Group &start(Operation *op, KernelKind kind, unsigned position);
  void giveKernel(linalg::GenericOp op, Group *consumer);
  bool deservesKernel(linalg::GenericOp op, const Demand &demand,
                      Group *consumer);
  void require(ArrayRef<Value> tensors, const Demand &demand, Group *consumer);
  bool servesOnlySmallProducts(Value tensor) const;
  unsigned getPositionAfterReaders(Value tensor);

  void findStoredInputs(ArrayRef<Value> tensors, const Group *reader);
  std::optional<int64_t> getRecomputeCost(Operation *op, Group &group,
                                          int64_t depth);
  bool isInlined(const Group &group) const;
  void annotate();

  unsigned getEnd() const { return groups.getOrder().size(); }
  bool isConstant(Operation *op) const {
    return constants.contains(op->getResult(0));
  }

  func::FuncOp function;
  bool fusesSmallProducts;
  Symbols symbols;
  ConstantTensors constants;
  Groups groups;
  DenseMap<Operation *, Floating> floating;
  /// Members that a consumer must find in memory.
  DenseSet<Operation *> pinned;
  DenseSet<Operation *> stored;
  /// Groups with a reader that could not compute them for itself.
  DenseSet<const Group *> launched;
};

struct GroupPass : impl::GroupBase<GroupPass> {
  using Base::Base;

  void runOnOperation() override;
};

} // namespace

/// The ops that define `tensors`, looking through views.
static SetVector<Operation *> getProducers(ArrayRef<Value> tensors) {
  SetVector<Value> reached(llvm::from_range, tensors);
  SetVector<Operation *> producers;
  for (size_t next = 0; next < reached.size(); ++next) {
    if (auto view = reached[next].getDefiningOp<ViewOp>())
      reached.insert_range(getTensorInputs(view));
    else if (Operation *op = reached[next].getDefiningOp())
      producers.insert(op);
  }
  return producers;
}

static bool isReturnedThroughViews(Value tensor) {
  SetVector<Value> reached;
  reached.insert(tensor);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (isReturned(reached[next]))
      return true;
    for (Operation *user : reached[next].getUsers())
      if (auto view = dyn_cast<ViewOp>(user))
        reached.insert(view);
  }
  return false;
}

static bool takesEpilogue(const Group &group) {
  return !llvm::is_contained(
      {KernelKind::Copy, KernelKind::Scatter, KernelKind::Generic}, group.kind);
}

static bool hasFewLongRows(const Group &group, const Symbols &symbols) {
  SmallVector<int64_t> loops = symbols.estimate(group.loops);
  int64_t rows = 1;
  for (unsigned dim : group.rowDims)
    rows *= loops[dim];
  return rows < kEnoughRows &&
         ShapedType::getNumElements(loops) > rows * kMaxSerialRow;
}

//===----------------------------------------------------------------------===//
// Forming groups
//===----------------------------------------------------------------------===//

Group &Grouper::start(Operation *op, KernelKind kind, unsigned position) {
  Domain shape = getDomain(op->getResult(0));
  Group &group = groups.insert({kind, isConstant(op), shape}, position);
  groups.add(op, {&group, getIdentityCoords(shape.getRank())});
  return group;
}

void Grouper::visitElementwise(linalg::GenericOp op) {
  SmallVector<Value> inputs = getTensorInputs(op);
  int64_t elements = estimateElements(op.getResult(0));

  Group *latest = groups.getLatestInput(op);
  if (latest && takesEpilogue(*latest) && latest->startup == isConstant(op)) {
    std::optional<Placement> placement = groups.place(op, *latest);
    if (placement && (latest->kind != KernelKind::Reduction ||
                      placement->perRow || !hasFewLongRows(*latest, symbols))) {
      groups.add(op, *placement);
      return require(inputs, Demand::anyhow(elements), latest);
    }
  }

  Floating self{getBodyCost(op)};
  for (Value input : op.getInputs()) {
    if (!isa<TensorType>(input.getType()))
      continue;
    int64_t costliest = 0;
    for (Operation *producer : getProducers(input)) {
      auto found = floating.find(producer);
      if (found == floating.end())
        continue;
      self.numOps += found->second.numOps;
      if (estimateElements(producer->getResult(0)) >= elements)
        costliest = std::max(costliest, found->second.cost);
    }
    self.cost += costliest;
  }
  floating[op] = self;
  if (self.numOps > kMaxFloatingOps || isReturnedThroughViews(op.getResult(0)))
    giveKernel(op, nullptr);
}

void Grouper::visitReduction(const Reduction &reduction) {
  linalg::GenericOp op = reduction.op;
  Domain loops = getLoops(op);

  Group *group = groups.getLatestInput(op);
  if (!group || group->kind != KernelKind::Reduction ||
      group->startup != isConstant(op) || group->loops != loops ||
      group->rowDims != reduction.parallelDims ||
      !groups.isAligned(op, getIdentityCoords(loops.getRank()), *group))
    group = &groups.insert(
        {KernelKind::Reduction, isConstant(op), loops, reduction.parallelDims},
        getEnd());
  groups.add(op, {group, getCoords(op.getIndexingMapsArray().back()),
                  /*perRow=*/true});
  require(getTensorInputs(op),
          Demand::anyhow(symbols.estimate(getVolume(loops))), group);
}

/// Whether nothing but small products needs the floating work behind `tensor`.
/// Otherwise a recurrence would be computed again from its start at each step.
bool Grouper::servesOnlySmallProducts(Value tensor) const {
  SetVector<Operation *> work = getProducers(tensor);
  work.remove_if([&](Operation *op) { return !floating.contains(op); });
  for (size_t next = 0; next < work.size(); ++next)
    for (Operation *op : getProducers(getTensorInputs(work[next])))
      if (floating.contains(op))
        work.insert(op);

  SetVector<Operation *> users;
  for (Operation *op : work)
    if (floating.at(op).cost > kCheapCost)
      users.insert_range(op->getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *user = users[next];
    if (isa<ViewOp>(user))
      users.insert_range(user->getUsers());
    else if (!work.contains(user) && !matchSmallProduct(user))
      return false;
  }
  return true;
}

void Grouper::visitAnchor(Operation *op, KernelKind kind) {
  Group *group = &start(op, kind, getEnd());
  if (auto attention = dyn_cast<AttentionOp>(op)) {
    int64_t queries =
        symbols.estimate(getDomain(attention.getQuery())).end()[-2];
    int64_t keys = symbols.estimate(getDomain(attention.getKey())).end()[-2];
    require({attention.getQuery()},
            Demand::repeatedly(attention.getQuery(), keys), group);
    for (Value tensor : {attention.getKey(), attention.getValue()})
      require(tensor, Demand::repeatedly(tensor, queries), group);
    for (Value extra : attention.getExtras())
      require(extra, Demand::anyhow(estimateElements(extra)), group);
  } else if (std::optional<Contraction> product = Contraction::match(op)) {
    group->isSmallProduct = fusesSmallProducts && matchSmallProduct(op);
    int64_t points = ShapedType::getNumElements(product->extents);
    for (Value tensor : {product->lhs, product->rhs}) {
      int64_t reuse = points / std::max<int64_t>(estimateElements(tensor), 1);
      // A block computes its few rows once, for all its columns.
      if (group->isSmallProduct && tensor == product->lhs &&
          servesOnlySmallProducts(tensor))
        reuse = product->getSize(product->mDims);
      require(tensor, Demand::repeatedly(tensor, reuse), group);
    }
  } else {
    require(getTensorInputs(op), Demand::fromMemory(), group);
  }
}

/// The earliest place behind every group so far that reads `tensor`.
unsigned Grouper::getPositionAfterReaders(Value tensor) {
  unsigned position = 0;
  SetVector<Operation *> readers(llvm::from_range, tensor.getUsers());
  for (size_t next = 0; next < readers.size(); ++next) {
    Operation *reader = readers[next];
    if (const Placement *placement = groups.lookup(reader))
      position = std::max(position, placement->group->position + 1);
    else if (isa<ViewOp>(reader) || floating.contains(reader))
      readers.insert_range(reader->getUsers());
  }
  return position;
}

/// The producer of an update can write it only if the places are known by then.
void Grouper::computeLookupsEarly(UpdateOp update) {
  for (Value lookup : update.getLookups()) {
    Operation *op = lookup.getDefiningOp();
    if (!floating.contains(op))
      continue;
    Group *latest = groups.getLatestInput(op);
    unsigned position = latest ? latest->position + 1 : 0;
    if (position < getEnd())
      giveKernel(cast<linalg::GenericOp>(op),
                 groups.getOrder()[position].get());
  }
}

void Grouper::visitMovement(Operation *op) {
  if (auto update = dyn_cast<UpdateOp>(op))
    computeLookupsEarly(update);
  require(getTensorInputs(op), Demand::fromMemory(), nullptr);
  unsigned position = getEnd();
  // A producer can write into an update only if the destination is complete by
  // then, so in a chain of updates each goes as early as it can stay in place.
  if (auto update = dyn_cast<UpdateOp>(op)) {
    Group *latest = groups.getLatestInput(op);
    position = std::max(latest ? latest->position + 1 : 0,
                        getPositionAfterReaders(update.getDest()));
  }
  start(op, isa<ScatterOp>(op) ? KernelKind::Scatter : KernelKind::Copy,
        position);
}

/// Moves the floating `op` to a group that runs before `consumer`, or last.
void Grouper::giveKernel(linalg::GenericOp op, Group *consumer) {
  floating.erase(op);
  pinned.insert(op);
  unsigned position = consumer ? consumer->position : getEnd();
  Domain shape = getDomain(op.getResult(0));
  Coords identity = getIdentityCoords(shape.getRank());

  // Siblings of one shape, such as a sine and a cosine table, share a launch.
  Group *group = position ? groups.getOrder()[position - 1].get() : nullptr;
  if (group && group->kind == KernelKind::Elementwise &&
      group->startup == isConstant(op) && group->loops == shape &&
      groups.isAligned(op, identity, *group))
    groups.add(op, {group, identity});
  else
    group = &start(op, KernelKind::Elementwise, position);
  require(getTensorInputs(op),
          Demand::anyhow(estimateElements(op.getResult(0))), group);
}

bool Grouper::deservesKernel(linalg::GenericOp op, const Demand &demand,
                             Group *consumer) {
  if (!consumer)
    return true;
  if (groups.getLatestInput(op) == consumer)
    return false;
  // An index costs less to compute than to load.
  if (isConstant(op) && !consumer->startup && !isIota(op.getResult(0)))
    return true;

  Floating &self = floating[op];
  if (demand.maxCost)
    return *demand.maxCost == 0 || self.cost > *demand.maxCost;
  self.demanded += demand.elements;
  auto elements = static_cast<double>(estimateElements(op.getResult(0)));
  double repeatedWork =
      static_cast<double>(self.cost) * (self.demanded - elements);
  return self.cost > kCheapCost &&
         repeatedWork > kLaunchCost + 2 * kCheapCost * elements;
}

/// Decides about the floating ops behind `tensors`, which `consumer` reads.
void Grouper::require(ArrayRef<Value> tensors, const Demand &demand,
                      Group *consumer) {
  SetVector<Value> reached(llvm::from_range, tensors);
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op)
      continue;
    if (auto view = dyn_cast<ViewOp>(op)) {
      reached.insert_range(view.getSources());
      require(llvm::to_vector_of<Value>(view.getLookups()),
              Demand::fromMemory(), consumer);
    } else if (floating.contains(op)) {
      auto generic = cast<linalg::GenericOp>(op);
      if (deservesKernel(generic, demand, consumer))
        giveKernel(generic, consumer);
      else
        reached.insert_range(getTensorInputs(op));
    } else if (demand.maxCost) {
      pinned.insert(op);
      if (const Placement *placement = groups.lookup(op);
          placement && *demand.maxCost == 0)
        launched.insert(placement->group);
    }
  }
}

//===----------------------------------------------------------------------===//
// Finding what reaches memory
//===----------------------------------------------------------------------===//

/// Stores the members of earlier groups that `reader`, or else the function's
/// caller, runs into when it computes `tensors`.
void Grouper::findStoredInputs(ArrayRef<Value> tensors, const Group *reader) {
  unsigned position = reader ? reader->position : getEnd();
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
      launched.insert(placement->group);
  }
}

/// The cost of computing `op` from other stored members of `group` alone.
std::optional<int64_t> Grouper::getRecomputeCost(Operation *op, Group &group,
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
bool Grouper::isInlined(const Group &group) const {
  std::optional<SmallVector<int64_t>> loops = group.loops.getStaticShape();
  if (group.isInlined)
    return true;
  if (!fusesSmallProducts || group.kind != KernelKind::Reduction ||
      group.inlinedProduct || group.startup || launched.contains(&group) ||
      !loops || group.loops.isEmpty())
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

void Grouper::annotate() {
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

SmallVector<Fusion> Grouper::run() {
  for (Operation &op : function.front().without_terminator()) {
    if (isa<UpdateOp, ScatterOp, MaterializeOp>(op))
      visitMovement(&op);
    else if (isElementwise(&op))
      visitElementwise(cast<linalg::GenericOp>(op));
    else if (std::optional<KernelKind> kind = getAnchorKind(&op))
      *kind == KernelKind::Reduction ? visitReduction(*Reduction::match(&op))
                                     : visitAnchor(&op, *kind);
  }
  SmallVector<Value> results =
      getTensorInputs(function.front().getTerminator());
  require(results, Demand::fromMemory(), nullptr);
  SmallVector<Fusion> fusions;
  if (fusesSmallProducts)
    fusions = fuseGroups(groups);

  findStoredInputs(results, nullptr);
  for (const std::unique_ptr<Group> &group : llvm::reverse(groups.getOrder())) {
    SmallVector<Value> inputs;
    for (Operation *op : llvm::reverse(group->members)) {
      if (!stored.contains(op))
        continue;
      llvm::append_range(inputs, getTensorInputs(op));
      // A cast of a value that is stored anyway is not worth a second buffer.
      std::optional<int64_t> cost = getRecomputeCost(op, *group, 0);
      if (!pinned.contains(op) && cost && *cost <= kCheapCost)
        stored.erase(op);
    }
    findStoredInputs(inputs, group.get());
  }
  annotate();
  return fusions;
}

/// Makes each result a tensor that the run writes, and writes for it alone.
static void copyBorrowedResults(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  OpBuilder builder(terminator);
  ConstantTensors constants(function);
  DenseSet<Value> taken;
  for (OpOperand &operand : terminator->getOpOperands()) {
    Value result = operand.get();
    if (isa<BlockArgument>(result) || isImmediate(result) ||
        constants.contains(result) || !taken.insert(result).second)
      operand.set(MaterializeOp::create(builder, result.getLoc(),
                                        result.getType(), result));
  }
}

SmallVector<Fusion> formGroups(func::FuncOp function, bool fusesProducts) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    for (StringRef name :
         {kGroupAttr, kStoredAttr, kSpanAttr, kOpportunitiesAttr})
      op.removeAttr(name);
    if (!isa<ViewOp>(op))
      op.removeAttr(kInlinedAttr);
    if (isOpTriviallyDead(&op))
      op.erase();
  }
  copyBorrowedResults(function);
  return Grouper(function, fusesProducts).run();
}

void GroupPass::runOnOperation() {
  if (failed(verifyPlannable(getOperation())))
    return signalPassFailure();
  formGroups(getOperation(), smallProducts);
}

} // namespace vtc::vtensor
