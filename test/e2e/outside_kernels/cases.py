"""Kernels from Triton and nvcc, for the forms of Hopper's instructions that ../shared/ptx lacks.

generate.py compiles them. `write_cases` gives each its data, with results from NumPy, as a folder
that ../shared/ptx/run.py can run on the simulator or on a GPU.
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
MAP_TYPES = {"f16": "FLOAT16", "bf16": "BFLOAT16", "f32": "FLOAT32"}
SWIZZLES = ["NONE", "32B", "64B", "128B"]
UNWRITTEN = 77


@dataclass
class Tensor:
    dtype: str
    shape: list
    box: list | None = None  # None for a plain pointer.

    def store(self, values):
        """Every value here is exact in its type, so bf16 needs no rounding."""
        if self.dtype == "bf16":
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        return values.astype({"f16": np.float16, "f32": np.float32}[self.dtype])


@dataclass
class Case:
    kernel: str
    tensors: list  # The inputs, and then the output.
    compute: Callable
    pattern: str  # Finds the form for whose sake the case exists.
    constants: dict = field(default_factory=dict)
    grid: tuple = (1, 1, 1)
    warps: int = 4


def product(dtype, size, tile, pattern, a_is_km=False, b_is_nk=False, warps=4):
    def operand(rows, columns, is_transposed):
        order = (columns, rows) if is_transposed else (rows, columns)
        return Tensor(dtype, [size[axis] for axis in order], [tile[axis] for axis in order])

    m, n, k = range(3)
    return Case(
        "product",
        [operand(m, k, a_is_km), operand(k, n, b_is_nk), Tensor("f32", size[:2], tile[:2])],
        lambda a, b: (a.T if a_is_km else a) @ (b.T if b_is_nk else b),
        pattern,
        {"K": size[k], "A_IS_KM": a_is_km, "B_IS_NK": b_is_nk},
        (-(-size[m] // tile[m]), -(-size[n] // tile[n]), 1),
        warps,
    )


def chain(dtype, w_is_nk, pattern):
    shapes = [[64, 16], [32, 16], [64, 32] if w_is_nk else [32, 64]]
    return Case(
        "chain",
        [*(Tensor(dtype, shape, shape) for shape in shapes), Tensor("f32", [64, 64], [64, 64])],
        lambda x, v, w: np.maximum(x @ v.T, 0) @ (w.T if w_is_nk else w),
        pattern,
        {"W_IS_NK": w_is_nk},
    )


def number(dtype, shape, box, source, target):
    """The box hangs over the edges of the tensor both where it is loaded and where it is stored."""

    def compute(x):
        def window(corner):
            return tuple(slice(at + 8, at + 8 + size) for at, size in zip(corner, box, strict=True))

        margins = [(8, size) for size in box]
        result = np.pad(np.full(shape, UNWRITTEN), margins)
        places = np.arange(np.prod(box)).reshape(box)
        result[window(target)] = np.pad(x, margins)[window(source)] + places
        return result[tuple(slice(8, 8 + size) for size in shape)]

    rank = len(shape)
    pattern = rf"(?s)tensor\.{rank}d\.shared.*tensor\.{rank}d\.global"
    return Case(
        "number", [Tensor(dtype, shape, box)] * 2, compute, pattern, {"FROM": source, "TO": target}
    )


def reverse_and_add(x):
    halves = x[:, ::-1]
    return np.stack([halves.sum(axis=0), halves[1]])


IN_REGISTERS, IN_SHARED = r" \{[^}]*\}, \{[^}]*\}, ", r" \{[^}]*\}, %rd\d+, "
CASES = {
    "wgmma_tf32": product("f32", [72, 40, 72], [64, 32, 32], "tf32" + IN_SHARED, b_is_nk=True),
    "wgmma_tf32_register_a": chain("f32", True, "tf32" + IN_REGISTERS),
    "wgmma_bf16_register_a": chain("bf16", False, "bf16" + IN_REGISTERS + ".*, 1;"),
    "wgmma_transposed_a": product(
        "f16", [136, 32, 80], [128, 32, 32], "f16" + IN_SHARED + ".*, 1, 1;", a_is_km=True, warps=8
    ),
    "wgmma_n256": product("bf16", [64, 248, 72], [64, 256, 32], "m64n256k16"),
    "warp_specialised": Case(
        "specialised",
        [
            Tensor("f16", [128, 296], [128, 64]),
            Tensor("f16", [296, 64], [64, 64]),
            Tensor("f32", [128, 64]),
        ],
        np.matmul,
        "setmaxnreg",
        {"STEPS": 5},
        warps=8,
    ),
    "tma_3d": number("f16", [3, 10, 72], [2, 8, 64], (2, -3, 16), (0, 4, 24)),
    "tma_4d": number("f32", [2, 3, 9, 20], [2, 2, 8, 16], (-1, 2, 3, -4), (0, 0, 2, 8)),
    "tma_5d": number("f32", [2, 3, 3, 9, 12], [2, 2, 2, 8, 8], (0, -1, 2, 2, 8), (1, 0, 1, 3, 0)),
    "griddepcontrol": Case(
        "dependent", [Tensor("f32", [256])] * 2, lambda x: 2 * x, "griddepcontrol", grid=(2, 1, 1)
    ),
    "arrivals": Case(
        "arrivals",
        [Tensor("f32", [2, 64, 16])] * 2,
        reverse_and_add,
        r"cp\.async\.mbarrier\.arrive\.noinc",
        grid=(2, 1, 1),
    ),
}


def describe_parameters(name, tensor, array, maps):
    if not tensor.box:
        return [{"kind": "buffer", "buffer": name}]
    swizzle, box = next(maps)
    tensor_map = {
        "kind": "tensor_map",
        "buffer": name,
        "data_type": MAP_TYPES[tensor.dtype],
        "global_dim": array.shape[::-1],
        "global_strides": array.strides[-2::-1],
        "box_dim": box[::-1],
        "element_strides": [1] * array.ndim,
        "interleave": "NONE",
        "swizzle": SWIZZLES[swizzle],
        "l2_promotion": "128B",
        "oob_fill": "NONE",
    }
    # Triton passes the shape and the strides again after each map.
    scalars = [("i32", extent) for extent in array.shape]
    scalars += [("i64", stride // array.itemsize) for stride in array.strides]
    return [tensor_map, *({"kind": "scalar", "type": kind, "value": n} for kind, n in scalars)]


def write_cases(out):
    launches = json.loads((HERE / "kernels.json").read_text())
    for name, case in CASES.items():
        folder, facts = out / name, launches[name]
        folder.mkdir(parents=True)
        shutil.copyfile(HERE / f"{name}.ptx", folder / "kernel.ptx")
        # Small whole numbers make every sum exact, in any order.
        generator = np.random.default_rng(0)
        *inputs, output = case.tensors
        values = [generator.integers(-3, 4, tensor.shape) for tensor in inputs]
        np.save(folder / "expected.npy", output.store(case.compute(*values)))
        values.append(np.full(output.shape, UNWRITTEN))

        buffers, parameters, maps = {}, [], iter(facts["maps"])
        for index, (tensor, value) in enumerate(zip(case.tensors, values, strict=True)):
            buffer, array = f"t{index}", tensor.store(value)
            np.save(folder / f"{buffer}.npy", array)
            buffers[buffer] = {"file": f"{buffer}.npy", "dtype": tensor.dtype}
            parameters += describe_parameters(buffer, tensor, array, maps)
        # Triton appends two pointers to scratch memory.
        parameters += [{"kind": "null"}] * 2 * facts["producer"].startswith("Triton")
        launch = {
            "producer": facts["producer"],
            "target": "sm_90a",
            "entry": case.kernel,
            "grid": case.grid,
            "block": [facts["threads"], 1, 1],
            "dynamic_shared_bytes": facts["shared_bytes"],
            "buffers": buffers,
            "params": parameters,
            "expected": [{"buffer": buffer, "file": "expected.npy", "rtol": 0, "atol": 0}],
            "fault": None,
        }
        (folder / "launch.json").write_text(json.dumps(launch))
