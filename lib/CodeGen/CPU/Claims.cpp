//===- Claims.cpp - Tasks that share items as they go ---------------------===//

#include "Claims.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;

Claims::Claims(KernelBuilder &kernel, const Expr &numGroups)
    : offsetBytes(kernel.allocateSharedScratch(numGroups * kCacheLineBytes)) {
  kernel.addStage({Expr(1)}, [&](Stage &stage, ArrayRef<Expr>) {
    stage.forEach(numGroups, [&](Expr group) {
      stage.storeAt(getCounter(stage, group), 0,
                    stage.getConstant(stage.getBuilder().getI64Type(), 0));
    });
  });
}

Value Claims::getCounter(Stage &stage, const Expr &group) const {
  return stage.getSharedScratch(offsetBytes + group * kCacheLineBytes);
}

void Claims::forEach(Stage &stage, const Expr &group, const Expr &count,
                     function_ref<void()> prepare,
                     function_ref<void(Expr)> body) const {
  OpBuilder &builder = stage.getBuilder();
  Type word = builder.getI64Type();
  // A claim publishes no data, so it needs no ordering.
  auto claim = [&]() -> Value {
    return stage.create<LLVM::AtomicRMWOp>(
        LLVM::AtomicBinOp::add, getCounter(stage, group),
        stage.getConstant(word, 1), LLVM::AtomicOrdering::monotonic);
  };
  auto exists = [&](Value item) -> Value {
    return stage.create<arith::CmpIOp>(arith::CmpIPredicate::slt, item,
                                       stage.emit(count, word));
  };

  Value first = claim();
  auto work = [&]() -> Stage::Values {
    prepare();
    auto loop = stage.create<scf::WhileOp>(word, first);
    OpBuilder::InsertionGuard guard(builder);
    auto enter = [&](Region &region) -> Value {
      return builder.createBlock(&region, {}, word, stage.getLoc())
          ->getArgument(0);
    };
    Value item = enter(loop.getBefore());
    stage.create<scf::ConditionOp>(exists(item), item);
    body(stage.bind(enter(loop.getAfter()), count));
    stage.create<scf::YieldOp>(claim());
    return {};
  };
  stage.branch(exists(first), work, nullptr);
}
