//===- ArtifactWriter.cpp - From a compiled function to an artifact -------===//

#include "VTC/Target/ArtifactWriter.h"

#include "VTC/Dialect/VTensor/IR/Chain.h"
#include "VTC/Dialect/VTensor/IR/Slots.h"
#include "VTC/Import/ImportONNX.h"
#include "VTC/Runtime/Tensor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::vtensor;

namespace format = runtime::format;
using format::ElementType;
using format::Storage;

static std::optional<ElementType> convertElementType(Type type,
                                                     bool isUnsigned = false) {
  if (type.isF16())
    return ElementType::F16;
  if (type.isBF16())
    return ElementType::BF16;
  if (type.isF32())
    return ElementType::F32;
  if (type.isF64())
    return ElementType::F64;
  if (type.isIndex())
    return ElementType::I64;
  if (!type.isInteger())
    return std::nullopt;
  isUnsigned |= type.isUnsignedInteger();
  switch (type.getIntOrFloatBitWidth()) {
  case 1:
    return ElementType::Bool;
  case 8:
    return isUnsigned ? ElementType::U8 : ElementType::I8;
  case 16:
    return isUnsigned ? ElementType::U16 : ElementType::I16;
  case 32:
    return isUnsigned ? ElementType::U32 : ElementType::I32;
  case 64:
    return isUnsigned ? ElementType::U64 : ElementType::I64;
  default:
    return std::nullopt;
  }
}

/// Appends the elements of a constant, with a byte for each bool.
static LogicalResult appendElements(Attribute value, std::string &bytes) {
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
    bytes.append(resource.getData().begin(), resource.getData().end());
    return success();
  }
  auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
  if (!dense)
    return failure();
  if (dense.getElementType().isInteger(1)) {
    llvm::append_range(bytes, dense.getValues<bool>());
    return success();
  }
  ArrayRef<char> raw = dense.getRawData();
  for (int64_t copies = dense.isSplat() ? dense.size() : 1; copies; --copies)
    bytes.append(raw.begin(), raw.end());
  return success();
}

/// Whether runs read `weight` only at indices that arrive with them.
static bool isTable(Value weight) {
  return llvm::all_of(weight.getUses(), [](OpOperand &use) {
    auto kernel = dyn_cast<KernelOp>(use.getOwner());
    if (!kernel || use.getOperandNumber() >= kernel.getInputs().size())
      return false;
    if (kernel.getStartup())
      return true;
    Value input = kernel.getBody()->getArgument(use.getOperandNumber());
    return llvm::all_of(input.getUsers(), [&](Operation *user) {
      auto view = dyn_cast<ViewOp>(user);
      return view && !view.getLookups().empty() &&
             !llvm::is_contained(view.getLookups(), input);
    });
  });
}

namespace {
/// Adds expressions to a program, each distinct node once.
class ExpressionBuilder {
public:
  explicit ExpressionBuilder(format::ProgramT &program)
      : nodes(program.expressions) {}

  uint32_t get(const Expr &expr) {
    std::optional<uint32_t> sum;
    for (const Term &term : expr.getTerms()) {
      uint32_t node = get(term.atom);
      if (term.coefficient != 1)
        node =
            apply(Op::Multiply, getLeaf(Op::Constant, term.coefficient), node);
      sum = sum ? apply(Op::Add, *sum, node) : node;
    }
    if (sum && expr.getConstantTerm() == 0)
      return *sum;
    uint32_t constant = getLeaf(Op::Constant, expr.getConstantTerm());
    return sum ? apply(Op::Add, *sum, constant) : constant;
  }

  uint32_t apply(format::Operation operation, uint32_t left, uint32_t right) {
    return intern({0, left, right, operation});
  }

private:
  using Op = format::Operation;

