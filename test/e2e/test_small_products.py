"""What the kernel of a product of a few rows takes in on a GPU, in the simulator."""

import numpy as np
import pytest
from harness import (
    assemble,
    bfloat16,
    check,
    compile_model,
    make_model,
    needs_ptxas,
    node,
    normal,
    run,
    save_model,
    vtc,
)
from onnx import TensorProto
from test_estimates import assert_traffic_is_estimated, count_requested_bytes
from test_gpu_matmul import integers

HEADS, CACHED = 3, 5


def rms_norm(x, y, dtype=np.float32):
    to = TensorProto.BFLOAT16 if dtype == bfloat16 else TensorProto.FLOAT
    return [
        node("Cast", x, f"{y}_wide", to=TensorProto.FLOAT),
        node("Mul", f"{y}_wide {y}_wide", f"{y}_squares"),
        node("ReduceMean", f"{y}_squares last", f"{y}_mean"),
        node("Sqrt", f"{y}_mean", f"{y}_root"),
        node("Div", f"{y}_wide {y}_root", f"{y}_scaled"),
        node("Cast", f"{y}_scaled", y, to=to),
    ]


def rotate(x, y):
    return [
        node("Reshape", f"{x} heads", f"{x}_heads"),
        node("Split", f"{x}_heads", f"{x}_low {x}_high", axis=-1, num_outputs=2),
        node("Neg", f"{x}_high", f"{x}_minus"),
        node("Concat", f"{x}_minus {x}_low", f"{x}_turned", axis=-1),
        node("Mul", f"{x}_heads cos", f"{x}_cos"),
        node("Mul", f"{x}_turned sin", f"{x}_sin"),
        node("Add", f"{x}_cos {x}_sin", y),
    ]


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 256, 64), (3, 133, 200), (4, 40, 200)])
def test_a_layer_norm_needs_no_launch(rows, depth, columns):
    nodes = [node("LayerNormalization", "x scale bias", "n"), node("MatMul", "n w", "y")]
    inputs = {"x": normal(rows, depth) * np.arange(1, rows + 1, dtype=np.float32)[:, None] + 3}
    weights = {"scale": normal(depth), "bias": normal(depth, seed=1), "w": normal(depth, columns)}
    result = check(make_model(nodes, inputs, ["y"], weights), inputs, target="sm_80")
    assert result.kinds == ["matmul"]


def test_a_norm_is_rounded_as_the_model_says():
    # The mean of the squares is exact, and the matrix only picks elements.
    inputs = {"x": integers(1, 512, dtype=bfloat16)}
    weights = {"last": np.array([-1]), "w": (3 * np.eye(512, 64)).astype(bfloat16)}
    nodes = [*rms_norm("x", "n", bfloat16), node("MatMul", "n w", "y")]
    wide = inputs["x"].astype(np.float32)
    normed = (wide / np.sqrt((wide * wide).mean())).astype(bfloat16)
    want = (3 * normed[:, :64].astype(np.float32)).astype(bfloat16)
    model = make_model(nodes, inputs, ["y"], weights)
    assert check(model, inputs, want, tolerance=0, target="sm_80").kinds == ["matmul"]


def test_an_epilogue_reads_an_inlined_norm():
    nodes = [*rms_norm("x", "n"), node("MatMul", "n w", "p"), node("Add", "n p", "y")]
    inputs, weights = {"x": normal(2, 320)}, {"last": np.array([-1]), "w": normal(320, 320)}
    result = check(make_model(nodes, inputs, ["y"], weights), inputs, target="sm_80")
    assert result.kinds == ["matmul"]


@pytest.mark.parametrize(
    ("rows", "outputs", "target"),
    [(5, ["y"], "sm_80"), (1, ["y", "n"], "sm_80"), (1, ["y"], "cpu")],
    ids=["many-rows", "returned", "cpu"],
)
def test_a_norm_keeps_its_launch(rows, outputs, target):
    nodes = [*rms_norm("x", "n"), node("MatMul", "n w", "y")]
    inputs, weights = {"x": normal(rows, 64)}, {"last": np.array([-1]), "w": normal(64, 32)}
    result = check(make_model(nodes, inputs, outputs, weights), inputs, target=target)
    assert result.kinds == ["reduction", "matmul"]


