//===- Ring.cpp - Stages between a producer and its consumers -------------===//

#include "Ring.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;

Ring::Ring(GPUEmitter &e, const Roles &roles, int64_t stages,
           ArrayRef<const TileLoader *> loaders, Copies others)
    : e(e), stages(stages),
      copies(llvm::all_of(loaders, std::mem_fn(&TileLoader::usesCopyEngine))
                 ? others
                 : Copies::Any),
      usesCopyEngine(
          llvm::any_of(loaders, std::mem_fn(&TileLoader::usesCopyEngine))),
      barriers(MBarrier::allocate(e, 2 * stages)) {
  bool usesThreads = copies != Copies::None;
  assert(roles.producerCopies || !usesThreads);
  e.ifThen({lessThan(e.getThread(), stages)}, [&] {
    getBarrier(Signal::Full, e.getThread())
        .initialize((usesThreads ? roles.copyingThreads : 0) +
                    (usesCopyEngine ? 1 : 0));
    getBarrier(Signal::Free, e.getThread())
        .initialize(roles.consumers * kWarpgroupSize / kWarpSize);
  });
}

MBarrier Ring::getBarrier(Signal signal, const Expr &position) const {
  return {e, barriers, position.mod(stages) * 2 + int(signal)};
}

Value Ring::getStart() const {
  return e.getConstant(e.getBuilder().getI32Type(), 0);
}

Value Ring::advance(Value cursor) const {
  Type i32 = cursor.getType();
  Value next = e.create<arith::AddIOp>(cursor, e.getConstant(i32, 1));
  Value wraps = e.create<arith::CmpIOp>(arith::CmpIPredicate::eq, next,
                                        e.getConstant(i32, 2 * stages));
  return e.create<arith::SelectOp>(wraps, getStart(), next);
}

void Ring::wait(Signal signal, const Expr &position) const {
  // A stage starts free, because the phase before the first counts as ended.
  Expr phase = position.floorDiv(stages);
  getBarrier(signal, position).wait(signal == Signal::Full ? phase : 1 - phase);
}

void Ring::fill(Value cursor, ArrayRef<TileLoad> loads,
                function_ref<void(const Expr &)> copyOthers) const {
  Expr position = bind(cursor);
  MBarrier full = getBarrier(Signal::Full, position);
  auto start = [&](bool byCopyEngine) {
    for (const auto &[loader, tile, origin] : loads)
      if (loader.usesCopyEngine() == byCopyEngine)
        loader.start(e, tile.getStage(e, position.mod(stages)), origin,
                     full.getPointer());
  };

  bool usesThreads = copies != Copies::None;
  if (usesThreads)
    wait(Signal::Free, position);
  if (usesCopyEngine) {
    int64_t bytes = 0;
    for (const TileLoad &load : loads)
      bytes += load.loader.usesCopyEngine() ? load.tile.getSizeBytes() : 0;
    ifElected(e, [&] {
      if (!usesThreads)
        wait(Signal::Free, position);
      full.arriveExpecting(bytes);
      start(/*byCopyEngine=*/true);
    });
  }
  if (usesThreads) {
    start(/*byCopyEngine=*/false);
    if (copyOthers)
      copyOthers(position.mod(stages));
    // The first holds the phase open until this thread's `cp.async` have
    // landed, and the second releases what it stored from registers.
    e.create<NVVM::CpAsyncMBarrierArriveOp>(
        full.getPointer(), /*noinc=*/copies == Copies::Asynchronous);
    if (copies == Copies::Any)
      full.arrive();
  }
}

Expr Ring::acquire(Value cursor) const {
  Expr position = bind(cursor);
  wait(Signal::Full, position);
  // The producer cannot fence its stores without waiting for its copies. Those
  // alone need no fence, as in CUTLASS and FlashAttention-3.
  if (copies == Copies::Any)
    fenceAsyncProxy(e);
  return position.mod(stages);
}

void Ring::release(Value cursor) const {
  Expr position = bind(cursor);
  // One lane speaks for its warp.
  e.create<NVVM::SyncWarpOp>(e.getConstant(cursor.getType(), -1));
  e.ifThen({lessThan(e.getLane(), 1)},
           [&] { getBarrier(Signal::Free, position).arrive(); });
}