  uint32_t get(const Atom &atom) {
    using Kind = Atom::Kind;
    if (atom.getKind() == Kind::Symbol)
      return getLeaf(Op::Symbol, atom.getPosition());
    assert(!atom.hasDim() && !atom.hasLookup() && "sizes hold only symbols");
    Op operation = atom.getKind() == Kind::FloorDiv ? Op::FloorDivide
                   : atom.getKind() == Kind::Mod    ? Op::Modulo
                                                    : Op::Multiply;
    uint32_t node = get(atom.getOperands().front());
    for (const Expr &operand : atom.getOperands().drop_front())
      node = apply(operation, node, get(operand));
    return node;
  }

  uint32_t getLeaf(Op operation, int64_t value) {
    return intern({value, 0, 0, operation});
  }

  uint32_t intern(const format::Expression &node) {
    auto [entry, isNew] = known.try_emplace(
        {node.operation(), node.value(), node.left(), node.right()},
        nodes.size());
    if (isNew)
      nodes.push_back(node);
    return entry->second;
  }

  std::vector<format::Expression> &nodes;
  std::map<std::tuple<Op, int64_t, uint32_t, uint32_t>, uint32_t> known;
};

class ProgramBuilder {
public:
  ProgramBuilder(func::FuncOp function, format::ProgramT &program)
      : function(function), program(program), expressions(program) {}

  LogicalResult build(const ArtifactContents &contents) {
    addSymbols();
    for (const IndexCheck &check : contents.indexChecks) {
      format::IndexCheckT &added = append(program.indexChecks);
      added.node = check.node;
      added.extent = expressions.get(check.extent);
    }
    if (failed(layOutArena()) || failed(addInputs()) ||
        failed(addWeightInputs(contents.weightInputs)))
      return failure();
    for (Operation &op : function.front())
      if (failed(add(&op)))
        return failure();
    for (const Chain &chain : Chain::getAll(function))
      addChain(chain);
    return success();
  }

  /// The weights that are constants in the IR.
  StringRef getEmbedded() const { return embedded; }

private:
  template <typename Table>
  static Table &append(std::vector<std::unique_ptr<Table>> &tables) {
    return *tables.emplace_back(std::make_unique<Table>());
  }

  void addSymbols() {
    Symbols symbols = Symbols::of(function);
    for (const Symbols::Symbol &symbol : symbols.list) {
      format::SymbolT &added = append(program.symbols);
      added.name = symbol.name;
      added.maximum = symbol.max.value_or(-1);
    }
    for (const Symbols::Requirement &requirement : symbols.requirements) {
      format::RequirementT &added = append(program.requirements);
      added.condition = expressions.get(requirement.condition);
      added.message = requirement.message;
    }
  }

  /// The slots follow the buffers of fixed size.
  LogicalResult layOutArena() {
    using format::Operation;
    auto fixedBytes =
        function->getAttrOfType<IntegerAttr>(VTensorDialect::kArenaBytesAttr);
    if (!fixedBytes)
      return function.emitError("the buffers of the function are not packed");

    uint32_t unit = expressions.get(kSlotAlignmentBytes);
    program.arenaBytes = expressions.get(fixedBytes.getInt());
    for (auto &[slot, ending] : groupByLastSlot(function.front())) {
      slotOffsets[slot] = expressions.apply(
          Operation::Multiply, unit,
          expressions.apply(Operation::CeilDivide, program.arenaBytes, unit));
      SetVector<uint32_t> ends;
      for (AllocOp op : ending)
        ends.insert(expressions.apply(
            Operation::Add, slotOffsets.at(op.getPosition()),
            expressions.get(getSymbolicSizeBytes(op.getType()))));
      program.arenaBytes = slotOffsets[slot];
      for (uint32_t end : ends)
        program.arenaBytes =
            expressions.apply(Operation::Maximum, program.arenaBytes, end);
    }
    return success();
  }

  LogicalResult addBuffer(Value value, Storage storage, uint32_t place) {
    if (!hasKnownShape(value.getType()) ||
        !convertElementType(getElementTypeOrSelf(value)))
      return emitError(value.getLoc())
             << "a buffer cannot have type " << value.getType();
    buffers[value] = program.buffers.size();
    program.buffers.emplace_back(
        place, expressions.get(getSymbolicSizeBytes(value.getType())), storage);
    return success();
  }