def make_projections(rows, depth, size, dtype, transposed=False):
    """Q, K and V from one input. Q and K are rotated, and K and V go to caches."""
    nodes, weights = [], {}
    for seed, name in enumerate("qkv"):
        matrix = integers(depth, HEADS * size, dtype=dtype, seed=seed)
        weights[f"w{name}"] = np.ascontiguousarray(matrix.T) if transposed else matrix
        nodes.append(node("Gemm", f"x w{name}", name, transB=transposed))
    nodes += [
        *rotate("q", "queries"),
        *rotate("k", "keys"),
        node("Reshape", "v heads", "values"),
        node("Concat", "sequence position", "places", axis=1),
        node("ScatterND", "k_cache places keys", "k_out"),
        node("ScatterND", "v_cache places values", "v_out"),
    ]
    weights["sequence"] = np.arange(rows)[:, None]
    weights["heads"] = np.array([rows, HEADS, size])
    inputs = {
        "x": integers(rows, depth, dtype=dtype),
        "cos": integers(rows, 1, size, dtype=dtype),
        "sin": integers(rows, 1, size, dtype=dtype, seed=1),
        "position": (np.arange(rows)[:, None] * 2 + 1) % CACHED,
        "k_cache": integers(rows, CACHED, HEADS, size, dtype=dtype),
        "v_cache": integers(rows, CACHED, HEADS, size, dtype=dtype, seed=1),
    }
    return make_model(nodes, inputs, ["queries", "k_out", "v_out"], weights), inputs


CACHES = ["k_cache=k_out", "v_cache=v_out"]


@pytest.mark.parametrize(
    ("rows", "depth", "size", "dtype", "transposed"),
    [
        (1, 64, 32, np.float32, False),
        (1, 700, 256, np.float16, False),
        (2, 600, 96, np.float32, False),
        (4, 64, 128, np.float16, True),
    ],
    ids=["within-a-tile", "split-k-and-two-tiles", "odd-span", "along-k"],
)
def test_projections_rotary_and_cache_append_are_one_launch(rows, depth, size, dtype, transposed):
    model, inputs = make_projections(rows, depth, size, dtype, transposed)
    result = check(model, inputs, tolerance=0, target="sm_80", donate=CACHES, flags=["--prove"])
    assert result.kinds == ["matmul"]
    evidence = {decision["evidence"] for decision in result.report["decisions"]}
    assert evidence == {"proved", "guarded"}


@pytest.mark.parametrize("virtualize", ["off", "all"])
def test_projections_in_the_other_modes(virtualize):
    model, inputs = make_projections(1, 64, 32, np.float32)
    check(model, inputs, tolerance=0, target="sm_90", donate=CACHES, virtualize=virtualize)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_rotary_operator(interleaved):
    nodes = [
        node("MatMul", "x w", "q"),
        node("RotaryEmbedding", "q cos sin at", "y", num_heads=5, interleaved=interleaved),
    ]
    inputs = {"x": integers(1, 2, 48), "at": np.array([[6, 1]])}
    weights = {"w": integers(48, 320), "cos": integers(9, 32), "sin": integers(9, 32, seed=1)}
    model = make_model(nodes, inputs, ["y"], weights, opset=23)
    assert check(model, inputs, tolerance=0, target="sm_80").kinds == ["matmul"]


@pytest.mark.parametrize(("axis", "shift"), [(1, 300), (0, 1)], ids=["columns", "rows"])
def test_sums_of_other_spans_need_another_launch(axis, shift):
    nodes = [
        node("MatMul", "x w", "p"),
        node("Split", "p sizes", "first rest", axis=axis),
        node("Concat", "rest first", "rolled", axis=axis),
        node("Sub", "p rolled", "y"),
    ]
    inputs = {"x": integers(2, 32)}
    weights = {"w": integers(32, 1024), "sizes": np.array([shift, (2, 1024)[axis] - shift])}
    result = check(make_model(nodes, inputs, ["y"], weights), inputs, tolerance=0, target="sm_80")
    assert result.kinds == ["matmul", "elementwise"]


