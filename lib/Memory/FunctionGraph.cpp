//===- FunctionGraph.cpp - The graph of a function of kernels -------------===//

#include "FunctionGraph.h"

#include "Accesses.h"

#include "VTC/Planning/InPlace.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc::memory {

static SmallVector<Reuse, 1> findReuses(const FunctionGraph &function,
                                        KernelOp kernel) {
  auto getOperand = [&](Value argument) {
    return kernel.getOperand(cast<BlockArgument>(argument).getArgNumber());
  };
  auto getBytes = [&](Value operand) {
    return function.graph.getBytes(function.numbers.at(operand));
  };
  SmallVector<Reuse, 1> reuses;
  if (llvm::none_of(kernel.getInputs(), [&](Value input) {
        return llvm::any_of(kernel.getOutputs(), [&](Value output) {
          return getBytes(input) > 0 && getBytes(input) == getBytes(output);
        });
      }))
    return reuses;

  for (auto [input, output] : findAccesses(kernel).inPlace) {
    // What the verifier could not confirm would fail the compilation.
    if (llvm::count(kernel.getInputs(), getOperand(input)) == 1 &&
        !findInPlaceHazard(kernel, input, output))
      reuses.push_back({function.numbers.at(getOperand(input)),
                        function.numbers.at(getOperand(output))});
  }
  return reuses;
}

FailureOr<FunctionGraph> FunctionGraph::build(func::FuncOp function) {
  if (!function.getOps<AllocOp>().empty())
    return function.emitError("buffers are packed already");
  separateEmpties(function);
  FailureOr<std::vector<Buffer>> buffers = findBuffers(function);
  if (failed(buffers))
    return failure();

  FunctionGraph result;
  result.buffers = std::move(*buffers);
  Symbols symbols = Symbols::of(function);
  for (const Buffer &buffer : result.buffers)
    result.numbers[buffer.first] = result.graph.addBuffer(
        buffer.isIntermediate() ? symbols.estimate(buffer.getBytes()) : 0);

  auto getNumbers = [&](ValueRange operands) {
    return llvm::map_to_vector(
        operands, [&](Value operand) { return result.numbers.at(operand); });
  };
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    auto writes = getNumbers(kernel.getOutputs());
    for (auto [written, number] : llvm::zip_equal(kernel.getResults(), writes))
      result.numbers[written] = number;
    if (kernel.getStartup())
      continue;
    result.kernels.push_back(kernel);
    result.graph.addKernel(getNumbers(kernel.getInputs()), writes,
                           findReuses(result, kernel));
  }
  return result;
}

void FunctionGraph::moveInto(const Order &order) const {
  if (llvm::is_sorted(order))
    return;
  // The kernels sink below all else, so their operands stay above them.
  Operation *terminator = kernels.front()->getBlock()->getTerminator();
  for (unsigned kernel : order)
    kernels[kernel]->moveBefore(terminator);
}

} // namespace vtc::memory
