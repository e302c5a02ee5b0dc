//===- Buffers.cpp - The buffers of a function of kernels -----------------===//

#include "VTC/Planning/Buffers.h"

#include "VTC/Dialect/VTensor/IR/Chain.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

bool Buffer::isIntermediate() const {
  return isa_and_present<tensor::EmptyOp, AllocOp>(first.getDefiningOp()) &&
         !result && !isWrittenAtStartup;
}

static LogicalResult emitOverwritten(Operation &user, Operation *writer) {
  InFlightDiagnostic diag =
      user.emitOpError("uses a value that is overwritten");
  diag.attachNote(writer->getLoc()) << "overwritten here";
  return diag;
}

FailureOr<std::vector<Buffer>> findBuffers(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("function must have a body of one block");

  std::vector<Buffer> buffers;
  DenseMap<Value, size_t> positions;
  DenseMap<Value, Operation *> overwriters;
  for (auto [time, op] : llvm::enumerate(function.front())) {
    if (isa<arith::ConstantOp, WeightOp, AllocOp, SizeOp, tensor::EmptyOp>(op))
      continue;
    if (!isa<KernelOp, func::ReturnOp>(op))
      return op.emitOpError("is outside every kernel; run --vtc-commit");

    for (OpOperand &use : op.getOpOperands()) {
      Value value = use.get();
      if (!hasKnownShape(value.getType()))
        return op.emitOpError("uses a value that is no tensor of known shape");
      if (Operation *writer = overwriters.lookup(value))
        return emitOverwritten(op, writer);
      auto [entry, isNew] = positions.try_emplace(value, buffers.size());
      if (isNew)
        buffers.push_back({value, static_cast<int64_t>(time)});
      Buffer &buffer = buffers[entry->second];
      buffer.lastUse = static_cast<int64_t>(time);
      if (!isa<func::ReturnOp>(op))
        continue;
      if (buffer.result)
        return op.emitOpError("returns one buffer twice");
      buffer.result = use.getOperandNumber();
    }

    auto kernel = dyn_cast<KernelOp>(op);
    if (!kernel)
      continue;
    for (auto [output, result] :
         llvm::zip_equal(kernel.getOutputs(), kernel.getResults())) {
      if (!overwriters.try_emplace(output, kernel).second)
        return emitOverwritten(op, kernel);
      size_t position = positions.lookup(output);
      positions[result] = position;
      (kernel.getStartup() ? buffers[position].isWrittenAtStartup
                           : buffers[position].isWrittenInRun) = true;
    }
  }
  return buffers;
}

void extendOverPhases(func::FuncOp function,
                      llvm::MutableArrayRef<Buffer> buffers) {
  // The first position of the phase of each kernel, and the last by the first.
  DenseMap<int64_t, int64_t> firsts, lasts;
  std::optional<int64_t> first;
  for (auto [time, op] : llvm::enumerate(function.front())) {
    if (auto kernel = dyn_cast<KernelOp>(op); !kernel || kernel.getStartup())
      continue;
    if (!first || !op.hasAttr(kBesideAttr))
      first = time;
    lasts[firsts[int64_t(time)] = *first] = int64_t(time);
  }
  for (Buffer &buffer : buffers) {
    buffer.firstUse = firsts.lookup_or(buffer.firstUse, buffer.firstUse);
    if (firsts.contains(buffer.lastUse))
      buffer.lastUse = lasts[firsts[buffer.lastUse]];
  }
}

void separateEmpties(func::FuncOp function) {
  for (auto empty :
       llvm::make_early_inc_range(function.getOps<tensor::EmptyOp>())) {
    if (empty->hasOneUse())
      continue;
    OpBuilder builder(empty);
    for (OpOperand &use : llvm::make_early_inc_range(empty->getUses()))
      use.set(builder.clone(*empty)->getResult(0));
    empty.erase();
  }
}

DenseMap<Value, Value> findFirstValues(func::FuncOp function) {
  DenseMap<Value, Value> firsts;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    for (Value operand : kernel.getOperands())
      firsts.try_emplace(operand, operand);
    for (auto [output, result] :
         llvm::zip_equal(kernel.getOutputs(), kernel.getResults()))
      firsts.insert({result, firsts.lookup(output)});
  }
  return firsts;
}

} // namespace vtc
