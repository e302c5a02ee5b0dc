"""Seeded convolutions of every kind, between random views, against ONNX Runtime.

They have enough channels and pixels for the CPU's special schedules, which the tensors of
`random_graphs` do not. `VTC_TEST_ROUNDS=N` tries N batches.
"""

import os
from random import Random

import numpy as np
import pytest
from harness import HAS_AVX2, check, ints, make_model, node, normal, onnx_runtime
from test_symbolic import Artifact

ROUNDS = range(int(os.environ.get("VTC_TEST_ROUNDS", "2")))


class Convolutions:
    """Independent convolutions. `shapes` may hold the symbols n, h and w."""

    def __init__(self, seed, count, symbols=""):
        self.random = Random(seed)
        self.nodes, self.shapes, self.weights = [], {}, {}
        self.outputs = [self.convolve(symbols) for _ in range(count)]

    def add(self, operator, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, " ".join(inputs), name, **attributes))
        return name

    def weight(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def image(self, n, c, h, w):
        name, is_last = f"x{len(self.shapes)}", self.random.random() < 0.25
        self.shapes[name] = [n, h, w, c] if is_last else [n, c, h, w]
        return self.add("Transpose", name, perm=[0, 3, 1, 2]) if is_last else name

    def convolve(self, symbols):
        choice, randint = self.random.choice, self.random.randint
        kind = choice(["dense", "dense", "pointwise", "depthwise", "any"])
        c, f = (choice([8, 16, 32, 64, 128, randint(5, 150)]) for _ in "cf")
        group = c if kind == "depthwise" else choice([1, 1, 1, 2])
        c, f = (c, c) if kind == "depthwise" else (c * group, f * group)
        taps, strides, dilations = [3 if kind == "dense" else 1] * 2, [1, 1], [1, 1]
        if kind != "dense":
            strides = choice([[1, 1], [1, 1], [2, 2], [randint(1, 3), randint(1, 3)]])
        if kind in ("depthwise", "any"):
            taps = choice([[3, 3], [5, 5], [randint(1, 4), randint(1, 4)]])
            dilations = choice([[1, 1], [1, 1], [randint(1, 2), randint(1, 2)]])
        sizes = [choice([1, 1, 2]), *(choice([9, 14, 16, 20, 28, randint(9, 70)]) for _ in "hw")]
        n, h, w = (s if s in symbols else size for s, size in zip("nhw", sizes, strict=True))

        if kind != "depthwise" and self.random.random() < 0.25:
            x = self.add("Concat", self.image(n, 3, h, w), self.image(n, c - 3, h, w), axis=1)
        else:
            x = self.image(n, c, h, w)
        x = choice([lambda: x, lambda: self.add("Abs", x)])()
        top, left, bottom, right = choice(
            [[t // 2 for t in taps * 2], [randint(0, 2) for _ in "tlbr"]]
        )
        inputs = [x, self.weight(ints(0, 0, top, left, 0, 0, bottom, right))]
        inputs.append(self.weight(np.array(choice([0, 0, 0, 1.5]), np.float32)))
        x = self.add("Pad", *inputs, mode=choice(["constant"] * 4 + ["reflect", "edge"]))

        filters = normal(f, c // group, *taps, seed=len(self.nodes))
        inputs = [x, self.weight(filters), self.weight(normal(f))]
        y = self.add("Conv", *inputs, group=group, strides=strides, dilations=dilations)
        y = choice([lambda: y, lambda: self.add("Mul", y, self.add("Sigmoid", y))])()
        return choice([lambda: y] * 3 + [lambda: self.add("Transpose", y, perm=[0, 2, 3, 1])])()

    def choose_flags(self, seed):
        processor = "x86-64-v3" if seed % 2 and HAS_AVX2 else "host"
        return ["--cpu", processor, f"--threads={self.random.choice([1, 2, 3, 8])}"]


@pytest.mark.parametrize("seed", ROUNDS)
def test_static_sizes(seed):
    case = Convolutions(seed, 12)
    inputs = {name: normal(*shape, seed=i) for i, (name, shape) in enumerate(case.shapes.items())}
    model = make_model(case.nodes, inputs, case.outputs, case.weights)
    mode = case.random.choice(["auto", "all"])
    check(
        model, inputs, onnx_runtime(model, inputs), virtualize=mode, flags=case.choose_flags(seed)
    )


@pytest.mark.parametrize("seed", ROUNDS)
def test_symbolic_sizes(tmp_path, seed):
    case = Convolutions(~seed, 5, ["nhw", "n", "h", "w"][seed % 4])
    flags = ["--precision=tf32", *case.choose_flags(seed // 4)]
    artifact = Artifact(tmp_path, "cpu", case.nodes, case.shapes, case.outputs, case.weights, flags)
    for n, h, w in [(1, 9, 9), (2, 37, 18), (3, 11, 75)]:
        artifact.check(onnx_runtime, n=n, h=h, w=w)


def build_blocks(random, channels):
    """Residual blocks of convolutions, from `x0` to the returned name."""
    nodes, weights = [], {}
    for i in range(4):
        wide, taps = random.choice([32, 72, 96, 130]), random.choice([3, 3, 5])
        group = random.choice([1, wide, wide])
        shapes = (wide, channels, 1, 1), (wide, wide // group, taps, taps), (channels, wide, 1, 1)
        for name, shape in zip("uvw", shapes, strict=True):
            weights[f"{name}{i}"] = normal(*shape, seed=i, scale=np.prod(shape[1:]) ** -0.5)
        nodes += [
            node("Conv", f"x{i} u{i}", f"a{i}"),
            node("Relu", f"a{i}", f"b{i}"),
            node("Conv", f"b{i} v{i}", f"c{i}", group=group, pads=[taps // 2] * 4),
            node("Conv", f"c{i} w{i}", f"d{i}"),
            node("Add", f"d{i} x{i}", f"x{i + 1}"),
        ]
    return nodes, weights, nodes[-1].output[0]


@pytest.mark.parametrize("seed", ROUNDS)
def test_small_images_between_layers(seed):
    random = Random(seed)
    channels = random.choice([24, 64, 83])
    nodes, weights, output = build_blocks(random, channels)
    inputs = {"x0": normal(random.randint(1, 2), channels, *random.choices([5, 7, 10, 14], k=2))}
    model = make_model(nodes, inputs, [output], weights)
    report = check(model, inputs, onnx_runtime(model, inputs), flags=["--prove"]).report
    assert any("laid out" in decision["reason"] for decision in report["decisions"])
