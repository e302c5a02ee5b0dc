"""Compares the settings of --fusion: launches, traffic, compile time and spills.

Each FOLDER holds model.onnx and test_data_set_0. Nothing here runs on a GPU. The traffic of
intermediates counts each element once for each kernel that uses it, and all traffic is the cost
model's estimate of what threads request. The exit status is 1 if `global` has more launches or more
of either traffic than `basic`.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from cpu import DATA, vtc
from gpu_counters import describe_assembly, print_table, simulate
from plans import choose_options, compile_model

SETTINGS = ("basic", "global", "persistent")
TARGETS = ("sm_80", "sm_90")
MEASURES = ("Launches", "Intermediates", "Requests")


def measure(report: Any) -> list[int]:
    requests = sum(kernel["estimated_bytes"] for kernel in report["kernels"])
    return [report["launches"], report["intermediate_traffic_bytes"], requests]


def compare(basic: Any, fused: Any) -> list[float]:
    """Each of `MEASURES` in the second report, against the first."""
    pairs = zip(measure(basic), measure(fused), strict=True)
    return [max(after, 1) / max(before, 1) for before, after in pairs]


def plan(folder: Path, target: str, setting: str) -> Any:
    """The report, without generating code."""
    options = [f"--target={target}", f"--fusion={setting}", *choose_options(folder)]
    with tempfile.NamedTemporaryFile() as report:
        vtc("explain", folder / "model.onnx", "--report", report.name, *options)
        return json.loads(Path(report.name).read_text())


def check(folder: Path, target: str) -> tuple[list[str], list[float]]:
    """A row of the table, and its ratios."""
    basic, fused = (plan(folder, target, setting) for setting in SETTINGS[:2])
    ratios = compare(basic, fused)
    launches = f"{basic['launches']}, {fused['launches']}"
    return [folder.name, target, launches, *(f"{ratio:.4f}" for ratio in ratios[1:])], ratios


def describe(folder: Path, target: str, simulates: bool) -> tuple[list[str], list[float]]:
    """The same, with chains and generated code."""
    reports, seconds = zip(
        *(compile_model(folder, target, "auto", f"--fusion={each}") for each in SETTINGS),
        strict=True,
    )
    chains, ratios = reports[2]["chains"], compare(*reports[:2])
    row = [
        folder.name,
        ", ".join(str(report["launches"]) for report in reports),
        str(len(chains)),
        str(sum(chain["phases"] - 1 for chain in chains)),
        *(f"{ratio:.3f}" for ratio in ratios[1:]),
        f"{seconds[1]:.1f}, {seconds[2]:.1f}",
        describe_assembly(folder, target, "--fusion=persistent")[4],
    ]
    if simulates:
        options = [*choose_options(folder), "--fusion=persistent"]
        report = simulate(folder / "model.onnx", folder / DATA, target, options)
        row.append(f"{max(output['error'] for output in report['outputs']):.1e}")
    return row, ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("--target", default="sm_80")
    parser.add_argument("--simulate", action="store_true", help="also check the chains' outputs")
    parser.add_argument(
        "--check", action="store_true", help="only plan `basic` and `global`, on both targets"
    )
    arguments = parser.parse_args()

    traffic = [f"{name}, global / basic" for name in MEASURES[1:]]
    if arguments.check:
        headings = ["Workload", "Target", "Launches: basic, global", *traffic]
        results = [check(each, target) for each in arguments.folders for target in TARGETS]
    else:
        headings = ["Workload", f"Launches: {', '.join(SETTINGS)}", "Chains", "Grid barriers"]
        headings += [*traffic, "Compile, s: global, persistent", "Spilled bytes"]
        headings += ["Error"] * arguments.simulate
        results = [
            describe(each, arguments.target, arguments.simulate) for each in arguments.folders
        ]
    print_table(headings, [row for row, _ in results])
    mean = statistics.geometric_mean(ratios[1] for _, ratios in results)
    print(f"Intermediates by geometric mean: {mean:.3f}")
    if worse := sorted({row[0] for row, ratios in results if max(ratios) > 1}):
        sys.exit(f"`global` has more launches or traffic than `basic` on {', '.join(worse)}")


if __name__ == "__main__":
    main()
