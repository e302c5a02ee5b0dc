"""The CPU's Winograd schedule for 3x3 convolutions."""

import re

import numpy as np
import pytest
from harness import bfloat16, check, make_model, node, normal, onnx_runtime, save_model, tool
from test_cpu_contractions import ints, verify
from test_symbolic import Artifact

SAME = {"pads": [1, 1, 1, 1]}


def find_shared_operands(model, folder):
    """For each kernel that takes the schedule, which operand its first stage transforms."""
    imported = tool("vtc-translate", "--import-onnx", save_model(model, folder)).stdout
    passes = ["--vtc-to-kernels", "--vtc-cpu-codegen=threads=2 vector-bits=256"]
    return re.findall(
        r"winograd: .*? (\w+) shared", tool("vtc-opt", *passes, input=imported).stdout
    )


def convolve(image, filters, constant=True, **attributes):
    inputs, weights = {"x": image}, {}
    (weights if constant else inputs)["w"] = filters
    return make_model([node("Conv", "x w", "y", **attributes)], inputs, ["y"], weights), inputs


@pytest.mark.parametrize("constant", [True, False], ids=["weight", "input"])
@pytest.mark.parametrize(
    ("image", "filters", "attributes", "shared"),
    [
        ((2, 37, 29, 45), (43, 37), {"pads": [2, 0, 1, 3]}, "nothing"),
        ((1, 24, 9, 403), (21, 24), {}, "nothing"),
        ((1, 40, 62, 61), (7, 40), SAME, "nothing"),
        ((1, 256, 7, 7), (256, 128), SAME | {"group": 2}, "nothing"),
        ((3, 37, 61, 90), (75, 37), {}, "filters"),
        ((2, 70, 64, 64), (134, 35), SAME | {"group": 2}, "filters"),
        ((1, 90, 17, 19), (400, 90), SAME, "image"),
        ((1, 410, 8, 7), (403, 410), SAME, "image"),
        ((1, 300, 10, 12), (310, 300), SAME, "image"),
        ((1, 131, 27, 33), (197, 131), {"pads": [0, 1, 1, 0]}, "image"),
    ],
)
def test_matches_the_direct_sums(tmp_path, image, filters, attributes, shared, constant):
    model, inputs = convolve(normal(*image), normal(*filters, 3, 3, seed=1), constant, **attributes)
    assert find_shared_operands(model, tmp_path) == [shared]
    check(model, inputs, onnx_runtime(model, inputs), tolerance=1e-5)


@pytest.mark.parametrize(
    ("filters", "attributes"),
    [
        ((32, 32, 3, 3), {"strides": [2, 2]}),
        ((32, 32, 3, 3), {"dilations": [1, 2]}),
        ((32, 32, 3, 5), {}),
        ((32, 1, 3, 3), {"group": 32}),
    ],
)
def test_other_windows_keep_the_direct_sums(tmp_path, filters, attributes):
    model, _ = convolve(normal(1, 32, 48, 48), normal(*filters), **attributes)
    assert find_shared_operands(model, tmp_path) == []


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_narrow_types(dtype):
    inputs = {"x": normal(1, 33, 22, 38, dtype=dtype)}
    weights = {"w": normal(40, 33, 3, 3, dtype=dtype, seed=1)}
    verify([node("Conv", "x w", "y", **SAME)], inputs, ["y"], weights)


@pytest.mark.parametrize(("channels", "size"), [(32, 42), (128, 14)])
@pytest.mark.parametrize("value", [np.nan, np.inf, 3e38])
def test_what_is_not_finite_stays_in_its_window(tmp_path, channels, size, value):
    image, filters = normal(1, channels, size, size), normal(channels, channels, 3, 3, scale=0.1)
    image[0, 3, 5, 6] = image[0, channels - 1, size - 1, size - 1] = value
    model, inputs = convolve(image, filters, **SAME)
    assert find_shared_operands(model, tmp_path)
    check(model, inputs, onnx_runtime(model, inputs))


