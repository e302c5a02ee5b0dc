//===- GPUCodeGen.cpp - An entry for each kernel --------------------------===//

#include "Schedule.h"
#include "SeparableConvolution.h"
#include "VTC/CodeGen/Common/AttentionProblem.h"
#include "VTC/CodeGen/Common/EqualKernels.h"
#include "VTC/CodeGen/Common/Tiling.h"
#include "VTC/CodeGen/GPU/Passes.h"
#include "VTC/Dialect/VTensor/IR/SmallProduct.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace vtc {
#define GEN_PASS_DEF_GPUCODEGEN
#include "VTC/CodeGen/GPU/Passes.h.inc"
} // namespace vtc

using namespace mlir;
using namespace vtc;
using namespace vtc::codegen;
using vtensor::KernelKind;
using vtensor::KernelOp;

constexpr int64_t kMaxParameterBytes = 4096;

namespace {
struct Schedule {
  StringRef name;
  LogicalResult (*emit)(GPUEmitter &);
  /// The kinds of kernel that it is tried on; empty for all.
  SmallVector<KernelKind, 4> kinds;
};
} // namespace

/// For a kernel whose stored values have no elements.
static LogicalResult emitEmpty(GPUEmitter &e) {
  for (vtensor::StoreOp store : getStores(e.getKernel()))
    if (!vtensor::getDomain(store.getValue()).isEmpty())
      return failure();
  e.launch({}, kWarpSize);
  return success();
}

/// In order of preference.
static ArrayRef<Schedule> getSchedules() {
  using enum KernelKind;
  static const Schedule schedules[] = {
      {"empty", emitEmpty, {}},

      {"separable", emitSeparableConvolution, {Matmul, Convolution}},
      {"channels-last", emitChannelsLastDepthwise, {Convolution}},
      {"depthwise", emitDepthwiseConvolution, {Convolution}},

      {"warpgroup-halo", emitWarpgroupConvolution, {Convolution}},
      {"halo", emitHaloConvolution, {Convolution}},
      {"small-m", emitSmallMatmul, {Matmul, Convolution}},
      {"warpgroup", emitWarpgroupMatmul, {Matmul, Convolution}},
      {"tiled", emitTiledMatmul, {Matmul, Convolution, Reduction}},

      {"warpgroup-attention", emitWarpgroupAttention, {Attention}},
      {"attention", emitAttention, {Attention}},

      {"bulk", emitBulkCopy, {Copy}},
      {"boxes", emitBoxCopy, {Copy}},
      {"transpose", emitTransposingCopy, {Copy, Elementwise}},
      {"elementwise", emitElementwise, {Copy, Elementwise}},
      {"scatter", emitScatter, {Scatter}},
      {"reduction", emitReduction, {Reduction, Matmul, Convolution}},
      {"generic", emitGeneric, {}},
  };
  return schedules;
}

/// The blocks that ptxas should make room for on a multiprocessor, if known.
static std::optional<int64_t>
getOccupancyGoal(const GPUTarget &target, const LaunchRequirements &needs) {
  int64_t blocks = std::min(
      target.getResidentBlocks(needs.threads,
                               std::max<int64_t>(needs.registers, 1),
                               needs.sharedBytes),
      llvm::divideCeilSigned(needs.blocks.asConstant().value_or(INT32_MAX),
                             target.multiprocessors));
  // So few threads can each have all 255 registers, whatever the schedule.
  if (needs.registers > 0 || blocks * needs.threads <= 256)
    return blocks;
  return std::nullopt;
}

namespace {
/// Builds the `gpu.module`.
class ModuleBuilder {
public:
  ModuleBuilder(ModuleOp module, const GPUTarget &target);

  LogicalResult addKernel(KernelOp kernel);

private:
  /// Emits with the first schedule that accepts the kernel.
  FailureOr<LaunchRequirements> addEntry(KernelOp kernel, StringRef name,
                                         bool isSingleStep);
  std::string getEntryName(KernelOp kernel);
  gpu::GPUFuncOp createFunction(KernelOp kernel, StringRef name);
  FailureOr<LaunchRequirements> emitBody(KernelOp kernel,
                                         gpu::GPUFuncOp function,
                                         const Schedule &schedule,
                                         bool isSingleStep);

  OpBuilder builder;
  GPUTarget target;
  gpu::GPUModuleOp kernels;
  LLVM::GlobalOp sharedMemory;
  llvm::StringSet<> names;
  EqualKernels equalKernels;
};
} // namespace

