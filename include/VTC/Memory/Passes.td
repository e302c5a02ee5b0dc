//===- Passes.td - Lowering the memory of intermediates ----*- tablegen -*-===//

#ifndef VTC_MEMORY_PASSES_TD
#define VTC_MEMORY_PASSES_TD

include "mlir/Pass/PassBase.td"

class MemoryPass<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  Option limitOption = Option<"limitBytes", "limit-bytes", "int64_t", "0",
      "the most that the arena of a run may take; 0 means any">;
}

def FitMemory : MemoryPass<"vtc-fit-memory"> {
  let summary = "change the selected opportunities to take less memory";
  let description = [{
    With `objective=memory`, takes the plan with the smallest arena that it
    finds. With a limit, takes the fastest that fits, and fails if none does.
    Pins the ops that it changes, and leaves pinned ops alone. Example:
    `fit-memory.mlir`.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"cpu\"",
           "cpu, sm_80, sm_90, or the path of a target description">,
    Option<"objective", "objective", "std::string", "\"latency\"",
           "latency or memory">,
    limitOption];
}

def OrderKernels : MemoryPass<"vtc-order-kernels"> {
  let summary = "run the kernels in an order with a low peak of memory";
  let description = [{
    Moves kernels only in the stretches whose live intermediates would otherwise
    exceed the lowest peak that it finds. Example: `order-kernels.mlir`.
  }];
}

def FormPhases : MemoryPass<"vtc-form-phases"> {
  let summary = "put independent small kernels beside each other";
  let description = [{
    In each stretch of small kernels, runs every one as early as its operands
    allow. Those that can then run together are a *phase*, and all but the first
    get `vtensor.beside`, so that `--vtc-pack-buffers` keeps their buffers
    apart. Example: `form-phases.mlir`.
  }];
}

def ReuseBuffers : MemoryPass<"vtc-reuse-buffers"> {
  let summary = "let outputs overwrite inputs that are read for the last time";
  let description = [{
    Sets `vtensor.reuses`, which `--vtc-pack-buffers` follows, on the kernels
    in which each element of the input is read only by the thread that then
    writes that element of the output. Example: `reuse-buffers.mlir`.
  }];
  let options = [
    Option<"onlyAtPeak", "only-at-peak", "bool", "false",
           "leave out what does not lower the peak">];
}

def CheckMemoryLimit : MemoryPass<"vtc-check-memory-limit"> {
  let summary = "fail if the arena of some run could exceed a limit";
  let description = [{
    Takes symbolic sizes at their maxima. This also covers what changed the
    plan after `--vtc-fit-memory`. Example: `check-memory-limit.mlir`.
  }];
  let options = [limitOption];
}

#endif // VTC_MEMORY_PASSES_TD
