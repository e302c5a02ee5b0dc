"""Products that are computed in the kernel of their reader, in the simulator."""

import json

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
    reference,
)
from test_estimates import assert_traffic_is_estimated
from test_gpu_matmul import integers
from test_symbolic import Artifact

TYPES = [("sm_80", np.float32), ("sm_90", np.float16), ("sm_80", bfloat16), ("sm_90", np.float32)]


def check_in_f32(nodes, inputs, outputs, weights, **options):
    """Against a reference that does not round, since onnx.reference sums in the model's type."""

    def widen(arrays):
        return {
            name: x.astype(np.float32) if x.dtype in (np.float16, bfloat16) else x
            for name, x in arrays.items()
        }

    want = reference(make_model(nodes, widen(inputs), outputs, widen(weights)), widen(inputs))
    return check(make_model(nodes, inputs, outputs, weights), inputs, want, **options)


def assert_is_one_tiled_kernel(result, kind):
    assert result.kinds == [kind] and "mma.sync" in result.ptx
    assert_traffic_is_estimated(result.report)


def make_block(rows, depth, columns, dtype):
    """A projection with its bias and its residual, and then a norm."""
    nodes = [node("MatMul", "x w", "p"), node("Add", "p bias", "b"), node("Add", "b skip", "sum")]
    nodes += [node("LayerNormalization", "sum scale bias", "y")]
    inputs = {"x": normal(*rows, depth, dtype=dtype), "skip": normal(*rows, columns, dtype=dtype)}
    weights = {"w": normal(depth, columns, dtype=dtype, scale=depth**-0.5)}
    weights |= {"bias": normal(columns, dtype=dtype), "scale": normal(columns, dtype=dtype, seed=1)}
    return nodes, inputs, weights


@pytest.mark.parametrize(("target", "dtype"), TYPES)
def test_a_norm_follows_its_product_and_the_residual_is_stored_too(target, dtype):
    nodes, inputs, weights = make_block((2, 37), 40, 96, dtype)
    result = check_in_f32(nodes, inputs, ["y", "sum"], weights, target=target, flags=["--prove"])
    assert_is_one_tiled_kernel(result, "reduction")
    assert result.report["simulated"]["shared_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("rows", "columns", "precision"), [(33, 9, "tf32"), (128, 130, "tf32"), (1024, 512, "exact")]
)
def test_a_softmax_follows_its_product(rows, columns, precision):
    # A padded column would have the highest score.
    nodes = [node("Gemm", "x w bias", "p", transB=1), node("Softmax", "p", "y")]
    inputs = {"x": normal(rows, 8)}
    weights = {"w": normal(columns, 8, scale=0.2), "bias": normal(columns) - 20}
    result = check_in_f32(nodes, inputs, ["y"], weights, target="sm_80", precision=precision)
    assert result.kinds == ["reduction"] and "cp.async" in result.ptx


def test_rows_are_reduced_as_the_model_rounds_them():
    nodes = [node("MatMul", "x w", "p"), node("ReduceMax", "p last", "top")]
    nodes += [node("Sub", "p top", "y")]
    x, w = 13 * integers(48, 32, dtype=np.float32), 7 * integers(32, 24, dtype=np.float32)
    product = (x @ w).astype(bfloat16)
    assert (product != x @ w).any()
    top = product.max(axis=-1, keepdims=True)
    inputs, weights = {"x": x.astype(bfloat16)}, {"w": w.astype(bfloat16), "last": [-1]}
    model = make_model(nodes, inputs, ["y", "top"], weights)
    result = check(model, inputs, [product - top, top], tolerance=0, target="sm_80")
    assert result.kinds == ["reduction"]


def test_views_lie_before_between_and_after():
    nodes = [node("Gather", "table ids", "x"), node("MatMul", "x w", "p")]
    nodes += [node("Transpose", "p", "t", perm=[1, 0, 2]), node("Add", "t skip", "sum")]
    nodes += [node("Softmax", "sum", "s"), node("Concat", "s skip", "y", axis=-1)]
    inputs = {"ids": np.arange(35).reshape(5, 7) * 3 % 11, "skip": normal(7, 5, 32)}
    weights = {"table": normal(11, 16), "w": normal(16, 32, scale=0.2)}
    result = check_in_f32(nodes, inputs, ["y", "sum"], weights, target="sm_80")
    assert "matmul" not in result.kinds and "mma.sync" in result.ptx


def test_a_norm_follows_an_embedding_of_patches():
    nodes = [
        node("Conv", "x w", "p", strides=[4, 4]),
        node("Transpose", "p", "t", perm=[0, 2, 3, 1]),
    ]
    nodes += [node("LayerNormalization", "t scale", "y")]
    weights = {"w": normal(16, 3, 4, 4), "scale": normal(16)}
    result = check_in_f32(nodes, {"x": normal(2, 3, 20, 24)}, ["y"], weights, target="sm_80")
    assert result.kinds == ["reduction"] and "mma.sync" in result.ptx


def test_a_donated_residual_is_overwritten_safely():
    nodes, inputs, weights = make_block((40,), 32, 32, np.float32)
    nodes[2] = node("Add", "b x", "sum")
    del inputs["skip"]
    result = check_in_f32(nodes, inputs, ["y", "sum"], weights, target="sm_80", donate=["x=sum"])
    assert "matmul" not in result.kinds


@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(128, 768, 512), (64, 16, 520)], ids=["few-blocks", "long-rows"]
)
def test_a_norm_keeps_its_kernel(rows, depth, columns):
    nodes, inputs, weights = make_block((rows,), depth, columns, np.float32)
    model = make_model(nodes, inputs, ["y"], weights)
    assert compile_model(model, target="sm_80").kinds == ["matmul", "reduction"]