def make_gated_layer(width, hidden, dtype):
    nodes = [
        *rms_norm("x", "n", dtype),
        node("MatMul", "n w_gate", "gate"),
        node("MatMul", "n w_up", "up"),
        node("Sigmoid", "gate", "open"),
        node("Mul", "gate open", "silu"),
        node("Mul", "silu up", "gated"),
        node("MatMul", "gated w_down", "down"),
        node("Add", "x down", "y"),
    ]
    weights = {
        "last": np.array([-1]),
        "w_gate": normal(width, hidden, dtype=dtype, scale=0.03),
        "w_up": normal(width, hidden, dtype=dtype, scale=0.03, seed=1),
        "w_down": normal(hidden, width, dtype=dtype, scale=0.03),
    }
    inputs = {"x": normal(1, width, dtype=dtype)}
    return make_model(nodes, inputs, ["y"], weights), inputs


def test_a_gated_layer_is_two_launches():
    model, inputs = make_gated_layer(256, 384, np.float32)
    result = check(model, inputs, target="sm_80")
    assert result.kinds == ["matmul", "matmul"]
    assert_traffic_is_estimated(result.report)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype", "transposed"),
    [
        (1, 600, 2100, np.float16, False),
        (3, 200, 700, np.float32, False),
        (2, 1000, 300, np.float32, True),
    ],
)
def test_computed_rows_get_wider_tiles_and_request_no_more(rows, depth, columns, dtype, transposed):
    nodes = [
        node("Mul", "a b", "c"),
        node("Add", "c d", "x"),
        node("Gemm", "x w", "y", transB=transposed),
    ]
    inputs = {name: integers(rows, depth, dtype=dtype, seed=ord(name)) for name in "abd"}
    matrix = integers(*((columns, depth) if transposed else (depth, columns)), dtype=dtype)
    model = make_model(nodes, inputs, ["y"], {"w": matrix})
    basic = run(model, inputs, target="sm_80", flags=["--fusion=basic"])
    fused = check(model, inputs, basic.outputs, tolerance=0, target="sm_80")
    assert fused.kinds == ["matmul"]
    assert count_requested_bytes(fused.report) <= count_requested_bytes(basic.report)
    assert fused.report["simulated"]["shared_bank_conflicts"] == 0


def test_blocks_agree_on_an_inlined_sum():
    # Equal columns give equal results only if all blocks have the same norm.
    nodes = [*rms_norm("x", "n"), node("MatMul", "n w", "y")]
    inputs = {"x": normal(1, 1000)}
    weights = {"last": np.array([-1]), "w": np.tile(normal(1000, 1), 256)}
    (y,) = run(make_model(nodes, inputs, ["y"], weights), inputs, target="sm_80").outputs
    assert len(np.unique(y)) == 1


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_fused_kernels_do_not_spill(target):
    model, _ = make_gated_layer(8192, 128, bfloat16)
    assemble(compile_model(model, target=target).ptx, target)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_a_reduction_may_scale_the_matrix(target):
    nodes = [node("ReduceMax", "s", "m"), node("Mul", "w m", "n"), node("MatMul", "x n", "y")]
    inputs = {"x": normal(1, 256), "s": normal(8)}
    check(make_model(nodes, inputs, ["y"], {"w": normal(256, 512)}), inputs, target=target)


def test_a_norm_does_not_read_a_cache_after_its_update():
    nodes = [node("Gather", "cache old", "x"), *rms_norm("x", "n"), node("MatMul", "n w", "y")]
    nodes += [node("ScatterND", "cache new row", "updated")]
    inputs = {"cache": normal(4000, 64), "row": normal(1, 64)}
    inputs |= {"old": np.array([1]), "new": np.array([[1]])}
    model = make_model(nodes, inputs, ["updated", "y"], {"last": [-1], "w": normal(64, 64)})
    result = check(model, inputs, target="sm_80", donate=["cache=updated"])
    assert result.report["simulated"]["global_write_bytes"] < inputs["cache"].nbytes / 10


def test_too_little_shared_memory_names_the_way_out(tmp_path):
    nodes = [*rms_norm("x", "n"), node("MatMul", "n w", "y")]
    model = make_model(nodes, {"x": normal(4, 64)}, ["y"], {"last": [-1], "w": normal(64, 128)})
    command = ["compile", save_model(model, tmp_path), "--target=sm_80", "--shared-memory=2048"]
    command += ["-o", tmp_path / "model.vtc"]
    assert "or use --fusion basic" in vtc(*command, status=1).stderr
    vtc(*command, "--fusion=basic")
