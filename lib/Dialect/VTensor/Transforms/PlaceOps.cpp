//===- PlaceOps.cpp - Which group each op belongs to ----------------------===//
//
// One walk in program order. An anchor starts a group. An elementwise op joins
// the group of its latest input if it lines up with that group's loops, which
// makes it an epilogue. Otherwise it floats, and its consumers decide whether
// to compute it as a prologue or to give it a kernel.
//
//===----------------------------------------------------------------------===//

#include "AttentionMatch.h"
#include "Grouping.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Dialect/VTensor/Transforms/Steps.h"

using namespace mlir;

namespace vtc::vtensor {

namespace {

/// Work that takes about as long as a launch.
constexpr double kLaunchCost = 1 << 18;
/// Bounds the code for one element, which doubles with each stencil-like step.
constexpr int64_t kMaxFloatingOps = 64;
/// One thread or block walks a row, so few long rows leave the machine idle.
constexpr int64_t kMaxSerialRow = 1 << 16;
constexpr int64_t kEnoughRows = 64;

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
  Grouper(func::FuncOp function, bool fusesSmallProducts, Groups &groups)
      : function(function), fusesSmallProducts(fusesSmallProducts),
        symbols(Symbols::of(function)), constants(function), groups(groups) {}

  Demands run();

private:
  void visitElementwise(linalg::GenericOp op);
  void visitReduction(const Reduction &reduction);
  void visitAnchor(Operation *op, KernelKind kind);
  void visitMovement(Operation *op);
  void computeLookupsEarly(UpdateOp update);

  Group &start(Operation *op, KernelKind kind, unsigned position);
  Operation *findState(linalg::GenericOp op) const;
  void giveKernel(linalg::GenericOp op, Group *consumer);
  bool deservesKernel(linalg::GenericOp op, const Demand &demand,
                      Group *consumer);
  void require(ArrayRef<Value> tensors, const Demand &demand, Group *consumer);
  bool servesOnlySmallProducts(Value tensor) const;
  unsigned getPositionAfterReaders(Value tensor);

  unsigned getEnd() const { return groups.getOrder().size(); }
  bool isConstant(Operation *op) const {
    return constants.contains(op->getResult(0));
  }

  func::FuncOp function;
  bool fusesSmallProducts;
  Symbols symbols;
  ConstantTensors constants;
  Groups &groups;
  Demands demands;
  DenseMap<Operation *, Floating> floating;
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

/// A costly floating op that `op` reads element by element, and that later work
/// needs too, such as the cell of an LSTM. It is better stored beside `op` than
/// computed again, from ever earlier steps.
Operation *Grouper::findState(linalg::GenericOp op) const {
  Domain shape = getDomain(op.getResult(0));
  Coords identity = shape.simplify(getIdentityCoords(shape.getRank()));
  SetVector<Operation *> work;
  work.insert(op);
  for (size_t next = 0; next < work.size(); ++next) {
    auto reader = cast<linalg::GenericOp>(work[next]);
    for (OpOperand *input : reader.getDpsInputOperands()) {
      Operation *producer = input->get().getDefiningOp();
      auto found = floating.find(producer);
      if (found == floating.end() || found->second.cost <= kCheapCost ||
          found->second.demanded > 0 || getDomain(input->get()) != shape ||
          shape.simplify(getCoords(reader.getMatchingIndexingMap(input))) !=
              identity)
        continue;
      if (llvm::any_of(producer->getUsers(), [&](Operation *user) {
            // A body may extract elements.
            return op->isBeforeInBlock(
                op->getBlock()->findAncestorOpInBlock(*user));
          }))
        return producer;
      work.insert(producer);
    }
  }
  return nullptr;
}

/// Moves the floating `op` to a group that runs before `consumer`, or last.
void Grouper::giveKernel(linalg::GenericOp op, Group *consumer) {
  floating.erase(op);
  demands.pinned.insert(op);
  if (Operation *state = findState(op))
    giveKernel(cast<linalg::GenericOp>(state), consumer);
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
      demands.pinned.insert(op);
      if (const Placement *placement = groups.lookup(op);
          placement && *demand.maxCost == 0)
        demands.launched.insert(placement->group);
    }
  }
}

Demands Grouper::run() {
  for (Operation &op : function.front().without_terminator()) {
    if (isa<UpdateOp, ScatterOp, MaterializeOp>(op))
      visitMovement(&op);
    else if (isElementwise(&op))
      visitElementwise(cast<linalg::GenericOp>(op));
    else if (std::optional<KernelKind> kind = getAnchorKind(&op))
      *kind == KernelKind::Reduction ? visitReduction(*Reduction::match(&op))
                                     : visitAnchor(&op, *kind);
  }
  require(getTensorInputs(function.front().getTerminator()),
          Demand::fromMemory(), nullptr);
  return std::move(demands);
}

Demands placeOps(func::FuncOp function, bool fusesSmallProducts,
                 Groups &groups) {
  return Grouper(function, fusesSmallProducts, groups).run();
}

} // namespace vtc::vtensor
