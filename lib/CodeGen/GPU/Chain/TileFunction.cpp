//===- TileFunction.cpp - An entry as a step of a chain -------------------===//

#include "TileFunction.h"

#include "../SinkStores.h"
#include "../Weights.h"
#include "ChainBuilder.h"
#include "VTC/Runtime/ChainTable.h"

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using runtime::chain::StepHeader;
using vtensor::KernelOp;

/// An earlier phase may write any input but a weight, so only those are read
/// with ld.global.nc.
static void orderLoads(LLVM::LLVMFuncOp function, gpu::GPUFuncOp entry,
                       const IRMapping &parameters,
                       ArrayRef<KernelOp> kernels) {
  SmallVector<Value> readOnly, coherent, weights;
  for (unsigned i : llvm::seq(KernelOp(kernels.front()).getInputs().size())) {
    if (!entry.getArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName()))
      continue;
    bool isConstant = llvm::all_of(kernels, [&](KernelOp kernel) {
      return isWeight(kernel.getInputs()[i]);
    });
    readOnly.push_back(parameters.lookup(entry.getArgument(i)));
    (isConstant ? weights : coherent).push_back(readOnly.back());
  }
  function.walk([&](LLVM::LoadOp load) {
    if (derivesFrom(load.getAddr(), weights))
      load.setInvariant(true);
  });
  sinkStores(function, readOnly, coherent);
}

TileFunction TileFunction::create(gpu::GPUFuncOp entry, const Teams &teams,
                                  ArrayRef<KernelOp> kernels,
                                  SymbolTable &symbols, const KeptLoads *kept,
                                  KeptLoads::Use use) {
  ChainBuilder b(entry.getLoc(), entry.getContext());
  SmallVector<Type> types = {b.getGlobalPointerType(), b.getI32Type()};
  if (kept)
    types.push_back(b.getType<LLVM::LLVMPointerType>(
        unsigned(NVVM::NVVMMemorySpace::Shared)));
  auto function = b.make<LLVM::LLVMFuncOp>(
      (entry.getName() + "_tile").str(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  function.setConvergent(true);
  function.setNoInline(true);
  symbols.insert(function);
  Block *body = function.addEntryBlock(b);
  Value record = body->getArgument(0), tile = body->getArgument(1);
  b.setInsertionPointToEnd(body);

  // What LLVM knew of the block's number.
  std::optional<ArrayRef<int32_t>> grid = entry.getKnownGridSize();
  b.make<LLVM::AssumeOp>(
      b.make<arith::CmpIOp>(arith::CmpIPredicate::ult, tile,
                            b.getNumber(grid ? grid->front() : INT32_MAX))
          .getResult());

  IRMapping parameters;
  for (BlockArgument argument : entry.getArguments())
    parameters.map(argument,
                   b.loadField(record,
                               sizeof(StepHeader) + 8 * argument.getArgNumber(),
                               argument.getType()));
  Value counters = b.loadField(record, offsetof(StepHeader, counters),
                               b.getGlobalPointerType());
  for (Operation &op : entry.front().without_terminator())
    b.clone(op, parameters);
  // The team's next tile reuses its shared memory.
  if (teams.sharedBytes)
    b.make<gpu::BarrierOp>();
  b.make<LLVM::ReturnOp>(ValueRange());

  Value state = parameters.lookup(
      entry.getArgument(getNumEntryPointers(kernels.front()) - 1));
  redirectCounters(state, counters);
  if (kept)
    kept->rewrite(parameters, body->getArguments().back(), use);
  teams.confine(*body, tile);
  orderLoads(function, entry, parameters, kernels);
  return {function, teams};
}
