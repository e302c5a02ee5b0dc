"""`vtc bench --profile`: the list of kernels, their shares of the limit, and the trace."""

import itertools
import json

import onnx
import pytest
from harness import make_model, node, normal, target_flags, vtc


@pytest.fixture
def bench(tmp_path):
    nodes = [
        node("Relu", "small", "cheap"),
        node("MatMul", "a b", "product"),
        node("Transpose", "k", "keys", perm=[0, 2, 1]),
        node("MatMul", "q keys", "scores"),
        node("Softmax", "scores", "weights"),
        node("MatMul", "weights v", "attended"),
    ]
    shapes = {"small": [64], "a": [96, 128], "b": [128, 160]}
    shapes |= {"q": [2, 8, 16], "k": [2, 24, 16], "v": [2, 24, 32]}
    inputs = {name: normal(*shape) for name, shape in shapes.items()}
    model = make_model(nodes, inputs, ["cheap", "product", "attended"])

    def run(*options, symbolic=False, status=0):
        if symbolic:
            for port in (model.graph.input[0], model.graph.output[0]):
                port.type.tensor_type.shape.dim[0].dim_param = "n"
        onnx.save(model, tmp_path / "model.onnx")
        source = "model.onnx"
        if symbolic:
            vtc("compile", source, "--target=cpu", cwd=tmp_path)
            source = "model.vtc"
        process = vtc(
            "bench", source, "--report=report.json", *options, cwd=tmp_path, status=status
        )
        return process, None if status else json.loads((tmp_path / "report.json").read_text())

    return run


def read_slices(path):
    return [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]


def test_kernels_are_listed_by_time_with_their_share_of_the_limit(bench, tmp_path):
    process, report = bench("--target=cpu", "--threads=2", "--seconds=0.01", "--profile")
    kernels, limits = report["kernels"], report["limits"]
    assert {kernel["kind"]: kernel["flops"] for kernel in kernels} == {
        "elementwise": 0,
        "matmul": 2 * 96 * 128 * 160,
        "attention": 2 * 2 * 8 * 24 * (16 + 32),
    }
    for kernel in kernels:
        seconds = {
            "arithmetic": kernel["flops"] / limits["flops_per_second"],
            "bandwidth": kernel["estimated_bytes"] / limits["bytes_per_second"],
        }
        assert seconds[kernel["limit"]] == max(seconds.values())
        share = max(seconds.values()) * 1e6 / kernel["measured_us"]
        assert kernel["share_of_limit"] == pytest.approx(share)
    by_time = sorted(kernels, key=lambda kernel: -kernel["measured_us"])
    places = [process.stdout.index(f" {kernel['name']} (") for kernel in by_time]
    assert places == sorted(places)
    assert report["runs"] >= 3

    # A stage starts only when the one before it has ended on every thread.
    order = [kernel["name"] for kernel in kernels]
    slices = read_slices(tmp_path / "model.trace.json")
    assert {each["name"] for each in slices} == set(order)
    for x, y in itertools.permutations(slices, 2):
        first, second = ((order.index(each["name"]), each["args"]["stage"]) for each in (x, y))
        assert first >= second or x["ts"] + x["dur"] <= y["ts"] + 1e-6


def test_a_gpu_has_a_trace_but_no_limits(bench, tmp_path):
    _, report = bench(*target_flags("sm_80"), "--trace=there.json")
    assert "limits" not in report
    assert not (tmp_path / "model.trace.json").exists()
    durations = [each["dur"] for each in read_slices(tmp_path / "there.json")]
    assert durations == pytest.approx([x["measured_us"] for x in report["kernels"]], abs=0.01)


def test_runs_take_turns_with_the_limits(bench):
    process, report = bench("--runs=2", "--limits")
    assert len(report["turns"]) == 2
    assert "turns: 2" in process.stdout
    for turn in report["turns"]:
        assert set(turn) == {"median_ms", "flops_per_second", "bytes_per_second"}
        assert all(0 < value < float("inf") for value in turn.values())


def test_a_gpu_takes_no_turns_with_limits(bench):
    process, _ = bench(*target_flags("sm_80"), "--limits", status=1)
    assert "--limits measures a CPU, but the model is for sm_80" in process.stderr


def test_work_that_was_counted_for_other_sizes_gives_no_share(bench):
    process, report = bench("--dim=n=5", "--runs=1", "--profile", symbolic=True)
    assert "need sizes that are fixed" in process.stderr
    assert not any("share_of_limit" in kernel for kernel in report["kernels"])


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--trace=model.onnx", 1, "the trace would overwrite the model"),
        ("--trace=absent/trace.json", 1, "cannot write 'absent/trace.json'"),
        ("--seconds=0", 2, "not a positive number"),
        ("--seconds=1", 2, "--runs and --seconds exclude each other"),
    ],
)
def test_bad_options_are_refused(option, status, message, bench):
    assert message in bench("--target=cpu", "--runs=1", option, status=status)[0].stderr
