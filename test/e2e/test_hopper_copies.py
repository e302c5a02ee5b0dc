"""Large copies on sm_90, which the copy engine makes alone."""

import re

import numpy as np
import pytest
from harness import (
    assemble,
    check,
    compile_model,
    ints,
    make_model,
    needs_ptxas,
    node,
    normal,
    save_model,
    save_tensors,
    vtc,
)
from test_symbolic import Artifact

RUNS, BOXES, THREADS = "runs", "boxes", "threads"


def get_way(ptx):
    if "cp.async.bulk" not in ptx:
        return THREADS
    assert not re.search(r"st\.global|(ld|st)\.shared", ptx), "the data pass through registers"
    return BOXES if "cp.async.bulk.tensor" in ptx else RUNS


CASES = {
    # Each thread's four stages are used more than twice.
    "long": (node("Concat", "x x x", "y", axis=0), (2048, 1024), np.float64, RUNS),
    "planes": (node("Concat", "x x", "y", axis=1), (9, 96, 14, 14), np.float32, RUNS),
    "ragged": (node("Slice", "x eight end one", "y"), (40, 30008), np.float16, RUNS),
    "rows": (node("Transpose", "x", "y", perm=[1, 0, 2]), (50, 41, 640), np.bool_, RUNS),
    "gather": (node("Gather", "x picks", "y"), (90, 1000), np.float32, RUNS),
    "heads": (node("Transpose", "x", "y", perm=[0, 2, 1, 3]), (2, 77, 60, 64), np.float16, BOXES),
    "narrow": (node("Slice", "x eight end one", "y"), (4001, 48), np.int64, BOXES),
    "zeros": (node("Pad", "x pads", "y"), (1000, 300), np.float32, BOXES),
    "fill": (node("Pad", "x pads half", "y"), (1000, 300), np.float32, THREADS),
    "unaligned": (node("Slice", "x one end one", "y"), (40, 30009), np.float16, THREADS),
    "small": (node("Concat", "x x", "y", axis=0), (16, 1024), np.float32, THREADS),
}
WEIGHTS = {
    "one": ints(1),
    "eight": ints(8),
    "end": ints(1 << 30),
    "pads": ints(3, 4, 2, 8),
    "half": np.float32(0.5),
}


def make_copy(case):
    operator, shape, dtype, _ = CASES[case]
    inputs = {"x": (normal(*shape, scale=50) // 2).astype(dtype)}
    if case == "gather":
        inputs["picks"] = np.random.default_rng(0).integers(-90, 90, 300)
    return make_model([operator], inputs, ["y"], WEIGHTS), inputs


@pytest.mark.parametrize("case", CASES)
def test_copies(case):
    result = check(*make_copy(case), target="sm_90", tolerance=0)
    assert result.kinds == ["copy"]
    assert get_way(result.ptx) == CASES[case][-1]


def test_an_index_out_of_range_fails_the_run(tmp_path):
    model, inputs = make_copy("gather")
    inputs["picks"][200] = 90
    options = ["--target=sm_90", "--simulate", "--inputs", save_tensors(inputs, tmp_path)]
    assert "index 90" in vtc("run", save_model(model, tmp_path), *options, status=1).stderr


@pytest.mark.parametrize(("width", "way"), [(256, RUNS), (32, BOXES)])
def test_symbolic_sizes(width, way, tmp_path):
    nodes, ptx = [node("Transpose", "x", "y", perm=[1, 0, 2])], tmp_path / "model.ptx"
    shapes = {"x": ["n", (1 << 18) // width, width]}
    artifact = Artifact(tmp_path, "sm_90", nodes, shapes, ["y"], flags=["--emit-ptx", ptx])
    assert get_way(ptx.read_text()) == way
    for n in 0, 1, 3:
        artifact.check(n=n)


@needs_ptxas
@pytest.mark.parametrize("case", ["gather", "heads"])
def test_copies_assemble(case):
    assemble(compile_model(make_copy(case)[0], target="sm_90").ptx, "sm_90")
