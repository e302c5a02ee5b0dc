//===- FormPhases.cpp - Independent small kernels side by side ------------===//

#include "FunctionGraph.h"

#include "VTC/Dialect/VTensor/IR/Chain.h"
#include "VTC/Dialect/VTensor/IR/DisjointWrites.h"
#include "VTC/Memory/Passes.h"

using namespace mlir;
using namespace vtc::memory;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_FORMPHASES
#include "VTC/Memory/Passes.h.inc"

/// What a GPU moves in about the time of a launch.
static constexpr int64_t kSmallKernelBytes = 2 << 20;
/// Kernels move only within a stretch that uses no more intermediates than
/// this, which bounds what the live set can gain.
static constexpr int64_t kStretchBytes = 256 << 10;

/// A table, of which a kernel only looks up some parts, does not count.
static bool isSmall(KernelOp kernel) {
  if (isSymbolic(kernel))
    return false;
  auto looksUp = [](Operation *user) {
    auto view = dyn_cast<ViewOp>(user);
    return view && !view.getLookups().empty();
  };
  int64_t bytes = 0;
  for (BlockArgument buffer : kernel.getBody()->getArguments())
    if (buffer.use_empty() || !llvm::all_of(buffer.getUsers(), looksUp))
      bytes += std::min(getSizeBytes(buffer.getType()), kSmallKernelBytes + 1);
  return bytes <= kSmallKernelBytes;
}

/// The kernels from `first` on that may move among each other; at least one.
static unsigned findStretchEnd(const FunctionGraph &function, unsigned first) {
  const KernelGraph &graph = function.graph;
  DenseSet<unsigned> used;
  int64_t bytes = 0;
  unsigned end = first;
  for (; end < function.kernels.size() && isSmall(function.kernels[end]);
       ++end) {
    for (unsigned buffer : graph.getKernels()[end].buffers)
      if (used.insert(buffer).second)
        bytes += graph.getBytes(buffer);
    if (bytes > kStretchBytes)
      break;
  }
  return std::max(end, first + 1);
}

/// Gives each kernel the first phase of its stretch that its operands allow.
static std::vector<int64_t> findPhases(const FunctionGraph &function,
                                       const DenseSet<Value> &disjointWrites) {
  // The first phases in which each value may be read, and overwritten.
  DenseMap<Value, int64_t> readable, writable;
  std::vector<int64_t> phases;
  int64_t count = 0;
  while (phases.size() < function.kernels.size()) {
    int64_t first = count;
    for (unsigned end = findStretchEnd(function, phases.size());
         phases.size() < end;) {
      KernelOp kernel = function.kernels[phases.size()];
      int64_t phase = first;
      for (Value input : kernel.getInputs())
        phase = std::max(phase, readable.lookup(input));
      for (Value output : kernel.getOutputs())
        phase = std::max(phase, writable.lookup(output));
      for (Value input : kernel.getInputs())
        writable[input] = std::max(writable[input], phase + 1);
      for (Value result : kernel.getResults()) {
        readable[result] = phase + 1;
        writable[result] = disjointWrites.contains(result) ? phase : phase + 1;
      }
      phases.push_back(phase);
      count = std::max(count, phase + 1);
    }
  }
  return phases;
}

namespace {

struct FormPhasesPass : impl::FormPhasesBase<FormPhasesPass> {
  void runOnOperation() override {
    FailureOr<FunctionGraph> function = FunctionGraph::build(getOperation());
    if (failed(function))
      return signalPassFailure();
    std::vector<int64_t> phases =
        findPhases(*function, findDisjointWrites(getOperation().front()));
    Order order = function->graph.getGivenOrder();
    llvm::sort(order, [&](unsigned lhs, unsigned rhs) {
      return std::pair(phases[lhs], lhs) < std::pair(phases[rhs], rhs);
    });
    function->moveInto(order);
    for (auto [position, kernel] : llvm::enumerate(order))
      if (position > 0 && phases[order[position - 1]] == phases[kernel])
        function->kernels[kernel]->setAttr(kBesideAttr,
                                           UnitAttr::get(&getContext()));
  }
};

} // namespace
} // namespace vtc
