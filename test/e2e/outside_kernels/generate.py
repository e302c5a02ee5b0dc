"""Compiles the kernels in this folder with Triton or nvcc, which need no GPU for that.

    pip install triton==3.9.0 numpy && python generate.py

Each gets a NAME.ptx, and in kernels.json what its launch needs to know.
"""

import json
import re
import subprocess
from pathlib import Path

import triton
import triton.language as tl
from cases import CASES
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

HERE = Path(__file__).parent
TYPES = {"f16": "fp16", "bf16": "bf16", "f32": "fp32"}


@triton.jit
def product(a, b, c, K: tl.constexpr, A_IS_KM: tl.constexpr, B_IS_NK: tl.constexpr):
    step: tl.constexpr = a.block_shape[0] if A_IS_KM else a.block_shape[1]
    m, n = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    sums = tl.zeros(c.block_shape, tl.float32)
    for k in range(0, K, step):
        left = a.load([k, m]).T if A_IS_KM else a.load([m, k])
        right = b.load([n, k]).T if B_IS_NK else b.load([k, n])
        sums = tl.dot(left, right, sums)
    c.store([m, n], sums.to(c.dtype))


@triton.jit
def chain(x, v, w, y, W_IS_NK: tl.constexpr):
    """The second product takes its A from the registers of the first."""
    hidden = tl.maximum(tl.dot(x.load([0, 0]), v.load([0, 0]).T), 0).to(x.dtype)
    right = w.load([0, 0]).T if W_IS_NK else w.load([0, 0])
    y.store([0, 0], tl.dot(hidden, right))


@triton.jit
def number(x, y, FROM: tl.constexpr, TO: tl.constexpr):
    """Adds to each element of a box its place there, so that the layout in between matters."""
    box = x.load(FROM)
    y.store(TO, box + tl.arange(0, box.numel).reshape(box.shape).to(box.dtype))


@triton.jit
def dependent(x, y):
    index = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.extra.cuda.gdc_wait()
    values = tl.load(x + index)
    tl.extra.cuda.gdc_launch_dependents()
    tl.store(y + index, values * 2)


@gluon.jit
def produce(a, b, lefts, rights, full, empty, STEPS: gl.constexpr):
    for step in range(STEPS):
        stage = step % 2
        mbarrier.wait(empty.index(stage), (step // 2 + 1) % 2)
        mbarrier.expect(full.index(stage), a.block_type.nbytes + b.block_type.nbytes)
        tma.async_load(a, [0, 64 * step], full.index(stage), lefts.index(stage))
        tma.async_load(b, [64 * step, 0], full.index(stage), rights.index(stage))


@gluon.jit
def consume(c, lefts, rights, full, empty, STEPS: gl.constexpr):
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [8, 1], [16, 64, 16])
    sums = hopper.warpgroup_mma_init(gl.zeros([128, 64], gl.float32, layout))
    for step in range(STEPS):
        stage = step % 2
        mbarrier.wait(full.index(stage), step // 2 % 2)
        sums = hopper.warpgroup_mma(lefts.index(stage), rights.index(stage), sums, is_async=True)
        sums = hopper.warpgroup_mma_init(hopper.warpgroup_mma_wait(0, [sums]))
        mbarrier.arrive(empty.index(stage))
    rows = gl.arange(0, 128, gl.SliceLayout(1, layout))
    columns = gl.arange(0, 64, gl.SliceLayout(0, layout))
    gl.store(c + rows[:, None] * 64 + columns[None, :], hopper.warpgroup_mma_wait(0, [sums]))


@gluon.jit
def specialised(a, b, c, STEPS: gl.constexpr):
    """Two warpgroups multiply what a third loads into a ring of two stages."""
    lefts = gl.allocate_shared_memory(a.dtype, [2, 128, 64], a.layout)
    rights = gl.allocate_shared_memory(b.dtype, [2, 64, 64], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [2, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(2):
        mbarrier.init(full.index(stage), 1)
        mbarrier.init(empty.index(stage), 1)
    gl.warp_specialize(
        [
            (consume, (c, lefts, rights, full, empty, STEPS)),
            (produce, (a, b, lefts, rights, full, empty, STEPS)),
        ],
        [1],
        [24],
    )


def strip(ptx):
    """Takes out comments, debug information and empty lines."""
    lines = (re.sub(r"\s*//.*", "", line) for line in ptx.split(".section")[0].splitlines())
    noise = re.compile(r"\s*(\.loc|\.file|\$L__(tmp|func_)|$)")
    return "".join(
        re.sub(r"\s+", " ", line).strip() + "\n" for line in lines if not noise.match(line)
    )


def compile_cuda(source, case):
    output = source.with_suffix(".ptx")
    subprocess.run(["nvcc", "-arch=sm_90a", "-ptx", "-o", output, source], check=True)
    ptx = output.read_text()
    output.write_text(strip(ptx))
    version = re.search(r"release (\S+),", ptx)[1]
    return {
        "producer": f"nvcc {version}",
        "threads": case.warps * 32,
        "shared_bytes": 0,
        "maps": [],
    }


def main():
    launches = {}
    for name, case in CASES.items():
        if (source := HERE / f"{name}.cu").exists():
            launches[name] = compile_cuda(source, case)
            continue
        function = globals()[case.kernel]
        layout = ",NVMMASharedLayout(128, 16)" if function.is_gluon() else ""
        signature = dict.fromkeys(function.arg_names, "constexpr")
        for argument, tensor in zip(function.arg_names, case.tensors, strict=False):
            element = TYPES[tensor.dtype]
            described = f"tensordesc<{element}{tensor.box}{layout}>"
            signature[argument] = described if tensor.box else f"*{element}"
        source = (GluonASTSource if layout else ASTSource)(function, signature, case.constants)
        options = {"num_warps": case.warps, "num_stages": 2}
        compiled = triton.compile(source, GPUTarget("cuda", 90, 32), options)
        (HERE / f"{name}.ptx").write_text(strip(compiled.asm["ptx"]))
        facts = compiled.metadata
        launches[name] = {
            "producer": f"Triton {triton.__version__}",
            "threads": facts.num_warps * 32,
            "shared_bytes": facts.shared,
            "maps": [[each["swizzle"], each["block_size"]] for each in facts.tensordesc_meta or []],
        }
    lines = (f"  {json.dumps(name)}: {json.dumps(facts)}" for name, facts in launches.items())
    (HERE / "kernels.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
