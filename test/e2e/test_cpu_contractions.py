"""The CPU's matmul, dot-product, convolution and depthwise schedules."""

import numpy as np
import pytest
from harness import HAS_AVX2, bfloat16, check, ints, make_model, node, normal, reference
from test_symbolic import Artifact

every_type = pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
weight_or_input = pytest.mark.parametrize("constant", [True, False], ids=["weight", "input"])
narrow_or_host = pytest.mark.parametrize("cpu", ["x86-64-v3", "host"] if HAS_AVX2 else ["host"])


def verify(nodes, inputs, outputs, weights=None, **options):
    """Compares with the same graph in f32, since NumPy would also sum in the narrow type."""

    def widen(tensors):
        return {
            name: x if x.dtype.kind in "iub" else x.astype(np.float32)
            for name, x in (tensors or {}).items()
        }

    expected = reference(make_model(nodes, widen(inputs), outputs, widen(weights)), widen(inputs))
    model = make_model(nodes, inputs, outputs, weights, opset=22)
    return check(model, inputs, expected, **options)


def verify_products(shapes, dtype, constant, operator="MatMul", **options):
    """One model with an independent product for each (lhs shape, rhs shape, attributes)."""
    nodes, inputs, weights = [], {}, {}
    for i, (lhs, rhs, *attributes) in enumerate(shapes):
        nodes.append(node(operator, f"a{i} b{i}", f"y{i}", **(attributes[0] if attributes else {})))
        inputs[f"a{i}"] = normal(*lhs, dtype=dtype)
        (weights if constant else inputs)[f"b{i}"] = normal(*rhs, dtype=dtype, seed=i + 1)
    return verify(nodes, inputs, [f"y{i}" for i in range(len(shapes))], weights, **options)


@every_type
@weight_or_input
def test_matmul_with_ragged_edges(dtype, constant):
    shapes = [((m, k), (k, n)) for m in (1, 16, 130) for k, n in ((67, 203), (64, 96))]
    assert set(verify_products(shapes, dtype, constant).kinds) == {"matmul"}


@every_type
@weight_or_input
def test_matmul_with_a_transposed_operand(dtype, constant):
    shapes = [((m, 133), (75, 133), {"transB": 1}) for m in (1, 16, 130)]
    shapes += [((133, m), (133, 75), {"transA": 1}) for m in (3, 130)]
    verify_products(shapes, dtype, constant, "Gemm")


@weight_or_input
def test_matmul_over_several_blocks_of_each_loop(constant):
    shapes = [((1, 2500), (2500, 333)), ((2, 37), (37, 9001)), ((301, 2203), (2203, 171))]
    verify_products(shapes, np.float32, constant, flags=["--threads", "5"])


@every_type
def test_a_few_rows_stream_through_panels(dtype):
    sizes = (1, 301, 1100), (3, 517, 139), (4, 70, 1024), (5, 517, 333), (8, 301, 1100)
    # Every remainder of the three streams, no whole step of them, and a depth in blocks.
    sizes += (1, 302, 300), (1, 288, 300), (2, 2, 40000), (1, 20011, 130)
    shapes = [((m, k), (k, n)) for m, k, n in sizes]
    verify_products(shapes, dtype, constant=True, flags=["--threads", "2"])


@narrow_or_host
def test_a_large_transposed_operand_is_staged_around_the_caches(cpu):
    shapes = [((1024, 1280), (1024, 400), {"transA": 1}), ((700, 1013), (700, 650), {"transA": 1})]
    verify_products(shapes, np.float32, False, "Gemm", flags=["--threads", "1", "--cpu", cpu])


