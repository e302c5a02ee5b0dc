"""The cost model: its bytes against the simulator's, and what it makes of dear maps."""

import json
import subprocess
import sys

import numpy as np
import pytest
from harness import (
    ROOT,
    SHARED,
    check,
    compile_model,
    make_model,
    needs_shared,
    node,
    normal,
    save_model,
    tool,
    vtc,
)

SOURCE = SHARED / "workloads"
CATALOGUE = json.loads((SOURCE / "workloads.json").read_text()) if SOURCE.is_dir() else {}
TINY = [name for name, workload in CATALOGUE.items() if workload["tiny"]]


def count_requested_bytes(report):
    return report["simulated"]["global_read_bytes"] + report["simulated"]["global_write_bytes"]


def assert_traffic_is_estimated(report):
    estimated = sum(kernel["estimated_bytes"] for kernel in report["kernels"])
    assert estimated == pytest.approx(count_requested_bytes(report), rel=0.1)


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    command = [sys.executable, "-B", SOURCE / "materialize.py", *TINY, "--out", folder]
    subprocess.run(command, check=True)
    return folder


@needs_shared
@pytest.mark.parametrize("virtualize", ["auto", "off"])
@pytest.mark.parametrize("name", TINY)
def test_the_traffic_of_a_tiny_workload(name, virtualize, tiny_folder, tmp_path):
    data, report = tiny_folder / name / "test_data_set_0", tmp_path / "report.json"
    options = ["--target=sm_80", "--simulate", f"--virtualize={virtualize}"]
    options += [f"--donate={x['input']}={x['output']}" for x in CATALOGUE[name]["donated"]]
    options += ["--inputs", data, "--expect", data, "--report", report]
    vtc("run", tiny_folder / name / "model.onnx", *options)
    assert_traffic_is_estimated(json.loads(report.read_text()))


