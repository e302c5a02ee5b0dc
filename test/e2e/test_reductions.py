"""The row schedules, and the serial ones for scatters and generic loops."""

import numpy as np
import pytest
from harness import bfloat16, both_back_ends, check, ints, make_model, node, normal

every_float = pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])


def softmax(x, axis):
    weights = np.exp(x.astype(np.float64) - x.astype(np.float64).max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


@both_back_ends
@every_float
def test_softmax_along_each_axis(target, dtype):
    cases = [((5, 37), 1), ((3, 1024), 1), ((2, 9001), 1), ((300, 3), 1)]
    cases += [((3, 21, 40), 1), ((70, 13), 0), ((4, 1), 1)]
    inputs = {f"x{i}": normal(*shape, dtype=dtype, scale=3) for i, (shape, _) in enumerate(cases)}
    nodes = [node("Softmax", f"x{i}", f"y{i}", axis=axis) for i, (_, axis) in enumerate(cases)]
    model = make_model(nodes, inputs, [f"y{i}" for i in range(len(cases))])
    expected = [softmax(x, axis) for x, (_, axis) in zip(inputs.values(), cases, strict=True)]
    assert len(check(model, inputs, expected, target=target).kinds) == len(cases)


@both_back_ends
@every_float
def test_norm_stores_rows_and_positions(target, dtype):
    x, scale = normal(7, 3, 131, dtype=dtype), normal(131, dtype=dtype)
    inputs = {"x": x, "scale": scale}
    model = make_model([node("LayerNormalization", "x scale", "y mean")], inputs, ["y", "mean"])
    wide = x.astype(np.float64)
    mean = wide.mean(2, keepdims=True)
    y = (wide - mean) / np.sqrt(wide.var(2, keepdims=True) + 1e-5) * scale.astype(np.float64)
    assert check(model, inputs, [y, mean], target=target).kinds == ["reduction"]


@both_back_ends
@pytest.mark.parametrize(
    "operator, function, dtype",
    [
        ("ReduceSum", np.sum, np.float32),
        ("ReduceMax", np.max, np.float16),
        ("ReduceSum", np.sum, np.int64),
        ("ReduceMin", np.min, np.int32),
    ],
)
def test_every_choice_of_axes(target, operator, function, dtype):
    x = normal(6, 19, 44, scale=50).astype(dtype)
    choices = [(0,), (1,), (2,), (0, 1), (0, 2), (1, 2), (0, 1, 2)]
    nodes = [node(operator, f"x axes{i}", f"y{i}", keepdims=0) for i in range(len(choices))]
    weights = {f"axes{i}": ints(*axes) for i, axes in enumerate(choices)}
    model = make_model(nodes, {"x": x}, [f"y{i}" for i in range(len(choices))], weights)
    check(model, [x], [function(x, axes) for axes in choices], target=target)


@both_back_ends
@pytest.mark.parametrize("shape, axis", [((300007,), 0), ((2, 140001), 1), ((30011, 12), 0)])
def test_long_rows_are_split(target, shape, axis):
    x = normal(*shape) + 1
    model = make_model([node("ReduceSum", "x axes", "y")], {"x": x}, ["y"], {"axes": ints(axis)})
    expected = x.astype(np.float64).sum(axis, keepdims=True)
    check(model, [x], [expected], target=target, flags=["--threads", "3"])


@both_back_ends
def test_maximum_keeps_nan_and_minus_infinity(target):
    x = normal(3, 77)
    x[0, 76], x[1] = np.nan, -np.inf
    model = make_model([node("ReduceMax", "x axes", "y")], {"x": x}, ["y"], {"axes": ints(1)})
    check(model, [x], [x.max(1, keepdims=True)], target=target, tolerance=0)


@both_back_ends
def test_pooling(target):
    x = normal(2, 3, 15, 29)
    window = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}
    nodes = [
        node("MaxPool", "x", "strided", strides=[2, 2], **window),
        node("MaxPool", "x", "wide", kernel_shape=[5, 5], pads=[2, 2, 2, 2]),
        node("AveragePool", "x", "average", **window),
        node("GlobalAveragePool", "x", "global"),
    ]
    model = make_model(nodes, {"x": x}, ["strided", "wide", "average", "global"])

    def windows(size, fill):
        edges = [(0, 0)] * 2 + [(size // 2, size // 2)] * 2
        padded = np.pad(x, edges, constant_values=fill)
        return np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))

    expected = [
        windows(3, -np.inf).max((4, 5))[..., ::2, ::2],
        windows(5, -np.inf).max((4, 5)),
        np.nanmean(windows(3, np.nan), (4, 5)),
        x.mean((2, 3), keepdims=True),
    ]
    check(model, [x], expected, target=target, virtualize="all")


