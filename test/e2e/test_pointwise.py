"""Copy and elementwise kernels, with each kind of map on their loads and stores."""

import numpy as np
import pytest
from harness import bfloat16, both_back_ends, check, ints, make_model, node, normal, run

every_float = pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])


@both_back_ends
@every_float
@pytest.mark.parametrize("columns", [37, 64])
def test_loads_through_each_kind_of_map(target, dtype, columns):
    x, y = normal(5, 6, columns, dtype=dtype), normal(5, 6, 11, dtype=dtype)
    rows, picks = ints(4, -1, 0, 4), ints(3, -columns, 9, 9, 1)
    views = {
        "strided": (node("Slice", "x one end last two", "strided"), x[..., 1::2]),
        "reversed": (node("Slice", "x last start last last", "reversed"), x[..., ::-1]),
        "joined": (node("Concat", "y x y", "joined", axis=2), np.concatenate([y, x, y], 2)),
        "stacked": (node("Concat", "x x", "stacked", axis=1), np.concatenate([x, x], 1)),
        "tiled": (node("Tile", "x repeats", "tiled"), np.tile(x, (1, 2, 3))),
        "zeros": (node("Pad", "x pads", "zeros"), np.pad(x, [(0, 0), (1, 2), (3, 1)])),
        "filled": (
            node("Pad", "x pads fill", "filled"),
            np.pad(x, [(0, 0), (1, 2), (3, 1)], constant_values=1.5),
        ),
        "by_row": (node("Gather", "x rows", "by_row", axis=1), x[:, rows]),
        "by_column": (node("Gather", "x picks", "by_column", axis=2), x[..., picks]),
    }
    weights = {
        "one": ints(1),
        "two": ints(2),
        "last": ints(-1),
        "start": ints(-1000),
        "end": ints(1000),
        "repeats": ints(1, 2, 3),
        "pads": ints(0, 1, 3, 0, 2, 1),
        "fill": np.array(1.5, dtype),
    }
    nodes = [view for view, _ in views.values()]
    nodes += [node("Neg", name, f"{name}_out") for name in views]
    inputs = {"x": x, "y": y, "rows": rows, "picks": picks}
    model = make_model(nodes, inputs, [f"{name}_out" for name in views], weights)
    expected = [-value for _, value in views.values()]
    result = check(model, inputs, expected, target=target, virtualize="all", tolerance=0)
    assert "copy" not in result.kinds


@both_back_ends
@every_float
@pytest.mark.parametrize("columns", [37, 64])
def test_stores_through_each_kind_of_map(target, dtype, columns):
    x, y = normal(3, 5, columns, dtype=dtype), normal(3, 5, 11, dtype=dtype)
    cache, places = normal(3, 7, columns, dtype=dtype), ints(0, 6, 1, -2, 2, 0).reshape(3, 2)
    row = normal(3, columns, dtype=dtype)
    nodes = [
        node("Neg", "x", "a"),
        node("Abs", "y", "b"),
        node("Concat", "b a", "joined", axis=2),
        node("Abs", "x", "c"),
        node("Split", "c sizes", "left right", axis=2),
        node("Add", "x x", "d"),
        node("Transpose", "d", "turned", perm=[2, 0, 1]),
        node("Neg", "row", "e"),
        node("Unsqueeze", "position one", "column"),
        node("Concat", "batch column", "places", axis=1),
        node("ScatterND", "cache places e", "updated"),
    ]
    inputs = {"x": x, "y": y, "row": row, "cache": cache, "position": places[:, 1]}
    weights = {"sizes": ints(13, columns - 13), "one": ints(1), "batch": places[:, :1]}
    model = make_model(nodes, inputs, ["joined", "left", "right", "turned", "updated"], weights)
    updated = cache.copy()
    updated[places[:, 0], places[:, 1]] = -row
    expected = [
        np.concatenate([abs(y), -x], 2),
        abs(x)[..., :13],
        abs(x)[..., 13:],
        (x + x).transpose(2, 0, 1),
        updated,
    ]
    options = {"target": target, "virtualize": "all", "donate": ["cache=updated"]}
    assert "copy" not in check(model, inputs, expected, tolerance=0, **options).kinds