@every_type
@narrow_or_host
def test_deep_blocks_are_staged_as_panels(dtype, cpu):
    """The last panel is ragged in both directions, and the columns cross a concat's seam."""
    nodes = [
        node("MatMul", "a b", "y"),
        node("Gemm", "a t", "z", transB=1),
        node("Concat", "b c", "joined", axis=1),
        node("MatMul", "d joined", "w"),
    ]
    shapes = {"a": (301, 515), "b": (515, 203), "t": (331, 515), "c": (515, 70), "d": (61, 515)}
    inputs = {
        name: normal(*shape, dtype=dtype, seed=seed)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    verify(nodes, inputs, ["y", "z", "w"], flags=["--threads", "2", "--cpu", cpu])


@narrow_or_host
@pytest.mark.parametrize("transposed", [0, 1])
def test_panels_of_a_symbolic_width(tmp_path, cpu, transposed):
    shapes = {"a": (8, 61, 259), "b": (8, "n", 259) if transposed else (8, 259, "n")}
    order = [0, 2, 1] if transposed else [0, 1, 2]
    nodes = [node("Transpose", "b", "t", perm=order), node("MatMul", "a t", "y")]
    artifact = Artifact(tmp_path, "cpu", nodes, shapes, ["y"], flags=["--threads=1", "--cpu", cpu])
    for n in (1, 17, 48, 203):
        artifact.check(n=n)


@narrow_or_host
def test_deep_pointwise_convolutions_of_small_planes(cpu):
    shapes = [((1, 1029, 7, 7), (75, 1029, 1, 1)), ((2, 260, 5, 13), (128, 260, 1, 1))]
    verify_products(shapes, np.float32, True, "Conv", flags=["--threads", "2", "--cpu", cpu])


def test_long_tasks_over_panels_are_cut_by_rows():
    shapes = [((1027, 1024), (1024, 1020))]
    verify_products(shapes, np.float32, constant=True, flags=["--threads", "2"])


@every_type
@pytest.mark.parametrize("threads", [2, 7])
def test_tasks_that_stage_their_columns_claim_rows(dtype, threads):
    """Each row is added to its donated total once, whoever claims it."""
    nodes = [node("MatMul", "a b", "p"), node("Add", "p total", "y"), node("Conv", "x w", "z")]
    inputs = {
        "a": normal(2, 1031, 401, dtype=dtype),
        "b": normal(2, 401, 251, dtype=dtype, seed=1),
        "total": normal(2, 1031, 251, dtype=dtype, seed=2),
        "x": normal(1, 50, 13, 49, dtype=dtype),
    }
    weights = {"w": normal(605, 50, 2, 2, dtype=dtype)}
    flags = [f"--threads={threads}"]
    result = verify(nodes, inputs, ["y", "z"], weights, donate=["total=y"], flags=flags)
    assert all(len(kernel["entries"]) > 1 for kernel in result.report["kernels"])


def test_tied_layers_share_their_panels():
    nodes = [
        node("MatMul", "x w", "h"),
        node("MatMul", "h w", "y"),
        node("Gemm", "y w", "z", transB=1),
    ]
    verify(nodes, {"x": normal(40, 96)}, ["z"], {"w": normal(96, 96, seed=1)})


def test_matmul_with_batches_and_degenerate_sizes():
    shapes = [
        ((2, 3, 5, 7), (2, 3, 7, 9)),
        ((2, 1, 5, 7), (1, 3, 7, 20)),
        ((4, 6, 33), (33, 18)),
        ((1, 1), (1, 1)),
        ((40, 1), (1, 24)),
        ((50, 300), (300, 1)),
        ((77,), (77,)),
    ]
    verify_products(shapes, np.float32, constant=False)


@every_type
@pytest.mark.parametrize("rows", [3, 16])
def test_dot_products_with_a_prologue_and_a_fill(dtype, rows):
    nodes = [
        node("Relu", "k", "r"),
        node("Pad", "v pads one", "p"),
        node("Transpose", "p", "t", perm=[0, 2, 1]),
        node("MatMul", "r t", "y"),
    ]
    inputs = {name: normal(3, rows, 1501, dtype=dtype, seed=i) for i, name in enumerate("kv")}
    weights = {"pads": ints(0, 0, 0, 0, 1, 0), "one": np.ones((), dtype)}
    assert verify(nodes, inputs, ["y"], weights, virtualize="all").kinds[-1] == "matmul"


def load_maps(rows, columns, dtype):
    """For each kind of map: the nodes that make `v` of this shape, with inputs and weights."""
    x = normal(rows, columns, dtype=dtype)
    return {
        "affine": (
            [node("Slice", "x start stop axes step", "s"), node("Transpose", "s", "v")],
            {"x": normal(2 * columns + 1, rows, dtype=dtype)},
            {"start": ints(1), "stop": ints(2 * columns + 1), "axes": ints(0), "step": ints(2)},
        ),
        "piecewise": (
            [node("Concat", "x z", "v", axis=1)],
            {"x": x[:, :13], "z": x[:, 13:]},
            {},
        ),
        "fill": (
            [node("Pad", "x pads fill", "v")],
            {"x": x[: rows - 1 or 1, :-5]},
            {"pads": ints(min(rows - 1, 1), 2, 0, 3), "fill": np.array(1.5, dtype)},
        ),
        "lookup": (
            [node("Gather", "x i", "v", axis=1)],
            {"x": x[:, :20], "i": np.arange(columns) * 7 % 40 - 20},
            {},
        ),
    }


@pytest.mark.parametrize("kind", ["affine", "piecewise", "fill", "lookup"])
@pytest.mark.parametrize(("m", "dtype"), [(1, bfloat16), (16, np.float16), (130, np.float32)])
def test_matmul_loads_through_a_map(kind, m, dtype):
    nodes, inputs, weights = load_maps(m, 45, dtype)[kind]
    nodes += [node("MatMul", "v b", "y"), node("MatMul", "a v", "w")]
    inputs |= {"a": normal(19, m, dtype=dtype), "b": normal(45, 35, dtype=dtype)}
    result = verify(nodes, inputs, ["y", "w"], weights, virtualize="all")
    assert result.kinds == ["matmul", "matmul"]


@pytest.mark.parametrize("depth", [192, 2304])
def test_a_wide_product_finds_its_rows_through_maps(depth):
    """With so many columns, rows are read in place or staged once, and not for each block."""
    views = {
        "joined": node("Concat", "left right", "joined", axis=1),
        "stacked": node("Concat", "x x", "stacked", axis=0),
        "found": node("Gather", "x rows", "found"),
        "padded": node("Pad", "left pads", "padded"),
        "mirrored": node("Pad", "left pads", "mirrored", mode="edge"),
        "turned": node("Transpose", "tall", "turned"),
        "active": node("Concat", "positive right", "active", axis=1),
    }
    nodes = [node("Relu", "left", "positive"), *views.values()]
    nodes += [node("MatMul", f"{name} b", f"{name}_y") for name in views]
    inputs = {
        "x": normal(131, depth),
        "left": normal(131, depth // 3 * 2, seed=1),
        "right": normal(131, depth // 3, seed=2),
        "tall": normal(depth, 256, seed=3),
        "rows": np.arange(70) * 37 % 200 - 100,
        "b": normal(depth, 1100, seed=4),
    }
    weights = {"pads": ints(3, depth // 3, 2, 0)}
    outputs = [f"{name}_y" for name in views]
    result = verify(nodes, inputs, outputs, weights, virtualize="all", flags=["--threads=2"])
    assert "copy" not in result.kinds


@pytest.mark.parametrize("kind", ["affine", "piecewise", "fill", "lookup"])
@pytest.mark.parametrize(("m", "dtype"), [(1, np.float32), (16, bfloat16), (130, np.float16)])
def test_matmul_stores_through_a_map(kind, m, dtype):
    inputs = {"a": normal(m, 45, dtype=dtype)}
    weights = {"b": normal(45, 36, dtype=dtype), "bias": normal(36, dtype=dtype)}
    nodes = [node("MatMul", "a b", "p"), node("Add", "p bias", "q")]
    outputs, donate = ["y"], []
    if kind == "affine":
        weights["shape"] = ints(m, 4, 9)
        nodes += [node("Reshape", "q shape", "r"), node("Transpose", "r", "y", perm=[2, 0, 1])]
    elif kind == "piecewise":
        weights["sizes"] = ints(11, 25)
        nodes.append(node("Split", "q sizes", "y z", axis=1))
        outputs.append("z")
    elif kind == "fill":
        weights["pads"] = ints(1, 2, 0, 3)
        nodes.append(node("Pad", "q pads", "y"))
    else:
        inputs |= {"cache": normal(m, 5, 36, dtype=dtype), "at": np.arange(m)[:, None] * 3 % 5}
        weights["batch"] = np.arange(m)[:, None]
        nodes += [node("Concat", "batch at", "i", axis=1), node("ScatterND", "cache i q", "y")]
        donate = ["cache=y"]
    verify(nodes, inputs, outputs, weights, virtualize="all", donate=donate)


CONVOLUTIONS = [
    ((2, 5, 9, 11), (13, 5, 1, 1)),
    ((1, 6, 10, 24), (8, 6, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((2, 3, 17, 29), (7, 3, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 2]}),
    ((1, 4, 15, 21), (6, 4, 3, 2), {"pads": [2, 3, 2, 3], "dilations": [2, 3]}),
    ((1, 12, 7, 20), (9, 4, 3, 3), {"pads": [1, 1, 1, 1], "group": 3}),
    ((1, 4, 12, 19), (10, 4, 1, 1), {"strides": [2, 2]}),
]


@every_type
def test_convolution(dtype):
    assert set(verify_products(CONVOLUTIONS, dtype, True, "Conv").kinds) <= {
        "convolution",
        "matmul",
    }


@weight_or_input
def test_convolution_with_unusual_windows(constant):
    shapes = [
        ((1, 3, 2100), (5, 3, 9), {"pads": [4, 4]}),
        ((1, 2, 5, 6, 9), (4, 2, 2, 3, 3), {"pads": [1, 1, 1, 0, 1, 1]}),
        ((1, 3, 16, 80), (6, 3, 8, 8), {"strides": [8, 8]}),
        ((1, 2, 9, 50), (5, 2, 1, 3), {"strides": [1, 3], "dilations": [1, 2]}),
        ((1, 2, 9, 18), (5, 2, 3, 1), {"pads": [1, 0, 1, 0]}),
        ((2, 8, 3, 3), (40, 8, 3, 3)),
        ((1, 150, 5, 9), (21, 150, 3, 3), {"pads": [1, 1, 1, 1]}),
    ]
    verify_products(shapes, np.float32, constant, "Conv")


def test_dilated_windows_are_staged_once_for_all_filters():
    shapes = [((1, 70, 33, 33), (200, 70, 3, 3), {"dilations": [12, 12], "pads": [12] * 4})]
    verify_products(shapes, np.float32, True, "Conv", flags=["--threads", "2"])


@every_type
def test_depthwise_convolution(dtype):
    shapes = [
        ((2, 5, 13, 28), (5, 1, 3, 3), {"pads": [1, 1, 1, 1], "group": 5}),
        ((1, 3, 19, 35), (3, 1, 5, 5), {"pads": [2, 2, 2, 2], "strides": [2, 2], "group": 3}),
        ((1, 4, 11, 9), (4, 1, 3, 3), {"dilations": [2, 3], "group": 4}),
        ((1, 2, 45, 200), (2, 1, 3, 2), {"pads": [1, 0, 1, 1], "group": 2}),
        ((1, 3, 8, 17), (6, 1, 3, 3), {"pads": [1, 1, 1, 1], "group": 3}),
    ]
    verify_products(shapes, dtype, True, "Conv")


@pytest.mark.parametrize("group", [1, 6])
def test_convolution_between_maps(group):
    """Reads a concat, a gather and a fill; adds a residual; writes through a channel shuffle."""
    nodes = [
        node("Gather", "table i", "g", axis=1),
        node("Concat", "x g", "c", axis=1),
        node("Pad", "c pads fill", "p"),
        node("Conv", "p w bias", "v", group=group),
        node("Add", "v c", "s"),
        node("Reshape", "s split", "r"),
        node("Transpose", "r", "t", perm=[0, 2, 1, 3, 4]),
        node("Reshape", "t merge", "y"),
    ]
    inputs = {"x": normal(2, 2, 9, 19), "table": normal(2, 5, 9, 19), "i": ints(4, -2, 0, 0)}
    weights = {
        "pads": ints(0, 0, 1, 1, 0, 0, 1, 1),
        "fill": np.array(-2, np.float32),
        "w": normal(6, 6 // group, 3, 3),
        "bias": normal(6),
        "split": ints(2, 2, 3, 9, 19),
        "merge": ints(2, 6, 9, 19),
    }
    assert verify(nodes, inputs, ["y"], weights, virtualize="all").kinds == ["convolution"]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_infinities_stay_in_their_own_row_and_column():
    """Padding of tiles and panels must not spread 0 * inf."""
    a, b = normal(7, 21), normal(21, 19)
    a[6, 20], b[20, 18] = np.inf, np.inf
    nodes = [node("MatMul", "a b", "y"), node("Gemm", "a t", "z", transB=1)]
    verify(nodes, {"a": a, "t": b.T.copy()}, ["y", "z"], {"b": b})


def test_the_steps_of_a_recurrence_are_two_kernels_that_read_no_older_step():
    """Their rows differ, and each step's code is called with its own offsets."""
    steps, width = 12, 48
    weights = {"w": normal(1, 4 * width, 20, seed=1) / 4, "r": normal(1, 4 * width, width) / 4}
    nodes = [node("LSTM", "x w r", "y", hidden_size=width)]
    result = verify(nodes, {"x": normal(steps, 1, 20)}, ["y"], weights)
    assert len(result.kinds) == 2 * steps
    # A cell is read by the next step's product and cell.
    assert max(len(kernel["readers"]) for kernel in result.report["kernels"][1:]) == 2
