"""One artifact serves all sizes of its symbolic dimensions."""

import json

import numpy as np
import pytest
from harness import (
    assert_close,
    both_back_ends,
    every_mode,
    load_tensors,
    make_model,
    node,
    normal,
    onnx_runtime,
    reference,
    save_model,
    save_tensors,
    vtc,
)


class Artifact:
    """Compiles a model whose inputs have `shapes`, in which a string is a symbol."""

    def __init__(self, folder, target, nodes, shapes, outputs, weights=None, flags=(), opset=21):
        self.folder, self.shapes = folder, shapes
        self.simulate = [] if target == "cpu" else ["--simulate"]
        inputs = {name: normal(*[1] * len(shape)) for name, shape in shapes.items()}
        self.model = make_model([], inputs, [], weights, opset)
        for value, shape in zip(self.model.graph.input, shapes.values(), strict=True):
            for dim, size in zip(value.type.tensor_type.shape.dim, shape, strict=True):
                setattr(dim, "dim_param" if isinstance(size, str) else "dim_value", size)
        self.model.graph.node.extend(nodes)
        for name in outputs:
            self.model.graph.output.add().name = name
        self.path, report = folder / "model.vtc", folder / "report.json"
        options = ["--target", target, "--precision=exact", "--report", report, *flags]
        self.warnings = vtc(
            "compile", save_model(self.model, folder), "-o", self.path, *options
        ).stderr
        self.kinds = [kernel["kind"] for kernel in json.loads(report.read_text())["kernels"]]

    def run(self, status=0, **sizes):
        inputs = [
            normal(*[sizes.get(size, size) for size in shape], seed=seed)
            for seed, shape in enumerate(self.shapes.values())
        ]
        options = ["--inputs", save_tensors(inputs, self.folder), "--outputs", self.folder]
        return inputs, vtc("run", self.path, "--sanitize", *self.simulate, *options, status=status)

    def check(self, expect=reference, **sizes):
        inputs, _ = self.run(**sizes)
        for got, want in zip(load_tensors(self.folder), expect(self.model, inputs), strict=True):
            assert_close(got, want, 1e-4)


@both_back_ends
@pytest.mark.parametrize(
    "weight", [node("Identity", "w", "b"), node("Transpose", "turned", "b")], ids=["kn", "nk"]
)
def test_a_projection_of_any_number_of_tokens(target, weight, tmp_path):
    nodes = [weight, node("MatMul", "x b", "p"), node("Tanh", "p", "y")]
    weights = {"w": normal(300, 136, scale=0.1), "turned": normal(136, 300, scale=0.1)}
    artifact = Artifact(tmp_path, target, nodes, {"x": ["batch", "seq", 300]}, ["y"], weights)
    assert artifact.kinds == ["matmul"]
    for batch, seq in (1, 1), (2, 1), (1, 0), (3, 45), (1, 130):
        artifact.check(batch=batch, seq=seq)


@both_back_ends
def test_a_product_with_all_sizes_symbolic(target, tmp_path):
    shapes = {"a": ["batch", "m", "k"], "b": ["batch", "k", "n"]}
    artifact = Artifact(tmp_path, target, [node("MatMul", "a b", "y")], shapes, ["y"])
    for batch, m, n, k in (1, 1, 1, 1), (2, 5, 3, 0), (2, 1, 70, 9), (1, 67, 130, 700):
        artifact.check(batch=batch, m=m, n=n, k=k)


def test_rows_are_claimed_however_many_there_are(tmp_path):
    shapes = {"a": ["batch", "m", 3, 500], "b": ["batch", 1, 500, "n"]}
    nodes = [node("MatMul", "a b", "y")]
    artifact = Artifact(tmp_path, "cpu", nodes, shapes, ["y"], flags=["--threads=2"])
    for batch, m, n in (1, 1, 1), (2, 0, 5), (0, 9, 5), (1, 9, 0), (1, 2, 70), (3, 401, 333):
        artifact.check(batch=batch, m=m, n=n)