  /// `value` must have a buffer, which shows that its type is valid.
  LogicalResult describePort(Value value, DictionaryAttr attrs,
                             const Twine &defaultName, format::PortT &port) {
    if (!attrs)
      attrs = DictionaryAttr::get(value.getContext());
    auto name = attrs.getAs<StringAttr>(VTensorDialect::kNameAttr);
    port.name = name ? name.str() : defaultName.str();
    port.type = *convertElementType(getElementTypeOrSelf(value),
                                    attrs.contains(kUnsignedAttr));

    Domain buffer = getDomain(value);
    auto inUse = attrs.getAs<ShapeAttr>(VTensorDialect::kExtentsAttr);
    for (auto [axis, whole] : llvm::enumerate(buffer.getExtents())) {
      const Expr &extent = inUse ? inUse.getExtents()[axis] : whole;
      port.shape.push_back(expressions.get(extent));
      if (extent == whole)
        continue;
      if (port.growingAxis >= 0 || !whole.asConstant())
        return emitError(value.getLoc())
               << "'" << port.name
               << "' may grow along one axis only, up to a fixed size";
      port.growingAxis = axis;
      port.capacity = *whole.asConstant();
    }
    return success();
  }

  LogicalResult addInputs() {
    for (auto [index, argument] : llvm::enumerate(function.getArguments())) {
      if (failed(addBuffer(argument, Storage::Input, index)) ||
          failed(describePort(argument, function.getArgAttrDict(index),
                              "input_" + Twine(index), append(program.inputs))))
        return failure();
      if (auto result = function.getArgAttrOfType<IntegerAttr>(
              index, VTensorDialect::kDonatedAttr))
        donors[result.getInt()] = index;
    }
    return success();
  }

  LogicalResult addWeightInputs(ArrayRef<WeightInput> inputs) {
    for (const WeightInput &input : inputs) {
      std::optional<ElementType> type =
          convertElementType(input.type.getElementType(), input.isUnsigned);
      if (!type)
        return function.emitError("a buffer cannot have type ") << input.type;
      weightInputs[input.name] = program.weightInputs.size();
      format::PortT &port = append(program.weightInputs);
      port.name = input.name;
      port.type = *type;
      for (int64_t extent : input.type.getShape())
        port.shape.push_back(expressions.get(extent));
    }
    return success();
  }

  LogicalResult add(Operation *op) {
    // An unused weight would only make the artifact larger.
    if (isa<WeightOp, arith::ConstantOp, SizeOp>(op) && op->use_empty())
      return success();
    return TypeSwitch<Operation *, LogicalResult>(op)
        .Case<WeightOp, arith::ConstantOp, AllocOp, KernelOp, func::ReturnOp>(
            [&](auto known) { return add(known); })
        .Default([](Operation *other) {
          return other->emitOpError("cannot be part of an artifact");
        });
  }

  /// Returns null on failure.
  format::WeightT *addWeight(Value value) {
    if (failed(addBuffer(value, Storage::Weight, program.weights.size())))
      return nullptr;
    format::WeightT &weight = append(program.weights);
    weight.bytes = getSizeBytes(value.getType());
    weight.isTable = isTable(value);
    return &weight;
  }

  LogicalResult add(WeightOp op) {
    format::WeightT *weight = addWeight(op);
    if (!weight)
      return failure();
    weight->name = op.getName();
    if (op.getFile().empty()) {
      if (!weightInputs.contains(op.getName()))
        return op.emitOpError("has no file, and is not a weight input");
      weight->input = weightInputs.at(op.getName());
      return success();
    }

    SmallString<128> path = op.getFile();
    if (std::error_code error = llvm::sys::fs::make_absolute(path))
      return op.emitError()
             << "cannot find '" << path << "': " << error.message();
    weight->path = path.str();
    weight->offset = op.getOffset();
    return success();
  }

  LogicalResult add(arith::ConstantOp op) {
    format::WeightT *weight = addWeight(op);
    if (!weight)
      return failure();
    weight->name = "constant_" + std::to_string(program.weights.size() - 1);
    weight->offset = llvm::alignTo(embedded.size(), runtime::kHostAlignment);
    embedded.resize(weight->offset);
    if (failed(appendElements(op.getValue(), embedded)) ||
        embedded.size() != weight->offset + weight->bytes)
      return op.emitError("the elements of this constant are not available");
    return success();
  }

