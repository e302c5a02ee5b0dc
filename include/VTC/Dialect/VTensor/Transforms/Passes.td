//===- Passes.td - Fusion and kernel formation -------------*- tablegen -*-===//

#ifndef VTC_DIALECT_VTENSOR_TRANSFORMS_PASSES_TD
#define VTC_DIALECT_VTENSOR_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class VTensorPass<string flag> : Pass<flag, "::mlir::func::FuncOp"> {
  let dependentDialects = ["::mlir::arith::ArithDialect",
                           "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect",
                           "::mlir::tensor::TensorDialect",
                           "::vtc::vtensor::VTensorDialect"];
}

def ListMovement : VTensorPass<"vtc-list-movement"> {
  let summary = "record the model's movement operators for the report";
  let description = [{
    Sets `vtensor.movement` to the `node` names of the movement ops whose results
    are not constants. Example: `list-movement.mlir`.
  }];
}

def RecognizeAttention : VTensorPass<"vtc-recognize-attention"> {
  let summary = "turn matmul, softmax, matmul into vtensor.attention";
  let description = [{
    Finds a softmax along the keys between two products, through views and
    casts. Elementwise work on the scores, such as a scale, a soft cap or a mask,
    becomes the op's modifier, and a guard that turns NaN weights into 0 becomes
    `zero_nan_rows`. The views that feed the products stay as they are. Example:
    `recognize-attention.mlir`.
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "say why something that resembles attention is left alone">];
}

def InlineMasks : VTensorPass<"vtc-inline-masks"> {
  let summary = "compute masks of positions in the attention op";
  let description = [{
    Where an extra of a `vtensor.attention` is a matrix that elementwise ops
    build from vectors along the queries and the keys, as a causal mask is, moves
    those ops into the modifier. The vectors become the extras. A GPU kernel then
    reads no matrix, and finds the tiles that the mask hides from the vectors
    alone. Where constants show a band of visible keys, `vtensor.band` records it
    for the cost model. Example: `inline-masks.mlir`.
  }];
}

def AppendInPlace : VTensorPass<"vtc-append-in-place"> {
  let summary = "turn the growth of a donated cache into an update";
  let description = [{
    Where a result is its donated argument with more appended along one axis,
    both become a buffer that has that axis at its capacity, with
    `vtensor.extents` for the part in use, and the concatenation becomes an
    update of that buffer. The capacity comes from the bounds on the symbols.
    Any other donation between different shapes is dropped with a warning.
    Example: `append-in-place.mlir`.
  }];
}

def SplitWideConcats : VTensorPass<"vtc-split-wide-concats"> {
  let summary = "turn a concatenation of very many operands into updates";
  let description = [{
    A map with more pieces than composition allows can be neither read nor
    written through, and a GPU kernel takes only about 500 pointers. Such a view
    becomes a chain of updates of one buffer: one for each computed operand,
    which its producer can then write, and one for each run of other operands.
    Example: `split-wide-concats.mlir`.
  }];
  let options = [
    Option<"keepCopies", "keep-copies", "bool", "false",
           "cut only as far as the number of pointers requires">];
}

def MaterializeMovement : VTensorPass<"vtc-materialize-movement"> {
  let summary = "make one copy for each chain of movement operators";
  let description = [{
    The baseline that virtual tensors are measured against. Reshapes, views of
    constants and views without a `node` name stay free. Example:
    `materialize-movement.mlir`.
  }];
}

def InterleaveGates : VTensorPass<"vtc-interleave-gates"> {
  let summary = "order a product's columns so that a cell is its epilogue";
  let description = [{
    Where elementwise work combines equal slices of a product of a few rows, as
    the cell of an LSTM combines its gates, the product reads its weights through
    a view that interleaves those slices. The sums that meet then lie in one
    span. No weight is copied. Example: `interleave-gates.mlir`.
  }];
}

def MergeProducts : VTensorPass<"vtc-merge-products"> {
  let summary = "multiply the same rows by all their weights at once";
  let description = [{
    Products of the same rows by different constant matrices, such as the Q, K
    and V projections, become one product by a view that joins the matrices. So
    do convolutions of one image. Its slices replace their results, and no weight
    is copied. Products of more than four rows are merged with their epilogues,
    and only if those are alike. Example: `merge-products.mlir`.
  }];
}

def NestProducts : VTensorPass<"vtc-nest-products"> {
  let summary = "turn matmul, activation, matmul into one op";
  let description = [{
    Two products by constant matrices, with only elementwise work between them,
    become a `vtensor.attention` with `no_softmax`, where an estimate
    of the cycles on a GPU favours that. The hidden layer then never reaches
    memory. Example: `nest-products.mlir`.
  }];
  let options = [
    Option<"allowsTF32", "tf32", "bool", "true",
           "whether f32 products use tensor cores; otherwise they stay apart">];
}

def Group : VTensorPass<"vtc-group"> {
  let summary = "propose which ops share a kernel";
  let description = [{
    Gives each anchor, each update and each value that must reach memory a
    `vtensor.group`, numbered in launch order, and gives those values
    `vtensor.stored`, the map from their kernel's loops to their indices. Other
    elementwise ops are computed by whichever kernel needs them. Views are left
    to the planner. Example: `group.mlir`.

    With `small-products`, the kernel of a product of up to four rows takes
    more. A small reduction that only such kernels read is marked
    `vtensor.inlined`, and each of them computes it. The epilogue may cover just
    a part of the result, and may read any sum in its aligned run of
    `vtensor.span` columns. Example: `group-small-products.mlir`. A larger
    product that is marked `vtensor.fuse` is inlined in the convolution or the
    reductions that read it, where that is legal. Example: `group-fusions.mlir`.
  }];
  let options = [
    Option<"smallProducts", "small-products", "bool", "false",
           "fuse more into products of a few rows; only for GPU targets">];
}

def Commit : VTensorPass<"vtc-commit"> {
  let summary = "form kernels from the groups and the selected opportunities";
  let description = [{
    Composes the maps of virtual tensors into the loads and stores of
    `vtensor.kernel` ops. A movement op with no selected opportunity becomes a
    copy. An update is in place unless its destination is read later or belongs
    to the caller. Example: `commit.mlir`.
  }];
}

#endif // VTC_DIALECT_VTENSOR_TRANSFORMS_PASSES_TD
