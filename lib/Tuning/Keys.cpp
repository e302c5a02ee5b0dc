//===- Keys.cpp - What the entries of a record are about ------------------===//

#include "Keys.h"

#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc::tuning {

static std::string digest(StringRef kind, StringRef description) {
  constexpr size_t kBytes = 8;
  auto hash = llvm::SHA256::hash(llvm::arrayRefFromStringRef(description));
  return (kind + ":" +
          llvm::toHex(ArrayRef(hash).take_front(kBytes), /*LowerCase=*/true))
      .str();
}

std::string describeType(Type tensorType) {
  std::string text;
  llvm::raw_string_ostream os(text);
  os << getElementTypeOrSelf(tensorType) << '[';
  llvm::interleaveComma(getDomain(tensorType).getExtents(), os);
  os << ']';
  return text;
}

/// Empty for the ops that only hold values for others to start from.
static std::string describeOp(Operation *op) {
  if (!isa<ViewOp, UpdateOp, ScatterOp, MaterializeOp, StoreOp, AttentionOp,
           linalg::GenericOp>(op))
    return "";
  std::string text = op->getName().stripDialect().str();
  llvm::raw_string_ostream os(text);
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (hasKnownShape(value.getType()))
      os << ' ' << describeType(value.getType());
  TypeSwitch<Operation *>(op)
      .Case<ViewOp, UpdateOp, ScatterOp, StoreOp>(
          [&](auto mapped) { os << ' ' << mapped.getMap(); })
      .Case([&](linalg::GenericOp generic) {
        for (AffineMap map : generic.getIndexingMapsArray())
          os << ' ' << map;
      });
  for (Region &region : op->getRegions())
    for (Operation &scalar : region.getOps())
      if (!matchPattern(&scalar, m_Constant()))
        os << ' ' << scalar.getName().stripDialect();
  return text + '\n';
}

static std::string describeStep(const Step &step) {
  std::string text = step.movement ? describeOp(step.movement) : "";
  for (Operation *anchor : step.anchors)
    text += describeOp(anchor);
  for (Value stored : step.stored)
    text += describeOp(stored.getDefiningOp());
  return text;
}

std::string getKey(Operation *movement, const Steps &steps,
                   int64_t memoryLimitBytes) {
  std::string text = describeOp(movement);
  for (Value input : getTensorInputs(movement)) {
    BoundMap origins = composeViews(input);
    text += "from " + origins.map.str() + '\n';
    for (Value origin : origins.sources) {
      const Step *producer = steps.lookup(origin.getDefiningOp());
      text += steps.isConstant(origin) ? "constant\n"
              : producer               ? describeStep(*producer)
                                       : "input\n";
    }
  }

  // The order of uses is an accident.
  Value result = movement->getResult(0);
  SmallVector<std::string> consumers;
  for (OpOperand &use : result.getUses())
    consumers.push_back(isa<func::ReturnOp>(use.getOwner())
                            ? "returned\n"
                            : "as " + std::to_string(use.getOperandNumber()) +
                                  ' ' + describeOp(use.getOwner()));
  for (Steps::Reader reader : steps.getReaders(result))
    consumers.push_back("to " + describeStep(*reader.step));
  llvm::sort(consumers);
  text += llvm::join(consumers, "");
  if (memoryLimitBytes)
    text += "within " + std::to_string(memoryLimitBytes);
  return digest("movement", text);
}

static bool isConstant(Value buffer) {
  auto producer = buffer.getDefiningOp<KernelOp>();
  return buffer.getDefiningOp<WeightOp>() ||
         matchPattern(buffer, m_Constant()) ||
         (producer && producer.getStartup());
}

std::string getKey(KernelOp kernel) {
  std::string text = stringifyKernelKind(kernel.getKind()).str() + '\n';
  DenseMap<Value, size_t> numbers;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    numbers.try_emplace(argument, numbers.size());
    text += isConstant(kernel->getOperand(argument.getArgNumber()))
                ? "constant\n"
                : "buffer\n";
  }
  for (Operation &op : *kernel.getBody()) {
    std::string description = describeOp(&op);
    if (description.empty())
      continue;
    for (Value operand : op.getOperands())
      if (auto number = numbers.find(operand); number != numbers.end())
        text += std::to_string(number->second) + ' ';
    text += description;
    for (Value result : op.getResults())
      numbers.try_emplace(result, numbers.size());
  }
  return digest("kernel", text);
}

std::string getChainsKey(func::FuncOp function) {
  std::string text;
  for (KernelOp kernel : function.getOps<KernelOp>())
    if (!kernel.getStartup())
      text += getKey(kernel);
  return digest("chains", text);
}

} // namespace vtc::tuning