ModuleBuilder::ModuleBuilder(ModuleOp module, const GPUTarget &target)
    : builder(OpBuilder::atBlockEnd(module.getBody())), target(target) {
  module->setAttr(gpu::GPUDialect::getContainerModuleAttrName(),
                  builder.getUnitAttr());
  Attribute chip = NVVM::NVVMTargetAttr::get(
      builder.getContext(), /*optLevel=*/2, "nvptx64-nvidia-cuda",
      target.computeCapability == 90 ? "sm_90a" : "sm_80", "+ptx80");
  kernels = gpu::GPUModuleOp::create(builder, module.getLoc(), "vtc_kernels",
                                     builder.getArrayAttr(chip));
  builder.setInsertionPointToEnd(kernels.getBody());
  sharedMemory = LLVM::GlobalOp::create(
      builder, module.getLoc(),
      LLVM::LLVMArrayType::get(builder.getI8Type(), 0), /*isConstant=*/false,
      LLVM::Linkage::External, "vtc_shared", Attribute(),
      /*alignment=*/target.computeCapability == 90 ? 1024 : 128,
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  names.insert(sharedMemory.getSymName());
}

/// The prefix keeps a model's names away from the words that PTX reserves.
std::string ModuleBuilder::getEntryName(KernelOp kernel) {
  std::string stem = "vtc_";
  for (char c : kernel.getName().take_front(64))
    stem += llvm::isAlnum(c) ? c : '_';
  std::string name = stem;
  for (unsigned i = 1; !names.insert(name).second; ++i)
    name = stem + "_" + std::to_string(i);
  return name;
}

gpu::GPUFuncOp ModuleBuilder::createFunction(KernelOp kernel, StringRef name) {
  Type pointer = LLVM::LLVMPointerType::get(
      builder.getContext(),
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
  SmallVector<Type> parameters(getNumEntryPointers(kernel), pointer);
  parameters.append(vtensor::Symbols::of(kernel).list.size(),
                    builder.getI64Type());
  auto function = gpu::GPUFuncOp::create(
      builder, kernel.getLoc(), name, builder.getFunctionType(parameters, {}));
  function->setAttr(gpu::GPUDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());

  // These two attributes give `ld.global.nc`. Buffers that are written go
  // without `noalias`, which would let LLVM move accesses across barriers.
  for (auto [i, isWritten] : llvm::enumerate(getWrittenInputs(kernel))) {
    if (isWritten)
      continue;
    function.setArgAttr(i, LLVM::LLVMDialect::getNoAliasAttrName(),
                        builder.getUnitAttr());
    function.setArgAttr(i, LLVM::LLVMDialect::getReadonlyAttrName(),
                        builder.getUnitAttr());
  }
  return function;
}

FailureOr<LaunchRequirements> ModuleBuilder::emitBody(KernelOp kernel,
                                                      gpu::GPUFuncOp function,
                                                      const Schedule &schedule,
                                                      bool isSingleStep) {
  Block *entry = &function.getBody().front();
  auto body = OpBuilder::atBlockEnd(entry);
  body.setInsertionPoint(gpu::ReturnOp::create(body, kernel.getLoc()));
  Value shared = LLVM::AddressOfOp::create(body, kernel.getLoc(), sharedMemory);
  unsigned pointers = getNumEntryPointers(kernel);
  GPUEmitter e(body, kernel, entry->getArguments().take_front(pointers),
               entry->getArguments().drop_front(pointers), shared, target,
               isSingleStep);
  if (failed(schedule.emit(e)))
    return failure();
  const LaunchRequirements &needs = e.getRequirements();
  assert(needs.threads > 0 && "the schedule did not call `launch`");
  // Each tensor map takes 128 bytes, from a multiple of 64 on.
  size_t maps = needs.tensorMaps.size();
  if (llvm::alignTo(8 * (entry->getNumArguments() - maps), 64) + 128 * maps >
          kMaxParameterBytes ||
      needs.sharedBytes > target.sharedMemoryBytes ||
      needs.blocks.asConstant().value_or(0) >
          std::numeric_limits<int32_t>::max())
    return failure();
  return needs;
}

FailureOr<LaunchRequirements>
ModuleBuilder::addEntry(KernelOp kernel, StringRef name, bool isSingleStep) {
  for (const Schedule &schedule : getSchedules()) {
    if (!schedule.kinds.empty() &&
        !llvm::is_contained(schedule.kinds, kernel.getKind()))
      continue;
    if (schedule.emit != emitSmallMatmul && vtensor::hasUnalignedWork(kernel))
      continue;
    gpu::GPUFuncOp function = createFunction(kernel, name);
    FailureOr<LaunchRequirements> needs =
        emitBody(kernel, function, schedule, isSingleStep);
    if (failed(needs)) {
      function.erase();
      kernel->removeAttr(kTilingsAttr);
      continue;
    }

    function->setAttr("vtc.schedule", builder.getStringAttr(schedule.name));
    if (std::optional<int64_t> blocks = getOccupancyGoal(target, *needs))
      function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                        builder.getI32IntegerAttr(*blocks));
    function.setKnownBlockSizeAttr(builder.getDenseI32ArrayAttr(
        {static_cast<int32_t>(needs->threads), 1, 1}));
    if (std::optional<int64_t> blocks = needs->blocks.asConstant())
      function.setKnownGridSizeAttr(
          builder.getDenseI32ArrayAttr({static_cast<int32_t>(*blocks), 1, 1}));
    return needs;
  }
  InFlightDiagnostic diag = kernel.emitOpError("fits no GPU schedule");
  if (vtensor::hasUnalignedWork(kernel))
    diag << ": its fused work needs more than " << target.sharedMemoryBytes
         << " bytes of shared memory; allow more, or use --fusion basic";
  return diag;
}

/// The symbolic factor of the rows of a product or of attention; otherwise 1.
static Expr countSteps(KernelOp kernel) {
  for (Operation *anchor : getAnchors(kernel)) {
    if (auto attention = dyn_cast<vtensor::AttentionOp>(anchor))
      return AttentionProblem::isSupported(attention)
                 ? AttentionProblem(attention).steps
                 : 1;
    if (auto contraction = vtensor::Contraction::match(anchor))
      return countSteps(*contraction);
  }
  return 1;
}

LogicalResult ModuleBuilder::addKernel(KernelOp kernel) {
  int64_t maxPointers = kMaxParameterBytes / 8 -
                        int64_t(vtensor::Symbols::of(kernel).list.size());
  if (getNumEntryPointers(kernel) > maxPointers)
    return kernel.emitOpError()
           << "needs " << getNumEntryPointers(kernel)
           << " pointers, and a GPU entry takes at most " << maxPointers;

  if (failed(vtensor::verifyUnalignedWork(kernel)))
    return failure();

  if (KernelOp twin = equalKernels.findOrInsert(kernel)) {
    kernel.setStagesAttr(twin.getStagesAttr());
    kernel.setScratchBytesAttr(twin.getScratchBytesAttr());
    kernel.setCountersAttr(twin.getCountersAttr());
    finishTilingRequest(kernel, twin);
    return success();
  }

  MLIRContext *context = builder.getContext();
  Expr steps = vtensor::isSymbolic(kernel) ? countSteps(kernel) : 1;
  SmallVector<Attribute> stages;
  Expr scratchBytes, counters;
  for (bool isSingleStep : {true, false}) {
    if (isSingleStep && steps == 1)
      continue;
    StringAttr name = builder.getStringAttr(getEntryName(kernel));
    FailureOr<LaunchRequirements> needs = addEntry(kernel, name, isSingleStep);
    if (failed(needs))
      return failure();
    Expr isActive = steps == 1 ? 1 : isInVariant(steps, isSingleStep);
    Expr blocks = needs->blocks * isActive;
    Attribute grid = vtensor::ShapeAttr::get(context, Coords{blocks, 1, 1});
    if (std::optional<int64_t> count = blocks.asConstant())
      grid = builder.getDenseI64ArrayAttr({*count, 1, 1});
    stages.push_back(vtensor::StageAttr::get(
        context, name, grid,
        builder.getDenseI64ArrayAttr({needs->threads, 1, 1}),
        needs->sharedBytes, needs->tensorMaps, /*startsEarly=*/false));
    scratchBytes = scratchBytes + needs->scratchBytes * isActive;
    counters = counters + needs->counters * isActive;
  }
  kernel.setStagesAttr(builder.getArrayAttr(stages));
  kernel.setScratchBytes(scratchBytes);
  kernel.setCounters(counters);
  finishTilingRequest(kernel);
  return success();
}

namespace {
struct GPUCodeGen : vtc::impl::GPUCodeGenBase<GPUCodeGen> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    Base::getDependentDialects(registry);
    insertEmittedDialects(registry);
  }

  FailureOr<GPUTarget> getTarget() {
    Location loc = getOperation().getLoc();
    if (target != "sm_80" && target != "sm_90")
      return emitError(loc) << "unknown GPU target '" << StringRef(target)
                            << "'; expected sm_80 or sm_90";
    if (precision != "tf32" && precision != "exact")
      return emitError(loc) << "unknown precision '" << StringRef(precision)
                            << "'; expected tf32 or exact";
    if (sharedMemoryBytes < 0)
      return emitError(loc) << "shared-memory-bytes is negative";

    auto result = GPUTarget::get(target == "sm_90", sharedMemoryBytes);
    result.allowsTF32 = precision == "tf32";
    return result;
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<GPUTarget> gpu = getTarget();
    if (failed(gpu))
      return signalPassFailure();
    if (!module.getOps<gpu::GPUModuleOp>().empty()) {
      emitError(module.getLoc(), "the module already has a gpu.module");
      return signalPassFailure();
    }

    SmallVector<KernelOp> kernels;
    module.walk([&](KernelOp kernel) { kernels.push_back(kernel); });
    ModuleBuilder builder(module, *gpu);
    for (KernelOp kernel : kernels)
      if (failed(builder.addKernel(kernel)))
        return signalPassFailure();
  }
};
} // namespace
