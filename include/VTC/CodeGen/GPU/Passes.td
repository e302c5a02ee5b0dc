//===- Passes.td - The passes of the GPU back end ----------*- tablegen -*-===//

#ifndef VTC_CODEGEN_GPU_PASSES_TD
#define VTC_CODEGEN_GPU_PASSES_TD

include "mlir/Pass/PassBase.td"

def GPUPackFilters : Pass<"vtc-gpu-pack-filters", "::mlir::func::FuncOp"> {
  let summary = "lay constant filters out as their images are";
  let description = [{
    Where a convolution sums along a dimension in which its image is contiguous
    and its constant filter is not, adds a `startup` copy kernel that makes that
    dimension the filter's last. Runs after kernels are formed and before buffers
    are packed.

    See `test/CodeGen/GPU/pack-filters.mlir`.
  }];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def GPUCodeGen : Pass<"vtc-gpu-codegen", "::mlir::ModuleOp"> {
  let summary = "generate a GPU entry for each kernel";
  let description = [{
    Adds one `gpu.module` with an entry for each `vtensor.kernel`. The kernels
    stay, and get their stages, their `scratch_bytes` and their `counters`.

    An entry takes a pointer for each input, then for each output, then to the
    scratch memory, then to the state: a 64-bit error record and the
    kernel's 32-bit counters. An i64 for each symbol follows.

    See `test/CodeGen/GPU/entry.mlir`.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"sm_80\"", "sm_80 or sm_90">,
    Option<"precision", "precision", "std::string", "\"tf32\"",
           "tf32 lets large f32 products use tensor cores; exact does not">,
    Option<"sharedMemoryBytes", "shared-memory-bytes", "int64_t", "0",
           "shared memory that a block may use; 0 means what every card of the "
           "target has">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect",
    "::mlir::nvgpu::NVGPUDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"
  ];
}

def ChainKernels : Pass<"vtc-chain-kernels", "::mlir::ModuleOp"> {
  let summary = "let consecutive kernels share a cooperative launch";
  let description = [{
    Runs between `--vtc-gpu-codegen` and `--vtc-dependent-launch`, on packed
    buffers. Consecutive kernels whose blocks fit in one wave become a *chain*,
    and each gets the earliest *phase* that its buffers allow. Their entries are
    copied into device functions that compute one tile, and one more entry walks
    a table of steps, with a grid barrier between phases. The idea is that of
    Souffle (ASPLOS 2024), which generates each stage in line. Steps that repeat
    the loads of an earlier one find them in shared memory, if they fit.

    See `test/CodeGen/GPU/chain-kernels.mlir`.
  }];
  let options = [
    Option<"sharedMemoryBytes", "shared-memory-bytes", "int64_t", "0",
           "shared memory that a block may use; 0 means what every card of the "
           "target has">,
    Option<"onRequest", "on-request", "bool", "false",
           "form only the chains that `vtensor.requested_chains` lists">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def DependentLaunch : Pass<"vtc-dependent-launch", "::mlir::ModuleOp"> {
  let summary = "let each kernel start while the one before it ends";
  let description = [{
    Prepares the entries of `--vtc-gpu-codegen` for programmatic dependent
    launch on sm_90, and marks their stages `startsEarly`. An entry prefetches
    weights into L2, sets up its block, and then waits for the earlier kernels.
    Inputs that those kernels compute lose `noalias`, and so `ld.global.nc`.
    Start-up kernels, and code for sm_80, stay as they are.

    See `test/CodeGen/GPU/dependent-launch.mlir`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def ShareLaunches : Pass<"vtc-share-launches", "::mlir::ModuleOp"> {
  let summary = "let independent small kernels share a launch";
  let description = [{
    Runs after `--vtc-dependent-launch`, on packed buffers. Kernels that
    `--vtc-form-phases` has put beside each other, that are in no chain, and
    whose blocks fit in one wave, get one entry, in which each has its own
    blocks. The first kernel has the stage, and the others
    `vtensor.shares_launch`.

    See `test/CodeGen/GPU/share-launches.mlir`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::gpu::GPUDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::scf::SCFDialect"
  ];
}

def ConvertToNVVM : Pass<"vtc-convert-to-nvvm", "::mlir::gpu::GPUModuleOp"> {
  let summary = "convert generated GPU code to the llvm and nvvm dialects";
  let description = [{
    Unlike `--convert-gpu-to-nvvm`, this prefers LLVM's intrinsics to calls into
    libdevice, so the PTX does not depend on what is installed.

    See `test/CodeGen/GPU/entry.mlir`.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::NVVM::NVVMDialect",
    "::mlir::ub::UBDialect",
    "::mlir::vector::VectorDialect"
  ];
}

#endif // VTC_CODEGEN_GPU_PASSES_TD
