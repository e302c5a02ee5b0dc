//===- Group.cpp - Propose which ops share a kernel -----------------------===//

#include "FuseGroups.h"
#include "Grouping.h"

#include "VTC/Dialect/VTensor/IR/SmallProduct.h"
#include "VTC/Dialect/VTensor/Transforms/Annotations.h"
#include "VTC/Dialect/VTensor/Transforms/Passes.h"

using namespace mlir;

namespace vtc::vtensor {

#define GEN_PASS_DEF_GROUP
#include "VTC/Dialect/VTensor/Transforms/Passes.h.inc"

/// Makes each result a tensor that the run writes, and writes for it alone.
static void copyBorrowedResults(func::FuncOp function) {
  Operation *terminator = function.front().getTerminator();
  OpBuilder builder(terminator);
  ConstantTensors constants(function);
  DenseSet<Value> taken;
  for (OpOperand &operand : terminator->getOpOperands()) {
    Value result = operand.get();
    if (isa<BlockArgument>(result) || isImmediate(result) ||
        constants.contains(result) || !taken.insert(result).second)
      operand.set(MaterializeOp::create(builder, result.getLoc(),
                                        result.getType(), result));
  }
}

SmallVector<Fusion> formGroups(func::FuncOp function, bool fusesProducts) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front()))) {
    for (StringRef name :
         {kGroupAttr, kStoredAttr, kSpanAttr, kOpportunitiesAttr})
      op.removeAttr(name);
    if (!isa<ViewOp>(op))
      op.removeAttr(kInlinedAttr);
    if (isOpTriviallyDead(&op))
      op.erase();
  }
  copyBorrowedResults(function);

  Groups groups;
  Demands demands = placeOps(function, fusesProducts, groups);
  SmallVector<Fusion> fusions;
  if (fusesProducts) {
    fusions = fuseGroups(groups);
    joinReductions(groups, fusions);
  }
  annotateGroups(function, fusesProducts, groups, std::move(demands));
  return fusions;
}

namespace {

struct GroupPass : impl::GroupBase<GroupPass> {
  using Base::Base;

  void runOnOperation() override;
};

} // namespace

void GroupPass::runOnOperation() {
  if (failed(verifyPlannable(getOperation())))
    return signalPassFailure();
  formGroups(getOperation(), smallProducts);
}

} // namespace vtc::vtensor
