//===- Teams.cpp - An entry's code in a block of another size -------------===//

#include "Teams.h"

#include "ChainBuilder.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;

Teams Teams::get(vtensor::StageAttr stage, const GPUTarget &target) {
  constexpr int64_t kSharedAlignment = 128;
  int64_t threads = stage.getBlock()[0];
  int64_t bytes = stage.getSharedBytes();
  int64_t aligned = llvm::alignTo(bytes, kSharedAlignment);
  int64_t count =
      std::min(kChainThreads / threads,
               target.sharedMemoryBytes / std::max<int64_t>(aligned, 1));
  return count > 1 ? Teams{count, threads, aligned} : Teams{1, threads, bytes};
}

void Teams::confine(Block &body, Value tile) const {
  SmallVector<Operation *> ops;
  body.walk([&](Operation *op) { ops.push_back(op); });

  ChainBuilder b(tile.getLoc(), &body, body.begin());
  Value size = b.getNumber(threads);
  Value id = b.getX<gpu::ThreadIdOp>();
  Value thread = b.make<arith::RemUIOp>(id, size);
  Value team = count == 1 ? b.getNumber(0)
                          : b.make<arith::DivUIOp>(id, size).getResult();
  // Barrier 0 is the whole block's.
  Value barrier = b.make<arith::AddIOp>(team, b.getNumber(1));
  for (Operation *op : ops) {
    b.setInsertionPointAfter(op);
    auto replace = [&](Value number) {
      op->replaceAllUsesWith(
          b.make<arith::IndexCastUIOp>(b.getIndexType(), number));
      op->erase();
    };
    TypeSwitch<Operation *>(op)
        .Case([&](gpu::ThreadIdOp) { replace(thread); })
        .Case([&](gpu::BlockIdOp) { replace(tile); })
        .Case([&](gpu::BarrierOp) {
          b.make<NVVM::BarrierOp>(TypeRange(), barrier, size,
                                  NVVM::BarrierReductionAttr(), Value());
          op->erase();
        })
        .Case([&](LLVM::InlineAsmOp code) {
          if (code.getAsmString() != kBlockVote)
            return;
          code.setAsmString("barrier.red.or.pred $0, $2, $3, $1;");
          code.setConstraints("=b,b,r,r,~{memory}");
          code.getOperandsMutable().append({barrier, size});
        })
        .Case([&](LLVM::AddressOfOp shared) {
          Value own = b.advance(
              shared, b.make<arith::MulIOp>(team, b.getNumber(sharedBytes)));
          shared.getResult().replaceAllUsesExcept(own, own.getDefiningOp());
        });
  }
}

bool codegen::hasOwnBarriers(gpu::GPUFuncOp entry) {
  auto findBarrier = [](Operation *op) {
    return isa<NVVM::MBarrierInitOp, NVVM::BarrierOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return entry.walk(findBarrier).wasInterrupted();
}

/// The error record starts the state, so only counters lie at an offset.
void codegen::redirectCounters(Value state, Value counters) {
  state.replaceUsesWithIf(counters, [](OpOperand &use) {
    return isa<LLVM::GEPOp>(use.getOwner());
  });
}
