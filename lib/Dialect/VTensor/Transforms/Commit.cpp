//===- Commit.cpp - Form kernels from a plan ------------------------------===//

#include "VTC/Dialect/VTensor/IR/Mask.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"
#include "VTC/Dialect/VTensor/Transforms/Plan.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace vtc::vtensor {

#define GEN_PASS_DEF_COMMIT
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"

namespace {

/// Builds the loads and the arithmetic of one kernel, in a block that gains an
/// argument for each buffer that is read.
class BodyBuilder {
public:
  BodyBuilder(const Plan &plan, const Step &step, Location loc)
      : plan(plan), step(step), loc(loc), builder(loc.getContext()) {
    builder.setInsertionPointToEnd(&block);
  }

  /// The kernel's counterpart of a tensor of the original program.
  Value build(Value tensor);
  /// The tensor that `map` defines.
  Value build(const BoundMap &map, Type elementType);

  bool hasBuilt(Value tensor) const { return built.contains(tensor); }
  Block &getBlock() { return block; }
  SmallVector<Value> getBuffers() const {
    return llvm::to_vector(arguments.keys());
  }

private:
  Value buildView(const ResolvedMap &resolved, Type elementType);
  Value buildImmediate(Value tensor);
  void buildCompute(Operation *op);
  Value getArgument(Value buffer);

  const Plan &plan;
  const Step &step;
  Location loc;
  Block block;
  OpBuilder builder;
  llvm::MapVector<Value, Value> arguments;
  DenseMap<Value, Value> built;
};

/// Appends the kernels of a plan to its function. A buffer is a chain of SSA
/// values, each the result of a kernel that writes to the one before.
class Committer {
public:
  explicit Committer(Plan &plan)
      : plan(plan),
        builder(plan.getSteps().getFunction().front().getTerminator()) {}

  void run();

private:
  void buildKernel(const Launch &launch);
  Value getVersion(Value buffer);
  ArrayAttr getCopiedNames(const Launch &launch);

  Plan &plan;
  OpBuilder builder;
  DenseMap<Value, Value> versions;
};

struct CommitPass : impl::CommitBase<CommitPass> {
  void runOnOperation() override;
};

} // namespace

//===----------------------------------------------------------------------===//
// BodyBuilder
//===----------------------------------------------------------------------===//

Value BodyBuilder::getArgument(Value buffer) {
  Value &argument = arguments[buffer];
  if (!argument)
    argument = block.addArgument(buffer.getType(), buffer.getLoc());
  return argument;
}

Value BodyBuilder::buildView(const ResolvedMap &resolved, Type elementType) {
  BoundMap map = resolved.map;
  for (Value &source : map.sources)
    source =
        resolved.buffers.contains(source) ? getArgument(source) : build(source);
  for (Value &lookup : map.lookups)
    lookup = build(lookup);
  if (map.sources.size() == 1 && map == BoundMap::getIdentity(map.sources[0]))
    return map.sources[0];
  return ViewOp::create(builder, loc, elementType, map);
}

Value BodyBuilder::build(const BoundMap &map, Type elementType) {
  return buildView(plan.resolve(map, step), elementType);
}

Value BodyBuilder::buildImmediate(Value tensor) {
  TypedAttr element = getSplatValue(tensor);
  if (!element)
    element = builder.getZeroAttr(getElementTypeOrSelf(tensor));
  Value scalar = arith::ConstantOp::create(builder, loc, element);
  return linalg::FillOp::create(
             builder, loc, scalar,
             createEmpty(builder, tensor.getLoc(), tensor.getType()))
      .getResult(0);
}

void BodyBuilder::buildCompute(Operation *op) {
  IRMapping mapping;
  for (Value input : getTensorInputs(op))
    mapping.map(input, build(input));
  SetVector<Value> others(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), others);
  for (Value value : others) {
    if (mapping.contains(value))
      continue;
    if (isa<TensorType>(value.getType()))
      mapping.map(value, createEmpty(builder, value.getLoc(), value.getType()));
    else
      builder.clone(*value.getDefiningOp(), mapping);
  }

  Operation *clone = builder.clone(*op, mapping);
  clone->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  for (StringRef name : {kBandAttr, kInlinedAttr, kSpanAttr})
    if (Attribute value = op->getAttr(name))
      clone->setAttr(name, value);
  if (auto attention = dyn_cast<AttentionOp>(op))
    cast<AttentionOp>(clone).setNoSoftmax(!attention.hasSoftmax());
  for (auto [result, cloned] :
       llvm::zip_equal(op->getResults(), clone->getResults()))
    built[result] = cloned;
}

Value BodyBuilder::build(Value tensor) {
  if (Value known = built.lookup(tensor))
    return known;
  Type elementType = getElementTypeOrSelf(tensor);
  Value result;
  if (isImmediate(tensor) || isEmpty(tensor)) {
    result = buildImmediate(tensor);
  } else if (plan.isInMemory(tensor, step)) {
    ResolvedMap home{plan.getHome(tensor)};
    home.buffers.insert_range(home.map.sources);
    result = buildView(home, elementType);
  } else if (auto view = tensor.getDefiningOp<ViewOp>()) {
    result = build(view.getBoundMap(), elementType);
  } else {
    buildCompute(tensor.getDefiningOp());
    return built.lookup(tensor);
  }
  return built[tensor] = result;
}

//===----------------------------------------------------------------------===//
// Committer
//===----------------------------------------------------------------------===//

