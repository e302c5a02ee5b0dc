"""vtc explain: the copies that remain, and whether its advice removes them."""

import json
import re

import numpy as np
import onnx
import pytest
from harness import every_mode, make_model, node, normal, save_model, vtc


def explain(model, folder, *options):
    report = folder / "facts.json"
    command = ["explain", save_model(model, folder), "--target=cpu", "--report", report]
    text = vtc(*command, *options).stdout
    return text, json.loads(report.read_text())


def make_cache_update():
    nodes = [node("Relu", "x", "row"), node("ScatterND", "cache at row", "updated")]
    nodes += [node("Transpose", "small", "turned")]
    inputs = {"x": normal(1, 64), "cache": normal(512, 64), "at": np.array([[3]])}
    return make_model(nodes, inputs | {"small": normal(4, 8)}, ["turned", "updated"])


def make_growing_cache():
    nodes = [node("Relu", "x", "row"), node("Concat", "past row", "present", axis=1)]
    model = make_model([], {"x": normal(1, 1, 8), "past": normal(1, 1, 8)}, [])
    model.graph.input[1].type.tensor_type.shape.dim[1].dim_param = "length"
    model.graph.node.extend(nodes)
    model.graph.output.add().name = "present"
    return model


def test_copies_come_most_costly_first_with_a_reason(tmp_path):
    text, facts = explain(make_cache_update(), tmp_path)
    assert [copy["node"] for copy in facts["copies"]] == ["updated", "turned"]
    assert re.search(r"'updated': .*\n  why: .*not donated\n  try: .*\n\n'turned'", text)


@pytest.mark.parametrize("make", [make_cache_update, make_growing_cache])
def test_following_the_advice_removes_the_copy(make, tmp_path):
    first = explain(make(), tmp_path)[1]["copies"][0]
    options = first["advice"].split(" with ")[1].replace("=N", "=32").split()
    assert first["node"] not in [
        c["node"] for c in explain(make(), tmp_path, *options)[1]["copies"]
    ]


@every_mode
def test_the_kernels_are_those_that_compile_makes(virtualize, tmp_path):
    nodes = [node("MatMul", "x w", "a"), node("Transpose", "a", "t"), node("MatMul", "t x", "b")]
    nodes += [node("Softmax", "b", "y")]
    model = make_model(nodes, {"x": normal(32, 32)}, ["y"], {"w": normal(32, 32)})
    options = ["--target=cpu", f"--virtualize={virtualize}"]
    facts = explain(model, tmp_path, *options)[1]
    path = tmp_path / "report.json"
    vtc(
        "compile", save_model(model, tmp_path), *options, "--report", path, "-o", tmp_path / "m.vtc"
    )
    for told, made in zip(facts["kernels"], json.loads(path.read_text())["kernels"], strict=True):
        assert (told["name"], told["estimated_us"]) == (made["name"], made["estimated_us"])
    assert [kernel["after"] for kernel in facts["kernels"][:2]] == [[], [0]]
    assert max(kernel["live_bytes"] for kernel in facts["kernels"]) == 2 * 32 * 32 * 4
    assert len(facts["copies"]) == (virtualize == "off")


IMAGE = (1, 8, 12, 12)
# For each: what reads the result `a` of a convolution, its weights, its reach and its reuse.
READERS = {
    "padded": ([node("Conv", "a w", "y", pads=[1] * 4)], {"w": normal(4, 8, 3, 3)}, "window", 36),
    "pooled": ([node("MaxPool", "a", "y", kernel_shape=[2, 2], strides=[2, 2])], {}, "window", 1),
    "mixed": ([node("Conv", "a w", "y")], {"w": normal(5, 8, 1, 1)}, "row", 5),
    "turned": ([node("Transpose", "a", "t"), node("Softmax", "t", "y", axis=0)], {}, "row", 1),
    "flattened": (
        [node("Flatten", "a", "v"), node("MatMul", "v w", "y")],
        {"w": normal(8 * 12 * 12, 7)},
        "all",
        7,
    ),
    "spread": ([node("Add", "a w", "y")], {"w": normal(3, 1, 1, 1)}, "one-to-one", 3),
    "picked": ([node("Gather", "a at", "g", axis=1), node("Exp", "g", "y")], {}, "lookup", 1),
}


@pytest.mark.parametrize("case", READERS)
def test_a_kernel_says_how_it_is_read_and_why_it_ends(case, tmp_path):
    nodes, weights, reach, reuse = READERS[case]
    inputs = {"x": normal(*IMAGE)} | ({"at": np.array([1, 5])} if case == "picked" else {})
    nodes = [node("Conv", "x f", "c"), node("Relu", "c", "a"), *nodes]
    model = make_model(nodes, inputs, ["y"], weights | {"f": normal(8, 8, 1, 1)})
    text, facts = explain(model, tmp_path, "--virtualize=all", "--fusion=basic")
    first, second = facts["kernels"]
    assert first["nodes"] == ["c", "a"]
    assert first["readers"] == [{"kernel": 1, "reach": reach, "reuse": reuse}]
    assert "'y'" in first["end"]
    assert (second["readers"], second["end"]) == ([], "no later kernel reads its results")
    assert f"  holds: 'c', 'a'\n  ends: {first['end']}\n" in text


def test_what_bounds_a_kernel_and_how_many_read_it(tmp_path):
    nodes = [node("MatMul", "x x", "a"), node("Softmax", "a", "y"), node("MatMul", "v a", "z")]
    nodes += [node("Neg", "small", "n")]
    inputs = {"x": normal(2048, 2048), "v": normal(1, 2048), "small": normal(4)}
    model = make_model(nodes, inputs, ["y", "z", "n"])
    kernels = {x["node"]: x for x in explain(model, tmp_path, "--target=sm_80")[1]["kernels"]}
    assert [kernels[name]["bound"] for name in "azn"] == ["arithmetic", "memory", "launch"]
    assert "2 kernels read them; they are not fused, since a row " in kernels["a"]["end"]


def test_a_picture_shows_the_pieces_of_a_map(tmp_path):
    model = make_model(
        [node("Concat", "a b", "y", axis=0)], {"a": normal(1, 2), "b": normal(2, 2)}, ["y"]
    )
    (picture,) = explain(model, tmp_path)[1]["maps"]
    assert picture["columns"] == 2
    assert (picture["sources"], picture["ranks"]) == ([0, 0, 1, 1, 1, 1], [0, 1, 0, 1, 2, 3])


def test_names_stay_text(tmp_path):
    name = "</script><img src=x>FACTS\x1b[2J\n\x9b\xe9"
    model = make_model([node("Transpose", "x", "y")], {"x": normal(2, 3)}, ["y"])
    model.graph.node[0].name = name
    text, facts = explain(model, tmp_path, "-o", tmp_path / "page.html")
    assert "FACTS\\x1b[2J\\x0a\\xc2\\x9b\xe9" in text
    page = (tmp_path / "page.html").read_text()
    assert "<img" not in page
    held = re.search('type="application/json">(.*?)</script>', page, re.S)[1]
    assert json.loads(held) == facts
    assert facts["copies"][0]["node"] == name


@pytest.mark.parametrize("victim", ["model.onnx", "weights.bin"])
def test_the_page_does_not_overwrite_the_model(victim, tmp_path):
    model = make_model([node("Add", "x w", "y")], {"x": normal(512)}, ["y"], {"w": normal(512)})
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin")
    before = (tmp_path / victim).read_bytes()
    message = vtc("explain", tmp_path / "model.onnx", "-o", tmp_path / victim, status=1).stderr
    assert "would overwrite" in message
    assert (tmp_path / victim).read_bytes() == before
