"""Compiles workloads for the CPU and checks their outputs, once for all benchmarks that ask."""

import argparse
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cpu import BUILD, DATA, vtc
from plans import choose_options

CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Artifact:
    """Of a workload, in one mode of `--virtualize`, or with `--fusion=basic`."""

    folder: Path
    path: Path

    @property
    def report(self) -> Any:
        return json.loads(self.path.with_suffix(".json").read_text())

    def has_code_of(self, other: "Artifact") -> bool:
        """Whether both launch the same machine code, in an arena of the same size."""

        def describe(artifact: Artifact) -> tuple[bytes, list[str], int]:
            # The code is an ELF file in a FlatBuffer vector, which follows its length.
            contents, report = artifact.path.read_bytes(), artifact.report
            start = contents.index(b"\x7fELF\x02\x01\x01")
            length = int.from_bytes(contents[start - 4 : start], "little")
            names = [kernel["name"] for kernel in report["kernels"]]
            return contents[start : start + length], names, report["arena_bytes"]

        return describe(self) == describe(other)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--threads", type=int, default=CORES)
    parser.add_argument(
        "--artifacts",
        type=Path,
        default=BUILD / "benchmark-artifacts",
        help="where compiled models are kept, until the compiler or the model changes",
    )


def build(folder: Path, mode: str, threads: int, store: Path) -> Artifact:
    model, path = folder / "model.onnx", store / f"{folder.name}.{mode}.{threads}.vtc"
    changed = max(source.stat().st_mtime for source in (model, BUILD / "bin/vtc"))
    if not path.exists() or path.stat().st_mtime < changed:
        unchecked = path.with_suffix(".unchecked.vtc")
        flag = "fusion" if mode == "basic" else "virtualize"
        options = ["--target=cpu", f"--{flag}={mode}", f"--threads={threads}"]
        options += ["--weights=external", *choose_options(folder)]
        vtc("compile", model, "-o", unchecked, "--report", path.with_suffix(".json"), *options)
        # The time of a wrong answer is worth nothing.
        data = folder / DATA
        vtc("run", unchecked, f"--threads={threads}", "--inputs", data, "--expect", data)
        unchecked.rename(path)
    return Artifact(folder, path)


def build_all(
    folders: list[Path], modes: list[str], threads: int, store: Path
) -> list[dict[str, Artifact]]:
    """For each folder, from the mode to its artifact."""
    store.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(CORES) as pool:
        jobs = [
            {mode: pool.submit(build, folder, mode, threads, store) for mode in modes}
            for folder in folders
        ]
        return [{mode: job.result() for mode, job in each.items()} for each in jobs]
