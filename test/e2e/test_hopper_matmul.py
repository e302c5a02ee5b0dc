"""Products with wgmma and the copy engine, in the simulator.

Operands are small integers, so the results must be equal in every type.
"""

import os
import random
import re

import numpy as np
import pytest
from harness import (
    assemble,
    bfloat16,
    check,
    compile_model,
    load_tensors,
    make_model,
    needs_ptxas,
    node,
    onnx_runtime,
    reference,
    save_model,
    save_tensors,
    vtc,
)
from random_products import RandomProduct
from test_gpu_matmul import check_exactly, check_product, every_type, integers, product

TMA_LOAD = re.compile(r"cp\.async\.bulk\.tensor\.\dd\.shared")
TMA_STORE = re.compile(r"cp\.async\.bulk\.tensor\.\dd\.global")
ROUNDS = int(os.environ.get("VTC_TEST_ROUNDS", "1"))
NOT_AFFINE = 185  # A seed with an address that no split of the loops makes strided.


def get_transport(result):
    """How the operands of a model's only product reach shared memory."""
    assert result.kinds == ["matmul"]
    assert "wgmma.mma_async" in result.ptx
    by_threads = "cp.async.mbarrier.arrive" in result.ptx
    return ("both" if by_threads else "tma") if TMA_LOAD.search(result.ptx) else "threads"


@every_type
@pytest.mark.parametrize("transposed", ["", "b", "ab"])
def test_ragged_tiles_in_every_layout(dtype, transposed):
    a, b = integers(136, 200, dtype=dtype), integers(200, 72, dtype=dtype)
    result = check_product(a, b, transposed, target="sm_90")
    assert get_transport(result) == "tma"
    assert result.report["simulated"]["shared_bank_conflicts"] == 0


@pytest.mark.parametrize(("dtype", "suits"), [(bfloat16, True), (np.float32, False)])
def test_only_16_bit_operands_may_both_run_across_k(dtype, suits):
    a, b = integers(136, 200, dtype=dtype), integers(200, 72, dtype=dtype)
    assert ("wgmma" in check_product(a, b, "a", target="sm_90").ptx) == suits


@pytest.mark.parametrize(("dtype", "k"), [(np.float16, 200), (np.float32, 96)])
def test_a_block_takes_several_tiles_round_the_ring(dtype, k):
    # More than twice the multiprocessors, so nine steps or more for a block.
    a, b = integers(280, 64, k, dtype=dtype), integers(280, k, 32, dtype=dtype)
    assert get_transport(check_product(a, b, "b", target="sm_90")) == "tma"


def test_the_largest_tile_takes_the_registers_of_the_producer():
    a, b = integers(130, 128, 64, dtype=bfloat16), integers(130, 64, 256, dtype=bfloat16)
    result = check_product(a, b, target="sm_90")
    assert "m64n256k16" in result.ptx
    assert "setmaxnreg" in result.ptx
    assert TMA_STORE.search(result.ptx)
    assert result.report["simulated"]["shared_bank_conflicts"] == 0


def test_few_tiles_with_long_sums_split_k_instead():
    a, b = integers(64, 4096, dtype=bfloat16), integers(4096, 64, dtype=bfloat16)
    assert "wgmma" not in check_product(a, b, target="sm_90").ptx


def test_exact_precision_uses_no_wgmma():
    a, b = integers(128, 64) * 4099, integers(64, 64)
    assert "mma" not in check_product(a, b, target="sm_90", precision="exact").ptx


@pytest.mark.parametrize("transposed", ["", "b"], ids=["registers", "copy-engine"])
@pytest.mark.parametrize("inexact", [0, 1])
def test_tf32_rounds_to_nearest(transposed, inexact):
    inputs = [np.eye(64, dtype=np.float32)] * 2
    inputs[inexact] = np.full((64, 64), 1 + 2.0**-10 - 2.0**-13, np.float32)
    turn = node("Transpose" if transposed else "Identity", "stored", "b")
    result = check_exactly(
        [turn, node("MatMul", "a b", "y")],
        dict(zip(["a", "stored"], inputs, strict=True)),
        {"y": np.full((64, 64), 1 + 2.0**-10)},
        target="sm_90",
    )
    assert get_transport(result) == "tma"


def heads(x):
    return x.reshape(len(x), -1, 64).transpose(1, 0, 2).copy()


