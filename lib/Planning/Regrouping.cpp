//===- Regrouping.cpp - A fusion, as steps in place of others -------------===//

#include "Regrouping.h"

#include "GroupPrices.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Planning/Dependence.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

/// Whether `op` is an anchor that may take in a product or a prologue. This
/// spares a model of matmuls alone a grouping on trial.
static bool mayBeHost(Operation *op) {
  std::optional<Contraction> product = Contraction::match(op);
  return product ? product->hasWindow : isPlainReduction(op);
}

/// The groups, other than its own, that read `tensor`. Nothing if it must reach
/// memory for another reason.
static std::optional<SmallVector<const Step *>>
getReadingGroups(const Steps &steps, Value tensor) {
  if (isReturned(tensor))
    return std::nullopt;
  SetVector<const Step *, SmallVector<const Step *>> groups;
  for (Steps::Reader reader : steps.getReaders(tensor)) {
    if (Operation *op = reader.step->movement) {
      if (!isa<ViewOp>(op) || isReturned(op->getResult(0)) ||
          op->hasAttr(kPinnedAttr))
        return std::nullopt;
    } else if (reader.step != steps.lookup(tensor.getDefiningOp())) {
      groups.insert(reader.step);
    }
  }
  return groups.takeVector();
}

//===----------------------------------------------------------------------===//
// A product in the kernel of its reader
//===----------------------------------------------------------------------===//

/// Groups the function with `fusions`, which are no rivals, and notes the steps
/// that come of them.
static LogicalResult tryOut(func::FuncOp function, ArrayRef<Fusion> fusions,
                            std::vector<Regrouping> &all) {
  if (fusions.empty())
    return success();
  for (const Fusion &fusion : fusions)
    fusion.producer->setAttr(kFuseAttr, UnitAttr::get(function.getContext()));
  formGroups(function, /*fusesProducts=*/true);
  FailureOr<Steps> steps = Steps::analyze(function);
  if (failed(steps))
    return failure();

  for (const Fusion &fusion : fusions) {
    fusion.producer->removeAttr(kFuseAttr);
    const Step &step = *steps->lookup(fusion.consumer);
    SetVector<Operation *> changed;
    changed.insert(fusion.producer);
    for (Value tensor : step.stored)
      changed.insert(tensor.getDefiningOp());
    Regrouping &regrouping =
        all.emplace_back(Regrouping{fusion.producer, {}, {step}});
    for (Operation *op : changed)
      regrouping.attributes.emplace_back(op,
                                         op->getDiscardableAttrDictionary());
  }
  return success();
}

/// A group is the producer of at most one of `fusions` and the consumer of at
/// most one, so they form paths, and two groupings show them all.
static LogicalResult tryOutAll(func::FuncOp function, ArrayRef<Fusion> fusions,
                               std::vector<Regrouping> &all) {
  SmallVector<Fusion> even, odd;
  DenseSet<Operation *> taken;
  for (const Fusion &fusion : fusions) {
    bool isOdd = taken.contains(fusion.producer);
    (isOdd ? odd : even).push_back(fusion);
    if (!isOdd)
      taken.insert(fusion.consumer);
  }
  if (failed(tryOut(function, even, all)) || failed(tryOut(function, odd, all)))
    return failure();
  if (!fusions.empty())
    formGroups(function, /*fusesProducts=*/true);
  return success();
}

/// Ties the one new step of `regrouping` to the two that it replaces.
static void attach(Regrouping &regrouping, const Steps &steps) {
  Step &fused = regrouping.after.front();
  const Step *producer = steps.lookup(regrouping.producer);
  const Step *consumer = steps.lookup(fused.anchors.front());
  regrouping.before = {producer, consumer};
  fused.time = consumer->time;
  for (Value tensor : producer->stored)
    regrouping.recomputed.push_back(tensor.getDefiningOp());
}

/// The cost model prices a matmul that is inlined in another as the attention
/// that the two would become.
static std::optional<Regrouping> makeNest(const Fusion &nest,
                                          const Steps &steps) {
  const Step *producer = steps.lookup(nest.producer);
  const Step *consumer = steps.lookup(nest.consumer);
  if (!producer || !consumer ||
      llvm::any_of(producer->stored, [&](Value tensor) {
        return getReadingGroups(steps, tensor) != SmallVector{consumer};
      }))
    return std::nullopt;
  MLIRContext *context = nest.producer->getContext();
  NamedAttrList inlined(nest.producer->getDiscardableAttrDictionary());
  inlined.set(kInlinedAttr, UnitAttr::get(context));
  return Regrouping{nest.producer,
                    {},
                    {*consumer},
                    {},
                    {{nest.producer, inlined.getDictionary(context)}}};
}

//===----------------------------------------------------------------------===//
// A prologue in place of an epilogue or a kernel
//===----------------------------------------------------------------------===//

