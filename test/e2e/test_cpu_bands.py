"""Kernels that the CPU joins and runs a band at a time, against ONNX Runtime.

`VTC_TEST_ROUNDS=N` tries N batches of random chains.
"""

import os
from random import Random

import numpy as np
import pytest
from harness import check, ints, make_model, node, normal, onnx_runtime, run

ROUNDS = range(int(os.environ.get("VTC_TEST_ROUNDS", "2")))
# A named processor has the same caches on every host.
FLAGS = ["--cpu=x86-64", "--threads=2"] if os.uname().machine == "x86_64" else ["--cpu=aarch64"]


class Chains:
    def __init__(self, seed=0):
        self.random = Random(seed)
        self.nodes, self.inputs, self.weights = [], {}, {}

    def add(self, operator, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(node(operator, " ".join(inputs), name, **attributes))
        return name

    def input(self, *shape):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = normal(*shape, seed=len(self.inputs))
        return name

    def constant(self, value):
        self.weights[name := f"w{len(self.weights)}"] = value
        return name

    def weight(self, *shape):
        return self.constant(normal(*shape, seed=len(self.weights)) / 4)

    def convolve(self, x, c, f, taps=1, group=1, stride=1, dilation=1):
        return self.add(
            "Conv",
            x,
            self.weight(f, c // group, taps, taps),
            self.weight(f),
            group=group,
            strides=[stride] * 2,
            dilations=[dilation] * 2,
            pads=[taps // 2 * dilation] * 4,
        )

    def flip(self, x, axis):
        bounds = (-1, -(2**31), axis, -1)
        return self.add("Slice", x, *(self.constant(ints(each)) for each in bounds))

    def disturb(self, x, shape):
        """Keeps the shape. Along some axes, each of these rules bands out."""
        axis = self.random.randrange(len(shape))
        line = [extent if dim == axis else 1 for dim, extent in enumerate(shape)]
        order = np.array(self.random.sample(range(shape[axis]), shape[axis]))

        def shift():
            longer = self.add(
                "Concat", self.input(*shape[:axis], 2, *shape[axis + 1 :]), x, axis=axis
            )
            return self.add("Slice", longer, *(self.constant(ints(i)) for i in (0, -2, axis)))

        steps = [
            lambda: x,
            lambda: self.add("Relu", x),
            lambda: self.add("Add", x, self.input(*shape)),
            lambda: self.add("Mul", x, self.weight(*line)),
            lambda: self.add("Add", x, self.flip(self.input(*shape), axis)),
        ]
        if self.random.random() < 0.3:
            steps = [
                lambda: self.flip(x, axis),
                lambda: self.add("Add", x, self.flip(x, axis)),
                lambda: self.add("Gather", x, self.constant(order), axis=axis),
                lambda: self.add("Softmax", x, axis=axis),
                shift,
            ]
        return self.random.choice(steps)()

    def add_convolutions(self):
        choice = self.random.choice
        n, c = choice([1, 1, 1, 4]), choice([12, 24, 40])
        h, w, stride = choice([40, 48, 54]), choice([36, 45, 64]), choice([1, 1, 2])
        x = self.input(n, c, h * stride, w * stride)
        x = self.convolve(x, c, c, choice([3, 3, 5]), choice([c, c, c, 1]), stride, choice([1, 2]))
        for _ in range(choice([1, 1, 2])):
            x, f = self.disturb(x, [n, c, h, w]), choice([8, 20, 48])
            x, c = self.convolve(x, c, f, choice([1, 1, 1, 3]), choice([1, 1, 2])), f
        return self.disturb(x, [n, c, h, w])

    def add_matmuls(self):
        choice = self.random.choice
        rows, k = choice([[3072], [4, 800], [1, 3300]]), choice([16, 33])
        x = self.input(*rows, k)
        for f in [choice([96, 130]) for _ in range(choice([1, 2]))] + [choice([7, 96])]:
            x, k = self.disturb(self.add("MatMul", x, self.weight(k, f)), [*rows, f]), f
        return choice([lambda: x, lambda: self.add("LayerNormalization", x, self.weight(k))])()

    def count_kernels(self, outputs, **options):
        """Under `global` and under `basic`."""
        model = make_model(self.nodes, self.inputs, outputs, self.weights)
        expected = onnx_runtime(model, self.inputs)
        return [
            len(check(model, self.inputs, expected, flags=[*FLAGS, flag], **options).kinds)
            for flag in ("--fusion=global", "--fusion=basic")
        ]


@pytest.mark.parametrize("stride", [1, 2])
def test_a_depthwise_convolution_joins_the_pointwise_one(stride):
    case = Chains()
    x = case.convolve(case.input(1, 24, 48 * stride, 45), 24, 24, 5, group=24, stride=stride)
    assert case.count_kernels([case.convolve(case.add("Relu", x), 24, 10)]) == [1, 2]


def test_an_mlp_and_its_norm_are_one_kernel():
    case = Chains()
    x = case.input(3072, 96)
    hidden = case.add("Relu", case.add("MatMul", x, case.weight(96, 130)))
    y = case.add("Add", x, case.add("MatMul", hidden, case.weight(130, 96)))
    assert case.count_kernels([case.add("LayerNormalization", y, case.weight(96))]) == [1, 3]


def test_each_image_of_a_batch_goes_through_all_windows():
    case = Chains()
    x = case.convolve(case.input(4, 8, 64, 64), 8, 24, 3)
    assert case.count_kernels([case.convolve(x, 24, 8, 3)]) == [1, 2]


def test_filters_are_not_cut_into_bands():
    case = Chains()
    x = case.convolve(case.input(1, 3, 96, 96), 3, 64, 3)
    assert case.count_kernels([case.add("MaxPool", x, kernel_shape=[3, 3])]) == [2, 2]


@pytest.mark.parametrize("obstacle", ["output", "window", "flip"])
def test_what_another_band_needs_stays_in_memory(obstacle):
    case = Chains()
    x = case.convolve(case.input(1, 24, 48, 48), 24, 24, 3, group=24)
    read = case.add("Add", x, case.flip(x, 2)) if obstacle == "flip" else x
    y = case.convolve(read, 24, 8, 3 if obstacle == "window" else 1)
    joined, apart = case.count_kernels([y, x] if obstacle == "output" else [y])
    assert joined == apart


def test_a_result_does_not_overwrite_the_halo_of_another_band():
    case = Chains()
    x = case.input(1, 24, 48, 48)
    y = case.add("Add", x, case.convolve(case.convolve(x, 24, 24, 3, group=24), 24, 24))
    case.count_kernels([y], donate=[f"{x}={y}"])
    z = case.convolve(case.convolve(y, 24, 24, 3, group=24), 24, 24)
    assert case.count_kernels([case.convolve(case.add("Add", y, z), 24, 4, 3)]) == [3, 5]


def test_an_index_out_of_range_in_a_band_is_reported():
    case = Chains()
    case.inputs["rows"] = np.arange(3072) % 50
    x = case.add("MatMul", case.add("Gather", case.input(50, 32), "rows"), case.weight(32, 96))
    y = case.add("MatMul", x, case.weight(96, 8))
    assert case.count_kernels([y], virtualize="all") == [1, 2]
    case.inputs["rows"][2000] = 50
    with pytest.raises(AssertionError, match="out of range"):
        run(
            make_model(case.nodes, case.inputs, [y], case.weights),
            case.inputs,
            virtualize="all",
            flags=FLAGS,
        )


@pytest.mark.parametrize("seed", ROUNDS)
def test_random_chains(seed):
    case = Chains(seed)
    outputs = [case.add_convolutions() for _ in range(4)] + [case.add_matmuls() for _ in range(2)]
    joined, apart = case.count_kernels(outputs, virtualize=case.random.choice(["auto", "all"]))
    assert joined <= apart
