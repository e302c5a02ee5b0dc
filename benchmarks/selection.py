"""Compares the planner's selection with exhaustive and with greedy search, and times it.

Costs are the cost model's estimates. Each FOLDER holds model.onnx, and is planned as
benchmarks/plans.py compiles it.
"""

import argparse
import itertools
import json
import re
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cpu import BUILD, vtc
from plans import choose_options
from proofs import get_child_seconds
from random_plans import make_function

MAX_EDGES = 16
HEADING = "| Target | Search | Optimal | Mean excess | Worst excess |\n|---|---|--:|--:|--:|"


class Selection(NamedTuple):
    edges: int
    us: float


def select(functions: Iterable[str], target: str, search: str) -> list[Selection]:
    passes = ["--vtc-raise", "--vtc-group", "--vtc-find-opportunities"]
    passes += [f"--vtc-rank-opportunities=target={target}"]
    passes += [f"--vtc-select-opportunities=target={target} search={search}"]
    planned = subprocess.check_output(
        [BUILD / "bin/vtc-opt", *passes], input="".join(functions), text=True
    )
    pattern = r"vtensor.selection = {edges = (\d+) : i64, estimated_us = (\S+) "
    return [Selection(int(edges), float(us)) for edges, us in re.findall(pattern, planned)]


def compare(count: int, target: str, first_seed: int = 0) -> dict[str, list[float]]:
    """For each search, its costs over those of exhaustive search, on `count` graphs."""
    functions: list[str] = []
    seeds = itertools.count(first_seed)
    while len(functions) < count:
        batch = [make_function(seed, 7 + seed % 8) for seed in itertools.islice(seeds, count)]
        sizes = zip(batch, select(batch, target, "greedy"), strict=True)
        functions += [function for function, each in sizes if 4 <= each.edges <= MAX_EDGES]
    del functions[count:]
    best = select(functions, target, "exhaustive")
    return {
        search: [x.us / y.us for x, y in zip(select(functions, target, search), best, strict=True)]
        for search in ("default", "greedy")
    }


def describe(target: str, search: str, ratios: list[float]) -> str:
    optimal = f"{sum(ratio < 1 + 1e-6 for ratio in ratios)} of {len(ratios)}"
    excess = f"{statistics.mean(ratios) - 1:.2%} | {max(ratios) - 1:.1%}"
    return f"| {target} | {search} | {optimal} | {excess} |"


def time_planning(model: Path, target: str, options: list[str]) -> list[str]:
    """The edges, the gap, and the processor time of `--vtc-plan`, which gets no donations."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        vtc("explain", model, "--report", report, f"--target={target}", *options)
        selection = json.loads(report.read_text())["selection"]

    translate: list[str | Path] = [BUILD / "bin/vtc-translate", "--import-onnx", model]
    source = subprocess.check_output(translate) if model.suffix == ".onnx" else model.read_bytes()
    prepared = subprocess.check_output([BUILD / "bin/vtc-opt", "--vtc-prepare"], input=source)
    plan: list[str | Path] = [BUILD / "bin/vtc-opt", f"--vtc-plan=target={target}"]
    start = get_child_seconds()
    subprocess.check_output(plan, input=prepared)
    seconds = get_child_seconds() - start
    return [str(selection["edges"]), f"{selection['gap']:.1%}", f"{seconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    parser.add_argument("--graphs", type=int, default=1000, help="for each target")
    parser.add_argument("--nodes", type=int, default=10_000, help="of the large graph")
    arguments = parser.parse_args()
    targets = ("cpu", "sm_80", "sm_90")

    print(HEADING)
    for target in targets[:2]:
        for search, ratios in compare(arguments.graphs, target).items():
            print(describe(target, search, ratios), flush=True)

    print("\n| Model |" + "".join(f" Edges | Gap, {x} | Seconds |" for x in targets))
    print("|---|" + "--:|" * 3 * len(targets))
    with tempfile.TemporaryDirectory() as scratch:
        large = Path(scratch, "large.mlir")
        large.write_text(make_function(0, arguments.nodes))
        models = {x.name: (x / "model.onnx", choose_options(x)) for x in arguments.folders}
        models[f"random, {arguments.nodes} nodes"] = large, []
        for name, (model, options) in models.items():
            cells = [time_planning(model, x, options) for x in targets]
            print(f"| {name} | {' | '.join(itertools.chain(*cells))} |", flush=True)


if __name__ == "__main__":
    main()
