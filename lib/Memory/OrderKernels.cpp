//===- OrderKernels.cpp - Run kernels in an order with a low peak ---------===//

#include "FunctionGraph.h"

#include "VTC/Memory/Passes.h"

using namespace mlir;
using namespace vtc::memory;

namespace vtc {

#define GEN_PASS_DEF_ORDERKERNELS
#include "VTC/Memory/Passes.h.inc"

namespace {

struct OrderKernelsPass : impl::OrderKernelsBase<OrderKernelsPass> {
  void runOnOperation() override {
    FailureOr<FunctionGraph> function = FunctionGraph::build(getOperation());
    if (failed(function))
      return signalPassFailure();
    function->moveInto(findLeanOrder(function->graph));
  }
};

} // namespace
} // namespace vtc