@both_back_ends
@pytest.mark.parametrize("image", [["batch", 8, 10, 12], ["batch", 8, "height", "width"]])
@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (1, 2), (8, 1)])
def test_a_convolution(target, image, groups, stride, tmp_path):
    nodes = [node("Conv", "x w", "y", pads=[1] * 4, group=groups, strides=[stride] * 2)]
    weights = {"w": normal(8, 8 // groups, 3, 3)}
    artifact = Artifact(tmp_path, target, nodes, {"x": image}, ["y"], weights)
    for batch, height, width in (1, 1, 1), (3, 7, 37), (2, 16, 8):
        artifact.check(batch=batch, height=height, width=width)


@both_back_ends
@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_a_border(target, mode, tmp_path):
    nodes, weights = [node("Pad", "x pads", "y", mode=mode)], {"pads": [2, 1, 0, 3]}
    artifact = Artifact(tmp_path, target, nodes, {"x": ["h", "w"]}, ["y"], weights)
    artifact.check(h=3, w=4)
    artifact.check(h=9, w=33)


@both_back_ends
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("transform", ["half_pixel", "asymmetric", "align_corners"])
def test_resizing(target, mode, transform, tmp_path):
    attributes = {"mode": mode, "coordinate_transformation_mode": transform}
    nodes = [node("Shape", "like", "sizes")]
    for name, operands in ("scaled", ["scales"]), ("sized", ["", "sizes"]):
        nodes.append(node("Resize", "x", name, **attributes))
        nodes[-1].input.extend(["", *operands])
    shapes = {"x": [1, 2, "h", "w"], "like": [1, 2, "rows", "columns"]}
    weights = {"scales": np.float32([1, 1, 3, 0.5])}
    artifact = Artifact(tmp_path, target, nodes, shapes, ["scaled", "sized"], weights)
    artifact.check(onnx_runtime, h=4, w=6, rows=7, columns=3)
    artifact.check(onnx_runtime, h=9, w=20, rows=2, columns=33)


def make_decoder(folder, target, *flags):
    """Attention of 4 query heads over 2 caches that grow."""
    nodes = []
    for x in "kv":
        nodes += [
            node("Tanh", x, f"new_{x}"),
            node("Concat", f"past_{x} new_{x}", f"present_{x}", axis=2),
            node("Unsqueeze", f"present_{x} two", f"shared_{x}"),
        ]
    nodes += [
        node("Transpose", "shared_k", "turned", perm=[0, 1, 2, 4, 3]),
        node("MatMul", "q turned", "dots"),
        node("Add", "dots mask", "scores"),
        node("Softmax", "scores", "weights", axis=-1),
        node("MatMul", "weights shared_v", "y"),
    ]
    shapes = {
        "q": ["batch", 2, 2, "seq", 24],
        "mask": ["seq", "total"],
        **dict.fromkeys(["k", "v"], ("batch", 2, "seq", 24)),
        **dict.fromkeys(["past_k", "past_v"], ("batch", 2, "past", 24)),
    }
    outputs = ["y", "present_k", "present_v"]
    return Artifact(folder, target, nodes, shapes, outputs, {"two": [2]}, flags)


@both_back_ends
@every_mode
def test_a_donated_cache_grows_in_place(target, virtualize, tmp_path):
    flags = ["--donate=past_*=present_*", "--max-dim=total=700", f"--virtualize={virtualize}"]
    artifact = make_decoder(tmp_path, target, *flags)
    assert "attention" in artifact.kinds
    assert ("copy" in artifact.kinds) == (virtualize == "off")
    for batch, seq, past in (1, 70, 0), (1, 1, 0), (2, 1, 5), (1, 1, 699), (2, 3, 130):
        artifact.check(batch=batch, seq=seq, past=past, total=seq + past)


def test_sizes_are_checked_when_a_run_starts(tmp_path):
    artifact = make_decoder(tmp_path, "cpu", "--donate=past_*=present_*", "--max-dim=total=16")
    assert "16" in artifact.run(status=1, batch=1, seq=2, past=15, total=17)[1].stderr
    assert "'mask'" in artifact.run(status=1, batch=1, seq=2, past=3, total=6)[1].stderr


def test_a_cache_without_a_bound_is_copied_with_a_warning(tmp_path):
    artifact = make_decoder(tmp_path, "cpu", "--donate=past_*=present_*")
    assert "--max-dim" in artifact.warnings
    artifact.check(batch=2, seq=2, past=3, total=5)


@both_back_ends
def test_attention_over_no_keys_gives_zeros(target, tmp_path):
    nodes = [node("MatMul", "q k", "s"), node("Softmax", "s", "p"), node("MatMul", "p v", "y")]
    shapes = {"q": [3, 8], "k": [8, "keys"], "v": ["keys", 8]}
    artifact = Artifact(tmp_path, target, nodes, shapes, ["y"])
    assert artifact.kinds == ["attention"]
    artifact.check(lambda *_: [np.zeros((3, 8))], keys=0)
    artifact.check(keys=1500)


def test_a_size_that_a_node_rules_out_is_blamed_on_that_node(tmp_path):
    nodes = [node("Shape", "x", "end"), node("Slice", "table start end", "y")]
    nodes[1].name = "positions"
    weights = {"table": normal(5), "start": np.array([0])}
    artifact = Artifact(tmp_path, "cpu", nodes, {"x": ["n"]}, ["y"], weights)
    artifact.check(n=5)
    assert "positions" in artifact.run(status=1, n=6)[1].stderr


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_a_pad_crops_a_symbolic_axis_before_it_adds_borders(mode, tmp_path):
    nodes, weights = [node("Pad", "x pads", "y", mode=mode)], {"pads": np.array([-1, 2, 2, -2])}
    artifact = Artifact(tmp_path, "cpu", nodes, {"x": ["m", "n"]}, ["y"], weights)
    artifact.check(lambda _, x: [np.pad(x[0][1:, :-2], [(0, 2), (2, 0)], mode)], m=4, n=7)


def test_sizes_may_be_bounded_only_in_their_sum(tmp_path):
    nodes = [
        node("Mul", "any zero", "start"),
        node("Cast", "start", "at", to=7),
        node("Concat", "a b", "rows", axis=1),
        node("TensorScatter", "cache rows at", "y"),
    ]
    shapes = {"cache": [1, 5, 2], "a": [1, "m", 2], "b": [1, "n", 2], "any": [1]}
    artifact = Artifact(tmp_path, "cpu", nodes, shapes, ["y"], {"zero": np.float32([0])}, opset=24)
    artifact.check(lambda _, x: [np.concatenate([x[1], x[2], x[0][:, 3:]], 1)], m=2, n=1)
