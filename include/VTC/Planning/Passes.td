//===- Passes.td - Choosing a plan and placing buffers -----*- tablegen -*-===//

#ifndef VTC_PLANNING_PASSES_TD
#define VTC_PLANNING_PASSES_TD

include "mlir/Pass/PassBase.td"

class PlanningPass<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::vtc::vtensor::VTensorDialect"];
  Option targetOption = Option<"target", "target", "std::string", "\"cpu\"",
      "cpu, sm_80, sm_90, or the path of a target description">;
  Option searchOption = Option<"method", "search", "::vtc::SearchMethod", "::vtc::SearchMethod::Default",
      "how to search: default, greedy or exhaustive", [{::llvm::cl::values(
        clEnumValN(::vtc::SearchMethod::Default, "default", "exact where possible"),
        clEnumValN(::vtc::SearchMethod::Greedy, "greedy", "one choice at a time"),
        clEnumValN(::vtc::SearchMethod::Exhaustive, "exhaustive", "every plan"))}]>;
}

def VetRewrites : PlanningPass<"vtc-vet-rewrites"> {
  let summary = "keep products apart that would lose by nesting or merging";
  let description = [{
    Tries `--vtc-nest-products` and `--vtc-merge-products` on a copy. Where one
    kernel would take longer or request more bytes, the first product gets the
    reason as `vtensor.apart`, and those passes leave it alone. Example:
    `vet-rewrites.mlir`.
  }];
  let options = [
    targetOption,
    Option<"allowsTF32", "tf32", "bool", "true", "as for --vtc-nest-products">];
}

def VetNorms : PlanningPass<"vtc-vet-norms"> {
  let summary = "keep reductions apart that would lose by being inlined";
  let description = [{
    Prices the small products that `--vtc-group` would have compute a reduction,
    against them and a kernel for it. Where inlining takes longer or requests
    more bytes, the reduction gets the reason as `vtensor.apart`, and so keeps its
    kernel. Example: `vet-norms.mlir`.
  }];
  let options = [targetOption];
}

def ChooseFusions : PlanningPass<"vtc-choose-fusions"> {
  let summary = "pick vertical fusions, together with views and layouts";
  let description = [{
    The candidates are a product in the kernel of its reader, two nested
    products, and a stored elementwise op as the prologue of its readers. Those
    that request no more bytes join the search of `--vtc-select-opportunities`,
    in which two that share a kernel exclude each other. The producers of the
    best set get `vtensor.fuse`, for `--vtc-group`, and the others the reason as
    `vtensor.apart`, which `--vtc-nest-products` heeds too. Example:
    `choose-fusions.mlir`.
  }];
  let options = [
    targetOption,
    Option<"allowsTF32", "tf32", "bool", "true", "as for --vtc-nest-products">,
    searchOption];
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
    searchOption];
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