# How an operand `a` of 128 x 192 is stored: the inputs, the weights, and the nodes that make it.
STORAGE = {
    "slice": lambda a: (
        {"x": np.pad(a, [(3, 5), (8, 16)], constant_values=np.nan)},
        {"starts": [3, 8], "ends": [131, 200]},
        [node("Slice", "x starts ends", "a")],
    ),
    "concat of rows": lambda a: (
        {"x": a[:48], "z": a[48:]},
        {},
        [node("Concat", "x z", "a", axis=0)],
    ),
    "concat along k": lambda a: (
        {"x": a[:, :64], "z": a[:, 64:]},
        {},
        [node("Concat", "x z", "a", axis=1)],
    ),
    "heads": lambda a: (
        {"x": heads(a)},
        {"shape": [128, 192]},
        [node("Transpose", "x", "t", perm=[1, 0, 2]), node("Reshape", "t shape", "a")],
    ),
    "padding": lambda a: (
        {"x": a[3:-2, 8:-8]},
        {"pads": [3, 8, 2, 8]},
        [node("Pad", "x pads", "a")],
    ),
    "concat inside a box": lambda a: (
        {"x": a[:, :40], "z": a[:, 40:]},
        {},
        [node("Concat", "x z", "a", axis=1)],
    ),
    "gather": lambda a: (
        {"x": a[::-1], "rows": np.arange(128)[::-1]},
        {},
        [node("Gather", "x rows", "a")],
    ),
    "prologue": lambda a: ({"x": a.astype(bfloat16)}, {}, [node("Cast", "x", "a", to=10)]),
}
NEEDS_THREADS = {"concat inside a box", "gather", "prologue"}


@pytest.mark.parametrize("storage", STORAGE)
def test_the_copy_engine_applies_the_views_that_it_can(storage):
    a = np.pad(integers(123, 176, dtype=np.float16), [(3, 2), (8, 8)])
    b = integers(192, 32, dtype=np.float16)
    inputs, weights, nodes = STORAGE[storage](a)
    result = check_exactly(
        [*nodes, node("MatMul", "a b", "y")],
        {**inputs, "b": b},
        {"y": product(a, b)},
        weights,
        target="sm_90",
    )
    assert get_transport(result) == ("both" if storage in NEEDS_THREADS else "tma")


def gather_rows(table, rows, b):
    nodes = [node("Gather", "table rows", "a"), node("Transpose", "stored", "b")]
    return [*nodes, node("MatMul", "a b", "y")], {"table": table, "rows": rows, "stored": b.T}


@pytest.mark.parametrize(
    ("dtype", "m", "k", "n"),
    [(bfloat16, 70, 1024, 64), (np.float16, 2100, 576, 1024), (np.float32, 8500, 96, 64)],
    ids=["known stages", "wide tiles", "several tiles in a block"],
)
def test_looked_up_rows_are_copied_from_addresses_that_last(dtype, m, k, n):
    table, b = integers(50, k, dtype=dtype), integers(k, n, dtype=dtype)
    rows = np.random.default_rng(0).integers(-50, 50, m)
    nodes, inputs = gather_rows(table, rows, b)
    result = check_exactly(nodes, inputs, {"y": product(table[rows], b)}, target="sm_90")
    assert get_transport(result) == "both" and "arrive.noinc" in result.ptx
    assert result.report["simulated"]["shared_bank_conflicts"] == 0


def test_a_bad_row_fails_a_product(tmp_path):
    rows = np.where(np.arange(64) == 37, 1 << 40, 1)
    table, b = integers(50, 64, dtype=np.float16), integers(64, 64, dtype=np.float16)
    nodes, inputs = gather_rows(table, rows, b)
    model = save_model(make_model(nodes, inputs, ["y"]), tmp_path)
    flags = ["--target=sm_90", "--simulate", "--virtualize=all"]
    flags += ["--inputs", save_tensors(inputs, tmp_path / "inputs")]
    assert "of node 'a'" in vtc("run", model, *flags, status=1).stderr


def test_the_copy_engine_stores_heads_after_a_bias():
    a, b, bias = (integers(*shape, dtype=np.float16) for shape in [(100, 64), (64, 192), (192,)])
    nodes = [
        node("Transpose", "stored", "b"),
        node("MatMul", "a b", "p"),
        node("Add", "p bias", "q"),
        node("Reshape", "q shape", "r"),
        node("Transpose", "r", "y", perm=[1, 0, 2]),
    ]
    weights, y = {"bias": bias, "shape": [100, 3, 64]}, heads(product(a, b) + bias)
    result = check_exactly(nodes, {"a": a, "stored": b.T}, {"y": y}, weights, target="sm_90")
    assert TMA_STORE.search(result.ptx)
    assert "st.global" not in result.ptx


