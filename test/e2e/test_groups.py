"""The choice among vertical fusions: as cheap as any, and right."""

import sys

import numpy as np
import pytest
from harness import ROOT, check, make_model, node, normal
from test_estimates import plan

sys.path.append(str(ROOT / "benchmarks"))
from groups import compare, make_module


def test_the_default_costs_the_same_as_exhaustive_search():
    ratios = compare([make_module(seed) for seed in range(21)], "sm_80")
    np.testing.assert_allclose(ratios["default"], 1, rtol=1e-6)
    assert min(ratios["greedy"]) > 1 - 1e-6 and max(ratios["greedy"]) > 1.01


def list_groups(report):
    return ["".join(kernel["nodes"]) for kernel in report["kernels"]]


@pytest.mark.parametrize(("side", "groups"), [(28, ["ab", "c"]), (112, ["a", "bc"])])
def test_a_depthwise_convolution_joins_the_better_neighbour(side, groups, tmp_path):
    nodes = [node("Conv", "x u", "a"), node("Conv", "a v", "b", group=32, pads=[1] * 4)]
    nodes += [node("Conv", "b w", "c")]
    weights = {"u": normal(32, 32, 1, 1), "v": normal(32, 1, 3, 3), "w": normal(32, 32, 1, 1)}
    model = make_model(nodes, {"x": normal(1, 32, side, side)}, ["c"], weights)
    report = plan(model, tmp_path, "sm_80")
    assert list_groups(report) == groups
    assert report["kernels"][0]["end"].endswith("fusing with another neighbour saves more")


@pytest.mark.parametrize(
    ("widths", "kinds"),
    [((128, 32), ["attention", "matmul"]), ((32, 128), ["matmul", "attention"])],
)
def test_of_three_matmuls_those_around_the_wider_layer_are_nested(widths, kinds, tmp_path):
    nodes = [node("MatMul", "x u", "a"), node("Relu", "a", "b"), node("MatMul", "b v", "c")]
    nodes += [node("Relu", "c", "d"), node("MatMul", "d w", "e")]
    weights = {"u": normal(32, widths[0]), "v": normal(*widths), "w": normal(widths[1], 32)}
    report = plan(make_model(nodes, {"x": normal(16384, 32)}, ["e"], weights), tmp_path, "sm_80")
    assert [kernel["kind"] for kernel in report["kernels"]] == kinds


def test_nesting_competes_with_a_softmax(tmp_path):
    nodes = [node("MatMul", "x u", "a"), node("Relu", "a", "b"), node("MatMul", "b v", "c")]
    nodes += [node("Softmax", "c", "d")]
    weights = {"u": normal(32, 256), "v": normal(256, 32)}
    model = make_model(nodes, {"x": normal(16384, 32)}, ["d"], weights)
    nested, softmax = plan(model, tmp_path, "sm_80")["kernels"]
    assert (nested["kind"], softmax["nodes"]) == ("attention", ["d"])
    assert nested["end"].endswith("fusing with another neighbour saves more")


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
def test_an_epilogue_of_a_stored_tensor_becomes_a_prologue(target):
    """As in a network whose residual is taken before the activation."""
    nodes = [node("Conv", "x u", "a"), node("Sigmoid", "a", "b")]
    nodes += [node("Conv", "b v", "c", group=16, pads=[1] * 4), node("GlobalMaxPool", "b", "d")]
    x = normal(1, 8, 12, 12)
    weights = {"u": normal(16, 8, 1, 1, scale=0.3), "v": normal(16, 1, 3, 3, scale=0.3)}
    model = make_model(nodes, {"x": x}, ["a", "c", "d"], weights)
    assert list_groups(check(model, [x], target=target, flags=["--prove"]).report) == [
        "a",
        "bc",
        "bd",
    ]
    basic = check(model, [x], target=target, flags=["--fusion=basic"])
    assert list_groups(basic.report) == ["ab", "c", "d"]
