"""Attention against a float64 reference, on the CPU and in the simulator."""

import numpy as np
import pytest
from harness import (
    assemble,
    bfloat16,
    both_back_ends,
    check,
    compile_model,
    make_model,
    needs_ptxas,
    node,
    normal,
    reference,
)
from test_symbolic import Artifact

every_type = pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32])


def attention(*, q="q", k="k", v="v", out="y", scores=(), weights=(), transposed=False):
    """`scores` turn "scaled" into "changed", and `weights` turn "p" into "guarded"."""
    return [
        *([] if transposed else [node("Transpose", k, "kt", perm=[0, 1, 3, 2])]),
        node("MatMul", f"{q} {k if transposed else 'kt'}", "dots"),
        node("Mul", "dots scale", "scaled"),
        *scores,
        node("Softmax", "changed" if scores else "scaled", "p", axis=-1),
        *weights,
        node("MatMul", f"{'guarded' if weights else 'p'} {v}", out),
    ]


def operands(rows, keys, depth, width, dtype=np.float32, heads=2):
    return {
        "q": normal(1, heads, rows, depth, dtype=dtype, seed=1),
        "k": normal(1, heads, keys, depth, dtype=dtype, seed=2),
        "v": normal(1, heads, keys, width, dtype=dtype, seed=3),
    }


def build(nodes, inputs, constants=None, outputs=("y",), dtype=None):
    """Gives all floating-point inputs and constants the type `dtype`, by default that of q."""

    def convert(tensors):
        arrays = {name: np.asarray(x) for name, x in tensors.items()}
        return {
            name: x if x.dtype.kind in "bi" else x.astype(dtype or inputs["q"].dtype)
            for name, x in arrays.items()
        }

    depth = inputs["q"].shape[-1]
    scale = np.asarray(depth**-0.5).astype(inputs["q"].dtype)
    weights = convert({"scale": scale, **(constants or {})})
    return make_model(nodes, convert(inputs), outputs, weights), convert(inputs)


def check_attention(nodes, inputs, constants=None, outputs=("y",), **options):
    with np.errstate(invalid="ignore"):
        expected = reference(*build(nodes, inputs, constants, outputs, np.float64))
    result = check(*build(nodes, inputs, constants, outputs), expected, **options)
    assert result.kinds.count("attention") == 1
    assert "matmul" not in result.kinds
    return result


