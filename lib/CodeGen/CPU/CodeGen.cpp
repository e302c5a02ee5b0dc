//===- CodeGen.cpp - Choose a schedule for each kernel --------------------===//

#include "Origins.h"
#include "VTC/CodeGen/CPU/Passes.h"
#include "VTC/CodeGen/Common/EqualKernels.h"
#include "VTC/CodeGen/Common/Tiling.h"
#include "VTC/Dialect/VTensor/IR/Bands.h"
#include "VTC/Dialect/VTensor/IR/InlinedProduct.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace vtc {
#define GEN_PASS_DEF_CPUCODEGEN
#include "VTC/CodeGen/CPU/Passes.h.inc"
} // namespace vtc

using namespace mlir;
using namespace vtc;
using namespace vtc::cpu;
using vtensor::KernelKind;

using Schedule = LogicalResult (*)(KernelBuilder &);

/// The schedules to try, most specialised first.
static SmallVector<Schedule> getSchedules(KernelKind kind) {
  switch (kind) {
  case KernelKind::Copy:
  case KernelKind::Elementwise:
    return {emitTransposingCopy, emitElementwise, emitScatter};

  case KernelKind::Scatter:
    return {emitScatter};

  case KernelKind::Reduction:
    return {emitReduction, emitGeneric};

  case KernelKind::Matmul:
  case KernelKind::Convolution:
    return {emitDepthwise, emitMatmul, emitReduction, emitGeneric};

  case KernelKind::Attention:
    return {emitAttention};

  case KernelKind::Generic:
    return {emitGeneric};
  }
  llvm_unreachable("unknown kernel kind");
}

static LogicalResult emitKernel(vtensor::KernelOp kernel, SymbolTable &entries,
                                const Host &host) {
  if (vtensor::hasUnalignedWork(kernel) || vtensor::getInlinedProduct(kernel))
    return kernel.emitOpError()
           << "'" << kernel.getName()
           << "' has an inlined reduction or a span, which only a GPU takes";
  if (!llvm::all_of(kernel.getOps<vtensor::AttentionOp>(),
                    std::mem_fn(&vtensor::AttentionOp::hasSoftmax)))
    return kernel.emitOpError()
           << "'" << kernel.getName()
           << "' has attention without a softmax, which only a GPU takes";
  KernelBuilder builder(kernel, entries, host);
  if (!vtensor::getLinks(kernel).empty()) {
    if (failed(emitBands(builder, [&](vtensor::KernelOp part, const Host &own) {
          return emitKernel(part, entries, own);
        })))
      return failure();
  } else if (llvm::none_of(getSchedules(kernel.getKind()),
                           [&](Schedule schedule) {
                             return succeeded(schedule(builder));
                           })) {
    return kernel.emitOpError()
           << "'" << kernel.getName() << "' fits no CPU schedule";
  }
  builder.finish();
  return success();
}

namespace {
/// Emits each distinct kernel once.
class Generator {
public:
  Generator(SymbolTable &entries, const Host &host)
      : entries(entries), host(host) {}

  LogicalResult generate(vtensor::KernelOp kernel) {
    vtensor::KernelOp twin = equalKernels.findOrInsert(kernel);
    if (twin) {
      kernel.setStagesAttr(twin.getStagesAttr());
      kernel.setScratchBytesAttr(twin.getScratchBytesAttr());
    } else if (std::optional<AtOrigins> moved = AtOrigins::get(kernel)) {
      twin = equalKernels.findOrInsert(*moved->copy);
      if (!twin) {
        twin = *copies.emplace_back(std::move(moved->copy));
        if (failed(emitKernel(twin, entries, host)))
          return failure();
      }
      KernelBuilder builder(kernel, entries, host);
      moved->addCalls(builder, twin);
      builder.finish();
    } else if (failed(emitKernel(kernel, entries, host))) {
      return failure();
    }
    codegen::finishTilingRequest(kernel, twin);
    return success();
  }

private:
  SymbolTable &entries;
  const Host &host;
  codegen::EqualKernels equalKernels;
  /// Those that `equalKernels` knows.
  std::vector<OwningOpRef<vtensor::KernelOp>> copies;
};

struct CPUCodeGenPass : vtc::impl::CPUCodeGenBase<CPUCodeGenPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (!llvm::is_contained({0u, 128u, 256u, 512u}, vectorBits.getValue())) {
      module.emitError() << "vector-bits must be 128, 256 or 512, not "
                         << vectorBits.getValue();
      return signalPassFailure();
    }
    if (Operation *existing = module.lookupSymbol(kCPUModuleName)) {
      existing->emitError() << "code has been generated already";
      return signalPassFailure();
    }

    SmallVector<vtensor::KernelOp> kernels;
    module.walk([&](vtensor::KernelOp kernel) { kernels.push_back(kernel); });
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    SymbolTable entries(
        ModuleOp::create(builder, module.getLoc(), kCPUModuleName));
    Host host = Host::get(module, threads, vectorBits);
    host.isExact = exact;
    Generator generator(entries, host);
    for (vtensor::KernelOp kernel : kernels)
      if (failed(generator.generate(kernel)))
        return signalPassFailure();
  }
};
} // namespace
