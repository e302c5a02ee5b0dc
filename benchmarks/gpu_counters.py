"""Tabulates what the simulator and ptxas say about GPU kernels. Nothing here is timed.

Each FOLDER holds model.onnx and test_data_set_0; caches are donated as in plans.py. The tables:

  traffic    launches, reads, use of sectors and bank conflicts of each FOLDER, simulated
  views      warp instructions of a matmul through a view against the dense one, simulated
  assembly   registers, spills and serialised wgmma of each FOLDER, from ptxas -v
"""

import argparse
import json
import math
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from cpu import BUILD, DATA, find_donations, vtc
from onnx import helper, numpy_helper
from plans import choose_options

SECTOR_BYTES = 32


def print_table(headings: list[str], rows: Iterable[list[str]]) -> None:
    print(f"| {' | '.join(headings)} |\n|---|{'--:|' * (len(headings) - 1)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def simulate(model: Path, data: Path, target: str, options: list[str]) -> Any:
    """Returns the report of a run whose outputs are those in `data`."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        options = [*options, f"--target={target}", "--simulate"]
        vtc("run", model, *options, "--inputs", data, "--expect", data, "--report", report)
        return json.loads(report.read_text())


# Traffic


def count_bytes(tensor: onnx.TensorProto) -> int:
    return math.prod(tensor.dims) * int(helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize)


def count_weights_and_caches(folder: Path) -> int:
    graph = onnx.load(folder / "model.onnx", load_external_data=False).graph
    donated = find_donations(folder).values()
    caches = [
        onnx.load_tensor(folder / DATA / f"input_{index}.pb")
        for index, value in enumerate(graph.input)
        if value.name in donated or value.name.startswith("past.")
    ]
    return sum(count_bytes(tensor) for tensor in [*graph.initializer, *caches])


def describe_traffic(folder: Path, target: str) -> list[str]:
    report = simulate(folder / "model.onnx", folder / DATA, target, choose_options(folder))
    counters = report["simulated"]
    return [
        folder.name,
        str(report["launches"]),
        f"{counters['global_read_bytes'] / 1e6:.1f}",
        f"{counters['global_read_bytes'] / max(count_weights_and_caches(folder), 1):.3f}",
        f"{counters['global_used_bytes'] / (SECTOR_BYTES * counters['global_sectors']):.1%}",
        f"{counters['shared_bank_conflicts']:,}",
        f"{counters['warp_instructions']:,}",
    ]


# Views


@dataclass
class Case:
    """Computes `y` from `inputs`, with one product in all."""

    nodes: list[onnx.NodeProto]
    inputs: dict[str, np.ndarray]
    y: np.ndarray
    constants: Mapping[str, list[int] | np.ndarray] = field(default_factory=dict)
    donated: str | None = None


def node(operator: str, inputs: str, output: str, **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(operator, inputs.split(), [output], name=output, **attributes)


def make_cases(size: int) -> dict[str, Case]:
    """The operands are small integers, so every case has one right result."""
    generator = np.random.default_rng(0)
    a, b = generator.integers(-2, 3, (2, size, size)).astype(ml_dtypes.bfloat16)
    p = (a.astype(np.float32) @ b.astype(np.float32)).astype(a.dtype)
    half, heads = size // 2, [size, size // 64, 64]
    rows = generator.permutation(size)
    blocks, sequence, position = [16, size // 16, size], np.arange(16), rows[:16] % 2
    cache = np.stack([a.reshape(blocks)] * 2, axis=1)
    updated = cache.copy()
    updated[sequence, position] = p.reshape(blocks)
    reads, writes = node("MatMul", "a b", "y"), node("MatMul", "a b", "p")
    wide = np.zeros((size, size + 128), a.dtype)
    wide[:, 64 : 64 + size] = a
    window = {"start": [64], "end": [64 + size], "axis": [1]}
    return {
        "Dense": Case([reads], {"a": a, "b": b}, p),
        "Reads a concat along K": Case(
            [node("Concat", "left right", "a", axis=1), reads],
            {"left": a[:, :half], "right": a[:, half:], "b": b},
            p,
        ),
        "Reads a concat along M": Case(
            [node("Concat", "top bottom", "a", axis=0), reads],
            {"top": a[:half], "bottom": a[half:], "b": b},
            p,
        ),
        "Reads a slice": Case(
            [node("Slice", "wide start end axis", "a"), reads], {"wide": wide, "b": b}, p, window
        ),
        "Reads a head transpose": Case(
            [node("Transpose", "x", "t", perm=[1, 0, 2]), node("Reshape", "t flat", "a"), reads],
            {"x": a.reshape(heads).transpose(1, 0, 2), "b": b},
            p,
            {"flat": [size, size]},
        ),
        "Reads a row gather": Case(
            [node("Gather", "table rows", "a"), reads],
            {"table": a, "rows": rows, "b": b},
            p[rows],
        ),
        "Writes a concat": Case(
            [writes, node("Concat", "margin p", "y", axis=1)],
            {"margin": a[:, :64], "a": a, "b": b},
            np.concatenate([a[:, :64], p], axis=1),
        ),
        "Writes a slice": Case(
            [writes, node("Slice", "p start end axis", "y")],
            {"a": a, "b": b},
            p[:, 64:],
            {**window, "end": [size]},
        ),
        "Writes a head transpose": Case(
            [writes, node("Reshape", "p heads", "h"), node("Transpose", "h", "y", perm=[1, 0, 2])],
            {"a": a, "b": b},
            p.reshape(heads).transpose(1, 0, 2),
            {"heads": heads},
        ),
        "Writes rows at looked-up places": Case(
            [
                writes,
                node("Reshape", "p blocks", "new"),
                node("Concat", "sequence position", "places", axis=1),
                node("ScatterND", "cache places new", "y"),
            ],
            {"cache": cache, "position": position[:, None], "a": a, "b": b},
            updated,
            {"blocks": blocks, "sequence": sequence[:, None]},
            donated="cache",
        ),
    }


def count_matmul_instructions(case: Case, target: str) -> int:
    def declare(name: str, x: np.ndarray) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(x.dtype)
        return helper.make_tensor_value_info(name, kind, x.shape)

    graph = helper.make_graph(
        case.nodes,
        "case",
        [declare(name, x) for name, x in case.inputs.items()],
        [declare("y", case.y)],
        [numpy_helper.from_array(np.array(x), name) for name, x in case.constants.items()],
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])
        onnx.save(model, folder / "model.onnx")
        files = {f"input_{index}": x for index, x in enumerate(case.inputs.values())}
        for stem, x in {**files, "output_0": case.y}.items():
            onnx.save_tensor(numpy_helper.from_array(x), folder / f"{stem}.pb")
        options = ["--virtualize=all", "--tolerance=0"]
        options += [f"--donate={case.donated}=y"] if case.donated else []
        kernels = simulate(folder / "model.onnx", folder, target, options)["kernels"]
    # Only the margin of a concat may be copied.
    (matmul,) = (kernel for kernel in kernels if kernel["kind"] == "matmul")
    if len(kernels) > 1 + ("margin" in case.inputs):
        sys.exit(f"a view was copied: {[kernel['name'] for kernel in kernels]}")
    return int(matmul["simulated"]["warp_instructions"])


def describe_views(size: int, target: str) -> Iterable[list[str]]:
    dense = 0
    for name, case in make_cases(size).items():
        count = count_matmul_instructions(case, target)
        dense = dense or count
        yield [name, f"{count:,}", f"{count / dense:.3f}"]


# Assembly


def describe_assembly(folder: Path, target: str, *flags: str) -> list[str]:
    ptxas = shutil.which("ptxas") or shutil.which("ptxas", path=BUILD / "venv/bin")
    if not ptxas:
        sys.exit("there is no ptxas")
    with tempfile.TemporaryDirectory() as scratch:
        ptx = Path(scratch, "kernels.ptx")
        options = [f"--target={target}", "--weights=external", *choose_options(folder), *flags]
        artifact = Path(scratch, "model.vtc")
        vtc("compile", folder / "model.onnx", "-o", artifact, "--emit-ptx", ptx, *options)
        architecture = "sm_90a" if target == "sm_90" else target
        command = [ptxas, "-v", f"-arch={architecture}", ptx.name]
        log = subprocess.run(
            command, capture_output=True, text=True, cwd=scratch, check=True
        ).stderr
    registers = [int(count) for count in re.findall(r"Used (\d+) registers", log)]
    spills = [int(count) for count in re.findall(r"(\d+) bytes spill stores", log)]
    return [
        folder.name,
        str(len(registers)),
        str(max(registers)),
        str(np.count_nonzero(spills)),
        str(sum(spills)),
        str(len(re.findall(r"wgmma.* serialized", log))),
    ]


def main() -> None:
    tables = ["traffic", "views", "assembly"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--target", default="sm_80")
    parser.add_argument("--table", action="append", choices=tables, help="default: all")
    parser.add_argument("--size", type=int, default=2048, help="M, N and K, a multiple of 128")
    arguments = parser.parse_args()
    folders, target, wanted = arguments.folders, arguments.target, arguments.table or tables

    if folders and "traffic" in wanted:
        headings = ["Workload", "Launches", "Read, MB", "Of weights and caches", "Sectors used"]
        headings += ["Bank conflicts", "Warp instructions"]
        print_table(headings, (describe_traffic(folder, target) for folder in folders))
    if "views" in wanted:
        headings = [f"Matmul of {arguments.size} cubed, bf16", "Warp instructions", "Of dense"]
        print_table(headings, describe_views(arguments.size, target))
    if folders and "assembly" in wanted:
        headings = ["Workload", "Entries", "Most registers", "Entries that spill", "Spilled bytes"]
        headings += ["Serialised wgmma"]
        print_table(headings, (describe_assembly(folder, target) for folder in folders))


if __name__ == "__main__":
    main()
