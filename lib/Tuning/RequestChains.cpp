//===- RequestChains.cpp - Ask for the chains that were measured ----------===//

#include "Attributes.h"
#include "Keys.h"

#include "VTC/Dialect/VTensor/IR/Chain.h"
#include "VTC/Tuning/Passes.h"

using namespace mlir;
using namespace vtc::tuning;

namespace vtc {

#define GEN_PASS_DEF_REQUESTCHAINS
#include "VTC/Tuning/Passes.h.inc"

namespace {

struct RequestChainsPass : impl::RequestChainsBase<RequestChainsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    auto measurements = function->getAttrOfType<DictionaryAttr>(kTuningAttr);
    if (!measurements)
      return;
    Builder builder(function);
    StringAttr key = builder.getStringAttr(getChainsKey(function));
    function->setAttr(kKeyAttr, key);
    std::optional<SmallVector<int64_t>> starts =
        parseChains(Measurement::parse(measurements.get(key)).choice);
    if (starts)
      markAsUsed(function, key);
    function->setAttr(
        vtensor::kRequestedChainsAttr,
        builder.getDenseI64ArrayAttr(starts.value_or(SmallVector<int64_t>())));
  }
};

} // namespace
} // namespace vtc
