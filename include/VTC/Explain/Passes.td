//===- Passes.td - Saying what the planner decided ---------*- tablegen -*-===//

#ifndef VTC_EXPLAIN_PASSES_TD
#define VTC_EXPLAIN_PASSES_TD

include "mlir/Pass/PassBase.td"

def ExplainPlan : Pass<"vtc-explain-plan", "::mlir::ModuleOp"> {
  let summary = "give the planner's decisions as remarks or as a graph";
  let description = [{
    Runs after `--vtc-plan`, and changes nothing. Each named movement op gets a
    remark with the reason for its fate and any advice. After
    `--vtc-commit`, each kernel gets one with the reason why it ends. Examples:
    `explain-plan.mlir` and `explain-kernels.mlir`.
  }];
  let options = [
    Option<"graphviz", "graphviz", "bool", "false",
           "print the opportunity graph to standard error instead">];
}

#endif // VTC_EXPLAIN_PASSES_TD
