//===- VTensorOps.td - The ops of the dialect --------------*- tablegen -*-===//

#ifndef VTC_DIALECT_VTENSOR_IR_VTENSOROPS_TD
#define VTC_DIALECT_VTENSOR_IR_VTENSOROPS_TD

include "VTensorBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class VTensor_Op<string mnemonic, list<Trait> traits = []>
    : Op<VTensor_Dialect, mnemonic, traits>;

def VTensor_IndexTensor : RankedTensorOf<[AnySignlessInteger, Index]>;

def VTensor_KnownTensor : Type<CPred<"::vtc::vtensor::hasKnownShape($_self)">,
    "statically or symbolically shaped tensor", "::mlir::RankedTensorType">;

// An op with an index map. `lookups` are what the map calls lookup0, lookup1,
// and so on.
class VTensor_MapOp<string mnemonic, list<Trait> traits = []>
    : VTensor_Op<mnemonic, traits> {
  dag mapArguments = (ins Variadic<VTensor_IndexTensor>:$lookups,
                          VTensor_IndexMapAttr:$map);
  // The name of the model's operator. Views that only serve a lowering, such as
  // a convolution's own padding, have none.
  dag nodeArgument = (ins OptionalAttr<StrAttr>:$node);
  string mapFormat = [{
    (`lookups` `(` $lookups^ `:` type($lookups) `)`)? `by` custom<Map>($map)
  }];
  string nodeFormat = "(`node` $node^)?";
  let extraClassDeclaration = [{
    /// The map together with the values that it names.
    BoundMap getBoundMap();
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Movement
//===----------------------------------------------------------------------===//

def VTensor_ViewOp : VTensor_MapOp<"view", [Pure, AttrSizedOperandSegments]> {
  let summary = "tensor defined by an index map into other tensors";
  let description = [{
    Element `i` of the result is the element at `map(i)`; no data moves. The
    map's domain is the result's shape, and its image must lie inside the
    sources, which all have the result's element type. Several indices may reach
    one element, as in a broadcast.
  }];
  let arguments = !con((ins Variadic<AnyRankedTensor>:$sources), mapArguments,
                       nodeArgument);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$sources" # mapFormat # nodeFormat # [{
    attr-dict `:` functional-type($sources, $result)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Type":$elementType, "const BoundMap &":$map,
                   CArg<"::mlir::StringAttr", "{}">:$node)>,
    OpBuilder<(ins "::mlir::Value":$source, "const ::vtc::IndexMap &":$map,
                   CArg<"::mlir::StringAttr", "{}">:$node)>];
  let hasFolder = 1;
}

def VTensor_UpdateOp
    : VTensor_MapOp<"update", [Pure, AllTypesMatch<["dest", "result"]>]> {
  let summary = "tensor with some elements replaced through an index map";
  let description = [{
    The result is `dest`, except that element `i` of `value` is at `map(i)`. The
    map's domain is the shape of `value`, its source 0 is `dest`, and it must be
    injective. It may skip elements.
  }];
  let arguments = !con((ins AnyRankedTensor:$value, AnyRankedTensor:$dest),
                       mapArguments, nodeArgument);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$value `into` $dest" # mapFormat # nodeFormat # [{
    attr-dict `:` type($value) `into` type($dest)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$value, "const BoundMap &":$map,
                   CArg<"::mlir::StringAttr", "{}">:$node)>];
}

def VTensor_ScatterOp
    : VTensor_MapOp<"scatter", [Pure, AllTypesMatch<["dest", "result"]>]> {
  let summary = "update whose writes may meet";
  let description = [{
    As `vtensor.update`, but the map need not be injective. The elements of
    `value` are applied in row-major order, each combined with what is there.
    Integers are signed.
  }];
  let arguments = !con((ins AnyRankedTensor:$value, AnyRankedTensor:$dest),
                       mapArguments, (ins VTensor_Combiner:$combiner),
                       nodeArgument);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$combiner $value `into` $dest" # mapFormat #
                       nodeFormat # [{
    attr-dict `:` type($value) `into` type($dest)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$value, "const BoundMap &":$map,
                   "Combiner":$combiner,
                   CArg<"::mlir::StringAttr", "{}">:$node)>];
}