def decoder(heads, cache_heads, keys, depth, dtype):
    """One query position against [batch, key, head, element] caches, masked past `position`."""
    nodes = [
        node("Greater", "places position", "future"),
        *(
            step
            for x in "kv"
            for step in [
                node("Unsqueeze", f"{x} three", f"{x}1"),
                node("Expand", f"{x}1 repeated", f"{x}2"),
                node("Reshape", f"{x}2 merged", f"{x}3"),
                node("Transpose", f"{x}3", f"{x}4", perm=[0, 2, 1, 3]),
            ]
        ),
        *attention(k="k4", v="v4", scores=[node("Where", "future lowest scaled", "changed")]),
    ]
    inputs = {
        "q": normal(1, heads, 1, depth, dtype=dtype),
        "k": normal(1, keys, cache_heads, depth, dtype=dtype, seed=1),
        "v": normal(1, keys, cache_heads, depth, dtype=dtype, seed=2),
        "position": np.array([keys // 3]),
    }
    constants = {
        "places": np.arange(keys),
        "three": [3],
        "repeated": [1, keys, cache_heads, heads // cache_heads, depth],
        "merged": [1, keys, heads, depth],
        "lowest": -np.inf,
    }
    return nodes, inputs, constants


@both_back_ends
@every_type
@pytest.mark.parametrize("rows", [1, 16, 130])
def test_ragged_sizes(target, dtype, rows):
    # 333 keys are six tiles or more, which wraps a pipeline of two stages twice.
    inputs = operands(rows, 333, 40, 24, dtype, heads=1)
    result = check_attention(attention(), inputs, target=target)
    assert target == "cpu" or result.report["simulated"]["tensor_core_instructions"] > 0


@both_back_ends
@pytest.mark.parametrize(
    ("rows", "keys", "depth", "width", "dtype"),
    [
        (1, 1, 1, 1, np.float32),
        (3, 7, 5, 3, np.float16),
        (20, 37, 13, 19, bfloat16),
        (9, 40, 16, 300, np.float16),  # Two tiles of columns.
        (2, 20, 1100, 8, np.float32),  # Keys too long for shared memory.
    ],
)
def test_unusual_sizes(target, rows, keys, depth, width, dtype):
    check_attention(attention(), operands(rows, keys, depth, width, dtype), target=target)


@pytest.mark.parametrize(("rows", "transposed"), [(1, False), (70, False), (12, True)])
def test_exact_precision_uses_no_tensor_cores(rows, transposed):
    inputs = operands(rows, 200, 20, 28, heads=1)
    if transposed:
        inputs["k"] = inputs["k"].swapaxes(2, 3)
    nodes = attention(transposed=transposed)
    result = check_attention(nodes, inputs, target="sm_80", precision="exact", tolerance=1e-5)
    assert result.report["simulated"]["tensor_core_instructions"] == 0


@both_back_ends
@every_type
def test_causal_prefill_with_soft_cap(target, dtype):
    scores = [
        node("Div", "scaled cap", "small"),
        node("Tanh", "small", "bent"),
        node("Mul", "bent cap", "capped"),
        node("Add", "capped mask", "changed"),
    ]
    inputs = operands(100, 100, 32, 32, dtype)
    inputs["mask"] = np.triu(np.full((100, 100), -np.inf), 1)
    check_attention(attention(scores=scores), inputs, {"cap": 2.0}, target=target)


@both_back_ends
@every_type
def test_decoding_with_fully_masked_splits(target, dtype):
    result = check_attention(*decoder(8, 2, 1500, 64, dtype), target=target)
    assert "copy" not in result.kinds
    if target != "cpu":
        assert "atom." in result.ptx, "the keys are not split"


@pytest.mark.parametrize("rows", [1, 3, 20])
def test_cpu_splits_share_any_number_of_keys(tmp_path, rows):
    """Fewer blocks than splits, whole blocks only, and a last one of every size of step."""
    nodes = [
        node("Transpose", "k", "t", perm=[0, 2, 1]),
        node("MatMul", "q t", "s"),
        node("Softmax", "s", "p"),
        node("MatMul", "p v", "y"),
    ]
    shapes = {"q": (2, rows, 32), "k": (2, "n", 32), "v": (2, "n", 48)}
    artifact = Artifact(tmp_path, "cpu", nodes, shapes, ["y"], flags=["--threads=4"])
    assert artifact.kinds == ["attention"]
    for n in (1, 9, 127, 128, 129, 300, 1024, 1025, 2567):
        artifact.check(n=n)


def test_shared_heads_read_the_caches_once():
    nodes, inputs, constants = decoder(8, 2, 2048, 128, bfloat16)
    result = check_attention(nodes, inputs, constants, target="sm_80")
    kernel = result.report["kernels"][result.kinds.index("attention")]
    caches = inputs["k"].nbytes + inputs["v"].nbytes
    assert caches <= kernel["simulated"]["global_read_bytes"] <= 1.1 * caches


@both_back_ends
@pytest.mark.parametrize("guarded", [False, True])
@pytest.mark.parametrize(("rows", "keys"), [(5, 2100), (20, 90)])
def test_rows_whose_softmax_is_nan(target, guarded, rows, keys):
    mask = np.zeros((rows, keys))
    mask[0] = -np.inf
    mask[1, :-1] = -np.inf  # Only the last key is left, which is no reason for a NaN.
    mask[2, 70] = np.nan
    mask[3, 3] = np.inf
    guard = [node("IsNaN", "p", "bad"), node("Where", "bad zero p", "guarded")]
    nodes = attention(
        scores=[node("Add", "scaled mask", "changed")], weights=guard if guarded else ()
    )
    inputs = {**operands(rows, keys, 16, 16, heads=1), "mask": mask}
    (y,) = check_attention(nodes, inputs, {"zero": 0.0}, target=target).outputs
    np.testing.assert_array_equal(y[0, 0, [0, 2, 3]], 0 if guarded else np.nan)


@both_back_ends
def test_large_scores_do_not_overflow(target):
    inputs = operands(2, 150, 16, 16)
    check_attention(attention(), inputs, {"scale": 40.0}, target=target, precision="exact")


def with_load_map(kind, dtype, rows):
    """Attention whose keys and values, 70 of each, come through a map of `kind`."""
    inputs, constants = operands(rows, 70, 16, 16, dtype), {}
    for seed, x in enumerate("kv"):
        shape = {"affine": (16, 72), "piecewise": (45, 16), "fill": (60, 13), "lookup": (90, 16)}
        inputs[x] = normal(1, 2, *shape[kind], dtype=dtype, seed=seed)
    if kind == "affine":
        constants = {"start": [0], "end": [70], "axis": [2]}
        steps = [("Transpose", "{}", "{}1", {"perm": [0, 1, 3, 2]})]
        steps += [("Slice", "{}1 start end axis", "{}2", {})]
    elif kind == "piecewise":
        inputs["new"] = normal(1, 2, 25, 16, dtype=dtype)
        steps = [("Concat", "{} new", "{}2", {"axis": 2})]
    elif kind == "fill":
        constants = {"pads": [0, 0, 3, 1, 0, 0, 7, 2], "fill": 0.5}
        steps = [("Pad", "{} pads fill", "{}2", {})]
    else:
        inputs["pages"] = np.random.default_rng(0).integers(-90, 90, 70)
        steps = [("Gather", "{} pages", "{}2", {"axis": 2})]
    nodes = [
        node(operator, source.format(x), result.format(x), **attributes)
        for x in "kv"
        for operator, source, result, attributes in steps
    ]
    return [*nodes, *attention(k="k2", v="v2")], inputs, constants


@both_back_ends
@pytest.mark.parametrize("kind", ["affine", "piecewise", "fill", "lookup"])
@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, 2), (bfloat16, 20), (np.float32, 3)])
def test_maps_on_loads(target, kind, dtype, rows):
    result = check_attention(*with_load_map(kind, dtype, rows), target=target, virtualize="all")
    assert result.kinds == ["attention"]


