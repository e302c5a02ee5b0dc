//===- VetNorms.cpp - Price inlined reductions first ----------------------===//

#include "GroupPrices.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Fusions.h"
#include "VTC/Planning/Passes.h"

using namespace mlir;
using namespace vtc::vtensor;

namespace vtc {

#define GEN_PASS_DEF_VETNORMS
#include "VTC/Planning/Passes.h.inc"

namespace {

struct Norm {
  Operation *reduction;
  /// The products that would compute it, and their price if they do.
  SmallVector<Operation *> readers;
  Estimate fused;
};

struct VetNormsPass : impl::VetNormsBase<VetNormsPass> {
  using Base::Base;

  void runOnOperation() override;
};

} // namespace

/// Those that are inlined in the groups as they are.
static FailureOr<SmallVector<Norm>> findNorms(func::FuncOp function,
                                              const Target &target) {
  auto prices = GroupPrices::build(function, target);
  if (!prices)
    return failure();
  SmallVector<Norm> norms;
  for (Operation *op : function.getOps<linalg::GenericOp>()) {
    if (!op->hasAttr(kInlinedAttr) || !isPlainReduction(op))
      continue;
    Norm &norm = norms.emplace_back(Norm{op});
    for (Steps::Reader reader :
         prices->getPlan().getSteps().getReaders(op->getResult(0)))
      llvm::append_range(norm.readers, reader.step->anchors);
    norm.fused = prices->getPrice(norm.readers);
  }
  return norms;
}

void VetNormsPass::runOnOperation() {
  func::FuncOp function = getOperation();
  std::optional<Target> machine = loadTarget(function, target);
  if (!machine || failed(verifyPlannable(function)))
    return signalPassFailure();
  auto generics = function.getOps<linalg::GenericOp>();
  if (llvm::none_of(generics, isPlainReduction) ||
      llvm::none_of(generics, [](Operation *op) {
        return matchSmallProduct(op).has_value();
      }))
    return markAllAnalysesPreserved();

  formGroups(function, /*fusesProducts=*/true);
  FailureOr<SmallVector<Norm>> norms = findNorms(function, *machine);
  if (failed(norms))
    return signalPassFailure();
  if (norms->empty())
    return;

  for (const Norm &norm : *norms)
    keepApart(norm.reduction, "on trial");
  formGroups(function, /*fusesProducts=*/true);
  auto prices = GroupPrices::build(function, *machine);
  if (!prices)
    return signalPassFailure();
  for (Norm &norm : *norms) {
    norm.readers.push_back(norm.reduction);
    StringRef drawback =
        findDrawback(prices->getPrice(norm.readers), norm.fused);
    if (drawback.empty())
      norm.reduction->removeAttr(kApartAttr);
    else
      keepApart(norm.reduction, drawback);
  }
}

} // namespace vtc
