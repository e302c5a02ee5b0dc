"""The paper's five components and the whole models of ../shared/workloads.

The tiny sizes always run. The full sizes are always compiled, with weights files that are only
holes; they run if $VTC_WORKLOADS names a folder that materialize.py has filled with them.
"""

import json
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from harness import (
    SHARED,
    assemble,
    both_back_ends,
    compile_model,
    every_mode,
    needs_ptxas,
    needs_shared,
    target_flags,
    vtc,
)
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

pytestmark = needs_shared

SOURCE = SHARED / "workloads"
CATALOGUE = json.loads((SOURCE / "workloads.json").read_text()) if SOURCE.is_dir() else {}
PAPER = [name for name, workload in CATALOGUE.items() if workload["group"] == "paper"]
TINY = [name for name in PAPER if CATALOGUE[name]["tiny"]]
MODELS = [name for name, workload in CATALOGUE.items() if workload["group"] == "models"]
FULL_SIZE = [name for name in PAPER if name not in TINY]

needs_full_size = pytest.mark.skipif(
    "VTC_WORKLOADS" not in os.environ, reason="VTC_WORKLOADS is not set"
)


def donations(name):
    pairs = CATALOGUE[name]["donated"] + CATALOGUE[name]["carried"]
    return [f"{pair['input']}={pair['output']}" for pair in pairs]


def bounds(name):
    return ["--max-dim=past=1024"] if CATALOGUE[name]["carried"] else []


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    command = [sys.executable, "-B", SOURCE / "materialize.py", *TINY, "--out", folder]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Compiles a workload, once for each target. The compiler reads no large weight."""
    results = {}

    def get(name, target):
        if (name, target) not in results:
            folder = tmp_path_factory.mktemp(name)
            model = Path(shutil.copy(SOURCE / f"{name}.onnx", folder))
            tensors = onnx.load(model, load_external_data=False).graph.initializer
            places = [ExternalDataInfo(x) for x in tensors if uses_external_data(x)]
            with (folder / places[0].location).open("wb") as weights:
                weights.truncate(max(place.offset + place.length for place in places))
            results[name, target] = compile_model(
                model, target=target, donate=donations(name), flags=bounds(name)
            )
        return results[name, target]

    return get


def check_workload(folder, name, target, virtualize, tmp_path):
    workload, data = CATALOGUE[name], folder / name / "test_data_set_0"
    tolerance = workload["tolerance"]
    if target != "cpu":
        tolerance = workload.get("tolerance_tf32", tolerance)
    options = [*target_flags(target), f"--virtualize={virtualize}", f"--tolerance={tolerance}"]
    options += [f"--donate={pair}" for pair in donations(name)]
    options += ["--inputs", data, "--expect", data, "--report", tmp_path / "report.json"]
    vtc("run", folder / name / "model.onnx", *options)
    return json.loads((tmp_path / "report.json").read_text())


@both_back_ends
@every_mode
@pytest.mark.parametrize("name", TINY)
def test_tiny_workload_matches(name, virtualize, target, tiny_folder, tmp_path):
    check_workload(tiny_folder, name, target, virtualize, tmp_path)


@pytest.mark.parametrize("name", TINY)
def test_tiny_workload_matches_on_sm_90(name, tiny_folder, tmp_path):
    check_workload(tiny_folder, name, "sm_90", "auto", tmp_path)


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", PAPER)
def test_ptx_assembles_without_spills(name, target, compiled):
    assemble(compiled(name, target).ptx, target)


@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", [name for name in FULL_SIZE if "layer_b1_" not in name])
def test_products_of_16_rows_or_more_use_tensor_cores(name, target, compiled):
    result = compiled(name, target)
    bodies = dict(re.findall(r"\.entry (\w+)\((.*?)\n}", result.ptx, re.DOTALL))
    products = [
        kernel
        for kernel in result.report["kernels"]
        if kernel["kind"] in ("matmul", "convolution", "attention")
    ]
    without = [
        kernel["kind"]
        for kernel in products
        if not any("mma" in bodies[entry] for entry in kernel["entries"])
    ]
    depthwise = 1 if name.startswith(("shufflenet", "efficientvit")) else 0
    # The depthwise convolution of a ShuffleNet unit may be part of the next kernel.
    assert len(products) >= (2 if name.startswith("shufflenet") else 3)
    assert without in ([], ["convolution"] * depthwise)


@both_back_ends
@pytest.mark.parametrize("name", [name for name in FULL_SIZE if "efficientvit" not in name])
def test_no_copy_kernel_is_left(name, target, compiled):
    result = compiled(name, target)
    assert "copy" not in result.kinds
    assert result.report["movement"]["eliminated"] == result.report["movement"]["total"] > 0


@pytest.mark.parametrize(("family", "limit"), [("llama", 12), ("yolo", 4), ("shufflenet", 3)])
def test_launches_on_sm_80(family, limit, compiled):
    for name in FULL_SIZE:
        if name.startswith(family):
            kernels = compiled(name, "sm_80").report["kernels"]
            assert sum(len(kernel["entries"]) for kernel in kernels) <= limit, name


def test_the_arena_of_the_batch_16_llama_layer_is_small(compiled):
    assert compiled("llama3_8b_layer_b16_bf16", "sm_80").report["arena_bytes"] < 16 << 20


@needs_full_size
@every_mode
@pytest.mark.parametrize("name", FULL_SIZE)
def test_full_size_workload_matches_on_the_cpu(name, virtualize, tmp_path):
    check_workload(Path(os.environ["VTC_WORKLOADS"]), name, "cpu", virtualize, tmp_path)


@needs_full_size
def test_the_llama_layer_moves_little_beyond_its_weights_and_caches(tmp_path):
    name = "llama3_8b_layer_b1_bf16"
    report = check_workload(Path(os.environ["VTC_WORKLOADS"]), name, "sm_80", "auto", tmp_path)
    inputs = CATALOGUE[name]["inputs"]
    cache_bytes = sum(2 * math.prod(x["shape"]) for x in inputs if "cache" in x["name"])
    needed = CATALOGUE[name]["parameter_bytes"] + cache_bytes
    assert report["simulated"]["global_read_bytes"] <= 1.15 * needed
    assert report["simulated"]["global_write_bytes"] < 4 << 20
    (attention,) = [kernel for kernel in report["kernels"] if kernel["kind"] == "attention"]
    assert attention["simulated"]["global_read_bytes"] <= 1.1 * cache_bytes


@needs_ptxas
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", MODELS)
def test_the_ptx_of_a_model_assembles(name, target, compiled):
    assemble(compiled(name, target).ptx, target)


@both_back_ends
def test_decoding_copies_no_cache(target, compiled):
    kernels = compiled("smollm2_135m_decode", target).report["kernels"]
    assert not [name for kernel in kernels for name in kernel.get("copies", []) if "attn" in name]


@needs_full_size
@pytest.mark.parametrize("name", MODELS)
def test_one_artifact_matches_on_every_data_set(name, tmp_path):
    folder, artifact = Path(os.environ["VTC_WORKLOADS"], name), tmp_path / "model.vtc"
    options = ["--target=cpu", "--weights=external", *bounds(name)]
    options += [f"--donate={pair}" for pair in donations(name)]
    vtc("compile", folder / "model.onnx", "-o", artifact, *options)
    for index in range(len(CATALOGUE[name]["data_sets"])):
        data = folder / f"test_data_set_{index}"
        tolerance = f"--tolerance={CATALOGUE[name]['tolerance']}"
        vtc("run", artifact, "--inputs", data, "--expect", data, tolerance)
