//===- Passes.td - Passes of the CPU back end --------------*- tablegen -*-===//

#ifndef VTC_CODEGEN_CPU_PASSES_TD
#define VTC_CODEGEN_CPU_PASSES_TD

include "mlir/Pass/PassBase.td"

// Weights are packed for the schedule that these lead to.
defvar threadsOption =
    Option<"threads", "threads", "unsigned", "0",
           "number of threads to cut tasks for; 0 means the host's">;
defvar exactOption =
    Option<"exact", "exact", "bool", "false",
           "sum every convolution's own products, and never by Winograd's "
           "method">;

def CPUFuseBands : Pass<"vtc-cpu-fuse-bands", "::mlir::func::FuncOp"> {
  let summary = "join kernels whose intermediates can stay in a core's cache";
  let description = [{
    Joins a product with the product or reduction that alone reads its result,
    if a band of the reader needs only that band of the result: depthwise and
    pointwise convolutions, the layers of an MLP, or any convolutions over a
    batch. The result is marked `vtensor.bands`, and gets no buffer. Runs after
    kernels are formed and before weights are packed.
    See test/CodeGen/CPU/fuse-bands.mlir.
  }];
  let options = [threadsOption];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::tensor::TensorDialect"];
}

def CPUPackWeights : Pass<"vtc-cpu-pack-weights", "::mlir::func::FuncOp"> {
  let summary = "lay constant operands of contractions out in panels";
  let description = [{
    Adds a `startup` copy kernel for each constant operand that a matmul or
    convolution would otherwise pack on every run, and makes the kernel read the
    copy through a view. Runs after kernels are formed and before buffers are
    packed. See test/CodeGen/CPU/pack-weights.mlir.
  }];
  let options = [threadsOption, exactOption];
  let dependentDialects = ["::mlir::tensor::TensorDialect"];
}

def CPUCodeGen : Pass<"vtc-cpu-codegen", "::mlir::ModuleOp"> {
  let summary = "generate the entry points of each kernel for the host";
  let description = [{
    Makes one nested module, `@vtc_kernels`, with a function for each stage of
    each `vtensor.kernel`. The kernels stay in place and get their `stages` and
    `scratch_bytes`. An entry point has the C type

        void entry(void *const *args, int64_t task, void *threadScratch)

    and is called once for each task of its stage, in any order and from any
    thread. `args` holds the kernel's inputs, its outputs, the scratch memory
    that its stages share, and the run's state, which starts with the error
    record. Each need be aligned only to its elements. A pointer to the values of
    the symbols follows.

    See test/CodeGen/CPU/matmul.mlir.
  }];
  let options = [
    threadsOption,
    Option<"vectorBits", "vector-bits", "unsigned", "0",
           "tile for vector registers of 128, 256 or 512 bits and typical "
           "caches; 0 means the host's">,
    exactOption];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"];
}

def CPUExpandMath : Pass<"vtc-cpu-expand-math", "::mlir::ModuleOp"> {
  let summary = "replace math functions and 16-bit float arithmetic";
  let description = [{
    Rewrites what LLVM would turn into a library call for each lane.
  }];
  let dependentDialects = [
    "::mlir::LLVM::LLVMDialect", "::mlir::arith::ArithDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect",
    "::mlir::vector::VectorDialect"];
}

#endif // VTC_CODEGEN_CPU_PASSES_TD
