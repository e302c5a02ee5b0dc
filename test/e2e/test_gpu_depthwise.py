"""Depthwise convolution in the simulator."""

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


def check_depthwise(nodes, inputs, weights, **options):
    def widen(tensors):
        return {n: x if x.dtype.kind == "i" else x.astype(np.float64) for n, x in tensors.items()}

    expected = reference(make_model(nodes, widen(inputs), ["y"], widen(weights)), widen(inputs))
    model = make_model(nodes, inputs, ["y"], weights)
    result = check(model, inputs, expected, target="sm_80", **options)
    assert result.kinds == ["convolution"]
    assert result.report["simulated"]["tensor_core_instructions"] == 0
    return result


@pytest.mark.parametrize(
    ("image", "window", "attributes", "dtype"),
    [
        ((2, 5, 28, 28), (3, 3), {"pads": [1] * 4}, np.float32),
        ((1, 3, 19, 150), (5, 5), {"pads": [2] * 4}, bfloat16),
        ((1, 3, 33, 31), (3, 3), {"pads": [0, 0, 1, 1], "strides": [2, 2]}, np.float16),
        ((1, 2, 20, 40), (3, 2), {"dilations": [2, 3], "strides": [1, 3]}, np.float32),
        ((1, 2, 14, 14), (9, 9), {"pads": [4] * 4}, np.float32),
        ((1, 3, 12, 9), (7, 1), {"pads": [3, 0, 3, 0]}, np.float32),
        ((1, 3, 6, 3), (3, 3), {}, np.float32),
        ((2, 3, 300), (4,), {"pads": [3, 0]}, bfloat16),
        ((3, 401, 7, 7), (3, 3), {"pads": [1] * 4}, np.float32),  # Several planes a block.
    ],
)
def test_shapes(image, window, attributes, dtype):
    conv = node("Conv", "x w b", "c", group=image[1], **attributes)
    weights = {"w": normal(image[1], 1, *window, dtype=dtype), "b": normal(image[1], dtype=dtype)}
    check_depthwise([conv, node("Relu", "c", "y")], {"x": normal(*image, dtype=dtype)}, weights)


def test_channel_multiplier():
    conv = node("Conv", "x w", "y", group=3, pads=[1] * 4)
    check_depthwise([conv], {"x": normal(1, 3, 10, 12)}, {"w": normal(6, 1, 3, 3)})


def test_image_through_concat_and_shuffle():
    nodes = [
        node("Concat", "a b", "both", axis=1),
        node("Reshape", "both split", "groups"),
        node("Transpose", "groups", "mixed", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "mixed merged", "x"),
        node("Conv", "x w", "y", group=6, pads=[1] * 4),
    ]
    weights = {
        "w": normal(6, 1, 3, 3),
        "split": np.array([2, 2, 3, 12, 16]),
        "merged": np.array([2, 6, 12, 16]),
    }
    inputs = {"a": normal(2, 4, 12, 16), "b": normal(2, 2, 12, 16)}
    check_depthwise(nodes, inputs, weights, virtualize="all")


def test_padding_that_is_not_zero():
    nodes = [node("Pad", "x pads fill", "padded"), node("Conv", "padded w", "y", group=2)]
    weights = {
        "w": normal(2, 1, 3, 3),
        "pads": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
        "fill": np.float32(3),
    }
    check_depthwise(nodes, {"x": normal(1, 2, 8, 8)}, weights, virtualize="all")


def test_large_image_is_read_about_once_in_wide_copies():
    x = normal(1, 136, 64, 64)  # Enough planes for patches of two rows.
    conv = node("Conv", "x w", "y", group=136, pads=[2] * 4)
    result = check_depthwise([conv], {"x": x}, {"w": normal(136, 1, 5, 5)})
    assert result.report["simulated"]["global_read_bytes"] <= 1.15 * x.nbytes
    assert "cp.async.cg" in result.ptx


def get_used_share(counters):
    return counters["global_used_bytes"] / (32 * counters["global_sectors"])


def test_narrow_planes_have_no_bank_conflicts():
    conv = node("Conv", "x w", "y", group=6, pads=[1] * 4)
    result = check_depthwise([conv], {"x": normal(1, 6, 28, 28)}, {"w": normal(6, 1, 3, 3)})
    assert result.report["simulated"]["shared_bank_conflicts"] == 0


def test_shuffled_planes_are_read_along_their_rows():
    nodes = [
        node("Concat", "a b", "both", axis=2),
        node("Reshape", "both merged", "x"),
        node("Conv", "x w", "y", group=64, pads=[1] * 4, strides=[2, 2]),
    ]
    weights = {"w": normal(64, 1, 3, 3), "merged": np.array([1, 64, 32, 32])}
    inputs = {"a": normal(1, 32, 1, 32, 32), "b": normal(1, 32, 1, 32, 32, seed=1)}
    result = check_depthwise(nodes, inputs, weights, virtualize="all")
    assert get_used_share(result.report["simulated"]) > 0.95


def make_channels_last(channels, **attributes):
    return [
        node("Transpose", "x", "planes", perm=[0, 3, 1, 2]),
        node("Conv", "planes w", "c", group=channels, **attributes),
        node("Transpose", "c", "y", perm=[0, 2, 3, 1]),
    ]


@pytest.mark.parametrize(
    ("image", "filters", "attributes", "dtype"),
    [
        ((2, 7, 7, 96), (96, 1, 3, 3), {"pads": [1] * 4}, np.float32),
        ((1, 9, 14, 64), (64, 1, 7, 7), {"pads": [3] * 4}, np.float32),
        ((1, 15, 13, 40), (40, 1, 5, 5), {"pads": [2, 1, 2, 2], "strides": [2, 2]}, bfloat16),
        ((1, 8, 11, 35), (70, 1, 2, 3), {"dilations": [2, 3]}, np.float16),
        ((1, 65, 67, 224), (224, 1, 3, 3), {"pads": [1] * 4}, np.float32),  # Two rows a patch.
    ],
)
def test_channels_last(image, filters, attributes, dtype):
    inputs, weights = {"x": normal(*image, dtype=dtype)}, {"w": normal(*filters, dtype=dtype)}
    result = check_depthwise(make_channels_last(image[3], **attributes), inputs, weights)
    if image[3] % 32 == 0:
        assert get_used_share(result.report["simulated"]) > 0.99
        assert result.report["simulated"]["shared_bank_conflicts"] == 0


@pytest.mark.parametrize(
    ("target", "size", "layouts"), [("sm_80", 7, 2), ("sm_80", 8, 0), ("cpu", 7, 2)]
)
def test_odd_planes_are_kept_with_channels_last(target, size, layouts):
    nodes = [
        node("Conv", "x widen", "wide"),
        node("Conv", "wide w", "mixed", group=256, pads=[1] * 4),
        node("Conv", "mixed narrow", "y"),
    ]
    weights = {
        "widen": normal(256, 16, 1, 1),
        "w": normal(256, 1, 3, 3),
        "narrow": normal(16, 256, 1, 1),
    }
    inputs = {"x": normal(1, 16, size, size)}
    report = check(make_model(nodes, inputs, ["y"], weights), inputs, target=target).report
    assert sum("laid out" in decision["reason"] for decision in report["decisions"]) == layouts


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_tall_patches_do_not_spill(target):
    conv = node("Conv", "x w", "y", group=384, pads=[3] * 4, strides=[2, 2])
    inputs = {"x": np.empty((16, 384, 64, 64), np.float32)}
    model = make_model([conv], inputs, ["y"], {"w": normal(384, 1, 7, 7)})
    assemble(compile_model(model, target=target).ptx, target)