@both_back_ends
@pytest.mark.parametrize("kind", ["affine", "piecewise", "fill", "lookup"])
@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, 20), (bfloat16, 3), (np.float32, 2)])
def test_maps_on_stores(target, kind, dtype, rows):
    inputs, constants, outputs = operands(rows, 40, 16, 16, dtype), {}, ["y"]
    donate = []
    if kind == "affine":
        last = node("Transpose", "o", "y", perm=[0, 3, 2, 1])
    elif kind == "piecewise":
        constants, outputs = {"sizes": [5, 11]}, ["y", "z"]
        last = node("Split", "o sizes", "y z", axis=3)
    elif kind == "fill":
        constants = {"pads": [0, 0, 1, 2, 0, 0, 0, 3], "fill": 0.5}
        last = node("Pad", "o pads fill", "y")
    else:
        inputs["table"] = normal(4, 2, rows, 16, dtype=dtype)
        inputs["slot"] = np.array([[2]])
        last, donate = node("ScatterND", "table slot o", "y"), ["table=y"]
    nodes = [*attention(out="o"), last]
    result = check_attention(
        nodes, inputs, constants, outputs, target=target, virtualize="all", donate=donate
    )
    # Something else has to write a fill.
    assert kind == "fill" or result.kinds == ["attention"]


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("dtype", "precision"), [(bfloat16, "tf32"), (np.float32, "tf32"), (np.float32, "exact")]
)
@pytest.mark.parametrize("rows", [1, 200])
def test_head_size_256_does_not_spill(target, dtype, precision, rows):
    model, _ = build(attention(), operands(rows, 1000, 256, 256, dtype))
    assemble(compile_model(model, target=target, precision=precision).ptx, target)