@both_back_ends
@every_float
def test_rows_through_maps(target, dtype):
    x, y, rows = normal(9, 21, dtype=dtype), normal(4, 50, dtype=dtype), ints(8, -9, 3, 3)
    nodes = [
        node("Gather", "x rows", "picked"),
        node("Pad", "y pads fill", "padded"),
        node("Concat", "picked padded", "joined", axis=1),
        node("Softmax", "joined", "weights"),
        node("Split", "weights sizes", "left right", axis=1),
    ]
    inputs = {"x": x, "y": y, "rows": rows}
    weights = {"pads": ints(0, 2, 0, 3), "fill": np.array(0.5, dtype), "sizes": ints(30, 46)}
    model = make_model(nodes, inputs, ["left", "right"], weights)
    joined = np.concatenate([x[rows], np.pad(y, [(0, 0), (2, 3)], constant_values=0.5)], 1)
    expected = np.split(softmax(joined, 1), [30], 1)
    assert check(model, inputs, expected, target=target, virtualize="all").kinds == ["reduction"]


@both_back_ends
@pytest.mark.parametrize("reduction", ["none", "add", "mul", "max"])
def test_scatter_applies_repeated_indices_in_order(target, reduction):
    inputs = {
        "x": normal(5, 37),
        "rows": ints(3, 1, -2, 3, 0, 1).reshape(6, 1),
        "places": np.random.default_rng(0).integers(-37, 37, (5, 60)),
        "by_row": normal(6, 37),
        "by_place": normal(5, 60),
    }
    nodes = [
        node("ScatterND", "x rows by_row", "y", reduction=reduction),
        node("ScatterElements", "x places by_place", "z", axis=1, reduction=reduction),
    ]
    check(make_model(nodes, inputs, ["y", "z"]), inputs, target=target, tolerance=0)


@both_back_ends
def test_generic_with_two_results(target):
    x = normal(7, 33, 5).round()
    nodes = [node("ArgMax", "x", "first", axis=1), node("ArgMin", "x", "last", select_last_index=1)]
    check(make_model(nodes, {"x": x}, ["first", "last"]), [x], target=target)


@both_back_ends
def test_generic_that_extracts_and_overlaps_its_writes(target):
    model = """
    func.func @main(%x: tensor<6xf32>, %table: tensor<4xf32>, %start: tensor<8xf32>)
        -> tensor<8xf32> {
      %short = tensor.empty() : tensor<3xf32>
      %y = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
                           affine_map<(i, j) -> (i + j)>],
          iterator_types = ["reduction", "reduction"]}
          ins(%x, %short : tensor<6xf32>, tensor<3xf32>) outs(%start : tensor<8xf32>) {
      ^bb0(%a: f32, %unused: f32, %old: f32):
        %j = linalg.index 1 : index
        %weight = tensor.extract %table[%j] : tensor<4xf32>
        %scaled = arith.mulf %old, %weight : f32
        %new = arith.addf %scaled, %a : f32
        linalg.yield %new : f32
      } -> tensor<8xf32>
      return %y : tensor<8xf32>
    }
    """
    x, table, start = normal(6), normal(4), normal(8)
    expected = start.copy()
    for i, j in np.ndindex(6, 3):
        expected[i + j] = expected[i + j] * table[j] + x[i]
    check(model, [x, table, start], [expected], target=target)


@both_back_ends
def test_rows_without_elements(target):
    x = np.zeros((3, 0), np.float32)
    nodes = [node("ReduceSum", "x axes", "sums"), node("Neg", "x", "nothing")]
    model = make_model(nodes, {"x": x}, ["sums", "nothing"], {"axes": ints(1)})
    check(model, [x], [np.zeros((3, 1)), x], target=target)
