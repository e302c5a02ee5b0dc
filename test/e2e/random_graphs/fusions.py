"""Patterns that `--fusion global` looks for, which are too wide to arise by chance.

Each starts a graph. Operands are -1, 0 or 1, so even sums of sums are exact in f16.
"""

from contextlib import suppress
from functools import partial

from .bounds import Bounds, Unfit
from .builder import F16, F32
from .compute import multiply, normalization, softmax
from .shapes import shape_at, with_extent

UNIT = Bounds(1, 0, 1)


def units(b, dtype, shape, *, constant=True):
    def make(run):
        return b.numbers.integers(-1, 2, shape_at(shape, run))

    return b.given(dtype, shape, UNIT, make, constant=constant)


def rows(b, dtype, *shapes):
    """An input, whose leading extents are one of `shapes`."""
    x = units(b, dtype, b.pick(*shapes), constant=False)
    b.pool.append(x)
    return x


def many_rows(b):
    return b.pick([16], [35], [2, 9], [b.pick(5, *b.symbols)], [b.pick(1, *b.symbols), 17])


def activate(b, x, bias, relu):
    if bias:
        x = b.compute("Add", [x, units(b, x.dtype, bias)], x.shape, x.bounds + UNIT)
    return b.add("Relu", [x], x.shape) if relu else x


def layer(b, x, columns, *, flipped=False, bias=False, relu=False):
    if flipped:
        weights = units(b, x.dtype, [columns, x.shape[-1]])
        weights = b.add("Transpose", [weights], weights.shape[::-1], perm=[1, 0])
        b.pool.pop()
    else:
        weights = units(b, x.dtype, [x.shape[-1], columns])
    return activate(b, multiply(b, x, weights), bias and [columns], relu)


def choose_style(b):
    return {name: b.chance(0.5) for name in ("flipped", "bias", "relu")}


def shared_rows(b):
    depth = b.pick(8, 32, 33, 40)
    x = rows(b, b.pick(F32, F16), [b.pick(1, 3), depth], [*many_rows(b), depth])
    style = choose_style(b)
    for _ in range(b.pick(2, 3, 4)):
        layer(b, x, b.pick(64, 64, 128), **(style if b.chance(0.9) else choose_style(b)))


def shared_image(b):
    batch, channels, size = b.pick(1, 2, *b.symbols), b.pick(3, 8, 16), b.pick(1, 3)
    x = rows(b, b.pick(F32, F16), [batch, channels, 3, 4], [1, channels, 8, 9])
    bias, relu, shape = b.chance(0.5), b.chance(0.5), [x.shape[0], 64, *x.shape[2:]]
    for _ in range(b.pick(2, 3)):
        inputs = [x, units(b, x.dtype, [64, channels, size, size])]
        y = b.compute("Conv", inputs, shape, UNIT.summed(channels * size**2), pads=[size // 2] * 4)
        activate(b, y, bias and [64, 1, 1], relu)


def gated_cell(b):
    count, width = b.pick(2, 3, 4), b.pick(16, 24, 128)
    x = rows(b, b.pick(F32, F16), [1, 32], [3, 40], [2, 2, 32])
    sums = layer(b, x, count * width, **choose_style(b))
    gates = [b.tensor(x.dtype, [*x.shape[:-1], width], sums.bounds) for _ in range(count)]
    b.node("Split", [sums], gates, axis=-1, num_outputs=count)
    b.pool += gates
    b.random.shuffle(gates)
    state = activate(b, gates[0], bias=None, relu=True)
    for gate in gates[1:]:
        state = b.compute(
            b.pick("Add", "Sub"), [state, gate], gate.shape, state.bounds + gate.bounds
        )


def two_layers(b):
    x = rows(b, F16, [*many_rows(b), b.pick(16, 17, 24)])
    hidden = layer(b, x, b.pick(16, 33, 64, 72), **choose_style(b))
    layer(b, hidden, b.pick(16, 20, 96), **choose_style(b))


def filter_planes(b, x, size):
    """A depthwise convolution."""
    channels, stride = x.shape[1], b.pick(1, 2)
    pads = [b.pick(size // 2, b.random.randrange(size)) for _ in range(4)]
    image = [(n + sum(pads[i::2]) - size) // stride + 1 for i, n in enumerate(x.shape[2:])]
    inputs, bounds = [x, units(b, x.dtype, [channels, 1, size, size])], x.bounds.summed(size**2)
    window = {"pads": pads, "strides": [stride] * 2}
    return b.compute("Conv", inputs, x.shape[:2] + image, bounds, group=channels, **window)


def bottleneck(b):
    narrow, wide = b.pick(3, 8, 16), b.pick(16, 48)
    x = rows(b, b.pick(F32, F16), [1, narrow, 9, 12], [2, narrow, 5, 8], [1, narrow, 6, 72])
    inputs, shape = [x, units(b, x.dtype, [wide, narrow, 1, 1])], with_extent(x.shape, 1, wide)
    y = b.compute("Conv", inputs, shape, UNIT.summed(narrow))
    y = activate(b, y, b.chance(0.7) and [wide, 1, 1], b.chance(0.5))
    filter_planes(b, y, b.pick(2, 3, 3, 5))


def separable(b):
    channels, groups = b.pick(8, 18, 72), b.pick(1, 1, 2)
    batch = b.pick(1, 2, *b.symbols)
    x = rows(
        b, b.pick(F32, F16), [batch, channels, 7, 7], [1, channels, 9, 16], [1, channels, 5, 30]
    )
    y = activate(
        b,
        filter_planes(b, x, b.pick(2, 3, 3, 5)),
        b.chance(0.7) and [channels, 1, 1],
        b.chance(0.5),
    )
    columns = b.pick(8, 30, 80)
    inputs = [y, units(b, x.dtype, [columns, channels // groups, 1, 1])]
    shape, bounds = with_extent(y.shape, 1, columns), y.bounds.summed(channels // groups)
    b.compute("Conv", inputs, shape, bounds, group=groups)


def reduced_rows(b):
    x = rows(b, b.pick(F32, F16), [*many_rows(b), b.pick(8, 17, 24)])
    y = layer(b, x, b.pick(8, 33, 96), **choose_style(b))
    if y.rank == 3 and b.chance(0.5):
        y = b.add("Transpose", [y], [y.shape[axis] for axis in (1, 0, 2)], perm=[1, 0, 2])
    if b.chance(0.5):
        skip = units(b, y.dtype, y.shape, constant=False)
        y = b.compute("Add", [y, skip], y.shape, y.bounds + UNIT)
    # Large sums make these two too inexact to check.
    with suppress(Unfit):
        if b.chance(0.7):
            b.pick(partial(softmax, axis=y.rank - 1), normalization)(b, y)
            return
    top = b.compute("ReduceMax", [y, b.constant([-1])], [*y.shape[:-1], 1], y.bounds)
    b.compute("Sub", [y, top], y.shape, y.bounds + y.bounds)


PATTERNS = [shared_rows, shared_image, gated_cell, two_layers, bottleneck, separable, reduced_rows]
