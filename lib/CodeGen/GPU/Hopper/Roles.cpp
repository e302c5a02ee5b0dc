//===- Roles.cpp - Producer and consumer warps ----------------------------===//

#include "Roles.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;

constexpr int64_t kRegisterFile = 65536;
constexpr int64_t kRegisterStep = 8, kMaxRegisters = 248;

/// An equal share of `registers` for each of `parts`.
static int64_t shareRegisters(int64_t registers, int64_t parts) {
  return std::min(registers / parts / kRegisterStep * kRegisterStep,
                  kMaxRegisters);
}

void codegen::ifElected(GPUEmitter &e, function_ref<void()> body) {
  if (e.getNumThreads() == 1)
    return body();
  // Unlike a comparison, an election tells ptxas that one lane is left, so that
  // it need not loop over the lanes of a bulk copy.
  e.ifThen({lessThan(e.getWarp(), 1)}, [&] {
    e.branch(
        e.create<NVVM::ElectSyncOp>(e.getBuilder().getI1Type(), Value()),
        [&] {
          e.inTeam({/*threads=*/1}, body);
          return IndexEmitter::Values();
        },
        nullptr);
  });
}

void Roles::emit(GPUEmitter &e, function_ref<void()> produce,
                 function_ref<void(Expr)> consume) const {
  assert(e.getNumThreads() == getNumThreads());
  int64_t groups = consumers + 1;
  int64_t registers = shareRegisters(kRegisterFile, getNumThreads());
  e.budgetRegisters(registers);

  // The copy engine, too, must see the mbarriers initialised.
  e.create<NVVM::FenceMbarrierInitOp>();
  fenceAsyncProxy(e);
  e.barrier();

  // The shuffle shows ptxas that a warp agrees, and so that descriptors can
  // live in its uniform registers.
  Value group = e.shuffle(e.emit(e.getThread().floorDiv(kWarpgroupSize)), 0);
  Expr thread = e.getThread().mod(kWarpgroupSize);
  auto getTeam = [&](const Expr &number) {
    return GPUEmitter::Team{kWarpgroupSize, thread, number + 1};
  };

  auto emitConsumer = [&] {
    if (producerRegisters)
      e.create<NVVM::SetMaxRegisterOp>(
          shareRegisters(groups * registers - producerRegisters, consumers),
          NVVM::SetMaxRegisterAction::increase);
    Expr number = e.bind(group, consumers);
    e.inTeam(getTeam(number), [&] { consume(number); });
  };
  auto emitProducer = [&] {
    if (producerRegisters)
      e.create<NVVM::SetMaxRegisterOp>(producerRegisters,
                                       NVVM::SetMaxRegisterAction::decrease);
    e.inTeam(getTeam(consumers), [&] {
      if (!producerCopies)
        return ifElected(e, produce);
      e.ifThen({lessThan(thread, copyingThreads)}, [&] {
        e.inTeam({copyingThreads, thread.mod(copyingThreads), consumers + 1},
                 produce);
        // A thread must outlive its copies.
        commitCopies(e);
        waitForCopies(e, 0);
      });
    });
  };
  e.ifThen({lessThan(e.bind(group, groups), consumers)}, emitConsumer,
           emitProducer);
}