@both_back_ends
@pytest.mark.parametrize("dtype", [np.float32, bfloat16, np.int8, np.int64, np.bool_])
def test_transposing_copies(target, dtype):
    cases = [
        ((128, 192), (1, 0)),
        ((3, 67, 45), (0, 2, 1)),
        ((2, 3, 19, 21), (0, 2, 3, 1)),
        ((2, 19, 21, 3), (0, 3, 1, 2)),
        ((9, 4, 5, 17), (3, 2, 1, 0)),
        ((4, 6, 24), (1, 0, 2)),
    ]
    inputs = {
        f"x{i}": normal(*shape, scale=20).round().clip(0, 100).astype(dtype)
        for i, (shape, _) in enumerate(cases)
    }
    nodes = [node("Transpose", f"x{i}", f"y{i}", perm=order) for i, (_, order) in enumerate(cases)]
    model = make_model(nodes, inputs, [f"y{i}" for i in range(len(cases))])
    expected = [x.transpose(order) for x, (_, order) in zip(inputs.values(), cases, strict=True)]
    check(model, inputs, expected, target=target, tolerance=0)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64])
def test_transposes_use_whole_sectors_and_all_banks(dtype):
    aligned = [(128, 192), (4, 2048), (2048, 4), (8, 1024), (1024, 16), (32, 64), (1024, 2)]
    shapes = [*aligned, (67, 128), (128, 45), (67, 45), (999, 3), (7, 999)]
    inputs = {f"x{i}": normal(*shape, scale=20).astype(dtype) for i, shape in enumerate(shapes)}
    nodes = [node("Transpose", x, f"{x}t") for x in inputs]
    model = make_model(nodes, inputs, [f"{x}t" for x in inputs])
    # Kernels that shared a launch would share its counters.
    options = {"target": "sm_80", "tolerance": 0, "flags": ["--fusion=basic"]}
    result = check(model, inputs, [x.T for x in inputs.values()], **options)
    counters = {kernel["node"]: kernel["simulated"] for kernel in result.report["kernels"]}
    for (name, x), shape in zip(inputs.items(), shapes, strict=True):
        assert counters[f"{name}t"]["shared_bank_conflicts"] == 0, shape
        if shape in aligned and shape[0] > 4:
            assert counters[f"{name}t"]["global_sectors"] * 32 == 2 * x.nbytes, shape


@both_back_ends
@every_float
def test_one_tensor_read_both_ways(target, dtype):
    x = normal(70, 70, dtype=dtype)
    model = make_model([node("Transpose", "x", "t"), node("Sub", "x t", "y")], {"x": x}, ["y"])
    result = check(model, [x], [x - x.T], target=target, virtualize="all", tolerance=0)
    assert result.kinds == ["elementwise"]


@both_back_ends
def test_rows_that_are_flattened_or_long(target):
    x, long = normal(3, 10, 23), normal(70001)
    nodes = [
        node("Slice", "x one end last", "sliced"),
        node("Reshape", "sliced last", "flat"),
        node("Slice", "flat one end last", "shifted"),
        node("Neg", "shifted", "y"),
        node("Neg", "long", "z"),
    ]
    inputs = {"x": x, "long": long}
    weights = {"one": ints(1), "end": ints(10000), "last": ints(-1)}
    model = make_model(nodes, inputs, ["y", "z"], weights)
    expected = [-x[..., 1:].ravel()[1:], -long]
    check(model, inputs, expected, target=target, virtualize="all", tolerance=0)


@both_back_ends
def test_division_by_zero_does_not_trap(target):
    inputs = {"a": np.array([7, -(2**31), 9], np.int32), "b": np.array([0, -1, 2], np.int32)}
    model = make_model([node("Div", "a b", "y")], inputs, ["y"])
    assert run(model, inputs, target=target).outputs[0][2] == 4


@both_back_ends
@pytest.mark.parametrize("index", [6, -7, 2**32])
def test_a_lookup_out_of_range_fails_the_run(target, index):
    inputs = {"x": normal(6, 8), "rows": ints(1, index)}
    model = make_model([node("Gather", "x rows", "y")], inputs, ["y"])
    with pytest.raises(AssertionError, match=r"(?s)exited with 1.*index"):
        run(model, inputs, target=target)


@pytest.mark.parametrize("dtype", [np.float16, np.uint8])
def test_no_tail_reads_past_its_buffer(dtype):
    inputs = {f"x{size}": np.arange(size).astype(dtype) for size in range(1, 17)}
    nodes = [node("Abs", name, f"{name}_out") for name in inputs]
    check(make_model(nodes, inputs, [f"{name}_out" for name in inputs]), inputs, target="sm_80")