@pytest.mark.parametrize(
    ("dtype", "size", "channels_last"),
    [(np.float32, 1, False), (np.float16, 1, False), (np.float16, 3, True)],
)
def test_convolutions(dtype, size, channels_last):
    image = integers(2, 12, 12, 32, dtype=dtype)
    filters = integers(48, size, size, 32, dtype=dtype)
    if not channels_last:
        image, filters = image.transpose(0, 3, 1, 2), filters.transpose(0, 3, 1, 2)
    order = [0, 3, 1, 2] if channels_last else [0, 1, 2, 3]
    nodes = [
        node("Transpose", "image", "x", perm=order),
        node("Transpose", "filters", "w", perm=order),
        node("Conv", "x w", "y", pads=[size // 2] * 4),
    ]
    inputs = {"image": image, "filters": filters}
    model = make_model(nodes, inputs, ["y"])
    assert "wgmma" in check(model, inputs, tolerance=0, target="sm_90", virtualize="all").ptx


@pytest.mark.parametrize(
    ("dtype", "image", "filters", "attributes"),
    [
        (np.float32, (8, 16, 31, 60), (32, 16, 3, 3), {"pads": [1] * 4}),
        (np.float16, (17, 24, 32, 48), (32, 24, 3, 3), {"pads": [1] * 4}),
        (np.float32, (4, 24, 30, 58), (64, 12, 2, 3), {"group": 2, "dilations": [2, 1]}),
    ],
    ids=["ragged", "two-rounds", "grouped"],
)
def test_channels_first_windows(dtype, image, filters, attributes):
    inputs, weights = {"x": integers(*image)}, {"w": integers(*filters)}
    nodes = [node("Conv", "x w", "y", **attributes)]
    (y,) = onnx_runtime(make_model(nodes, inputs, ["y"], weights), inputs)
    inputs, weights = {"x": inputs["x"].astype(dtype)}, {"w": weights["w"].astype(dtype)}
    result = check_exactly(nodes, inputs, {"y": y.astype(dtype)}, weights, target="sm_90")
    assert "wgmma" in result.ptx
    assert TMA_LOAD.search(result.ptx)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_constant_filter_takes_the_layout_of_a_channels_last_image(target):
    inputs, weights = {"image": integers(2, 12, 12, 32)}, {"w": integers(48, 32, 3, 3)}
    nodes = [node("Transpose", "image", "x", perm=[0, 3, 1, 2]), node("Conv", "x w", "y")]
    model = make_model(nodes, inputs, ["y"], weights)
    result = check(model, inputs, tolerance=0, target=target, virtualize="all")
    assert "cp.async.ca" not in result.ptx
    assert ("wgmma" in result.ptx) == (target == "sm_90")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_tensor_maps_follow_symbolic_sizes(dtype, tmp_path):
    b = integers(72, 64, dtype=dtype)
    model = make_model([], {"a": integers(1, 1, 72, dtype=dtype)}, [], {"b": b})
    for dim, name in zip(model.graph.input[0].type.tensor_type.shape.dim, "nm", strict=False):
        dim.dim_param = name
    model.graph.node.append(node("MatMul", "a b", "y"))
    model.graph.output.add().name = "y"
    artifact, ptx = tmp_path / "model.vtc", tmp_path / "model.ptx"
    vtc("compile", save_model(model, tmp_path), "--target=sm_90", "-o", artifact, "--emit-ptx", ptx)
    assert TMA_LOAD.search(ptx.read_text())
    for shape in [(1, 1), (1, 2), (3, 50), (2, 0)]:
        a = integers(*shape, 72, dtype=dtype)
        options = ["--inputs", save_tensors([a], tmp_path), "--outputs", tmp_path]
        vtc("run", artifact, "--simulate", "--sanitize", *options)
        np.testing.assert_array_equal(load_tensors(tmp_path)[0], product(a, b))


@pytest.mark.parametrize("seed", sorted({*range(24 * ROUNDS), NOT_AFFINE}))
def test_random_views_around_a_product(seed):
    case = RandomProduct(random.Random(seed))
    model = make_model(case.nodes, case.inputs, case.outputs, case.weights)
    expected = reference(model, case.inputs)
    check(model, case.inputs, expected, tolerance=0, target="sm_90", virtualize="all")


@needs_ptxas
@pytest.mark.parametrize("dtype", [bfloat16, np.float32], ids=["bf16", "tf32"])
@pytest.mark.parametrize("first", ["Identity", "Gather", "Tanh"])
def test_large_products_are_neither_spilled_nor_serialised(dtype, first):
    inputs = {name: np.empty((4096, 4096), dtype) for name in ("x", "stored")}
    inputs["rows"] = np.empty(4096, np.int64)
    nodes = [
        node(first, "x rows" if first == "Gather" else "x", "a"),
        node("Transpose", "stored", "b"),
        node("MatMul", "a b", "p"),
        node("Gelu", "p", "y"),
    ]
    ptx = compile_model(make_model(nodes, inputs, ["y"]), target="sm_90", virtualize="all").ptx
    assert "wgmma.mma_async" in ptx
    assemble(ptx, "sm_90")