ATTENTION = [
    node("Transpose", "b", "k", perm=[0, 2, 1]),
    node("MatMul", "a k", "s"),
    node("Softmax", "s", "p"),
    node("MatMul", "p c", "y"),
]
# In each, the threads ask for at least a fifth more than the tensors hold.
CAUSES = {
    "tiles": ([node("MatMul", "a b", "y")], [(80, 56), (56, 72)]),
    "split_depth": ([node("MatMul", "a b", "y")], [(12, 2048), (2048, 64)]),
    "halo": ([node("Conv", "a b", "y", pads=[1] * 4)], [(1, 16, 16, 16), (16, 16, 3, 3)]),
    "taps": ([node("Conv", "a b", "y")], [(1, 2, 20, 20), (8, 2, 3, 3)]),
    "broadcast": ([node("Add", "a b", "y")], [(64, 128), (128,)]),
    "long_rows": ([node("Softmax", "a", "y")], [(2, 32768)]),
    "row_tiles": (ATTENTION, [(2, 200, 32)] * 3),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_traffic_beyond_the_tensors(cause):
    nodes, shapes = CAUSES[cause]
    inputs = {name: normal(*shape, scale=0.3) for name, shape in zip("abc", shapes, strict=False)}
    result = check(make_model(nodes, inputs, ["y"]), inputs, target="sm_80")
    assert_traffic_is_estimated(result.report)
    held = sum(x.nbytes for x in [*inputs.values(), *result.outputs])
    assert sum(kernel["estimated_bytes"] for kernel in result.report["kernels"]) > 1.2 * held


def test_shared_heads_are_not_worth_a_copy():
    """Copying only the keys would not let the heads share their values either."""
    nodes = [node("Expand", f"{x}1 shape", x) for x in "bc"] + ATTENTION
    inputs = {"a": normal(5, 2048, 128), "b1": normal(1, 2048, 128), "c1": normal(1, 2048, 128)}
    model = make_model(nodes, inputs, ["y"], {"shape": [5, 2048, 128]})
    assert compile_model(model, target="sm_80").kinds == ["attention"]


def plan(model, folder, target="cpu", *options):
    report = folder / "report.json"
    vtc("explain", save_model(model, folder), f"--target={target}", "--report", report, *options)
    return json.loads(report.read_text())


def list_kinds(model, folder):
    return [kernel["kind"] for kernel in plan(model, folder)["kernels"]]


@pytest.mark.parametrize(("pixels", "copies"), [((3136,), 1), ((56, 56), 0)])
def test_a_depthwise_convolution_has_a_sequence_transposed_first(pixels, copies, tmp_path):
    """Only the schedule for images has lanes that are channels."""
    rank = len(pixels)
    turn = node("Transpose", "x", "t", perm=[0, rank + 1, *range(1, rank + 1)])
    nodes = [turn, node("Conv", "t w", "y", group=128)]
    weights = {"w": normal(128, 1, *[3] * rank)}
    model = make_model(nodes, {"x": normal(1, *pixels, 128)}, ["y"], weights)
    assert list_kinds(model, tmp_path).count("copy") == copies


@pytest.mark.parametrize(("axis", "copies"), [(1, 1), (0, 0)])
def test_only_a_gather_of_single_elements_is_copied_for_a_product(axis, copies, tmp_path):
    nodes = [node("Gather", "x i", "g", axis=axis), node("MatMul", "g w", "y")]
    inputs = {"x": normal(512, 512), "i": np.arange(512)}
    model = make_model(nodes, inputs, ["y"], {"w": normal(512, 1024 if axis else 64)})
    assert list_kinds(model, tmp_path).count("copy") == copies


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
def test_planned_and_committed_kernels_cost_the_same(target, tmp_path):
    nodes = [
        node("Conv", "x f", "c", pads=[1] * 4),
        node("Concat", "c x", "j", axis=1),
        node("Transpose", "j", "t", perm=[0, 2, 3, 1]),
        node("MatMul", "t w", "m"),
        node("Softmax", "m", "y"),
    ]
    weights = {"f": normal(24, 8, 3, 3), "w": normal(32, 100)}
    report = plan(make_model(nodes, {"x": normal(1, 8, 20, 20)}, ["y"], weights), tmp_path, target)
    committed = sum(kernel["estimated_us"] for kernel in report["kernels"])
    assert report["selection"]["estimated_us"] == pytest.approx(committed, rel=1e-6)


def test_exact_precision_is_priced_without_winograd(tmp_path):
    nodes = [node("Conv", "x f", "y", pads=[1] * 4)]
    model = make_model(nodes, {"x": normal(1, 128, 56, 56)}, ["y"], {"f": normal(128, 128, 3, 3)})
    usual, exact = (plan(model, tmp_path, "cpu", *x) for x in ([], ["--precision=exact"]))
    assert exact["selection"]["estimated_us"] > 1.2 * usual["selection"]["estimated_us"]
    committed = sum(kernel["estimated_us"] for kernel in exact["kernels"])
    assert exact["selection"]["estimated_us"] == pytest.approx(committed, rel=1e-3)


@pytest.mark.parametrize("target", ["cpu", "sm_80"])
@pytest.mark.parametrize("width", [256, 134])
def test_rows_share_an_estimate_only_if_they_are_aligned_alike(target, width, tmp_path):
    """The planner shares estimates between kernels, and the report works each out afresh."""
    nodes, weights = [], {}
    for row in range(4):
        nodes += [node("Gather", f"x at{row}", f"r{row}"), node("Softmax", f"r{row}", f"y{row}")]
        weights[f"at{row}"] = np.array(row)
    outputs = [f"y{row}" for row in range(4)]
    model = make_model(nodes, {"x": normal(4, width)}, outputs, weights)
    report = plan(model, tmp_path, target)
    committed = sum(kernel["estimated_us"] for kernel in report["kernels"])
    assert report["selection"]["estimated_us"] == pytest.approx(committed, rel=1e-9)


SLICE = """
func.func @main(%a: tensor<64x128xf32>) -> tensor<64x64xf32> {
  %v = vtensor.view %a by "(i < 64, j < 64) -> src0(i, 2 * j)"
      : (tensor<64x128xf32>) -> tensor<64x64xf32>
  %e = math.exp %v : tensor<64x64xf32>
  return %e : tensor<64x64xf32>
}"""


def rank(description, folder, status=0):
    path = folder / "target.json"
    path.write_text(json.dumps(description))
    passes = ["--vtc-raise", "--vtc-group", "--vtc-find-opportunities"]
    passes += [f"--vtc-rank-opportunities=target={path}"]
    return tool("vtc-opt", *passes, input=SLICE, status=status)


def load_target(name):
    return json.loads((ROOT / f"lib/Planning/Targets/{name}.json").read_text())


@pytest.mark.parametrize("name", ["cpu", "sm_80"])
def test_a_target_file_may_leave_out_the_optional_keys(name, tmp_path):
    whole = load_target(name)
    short = {key: x for key, x in whole.items() if key not in ("kind", "cores", "core_cache_bytes")}
    other = {**whole, "kind": "cpu" if whole["kind"] == "gpu" else "gpu"}
    ranked = [rank(description, tmp_path).stdout for description in (whole, short, other)]
    assert ranked[0] == ranked[1] != ranked[2]


@pytest.mark.parametrize(("key", "value"), [("kind", "tpu"), ("cores", 0), ("cores", "two")])
def test_a_bad_optional_key_is_named(key, value, tmp_path):
    assert f"for '{key}'" in rank({**load_target("cpu"), key: value}, tmp_path, status=1).stderr
