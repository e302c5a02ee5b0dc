"""The six networks on which fusion is judged, and MobileNet, cut down for the simulator."""

from collections.abc import Callable

import numpy as np
from natural_graphs import Graph
from onnx import helper


def dense(g: Graph, x: str, features: int, results: int) -> str:
    return g.add("Add", g.linear(x, features, results), g.weight(results, fan_in=16))


def attend(g: Graph, x: str, batch: int, tokens: int, width: int, bias: str) -> str:
    """With heads of 32."""

    def project(*order: int) -> str:
        heads = g.reshape(dense(g, x, width, width), batch, tokens, width // 32, 32)
        return g.transpose(heads, *order)

    query, key, value = project(0, 2, 1, 3), project(0, 2, 3, 1), project(0, 2, 1, 3)
    scores = g.add("Mul", g.add("MatMul", query, key), g.constant(np.float32(32**-0.5)))
    mixed = g.add("MatMul", g.add("Softmax", g.add("Add", scores, bias), axis=-1), value)
    return dense(g, g.reshape(g.transpose(mixed, 0, 2, 1, 3), batch, tokens, width), width, width)


def feed_forward(g: Graph, x: str, width: int) -> str:
    return dense(g, g.add("Gelu", dense(g, x, width, 4 * width)), 4 * width, width)


def bert(g: Graph) -> list[str]:
    tokens, width = 32, 64
    words = g.add("Gather", g.weight(100, width), g.feed(g.random.integers(100, size=(1, tokens))))
    x = g.norm(g.add("Add", words, g.weight(tokens, width)), width)
    mask = g.input(1, 1, 1, tokens)
    for _ in range(2):
        x = g.norm(g.add("Add", x, attend(g, x, 1, tokens, width, mask)), width)
        x = g.norm(g.add("Add", x, feed_forward(g, x, width)), width)
    first = g.add("Gather", x, g.constant(0), axis=1)
    return [x, g.add("Tanh", dense(g, first, width, width))]


def conv(
    g: Graph, x: str, channels: int, results: int, size: int = 1, stride: int = 1, group: int = 1
) -> str:
    shape = (results, channels // group, size, size)
    weights = g.weight(*shape, fan_in=shape[1] * size * size), g.weight(results, fan_in=16)
    return g.add("Conv", x, *weights, group=group, pads=[size // 2] * 4, strides=[stride] * 2)


def classify(g: Graph, x: str, channels: int) -> list[str]:
    return [dense(g, g.reshape(g.add("GlobalAveragePool", x), 1, channels), channels, 16)]


def resnext(g: Graph) -> list[str]:
    x = g.add("Relu", conv(g, g.input(1, 3, 32, 32), 3, 16, 7, 2))
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for channels, results, stride in [(16, 32, 1), (32, 32, 1), (32, 64, 2)]:
        inner = results // 2
        y = g.add("Relu", conv(g, x, channels, inner))
        y = g.add("Relu", conv(g, y, inner, inner, 3, stride, group=4))
        shortcut = x if channels == results else conv(g, x, channels, results, 1, stride)
        x = g.add("Relu", g.add("Add", conv(g, y, inner, results), shortcut))
    return classify(g, x, 64)


def efficientnet(g: Graph) -> list[str]:
    def swish(x: str) -> str:
        return g.add("Mul", x, g.add("Sigmoid", x))

    x = swish(conv(g, g.input(1, 3, 28, 28), 3, 8, 3, 2))
    for channels, results, size, stride in [(8, 16, 3, 2), (16, 16, 5, 1)]:
        wide = 6 * channels
        y = swish(conv(g, swish(conv(g, x, channels, wide)), wide, wide, size, stride, group=wide))
        squeezed = swish(conv(g, g.add("GlobalAveragePool", y), wide, 4))
        y = conv(g, g.add("Mul", y, g.add("Sigmoid", conv(g, squeezed, 4, wide))), wide, results)
        x = g.add("Add", x, y) if channels == results else y
    return classify(g, x, 16)


def mobilenet(g: Graph) -> list[str]:
    """Unlike EfficientNet, it has nothing between a depthwise convolution and the next."""
    x = g.add("Relu", conv(g, g.input(1, 3, 32, 32), 3, 16, 3, 2))
    for channels, results, stride in [(16, 32, 1), (32, 64, 2), (64, 64, 1)]:
        x = g.add("Relu", conv(g, x, channels, channels, 3, stride, group=channels))
        x = g.add("Relu", conv(g, x, channels, results))
    return classify(g, x, 64)


def swin(g: Graph) -> list[str]:
    """A plain and a shifted block on four windows of 7 x 7, then a merge of patches."""
    side, width = 14, 32

    def roll(x: str, shift: int) -> str:
        for axis in (1, 2) if shift else ():
            head = g.add("Slice", x, *map(g.constant, ([0], [shift], [axis])))
            x = g.add("Concat", g.slice(x, [shift], [axis], 1), head, axis=axis)
        return x

    def regroup(x: str, parts: tuple[int, ...], *shape: int) -> str:
        return g.reshape(g.transpose(g.reshape(x, *parts), 0, 2, 1, 3, 4), *shape)

    patches = g.weight(width, 3, 4, 4, fan_in=48)
    x = g.add("Conv", g.input(1, 3, 4 * side, 4 * side), patches, strides=[4, 4])
    x = g.norm(g.transpose(x, 0, 2, 3, 1), width)
    for shift in (0, 3):
        y = regroup(roll(g.norm(x, width), shift), (2, 7, 2, 7, width), 4, 49, width)
        y = attend(g, y, 4, 49, width, g.weight(4, 1, 49, 49))
        y = regroup(y, (2, 2, 7, 7, width), 1, side, side, width)
        x = g.add("Add", x, roll(y, -shift % side))
        x = g.add("Add", x, feed_forward(g, g.norm(x, width), width))
    merged = regroup(x, (7, 2, 7, 2, width), 1, 49, 4 * width)
    x = g.linear(g.norm(merged, 4 * width), 4 * width, 2 * width)
    return [dense(g, g.add("ReduceMean", x, g.constant([1]), keepdims=0), 2 * width, 16)]


def lstm(g: Graph, steps: int = 6, width: int = 32) -> list[str]:
    x = g.input(steps, 1, width)
    for layer in range(3):
        weights = [g.weight(1, 4 * width, width, fan_in=width) for _ in range(2)]
        inputs, name = [x, *weights, g.weight(1, 8 * width, fan_in=16)], f"layer{layer}"
        g.nodes.append(helper.make_node("LSTM", inputs, [name], name, hidden_size=width))
        x = g.reshape(name, steps, 1, width)
    return [x]


def mmoe(g: Graph) -> list[str]:
    features, width, count = 64, 32, 4
    fields = [
        g.add("Gather", g.weight(50, 16), g.feed(g.random.integers(50, size=1))) for _ in range(4)
    ]
    x = g.add("Concat", *fields, axis=1)
    experts = [
        g.add("Relu", dense(g, g.add("Relu", dense(g, x, features, 128)), 128, width))
        for _ in range(count)
    ]
    stack = g.add("Concat", *(g.reshape(expert, 1, 1, width) for expert in experts), axis=1)
    outputs = []
    for _ in range(2):
        gate = g.reshape(g.add("Softmax", dense(g, x, features, count)), 1, 1, count)
        mixed = g.reshape(g.add("MatMul", gate, stack), 1, width)
        outputs.append(g.add("Sigmoid", dense(g, g.add("Relu", dense(g, mixed, width, 16)), 16, 1)))
    return outputs


MODELS: list[Callable[[Graph], list[str]]] = [
    bert,
    resnext,
    efficientnet,
    mobilenet,
    swin,
    lstm,
    mmoe,
]
