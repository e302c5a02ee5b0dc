//===- Passes.td - Choosing a plan and placing buffers -----*- tablegen -*-===//

#ifndef VTC_PLANNING_PASSES_TD
#define VTC_PLANNING_PASSES_TD

include "mlir/Pass/PassBase.td"

class PlanningPass<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::vtc::vtensor::VTensorDialect"];
  Option targetOption = Option<"target", "target", "std::string", "\"cpu\"",
      "cpu, sm_80, sm_90, or the path of a target description">;
}

def FindOpportunities : PlanningPass<"vtc-find-opportunities"> {
  let summary = "list the ways in which each movement op could vanish";
  let description = [{
    Gives views and updates their edges of the opportunity graph of "VTC: DNN
    Compilation with Virtual Tensors for Data Movement Elimination" (arXiv
    2604.09558). Here the write edges that end in one tensor form one
    opportunity. Example: `find-opportunities.mlir`.
  }];
}

def RankOpportunities : PlanningPass<"vtc-rank-opportunities"> {
  let summary = "estimate what each opportunity saves";
  let description = [{
    Sets `saving_us` to the time that an opportunity saves if it alone is taken.
    Example: `rank-opportunities.mlir`.
  }];
  let options = [
    targetOption,
    Option<"exact", "exact", "bool", "false",
           "price the schedules of precision=exact, here and, through "
           "vtensor.exact on the function, in later passes">];
}

def SelectOpportunities : PlanningPass<"vtc-select-opportunities"> {
  let summary = "pick a conflict-free set of opportunities";
  let description = [{
    Takes contiguous views, and finds the cheapest plan for the other edges,
    for single consumers and for layouts. The paper's selection is greedy; here
    that is only the start of a local search, on parts that are too large to
    solve. Marks the picks as `selected`, explains them in `vtensor.decisions`,
    and gives the cost and a lower bound in `vtensor.selection`. An op with
    `vtensor.pinned` keeps what it has. Example: `select-opportunities.mlir`.
  }];
  let options = [
    targetOption,
    Option<"ignoreCost", "ignore-cost", "bool", "false",
           "take a maximal legal set, whatever it costs">,
    Option<"method", "search", "::vtc::SearchMethod", "::vtc::SearchMethod::Default",
           "how to search: default, greedy or exhaustive", [{::llvm::cl::values(
             clEnumValN(::vtc::SearchMethod::Default, "default", "exact where possible"),
             clEnumValN(::vtc::SearchMethod::Greedy, "greedy", "largest saving first"),
             clEnumValN(::vtc::SearchMethod::Exhaustive, "exhaustive", "every plan"))}]>];
}

def PackBuffers : PlanningPass<"vtc-pack-buffers"> {
  let summary = "give each buffer a place";
  let description = [{
    Replaces `tensor.empty` by `vtensor.alloc`. Buffers whose lifetimes do not
    meet share the arena, and so do those that `vtensor.reuses` pairs. Buffers
    of symbolic size share slots. Example: `pack-buffers.mlir`.
  }];
}

def VerifyBuffers : PlanningPass<"vtc-verify-buffers"> {
  let summary = "check that running the kernels on their buffers is safe";
  let description = [{
    Checks that nothing is read after it is overwritten, that no kernel is shown
    to read what it writes, that only donated arguments are written, that live
    buffers do not overlap unless each thread reads only what it overwrites,
    and that every copy kernel is accounted for. Example: `verify-buffers.mlir`.
  }];
}

#endif // VTC_PLANNING_PASSES_TD
