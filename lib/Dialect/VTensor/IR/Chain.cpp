//===- Chain.cpp - Kernels that share a cooperative launch ----------------===//

#include "VTC/Dialect/VTensor/IR/Chain.h"

using namespace mlir;

namespace vtc::vtensor {

static constexpr StringLiteral kChainAttr = "vtensor.chain";
static constexpr StringLiteral kStepAttr = "vtensor.step";

static Chain::Step readStep(KernelOp kernel, DictionaryAttr attrs) {
  Chain::Step step{kernel, attrs.getAs<IntegerAttr>("phase").getInt()};
  for (auto call : attrs.getAs<ArrayAttr>("calls").getAsRange<DictionaryAttr>())
    step.calls.push_back(
        {call.getAs<IntegerAttr>("function").getInt(),
         llvm::to_vector(
             call.getAs<DenseI64ArrayAttr>("offsets").asArrayRef())});
  llvm::append_range(step.prefetches,
                     attrs.getAs<DenseI64ArrayAttr>("prefetches").asArrayRef());
  return step;
}

static DictionaryAttr describeStep(Builder b, const Chain::Step &step) {
  SmallVector<Attribute> calls;
  for (const Chain::Call &call : step.calls)
    calls.push_back(b.getDictionaryAttr(
        {{"function", b.getI64IntegerAttr(call.function)},
         {"offsets", b.getDenseI64ArrayAttr(call.offsetBytes)}}));
  return b.getDictionaryAttr(
      {{"phase", b.getI64IntegerAttr(step.phase)},
       {"calls", b.getArrayAttr(calls)},
       {"prefetches", b.getDenseI64ArrayAttr(step.prefetches)}});
}

SmallVector<Chain, 0> Chain::getAll(func::FuncOp function) {
  SmallVector<Chain, 0> chains;
  int64_t position = 0;
  for (KernelOp kernel : function.getOps<KernelOp>()) {
    if (kernel.getStartup())
      continue;
    if (auto chain = kernel->getAttrOfType<DictionaryAttr>(kChainAttr))
      chains.push_back({position,
                        {},
                        chain.getAs<StageAttr>("stage"),
                        chain.getAs<StringAttr>("end")});
    if (auto step = kernel->getAttrOfType<DictionaryAttr>(kStepAttr))
      chains.back().steps.push_back(readStep(kernel, step));
    ++position;
  }
  return chains;
}

void Chain::annotate() const {
  Builder b(stage.getContext());
  steps.front().kernel->setAttr(
      kChainAttr, b.getDictionaryAttr({{"stage", stage}, {"end", end}}));
  for (const Step &step : steps)
    step.kernel->setAttr(kStepAttr, describeStep(b, step));
}

bool Chain::holds(KernelOp kernel) { return kernel->hasAttr(kStepAttr); }

int64_t Chain::getNumPhases() const {
  int64_t count = 0;
  for (const Step &step : steps)
    count = std::max(count, step.phase + 1);
  return count;
}

} // namespace vtc::vtensor
