"""ConvTranspose, which is imported phase by phase, against ONNX Runtime.

`VTC_TEST_ROUNDS=N` tries N batches of random windows.
"""

import os
from random import Random

import numpy as np
import pytest
from harness import check, make_model, node, normal, onnx_runtime
from test_symbolic import Artifact

ROUNDS = range(int(os.environ.get("VTC_TEST_ROUNDS", "1")))
on_all_targets = pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90"])


def choose_window(random, rank):
    taps = [random.randint(1, 5) for _ in range(rank)]
    strides = [random.choice([1, 2, 2, 2, 3, 4]) for _ in taps]
    return taps, {
        "strides": strides,
        "dilations": [random.choice([1, 1, 1, 1, 2]) for _ in taps],
        "pads": [random.randint(0, count) for count in taps * 2],
        "output_padding": [random.randrange(stride) for stride in strides],
    }


@on_all_targets
@pytest.mark.parametrize("seed", ROUNDS)
def test_random_windows(target, seed):
    random = Random(f"{target} {seed}")
    nodes, inputs, weights = [], {}, {}
    for i in range(8):
        rank, group = random.choice([1, 2, 2, 2, 3]), random.choice([1, 1, 2, 3])
        taps, window = choose_window(random, rank)
        c, f = (random.choice([1, 2, 5, 16] if rank < 3 else [1, 2]) for _ in "cf")
        space = [count + random.randint(2, 18 // rank) for count in taps]
        inputs[f"x{i}"] = normal(random.randint(1, 2), c * group, *space, seed=i)
        weights |= {f"w{i}": normal(c * group, f, *taps, seed=i), f"b{i}": normal(f * group)}
        operands = f"x{i} w{i}" + random.choice(["", f" b{i}"])
        nodes.append(node("ConvTranspose", operands, f"y{i}", group=group, **window))
    model = make_model(nodes, inputs, [each.output[0] for each in nodes], weights)
    mode = random.choice(["auto", "all", "off"])
    check(model, inputs, onnx_runtime(model, inputs), target=target, virtualize=mode)


@pytest.mark.parametrize("taps", [3, 4, 5, 6])
def test_an_infinite_pixel_reaches_only_its_window(taps):
    inputs = {"x": normal(1, 32, 16, 16)}
    inputs["x"][0, 1, 7, 9] = np.inf
    nodes = [node("ConvTranspose", "x w", "y", strides=[2, 2], pads=[1] * 4)]
    model = make_model(nodes, inputs, ["y"], {"w": normal(32, 16, taps, taps)})
    (result,) = check(model, inputs, onnx_runtime(model, inputs)).outputs
    assert np.isinf(result).sum() == 16 * taps * taps


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
@pytest.mark.parametrize(("taps", "extra"), [(3, 1), (4, 0), (5, 0)])
def test_symbolic_sizes(target, taps, extra, tmp_path):
    window = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [extra] * 2}
    nodes = [node("ConvTranspose", "x w b", "y", **window)]
    weights = {"w": normal(4, 3, taps, taps), "b": normal(3)}
    artifact = Artifact(tmp_path, target, nodes, {"x": ["n", 4, "h", "w_"]}, ["y"], weights)
    for n, h, w in (1, 1, 1), (2, 3, 20), (1, 9, 2):
        artifact.check(onnx_runtime, n=n, h=h, w_=w)


def test_more_kinds_of_phases_than_a_map_has_pieces():
    inputs = {"x": normal(1, 1, *[2] * 6)}
    nodes = [node("ConvTranspose", "x w", "y", strides=[2] * 6)]
    model = make_model(nodes, inputs, ["y"], {"w": normal(1, 1, *[3] * 6)})
    check(model, inputs, onnx_runtime(model, inputs))