/// Those of the kernel of `step`, on what earlier groups store.
static Dependences findDependences(const Steps &steps, const Step &step,
                                   ArrayRef<Value> results) {
  auto isLoaded = [&](Value tensor) {
    Operation *op = tensor.getDefiningOp();
    return steps.isConstant(tensor) ||
           (!isa<ViewOp>(op) && steps.lookup(op) && !steps.isInternal(tensor) &&
            steps.getReadyTime(tensor) < step.time);
  };
  return findDependences(results, isLoaded, steps.getSymbols());
}

/// Lets the readers of `tensor`, which `step` stores, compute it instead.
static std::optional<Regrouping> makePrologue(Value tensor, const Step &step,
                                              const Steps &steps) {
  Operation *op = tensor.getDefiningOp();
  // Indices, which are integers, must be in memory.
  if (step.startup || !isElementwise(op) ||
      !isa<FloatType>(getElementTypeOrSelf(tensor)) ||
      llvm::any_of(getTensorInputs(op),
                   [&](Value input) { return steps.isInternal(input); }))
    return std::nullopt;
  auto readers = getReadingGroups(steps, tensor);
  if (!readers || readers->empty() ||
      llvm::any_of(*readers, [&](const Step *reader) {
        if (reader->anchors.empty() || !mayBeHost(reader->anchors.front()))
          return true;
        auto [reach, reuse] =
            findDependences(steps, *reader, reader->stored).lookup(tensor);
        return reach == Reach::Lookup || reuse > kMaxPrologueReuse;
      }))
    return std::nullopt;
  // A later read would make an update copy its destination.
  Dependences inputs = findDependences(steps, step, tensor);
  for (Value input : inputs.keys())
    if (llvm::any_of(input.getUsers(),
                     [&](Operation *user) { return getDest(user) == input; }))
      return std::nullopt;

  Regrouping regrouping{op, {&step}, {step}, {op}};
  llvm::erase(regrouping.after.front().stored, tensor);
  for (const Step *reader : *readers) {
    regrouping.before.push_back(reader);
    regrouping.after.push_back(*reader);
  }
  return regrouping;
}

//===----------------------------------------------------------------------===//
// All kinds
//===----------------------------------------------------------------------===//

/// Has the new steps compute what they must not load, and all views of that.
static void bypassRecomputed(const Regrouping &regrouping, Plan &plan) {
  SetVector<Operation *> reached(llvm::from_range, regrouping.recomputed);
  for (size_t next = 0; next < reached.size(); ++next)
    for (Operation *user : reached[next]->getUsers())
      if (isa<ViewOp>(user) ||
          (isElementwise(user) && !plan.getSteps().lookup(user)))
        reached.insert(user);
  for (const Step &step : regrouping.after)
    for (Operation *op : reached)
      plan.setBypassed(op, step, true);
}

FailureOr<Regroupings> Regroupings::find(func::FuncOp function,
                                         StringRef target, bool allowsTF32) {
  for (Operation &op : function.front())
    op.removeAttr(kFuseAttr);
  Regroupings found;
  if (llvm::none_of(function.getOps<linalg::GenericOp>(), mayBeHost) &&
      findNestable(function, allowsTF32).empty())
    return found;

  SmallVector<Fusion> fusions = formGroups(function, /*fusesProducts=*/true);
  SmallVector<Fusion> nests = findNestable(function, allowsTF32);
  for (const Fusion &fusion : fusions)
    // A product's first reader is the one that matters.
    if (!fusion.isLegal() && !fusion.producer->hasAttr(kApartAttr))
      keepApart(fusion.producer, fusion.obstacle);
  llvm::erase_if(fusions, std::not_fn(std::mem_fn(&Fusion::isLegal)));
  if (failed(tryOutAll(function, fusions, found.all)) ||
      failed(findOpportunities(function)) ||
      !(found.graph = OpportunityGraph::build(function, target)))
    return failure();

  Plan &plan = found.graph->getPlan();
  const Steps &steps = plan.getSteps();
  for (const Fusion &nest : nests)
    if (std::optional<Regrouping> regrouping = makeNest(nest, steps))
      found.all.push_back(*regrouping);
  for (Regrouping &regrouping : found.all)
    attach(regrouping, steps);
  for (const Step &step : steps.getAll())
    for (Value tensor : step.stored)
      if (auto regrouping = makePrologue(tensor, step, steps))
        found.all.push_back(*regrouping);

  llvm::sort(found.all, [](const Regrouping &lhs, const Regrouping &rhs) {
    return lhs.producer->isBeforeInBlock(rhs.producer);
  });
  for (const Regrouping &regrouping : found.all)
    bypassRecomputed(regrouping, plan);
  return found;
}

} // namespace vtc
