"""Helpers for tests that run models through the `vtc` tools.

    model = make_model([node("Relu", "x", "y")], {"x": x}, ["y"])
    result = check(model, [x], target="sm_80")
    assert result.kinds == ["elementwise"]

A model is an ONNX `ModelProto`, MLIR text, or the `Path` of a file. GPU targets run in the
simulator. The tools come from $VTC_BUILD_DIR, by default build/.
"""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("VTC_BUILD_DIR", ROOT / "build")).resolve()
SHARED = Path(os.environ.get("VTC_SHARED_DIR", ROOT.parent / "shared")).resolve()
HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()

bfloat16 = ml_dtypes.bfloat16

both_back_ends = pytest.mark.parametrize("target", ["cpu", "sm_80"])
every_target = pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90"])
every_mode = pytest.mark.parametrize("virtualize", ["auto", "off", "all"])
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="there is no ../shared folder")
needs_ptxas = pytest.mark.skipif(not shutil.which("ptxas"), reason="there is no ptxas")


def ints(*values):
    return np.array(values, np.int64)


def normal(*shape, dtype=np.float32, seed=0, scale=1.0):
    """Seeded normal values. Different shapes get different values."""
    generator = np.random.default_rng([seed, *shape])
    return np.asarray(generator.standard_normal(shape) * scale).astype(dtype)


def node(operator, inputs, outputs, **attributes):
    """An ONNX node named after its first output. Names are separated by spaces."""
    outputs = outputs.split()
    return helper.make_node(operator, inputs.split(), outputs, name=outputs[0], **attributes)


def make_model(nodes, inputs, outputs, weights=None, opset=21):
    """`inputs` and `weights` map names to arrays; the types of `outputs` are inferred."""
    graph = helper.make_graph(
        nodes,
        "test",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (weights or {}).items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return onnx.shape_inference.infer_shapes(model)


def reference(model, inputs):
    """What onnx.reference computes."""
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in weights]
    return ReferenceEvaluator(model).run(None, dict(zip(names, _as_list(inputs), strict=True)))


def onnx_runtime(model, inputs):
    """What ONNX Runtime computes, with its optimisations off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    model.ir_version = 10
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [value.name for value in session.get_inputs()]
    return session.run(None, dict(zip(names, _as_list(inputs), strict=True)))


def tool(name, *arguments, status=0, **options):
    """Runs one of the tools, checks its exit status, and returns the finished process."""
    command = [str(part) for part in (BUILD / "bin" / name, *arguments)]
    process = subprocess.run(
        command, capture_output=True, text=True, errors="replace", timeout=1800, **options
    )
    assert process.returncode == status, (
        f"{' '.join(command)}\nexited with {process.returncode}\n{process.stdout}{process.stderr}"
    )
    return process


def vtc(*arguments, **options):
    return tool("vtc", *arguments, **options)


def target_flags(target):
    return ["--target", target] + ([] if target == "cpu" else ["--simulate"])


def save_model(model, folder):
    if isinstance(model, Path):
        return model
    if isinstance(model, str):
        (folder / "model.mlir").write_text(model)
        return folder / "model.mlir"
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def save_tensors(tensors, folder, stem="input"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, tensor in enumerate(_as_list(tensors)):
        onnx.save_tensor(numpy_helper.from_array(np.asarray(tensor)), folder / f"{stem}_{index}.pb")
    return folder


def load_tensors(folder, stem="output"):
    paths = [folder / f"{stem}_{index}.pb" for index in range(len(list(folder.glob(f"{stem}_*"))))]
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


@dataclass
class Result:
    report: dict
    ptx: str  # Empty for the CPU.
    outputs: list

    @property
    def kinds(self):
        return [kernel["kind"] for kernel in self.report["kernels"]]


def _invoke(command, model, inputs, target, virtualize, precision, donate, flags):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ptx, report = folder / "kernels.ptx", folder / "report.json"
        arguments = [command, save_model(model, folder), "--report", report, *flags]
        arguments += ["--virtualize", virtualize, "--precision", precision]
        arguments += [f"--donate={pair}" for pair in donate]
        if target != "cpu":
            arguments += ["--emit-ptx", ptx]
        if command == "compile":
            arguments += ["--target", target, "--weights=external", "-o", folder / "model.vtc"]
        else:
            arguments += [*target_flags(target), "--sanitize", "--outputs", folder]
            arguments += ["--inputs", save_tensors(inputs, folder)]
        vtc(*arguments)
        return Result(
            json.loads(report.read_text()),
            ptx.read_text() if ptx.exists() else "",
            load_tensors(folder),
        )


def compile_model(model, *, target="cpu", virtualize="auto", precision="tf32", donate=(), flags=()):
    """Compiles without running; the result has no outputs."""
    return _invoke("compile", model, None, target, virtualize, precision, donate, flags)


def run(model, inputs, *, target="cpu", virtualize="auto", precision="tf32", donate=(), flags=()):
    """Runs with --sanitize. `inputs` is a list or a dict of arrays; `donate` lists "IN=OUT"."""
    return _invoke("run", model, inputs, target, virtualize, precision, donate, flags)


def assert_close(got, want, tolerance):
    """Bounds max|got - want| / max|want|. `want` may have a wider type than `got`."""
    want = np.asarray(want)
    assert got.shape == want.shape
    if got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
        return
    got, want = got.astype(np.float64), want.astype(np.float64)
    largest = np.abs(want[np.isfinite(want)]).max(initial=0)
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * largest)


def check(model, inputs, expected=None, *, tolerance=None, **options):
    """As `run`, and compares the outputs with `expected`, by default those of onnx.reference."""
    result = run(model, inputs, **options)
    if expected is None:
        expected = reference(model, inputs)
    uses_tf32 = "tf32.tf32" in result.ptx
    for got, want in zip(result.outputs, _as_list(expected), strict=True):
        default = {"bfloat16": 2e-2, "float16": 4e-3}.get(
            got.dtype.name, 4e-3 if uses_tf32 else 1e-4
        )
        assert_close(got, want, default if tolerance is None else tolerance)
    return result


def assemble(ptx, target):
    """Runs ptxas, checks that nothing spills or is serialised, and returns what it printed."""
    architecture = "sm_90a" if target == "sm_90" else target
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.ptx").write_text(ptx)
        command = ["ptxas", "-v", f"-arch={architecture}", "kernels.ptx"]
        process = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert process.returncode == 0, process.stderr
    assert process.stderr.count("spill stores") == process.stderr.count(
        " 0 bytes spill stores, 0 bytes spill loads"
    ), process.stderr
    assert "Potential Performance Loss" not in process.stderr, process.stderr
    assert "is injected" not in process.stderr, process.stderr
    return process.stderr


def _as_list(tensors):
    if isinstance(tensors, dict):
        return list(tensors.values())
    return list(tensors) if isinstance(tensors, list | tuple) else [tensors]