def make_separable(shape, columns, dtype, size=3, groups=1, **window):
    """The padding is zero, and not the activation of a bias."""
    channels = shape[1]
    window.setdefault("pads", [size // 2] * 4)
    nodes = [node("Conv", "x filter shift", "d", group=channels, **window)]
    nodes += [node("Sigmoid", "d", "a"), node("Conv", "a w bias", "y", group=groups)]
    weights = {"filter": normal(channels, 1, size, size, dtype=dtype, scale=1 / size)}
    weights |= {"shift": normal(channels, dtype=dtype), "bias": normal(columns, dtype=dtype)}
    weights["w"] = normal(columns, channels // groups, 1, 1, dtype=dtype, scale=0.2)
    return nodes, {"x": normal(*shape, dtype=dtype)}, weights


@pytest.mark.parametrize(("target", "dtype"), TYPES)
def test_a_pointwise_convolution_filters_its_own_image(target, dtype):
    nodes, inputs, weights = make_separable((2, 40, 6, 16), 24, dtype)
    result = check_in_f32(nodes, inputs, ["y"], weights, target=target, flags=["--prove"])
    assert_is_one_tiled_kernel(result, "convolution")
    assert result.report["simulated"]["shared_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((4, 70, 7, 7), np.float16, {}),
        ((1, 24, 9, 14), np.float32, {"strides": [2, 2], "pads": [0, 0, 1, 1]}),
        ((1, 48, 4, 8), np.float32, {"size": 5, "groups": 3}),
        ((1, 16, 6, 8), np.float32, {"dilations": [1, 2]}),
    ],
    ids=["odd-and-deep", "strided", "grouped", "dilated"],
)
def test_other_windows(shape, dtype, options):
    nodes, inputs, weights = make_separable(shape, 48, dtype, **options)
    result = check_in_f32(nodes, inputs, ["y"], weights, target="sm_80")
    assert result.kinds == ["convolution"] and "ldmatrix" in result.ptx


def test_a_filtered_image_is_rounded_as_the_model_says_and_may_be_shuffled():
    nodes = [node("Conv", "x filter", "d", group=16, pads=[1] * 4)]
    nodes += [node("Reshape", "d halves", "h"), node("Transpose", "h", "t", perm=[0, 2, 1, 3, 4])]
    nodes += [node("Reshape", "t whole", "s"), node("Conv", "s w", "y")]
    x, taps = 13 * integers(1, 16, 4, 8, dtype=np.float32), 7 * integers(16, 1, 3, 3)
    weights = {"filter": taps, "halves": [1, 2, 8, 4, 8], "whole": [1, 16, 4, 8]}
    (exact,) = reference(make_model(nodes[:-1], {"x": x}, ["s"], weights), [x])
    rounded = exact.astype(bfloat16).astype(np.float32)
    assert (rounded != exact).any()
    w = integers(8, 16, 1, 1)
    want = np.einsum("nchw,kc->nkhw", rounded, w[..., 0, 0]).astype(bfloat16)
    weights |= {"filter": taps.astype(bfloat16), "w": w.astype(bfloat16)}
    inputs = {"x": x.astype(bfloat16)}
    result = check(
        make_model(nodes, inputs, ["y"], weights), inputs, want, tolerance=0, target="sm_80"
    )
    assert result.kinds == ["convolution"]


@pytest.mark.parametrize("reader", [node("Neg", "a", "z"), node("Add", "a y", "z")])
def test_a_filtered_image_that_is_needed_again_is_stored(reader):
    nodes, inputs, weights = make_separable((1, 16, 4, 8), 16, np.float32)
    result = check_in_f32([*nodes, reader], inputs, ["y", "z"], weights, target="sm_80")
    assert result.kinds == ["convolution"] * 2


@pytest.mark.parametrize("options", [{"precision": "exact"}, {"flags": ["--shared-memory=1024"]}])
def test_both_without_tensor_cores_and_without_room_for_a_tile(options):
    nodes, inputs, weights = make_separable((1, 16, 4, 8), 16, np.float32)
    nodes += [node("MatMul", "rows matrix", "p"), node("Softmax", "p", "z")]
    inputs["rows"], weights["matrix"] = normal(16, 16), normal(16, 32)
    result = check_in_f32(nodes, inputs, ["y", "z"], weights, target="sm_80", **options)
    assert result.kinds == ["convolution", "reduction"]


def test_both_serve_all_batches_in_one_chain(tmp_path):
    nodes, _, weights = make_separable((1, 16, 4, 8), 16, np.float32)
    nodes += [node("MatMul", "y matrix", "p"), node("Softmax", "p", "z")]
    weights["matrix"] = normal(8, 32, scale=0.2)
    shapes, flags = {"x": ("batch", 16, 4, 8)}, ["--fusion=persistent", "--max-dim=batch=8"]
    artifact = Artifact(tmp_path, "sm_80", nodes, shapes, ["z"], weights, flags)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (len(report["kernels"]), report["launches"]) == (2, 1)
    for batch in (0, 1, 3):
        artifact.check(batch=batch)


@needs_ptxas
@pytest.mark.parametrize(("target", "dtype"), TYPES[:2])
def test_large_tiles_do_not_spill(target, dtype):
    for nodes, inputs, weights in (
        make_block((16384,), 128, 256, dtype),
        make_separable((8, 32, 112, 112), 64, dtype),
    ):
        result = compile_model(make_model(nodes, inputs, ["y"], weights), target=target)
        assert len(result.kinds) == 1
        assemble(result.ptx, target)