def VTensor_MaterializeOp
    : VTensor_Op<"materialize", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "a real copy";
  let description = [{
    The result equals `source` and has a buffer of its own, which a copy kernel
    fills. This is always legal, so any analysis may give up by asking for it.
  }];
  let arguments = (ins AnyRankedTensor:$source);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def VTensor_SizeOp : VTensor_Op<"size", [Pure]> {
  let summary = "value of an expression over the function's symbols";
  let description = [{
    Gives a symbolic size as an index, for `tensor.empty` or inside the body of a
    `linalg.generic`:

        %n = vtensor.size <"s0 + 1">
  }];
  let arguments = (ins VTensor_SizeAttr:$value);
  let results = (outs Index:$result);
  let assemblyFormat = "$value attr-dict";
  let builders = [OpBuilder<(ins "const ::vtc::Expr &":$value), [{
    build($_builder, $_state, $_builder.getIndexType(), value);
  }]>];
}

//===----------------------------------------------------------------------===//
// Attention
//===----------------------------------------------------------------------===//

def VTensor_AttentionOp : VTensor_Op<"attention", [Pure, IsolatedFromAbove]> {
  let summary = "softmax(modify(Q K^T)) V";
  let description = [{
    With any number of leading batch dimensions `B`, `query` is `B x M x D`,
    `key` is `B x S x D`, `value` is `B x S x E`, and the result is `B x M x E`
    in f32. Each of `extras`, such as a mask, is `B x M x S`; broadcasts and
    shared heads are views.

    The region takes a dot product in f32 and the elements of `extras` at its
    place, and yields the f32 score that enters the softmax along `S`. A row
    whose softmax is NaN, as when all its scores are minus infinity, gives NaN;
    with `zero_nan_rows` its weights count as 0 instead.

    With `no_softmax` the scores are themselves the weights of the values, so
    the op is two products back to back. Only a GPU takes it. The attribute
    `vtensor.no_softmax` is an older spelling of the same.
  }];
  let arguments = (ins AnyRankedTensor:$query, AnyRankedTensor:$key,
                       AnyRankedTensor:$value,
                       Variadic<AnyRankedTensor>:$extras,
                       UnitAttr:$zero_nan_rows, UnitAttr:$no_softmax);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let regions = (region SizedRegion<1>:$modifier);
  let assemblyFormat = [{
    $query `,` $key `,` $value (`extras` `(` $extras^ `:` type($extras) `)`)?
    (`zero_nan_rows` $zero_nan_rows^)?
    `` custom<NoSoftmax>($no_softmax, attr-dict) `:`
    type($query) `,` type($key) `,` type($value) `->` type($result) $modifier
  }];
  let extraClassDeclaration = [{
    /// The older spelling of `no_softmax`. The op's own parser upgrades it, but
    /// the generic form and bytecode bypass that, so ask `hasSoftmax`.
    static constexpr ::llvm::StringLiteral kOldNoSoftmaxAttr =
        "vtensor.no_softmax";

    bool hasSoftmax() {
      return !getNoSoftmax() && !(*this)->hasAttr(kOldNoSoftmaxAttr);
    }
  }];
  let hasRegionVerifier = 1;
}

def VTensor_YieldOp
    : VTensor_Op<"yield", [Pure, Terminator, HasParent<"AttentionOp">]> {
  let summary = "gives the modified score of an attention op";
  let arguments = (ins F32:$score);
  let assemblyFormat = "$score attr-dict";
}

//===----------------------------------------------------------------------===//
// Kernels and buffers
//===----------------------------------------------------------------------===//