def test_an_infinite_tap_stays_in_its_filter():
    filters = normal(32, 32, 3, 3)
    filters[9, 4, 0, 2] = np.inf
    model, inputs = convolve(normal(1, 32, 42, 42), filters)
    check(model, inputs, onnx_runtime(model, inputs))


@pytest.mark.parametrize(("tap", "precision"), [(1, "tf32"), (0.25, "exact")])
def test_sums_over_a_mask_stay_exact(tmp_path, tap, precision):
    mask = (normal(1, 32, 42, 42) > 2.5).astype(np.float32)
    model, inputs = convolve(mask, np.full((32, 32, 3, 3), tap, np.float32), False, **SAME)
    assert find_shared_operands(model, tmp_path)
    check(model, inputs, onnx_runtime(model, inputs), tolerance=0, precision=precision)


def test_a_blur_of_squares_has_a_root(tmp_path):
    """Also if it is one filter among ordinary ones, and beside one that is pruned."""
    image, filters = normal(1, 32, 40, 40) ** 2, normal(35, 32, 3, 3)
    image[..., 9:20, 9:20], filters[33], filters[2] = 0, 1 / 9, 0
    model, inputs = convolve(image, filters, **SAME)
    assert find_shared_operands(model, tmp_path)
    result = check(model, inputs, onnx_runtime(model, inputs))
    assert result.outputs[0][:, 33].min() == 0


def test_between_maps():
    """Reads a concat with a prologue; adds a residual; writes through a pixel shuffle."""
    nodes = [
        node("Concat", "x z", "c", axis=1),
        node("Relu", "c", "r"),
        node("Conv", "r w bias", "v", **SAME),
        node("Add", "v c", "s"),
        node("DepthToSpace", "s", "y", blocksize=2, mode="CRD"),
    ]
    inputs = {"x": normal(2, 13, 25, 38), "z": normal(2, 23, 25, 38, seed=1)}
    weights = {"w": normal(36, 36, 3, 3), "bias": normal(36)}
    assert "copy" not in verify(nodes, inputs, ["y"], weights, virtualize="all").kinds


@pytest.mark.parametrize("width", [21, 150])
def test_after_a_pixel_shuffle(width):
    """Even and odd pixels of a row come from two planes."""
    nodes = [node("DepthToSpace", "x", "s", blocksize=2), node("Concat", "s z", "c", axis=1)]
    nodes.append(node("Conv", "c w", "y", **SAME))
    inputs = {"x": normal(1, 64, 9, width), "z": normal(1, 20, 18, 2 * width, seed=1)}
    result = verify(nodes, inputs, ["y"], {"w": normal(32, 36, 3, 3)}, virtualize="all")
    assert result.kinds == ["convolution"]


def test_channels_last():
    nodes = [
        node("Pad", "x pads", "p"),
        node("Transpose", "p", "t", perm=[0, 3, 1, 2]),
        node("Conv", "t w", "v"),
        node("Transpose", "v", "y", perm=[0, 2, 3, 1]),
    ]
    weights = {"w": normal(35, 45, 3, 3), "pads": ints(0, 1, 1, 0, 0, 1, 1, 0)}
    result = verify(nodes, {"x": normal(2, 26, 31, 45)}, ["y"], weights, virtualize="all")
    assert result.kinds == ["convolution"]


@pytest.mark.parametrize("channels", [32, 200])
def test_symbolic_sizes(tmp_path, channels):
    nodes, weights = [node("Conv", "x w", "y", **SAME)], {"w": normal(channels, channels, 3, 3)}
    shapes = {"x": ["n", channels, "h", "w"]}
    artifact = Artifact(tmp_path, "cpu", nodes, shapes, ["y"], weights, ["--precision=tf32"])
    assert find_shared_operands(artifact.model, tmp_path)
    for n, h, w in [(1, 1, 1), (2, 7, 9), (1, 33, 150), (1, 70, 8)]:
        artifact.check(onnx_runtime, n=n, h=h, w=w)