  LogicalResult add(AllocOp op) {
    int64_t position = op.getPosition();
    switch (op.getSpace()) {
    case Space::Arena:
      return addBuffer(op, Storage::Arena, expressions.get(position));
    case Space::Slot:
      return addBuffer(op, Storage::Arena, slotOffsets.at(position));
    case Space::Output:
      return addBuffer(op, Storage::Output, position);
    case Space::Persistent:
      return addBuffer(op, Storage::Persistent, 0);
    }
    llvm_unreachable("unknown space");
  }

  void addTensorMap(TensorMapAttr attr, format::StageT &stage) {
    format::TensorMapT &map = append(stage.tensorMaps);
    map.argument = attr.getArgument();
    map.tf32 = attr.getElementType().isTF32();
    map.type = map.tf32 ? ElementType::F32
                        : *convertElementType(attr.getElementType());
    map.offset = expressions.get(attr.getOffset().getExtents().front());
    for (const Expr &extent : attr.getExtents().getExtents())
      map.extents.push_back(expressions.get(extent));
    for (const Expr &stride : attr.getStrides().getExtents())
      map.strides.push_back(expressions.get(stride));
    llvm::append_range(map.box, attr.getBox().asArrayRef());
    map.swizzleBytes = attr.getSwizzleBytes();
  }

  void describeStage(StageAttr attr, format::StageT &stage) {
    stage.entry = attr.getEntry().str();
    for (const Expr &extent : attr.getGridSizes())
      stage.grid.push_back(expressions.get(extent));
    stage.grid.resize(3, expressions.get(1));
    llvm::append_range(stage.block, attr.getBlock().asArrayRef());
    stage.block.resize(3, 1);
    if (program.target != runtime::Target::CPU)
      stage.sharedBytes = attr.getSharedBytes();
    for (TensorMapAttr map : attr.getTensorMaps())
      addTensorMap(map, stage);
    stage.startsEarly = attr.getStartsEarly();
  }

  void addStage(StageAttr attr, format::KernelT &kernel) {
    describeStage(attr, append(kernel.stages));
    if (program.target == runtime::Target::CPU)
      kernel.threadScratchBytes =
          std::max<uint64_t>(kernel.threadScratchBytes, attr.getSharedBytes());
  }

  void addChain(const Chain &chain) {
    format::ChainT &added = append(program.chains);
    added.firstKernel = chain.firstKernel;
    added.numKernels = chain.steps.size();
    added.stage = std::make_unique<format::StageT>();
    describeStage(chain.stage, *added.stage);
    for (auto [index, step] : llvm::enumerate(chain.steps)) {
      for (auto [stage, call] : llvm::enumerate(step.calls)) {
        format::StepT &part = append(added.steps);
        part.kernel = chain.firstKernel + index;
        part.stage = stage;
        part.function = call.function;
        llvm::append_range(part.offsets, call.offsetBytes);
        part.phase = step.phase;
        llvm::append_range(part.prefetches, step.prefetches);
      }
    }
    llvm::sort(added.steps, [](const auto &lhs, const auto &rhs) {
      return std::tie(lhs->phase, lhs->kernel, lhs->stage) <
             std::tie(rhs->phase, rhs->kernel, rhs->stage);
    });
  }

  LogicalResult add(KernelOp op) {
    if (!op.getStages())
      return op.emitOpError("has no code");
    format::KernelT &kernel =
        append(op.getStartup() ? program.startupKernels : program.kernels);
    kernel.name = op.getName();
    kernel.scratchBytes = expressions.get(op.getScratchBytes());
    kernel.counters = expressions.get(op.getCounters());
    format::KernelT *launcher = &kernel;
    if (op->hasAttr(kSharesLaunchAttr)) {
      auto earlier = llvm::reverse(program.kernels);
      auto found = llvm::find_if(
          earlier, [](const auto &other) { return !other->stages.empty(); });
      if (found == earlier.end())
        return op.emitOpError("has no launch to share");
      launcher = found->get();
    }
    for (Value operand : op.getOperands())
      launcher->arguments.push_back(buffers.at(operand));
    for (StageAttr stage : op.getStages()->getAsRange<StageAttr>())
      addStage(stage, kernel);
    for (auto [result, output] : llvm::zip(op.getResults(), op.getOutputs()))
      buffers.insert({result, buffers.lookup(output)});
    return success();
  }