def VTensor_KernelOp : VTensor_Op<"kernel", [
    Pure, AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock,
    NoTerminator]> {
  let summary = "one launch";
  let description = [{
    The operands are physical tensors: dense and row-major.
    The body has one argument for each of `inputs` and then each of `outputs`.
    Result `i` is `outputs[i]` after the body's stores, in the same buffer.
    Only stores use the arguments that stand for `outputs`.

    The body holds views, whose maps are folded into the loads; splat constants,
    `tensor.empty` and `linalg.fill`; `linalg.generic` and `vtensor.attention`
    ops; and stores. The ops that are not elementwise are its *anchors*:

    | kind | anchors | shape of each stored value |
    |---|---|---|
    | `copy`, `elementwise`, `scatter` | none | the same for all |
    | `matmul`, `convolution`, `attention`, `generic` | one | the anchor's result |
    | `reduction` | one or more, with equal loops | their result, or their loops |

    Element `i` of a stored value depends on an anchor only through the anchor's
    element `i`, or in a reduction through the element of the row that holds `i`.
    Likewise one reduction reads another only in its own row.

    A GPU takes more. An op marked `vtensor.inlined` is no anchor: each block
    computes what it needs of it. It is a reduction before a product of a few
    rows, a convolution before another, or a product before reductions of its
    rows. With `vtensor.span`, the epilogue of a product of a few rows may read
    other elements of a row, and store a part of the result.

    A `startup` kernel depends on weights alone and runs once, at load. Code
    generation sets `stages`, which run in order; `scratch_bytes`, of memory
    that they share; and `counters`, a number of 32-bit words that start at 0
    and that the kernel leaves at 0.
  }];
  let arguments = (ins Variadic<VTensor_KnownTensor>:$inputs,
                       Variadic<VTensor_KnownTensor>:$outputs,
                       StrAttr:$name,
                       VTensor_KernelKind:$kind,
                       UnitAttr:$startup,
                       OptionalAttr<TypedArrayAttrBase<VTensor_StageAttr,
                                                       "stages">>:$stages,
                       DefaultValuedOptionalAttr<VTensor_AnySizeAttr, "0">:$scratch_bytes,
                       DefaultValuedOptionalAttr<VTensor_AnySizeAttr, "0">:$counters);
  let results = (outs Variadic<VTensor_KnownTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [
    // Makes a body that has its arguments and no ops.
    OpBuilder<(ins "::llvm::StringRef":$name, "KernelKind":$kind,
                   "::mlir::ValueRange":$inputs,
                   "::mlir::ValueRange":$outputs)>];
  let extraClassDeclaration = [{
    ::mlir::Block::BlockArgListType getInputArgs() {
      return getBody()->getArguments().take_front(getInputs().size());
    }
    ::mlir::Block::BlockArgListType getOutputArgs() {
      return getBody()->getArguments().drop_front(getInputs().size());
    }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def VTensor_StoreOp : VTensor_MapOp<"store", [
    AttrSizedOperandSegments, HasParent<"KernelOp">,
    MemoryEffects<[MemWrite]>]> {
  let summary = "writes a value to a kernel's outputs through an index map";
  let description = [{
    Element `i` of `value` goes to `map(i)`, where the map's sources are
    `dests`. The map may skip elements. It must be injective unless there is a
    `combiner`, which gives the store the meaning of `vtensor.scatter`.
  }];
  let arguments = !con((ins VTensor_KnownTensor:$value,
                            Variadic<VTensor_KnownTensor>:$dests),
                       mapArguments,
                       (ins OptionalAttr<VTensor_Combiner>:$combiner));
  let assemblyFormat = "$value `into` $dests" # mapFormat # [{
    (`combine` $combiner^)? attr-dict `:` type($value) `into` type($dests)
  }];
  let builders = [
    OpBuilder<(ins "::mlir::Value":$value, "const BoundMap &":$map)>];
}

def VTensor_WeightOp : VTensor_Op<"weight", [Pure]> {
  let summary = "constant tensor that stays in its file";
  let description = [{
    The elements are in `file` from byte `offset` on, little-endian and
    row-major, with a byte for each `i1`. The compiler never reads them, so
    compile time does not depend on their number. If `file` is empty, the caller
    supplies them by `name` when the artifact is loaded.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$file,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$offset);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$name `in` $file `at` $offset attr-dict `:` type($result)";
}

def VTensor_AllocOp : VTensor_Op<"alloc", [MemoryEffects<[MemAlloc]>]> {
  let summary = "uninitialised tensor with a fixed place";
  let description = [{
    In the `arena`, `position` is an offset in bytes. An `output` is the
    caller's buffer for result `position` of the function. A `persistent` buffer
    is filled by start-up kernels and shared by all runs; `position` numbers it.
    Buffers whose size is symbolic take turns in numbered `slot`s. The slots
    follow the arena, each as large in a run as the largest of its buffers.
    With `vtensor.last_slot`, a buffer covers all slots up to that one.
  }];
  let arguments = (ins VTensor_Space:$space,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$position);
  let results = (outs VTensor_KnownTensor:$result);
  let assemblyFormat = "$space $position attr-dict `:` type($result)";
}

#endif // VTC_DIALECT_VTENSOR_IR_VTENSOROPS_TD