/// The latest value of `buffer`, which this creates if need be.
Value Committer::getVersion(Value buffer) {
  if (Value known = versions.lookup(buffer))
    return known;
  const Step *step = plan.getSteps().lookup(buffer.getDefiningOp());
  if (!step)
    return buffer;

  Value dest = step->movement ? getDest(step->movement) : Value();
  Value first = dest && plan.isInPlace(step->movement)
                    ? getVersion(dest)
                    : createEmpty(builder, buffer.getLoc(), buffer.getType());
  versions[buffer] = first;
  if (std::optional<Launch> copy = plan.getDestCopy(*step))
    buildKernel(*copy);
  return versions[buffer];
}

/// The movement operators for which `launch` is the copy.
ArrayAttr Committer::getCopiedNames(const Launch &launch) {
  Operation *movement = launch.step->movement;
  SetVector<Attribute> names;
  if (StringAttr name = getNodeName(movement))
    names.insert(name);
  // A view is not copied if the producers have written all that lies behind it.
  SmallVector<Value> stored = plan.getChoice(movement).getStored();
  auto isWritten = [&](ViewOp view) {
    return !stored.empty() &&
           llvm::all_of(composeViews(view).sources, [&](Value origin) {
             return llvm::is_contained(stored, origin);
           });
  };
  SetVector<Value> reached(llvm::from_range, getTensorInputs(movement));
  for (size_t next = 0; next < reached.size(); ++next) {
    auto view = reached[next].getDefiningOp<ViewOp>();
    if (!view || plan.isInMemory(view, *launch.step) || isWritten(view))
      continue;
    if (view.getNodeAttr() && !isReshape(view))
      names.insert(view.getNodeAttr());
    reached.insert_range(view.getSources());
  }
  return builder.getArrayAttr(names.getArrayRef());
}

/// Why `step` is not fused with its reader, if that was weighed.
static Attribute findDeclinedFusion(const Step &step) {
  auto ops = llvm::to_vector(step.anchors);
  for (Value tensor : step.stored)
    ops.push_back(tensor.getDefiningOp());
  for (Operation *op : ops)
    if (Attribute reason = op->getAttr(kApartAttr))
      return reason;
  return {};
}

void Committer::buildKernel(const Launch &launch) {
  const Step &step = *launch.step;
  Location loc = step.movement           ? step.movement->getLoc()
                 : !step.anchors.empty() ? step.anchors.front()->getLoc()
                                         : step.stored.front().getLoc();

  BodyBuilder body(plan, step, loc);
  SmallVector<Transfer, 1> transfers = launch.transfers;
  SmallVector<Value> values;
  SetVector<Value> written;
  for (Transfer &transfer : transfers) {
    written.insert_range(transfer.to.sources);
    values.push_back(body.build(
        transfer.from, getElementTypeOrSelf(transfer.to.sources.front())));
    for (Value &lookup : transfer.to.lookups)
      lookup = body.build(lookup);
  }

  auto getVersions = [&](ArrayRef<Value> buffers) {
    return llvm::map_to_vector(
        buffers, [&](Value buffer) { return getVersion(buffer); });
  };
  SmallVector<Value> outputs = getVersions(written.getArrayRef());
  SmallVector<Value> inputs = getVersions(body.getBuffers());
  KernelKind kind = launch.kind;
  if (kind == KernelKind::Copy &&
      !body.getBlock().getOps<linalg::GenericOp>().empty())
    kind = KernelKind::Elementwise;
  // An epilogue may read only those pieces of a view that avoid the anchor.
  if (!step.anchors.empty() && !step.movement &&
      llvm::none_of(step.anchors, [&](Operation *anchor) {
        return body.hasBuilt(anchor->getResult(0));
      }))
    kind = KernelKind::Elementwise;
  auto kernel = KernelOp::create(builder, loc, "", kind, inputs, outputs);
  kernel.setStartup(step.startup);
  if (step.movement)
    kernel->setAttr(kCopiesAttr, getCopiedNames(launch));
  if (Attribute reason = findDeclinedFusion(step))
    kernel->setAttr(kApartAttr, reason);

  kernel.getBody()->getOperations().splice(kernel.getBody()->end(),
                                           body.getBlock().getOperations());
  auto inside = OpBuilder::atBlockEnd(kernel.getBody());
  for (auto [transfer, value] : llvm::zip_equal(transfers, values)) {
    for (Value &buffer : transfer.to.sources)
      buffer =
          kernel.getOutputArgs()[llvm::find(written, buffer) - written.begin()];
    StoreOp::create(inside, loc, value, transfer.to)
        .setCombiner(transfer.combiner);
  }
  for (auto [temporary, argument] :
       llvm::zip_equal(body.getBlock().getArguments(), kernel.getInputArgs()))
    temporary.replaceAllUsesWith(argument);

  for (auto [buffer, result] : llvm::zip_equal(written, kernel.getResults()))
    versions[buffer] = result;
}

void Committer::run() {
  for (const Step &step : plan.getSteps().getAll()) {
    if (std::optional<Launch> launch = plan.getLaunch(step))
      buildKernel(*launch);
    // Even an update that writes nothing must take its destination by now.
    if (step.movement && getDest(step.movement))
      getVersion(step.movement->getResult(0));
  }
  Operation *terminator = &*builder.getInsertionPoint();
  terminator->setOperands(
      llvm::map_to_vector(terminator->getOperands(),
                          [&](Value result) { return getVersion(result); }));
}

void CommitPass::runOnOperation() {
  func::FuncOp function = getOperation();
  FailureOr<Steps> steps = Steps::analyze(function);
  if (failed(steps))
    return signalPassFailure();
  Plan plan(*steps);
  if (failed(plan.applySelected()))
    return signalPassFailure();
  Committer(plan).run();

  // This takes the original ops, and the copies that nothing reads.
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op))
      op.erase();
  for (auto [index, kernel] : llvm::enumerate(function.getOps<KernelOp>()))
    kernel.setName(
        (stringifyKernelKind(kernel.getKind()) + "_" + Twine(index)).str());
}

} // namespace vtc::vtensor
