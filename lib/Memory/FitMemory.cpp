//===- FitMemory.cpp - Change a plan so that it takes less memory ---------===//
//
// The search goes by an estimate of the live bytes. What it proposes is then
// committed and packed on a copy of the function, and only that figure counts.
//
//===----------------------------------------------------------------------===//

#include "Limit.h"
#include "PlanSearch.h"

#include "VTC/Dialect/VTensor/Transforms/Passes.h"
#include "VTC/Memory/Passes.h"
#include "VTC/Planning/MemoryUse.h"

#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace vtc::memory;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_FITMEMORY
#include "VTC/Memory/Passes.h.inc"

static void addPackingPasses(OpPassManager &pm, const std::string &target) {
  pm.addPass(createCommit());
  addBufferPasses(pm, {.target = target, .limitBytes = 0});
}

namespace {

class Fitter {
public:
  Fitter(OpportunityGraph &graph, const std::string &target, int64_t limitBytes)
      : graph(graph), target(target), limitBytes(limitBytes),
        search(graph, /*atMaxima=*/limitBytes > 0) {}

  /// Takes the smallest plan found.
  LogicalResult minimize();
  /// Takes the fastest plan found that fits; if none does, the smallest.
  LogicalResult meetLimit();
  /// Checks the limit, and writes the plan to the IR with `reason` for each
  /// change.
  LogicalResult finish(StringRef reason);

private:
  /// The size of the arena under the plan as it is now.
  FailureOr<int64_t> measure();
  LogicalResult meetLimitFromBelow();

  OpportunityGraph &graph;
  const std::string &target;
  int64_t limitBytes;
  PlanSearch search;
  std::vector<std::pair<PlanSearch::Changes, int64_t>> measured;
};

} // namespace

FailureOr<int64_t> Fitter::measure() {
  PlanSearch::Changes changes = search.getChanges();
  for (const auto &[known, bytes] : measured)
    if (known == changes)
      return bytes;

  graph.annotate();
  OwningOpRef<func::FuncOp> copy =
      graph.getPlan().getSteps().getFunction().clone();
  auto pm = PassManager::on<func::FuncOp>(copy->getContext());
  pm.enableVerifier(false);
  addPackingPasses(pm, target);
  if (failed(pm.run(*copy)))
    return failure();
  FailureOr<int64_t> bytes =
      limitBytes ? getLimitedBytes(*copy) : getArenaBytes(*copy);
  if (succeeded(bytes))
    measured.emplace_back(std::move(changes), *bytes);
  return bytes;
}

LogicalResult Fitter::minimize() {
  search.setChanges({});
  search.minimize();
  search.relaxTo(search.getPeakBytes());
  PlanSearch::Changes smallest = search.getChanges();
  if (smallest.empty())
    return success();

  FailureOr<int64_t> after = measure();
  search.setChanges({});
  FailureOr<int64_t> before = failed(after) ? after : measure();
  if (succeeded(before) && *after < *before)
    search.setChanges(smallest);
  return before;
}

/// The largest steps can lead further than the cheapest, and then too far.
LogicalResult Fitter::meetLimitFromBelow() {
  if (failed(minimize()))
    return failure();
  FailureOr<int64_t> bytes = measure();
  if (failed(bytes) || *bytes >= limitBytes)
    return bytes;
  PlanSearch::Changes smallest = search.getChanges();
  search.relaxTo(search.getPeakBytes() + (limitBytes - *bytes));
  bytes = measure();
  if (succeeded(bytes) && *bytes > limitBytes)
    search.setChanges(smallest);
  return bytes;
}

LogicalResult Fitter::meetLimit() {
  // Gaps between buffers are not in the estimate, so a miss lowers the aim.
  constexpr int kMaxAims = 3;
  FailureOr<int64_t> bytes = measure();
  for (int aims = 0; succeeded(bytes) && *bytes > limitBytes; ++aims) {
    int64_t aimBytes = search.getPeakBytes() - (*bytes - limitBytes);
    if (aims < kMaxAims)
      search.lowerTo(aimBytes);
    if (search.getPeakBytes() > aimBytes)
      return meetLimitFromBelow();
    search.relaxTo(aimBytes);
    bytes = measure();
  }
  return bytes;
}

LogicalResult Fitter::finish(StringRef reason) {
  MLIRContext *context = graph.getPlan().getSteps().getFunction().getContext();
  if (limitBytes) {
    FailureOr<int64_t> bytes = measure();
    if (failed(bytes) || failed(checkLimit(*bytes, limitBytes, context)))
      return failure();
  }
  PlanSearch::Changes changes = search.getChanges();
  for (Operation *op : llvm::make_first_range(changes))
    op->setAttr(kPinnedAttr, StringAttr::get(context, reason));
  graph.annotate();
  graph.forgetCosts();
  if (!changes.empty())
    recordDecisions(graph);
  return success();
}

namespace {

struct FitMemoryPass : impl::FitMemoryBase<FitMemoryPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    OpPassManager pm(func::FuncOp::getOperationName());
    addPackingPasses(pm, target);
    pm.getDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }

  LogicalResult run(func::FuncOp function) {
    Location nowhere = UnknownLoc::get(&getContext());
    bool isLean = objective == "memory";
    if (!isLean && objective != "latency")
      return emitError(nowhere, "objective must be latency or memory, not '")
             << objective.getValue() << "'";
    if (limitBytes < 0)
      return emitError(nowhere, "the memory limit must not be negative");
    if (!isLean && limitBytes == 0) {
      markAllAnalysesPreserved();
      return success();
    }

    auto graph = OpportunityGraph::build(function, target);
    if (!graph || failed(graph->applySelected()))
      return failure();
    Fitter fitter(*graph, target, limitBytes);
    if (failed(isLean ? fitter.minimize() : fitter.meetLimit()))
      return failure();
    return fitter.finish(isLean ? "this lowers the peak of memory"
                                : "this keeps the memory within the limit");
  }
};

} // namespace
} // namespace vtc
