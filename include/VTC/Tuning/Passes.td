//===- Passes.td - Following a tuning record ---------------*- tablegen -*-===//

#ifndef VTC_TUNING_PASSES_TD
#define VTC_TUNING_PASSES_TD

include "mlir/Pass/PassBase.td"

class TuningPass<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::vtc::vtensor::VTensorDialect"];
}

def LoadTuning : TuningPass<"vtc-load-tuning"> {
  let summary = "read what a tuning record holds for one machine";
  let description = [{
    Puts the choices of the record into the function's `vtensor.tuning`. The
    other tuning passes do nothing without that attribute. Example:
    `load-tuning.mlir`.
  }];
  let options = [
    Option<"record", "record", "std::string", "", "the path of the record">,
    Option<"target", "target", "std::string", "\"cpu\"", "cpu, sm_80 or sm_90">,
    Option<"device", "device", "std::string", "",
           "the processor or the card; by default the host's processor, or any "
           "card of the target">,
    Option<"threads", "threads", "unsigned", "0",
           "CPU threads; 0 means the host's">,
    Option<"precision", "precision", "std::string", "\"tf32\"", "tf32 or exact">,
    Option<"simulate", "simulate", "bool", "false",
           "prefer what was rehearsed in the simulator">];
}

def PinDecisions : TuningPass<"vtc-pin-decisions"> {
  let summary = "pin the movement ops that were measured";
  let description = [{
    Runs before selection. Gives each view and update that has opportunities its
    `vtensor.key`, and pins it to the choice that `vtensor.tuning` has for that
    key, if this is legal. Example: `pin-decisions.mlir`.
  }];
  let options = [
    Option<"memoryLimitBytes", "memory-limit", "int64_t", "0",
           "the bound on the arena, which is part of each key; 0 means none">];
}

def NoteMeasurements : TuningPass<"vtc-note-measurements"> {
  let summary = "put measurements into the decisions";
  let description = [{
    Runs before commit. Decisions that are still pinned by `vtensor.tuning` get
    its saving and its evidence. `vtensor.choices` lists what each op with a key
    took, and what else it could take. Example: `pin-decisions.mlir`.
  }];
}

def RequestChains : TuningPass<"vtc-request-chains"> {
  let summary = "ask for the chains that were measured";
  let description = [{
    Runs after commit, and before `--vtc-request-tilings`. Gives the function a
    `vtensor.key` of all its kernels, and in `vtensor.requested_chains` the first
    kernels of the chains that `vtensor.tuning` has for that key. Example:
    `request-chains.mlir`.
  }];
}

def RequestTilings : TuningPass<"vtc-request-tilings"> {
  let summary = "ask for the tile sizes that were measured";
  let description = [{
    Runs after commit. Gives each kernel its `vtensor.key`, and each product the
    `vtensor.tiling` that `vtensor.tuning` has for that key, or an empty one.
    Warns of the entries that are then left. Example: `request-tilings.mlir`.
  }];
}

#endif // VTC_TUNING_PASSES_TD
