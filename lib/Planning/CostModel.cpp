//===- CostModel.cpp - Estimating the time of a kernel --------------------===//

#include "VTC/Planning/CostModel.h"

#include "VTC/Dialect/VTensor/IR/Bands.h"

#include "Cost/Work.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

Target Target::running(func::FuncOp function) const {
  Target target = *this;
  target.isExact = function->hasAttr(kExactAttr);
  target.weightBytes = 0;
  for (WeightOp weight : function.getOps<WeightOp>())
    target.weightBytes += double(estimateElements(weight)) *
                          double(getElementBytes(weight.getType()));
  return target;
}

static Estimate price(const Target &target, const cost::Work &work) {
  return target.isGPU ? cost::estimateOnGPU(target, work)
                      : cost::estimateOnCPU(target, work);
}

/// Whether `tensor`, in the body of `kernel`, is the same in every run.
static bool isConstantInput(KernelOp kernel, Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  if (!argument || argument.getArgNumber() >= kernel.getInputs().size())
    return false;
  Value input = kernel.getInputs()[argument.getArgNumber()];
  auto producer = input.getDefiningOp<KernelOp>();
  return input.getDefiningOp<WeightOp>() || matchPattern(input, m_Constant()) ||
         (producer && producer.getStartup());
}

Estimate estimate(const Target &target, const Plan &plan,
                  const Launch &launch) {
  auto resolve = [&](const BoundMap &map) {
    return plan.resolve(map, *launch.step);
  };
  const Steps &steps = plan.getSteps();
  auto isConstant = [&](Value buffer) { return steps.isConstant(buffer); };
  return price(target,
               cost::Work::collect(launch.step->anchors, launch.transfers,
                                   {steps.getSymbols(), resolve, isConstant}));
}

static Estimate estimate(const Target &target, KernelOp kernel,
                         function_ref<bool(Value)> isConstant) {
  auto resolve = [](const BoundMap &map) {
    ResolvedMap resolved{map};
    for (Value source : map.sources)
      if (source.getDefiningOp<ViewOp>())
        resolved.map = resolved.map.then(composeViews(source), source)
                           .value_or(resolved.map);
    resolved.buffers.insert_range(llvm::make_filter_range(
        resolved.map.sources, llvm::IsaPred<BlockArgument>));
    return resolved;
  };
  SmallVector<Operation *> anchors;
  SmallVector<Transfer, 1> transfers;
  for (Operation &op : *kernel.getBody()) {
    if (auto store = dyn_cast<StoreOp>(op))
      transfers.push_back(
          {BoundMap::getIdentity(store.getValue()), store.getBoundMap()});
    else if (getAnchorKind(&op))
      anchors.push_back(&op);
  }
  return price(target,
               cost::Work::collect(anchors, transfers,
                                   {Symbols::of(kernel), resolve, isConstant}));
}

Estimate estimate(const Target &target, KernelOp kernel) {
  std::optional<Bands> bands = Bands::splitWhole(kernel);
  if (!bands)
    return estimate(target, kernel, [&](Value buffer) {
      return isConstantInput(kernel, buffer);
    });

  // The parts take about as long as alone, but their links cause no traffic.
  Estimate total = {.us = target.launchUs};
  for (const Bands::Part &part : bands->parts) {
    Estimate own = estimate(target, part.kernel, [&](Value buffer) {
      Value origin = part.origins.lookup(buffer);
      return isa_and_present<BlockArgument>(origin) &&
             isConstantInput(kernel, origin);
    });
    total.us += own.us - target.launchUs;
    total.bytes += own.bytes;
    total.trafficUs += own.trafficUs;
    total.arithmeticUs += own.arithmeticUs;
  }
  for (Value link : getLinks(kernel))
    total.bytes -= 2 * double(getSizeBytes(link.getType()));
  return total;
}

} // namespace vtc