  LogicalResult add(func::ReturnOp op) {
    for (auto [index, value] : llvm::enumerate(op.getOperands())) {
      format::PortT &port = append(program.outputs);
      if (failed(describePort(value, function.getResultAttrDict(index),
                              "output_" + Twine(index), port)))
        return failure();
      port.donatedInput = donors.lookup_or(index, -1);

      const format::Buffer &buffer = program.buffers[buffers.at(value)];
      port.inPlace = buffer.storage() == Storage::Input &&
                     int64_t{buffer.place()} == port.donatedInput;
      bool isInOwnBuffer =
          buffer.storage() == Storage::Output && buffer.place() == index;
      if (!port.inPlace && !isInOwnBuffer && !getDomain(value).isEmpty())
        return op.emitError() << "result " << index << " ends neither in its "
                              << "own buffer nor in an input donated to it";
    }
    return success();
  }

  func::FuncOp function;
  format::ProgramT &program;
  ExpressionBuilder expressions;
  std::string embedded;
  DenseMap<Value, uint32_t> buffers;
  llvm::StringMap<int32_t> weightInputs;
  DenseMap<int64_t, uint32_t> slotOffsets;
  /// From the position of a result to that of the argument donated to it.
  DenseMap<size_t, int32_t> donors;
};
} // namespace

template <typename Op>
static void findChecksOf(Op op, std::vector<IndexCheck> &checks) {
  if (!op.getNode())
    return;
  SmallVector<Expr, 2> extents;
  auto visit = [&](const Atom &atom) {
    // The importer has checked the indices that are constants.
    if (atom.getKind() == Atom::Kind::Lookup &&
        !matchPattern(op.getLookups()[atom.getPosition()], m_Constant()) &&
        !llvm::is_contained(extents, atom.getOperands().front()))
      extents.push_back(atom.getOperands().front());
  };
  for (const Piece &piece : op.getMap().getPieces())
    for (const Expr &expr : llvm::concat<const Expr>(piece.guard, piece.coords))
      expr.walk(visit);
  for (const Expr &extent : extents)
    checks.push_back({op.getNode()->str(), extent});
}

std::vector<IndexCheck> vtc::findIndexChecks(Operation *model) {
  std::vector<IndexCheck> checks;
  model->walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<ViewOp, UpdateOp, ScatterOp>(
        [&](auto known) { findChecksOf(known, checks); });
  });
  return checks;
}

static runtime::Result<runtime::Artifact> wrap(format::ProgramT program,
                                               StringRef embedded) {
  VTC_TRY_ASSIGN(runtime::Memory memory, runtime::copyToHost(embedded));
  return runtime::Artifact::create(std::move(program), std::move(memory));
}

std::optional<runtime::Artifact>
vtc::buildArtifact(func::FuncOp function, const ArtifactContents &contents) {
  format::ProgramT program;
  program.target = contents.target;
  program.tf32 = contents.tf32;
  program.elementAligned = contents.target == runtime::Target::CPU;
  program.code.assign(contents.code.bytes_begin(), contents.code.bytes_end());
  program.report = contents.report;
  ProgramBuilder builder(function, program);
  if (failed(builder.build(contents)))
    return std::nullopt;
  for (unsigned result : contents.sharingResults)
    program.outputs[result]->mayShare = true;

  auto artifact = wrap(std::move(program), builder.getEmbedded());
  if (!artifact.isOk()) {
    function.emitError(artifact.getStatus().getMessage());
    return std::nullopt;
  }
  return std::move(*artifact);
}
