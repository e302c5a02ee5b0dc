"""Compares the cost model with simulated GPU traffic and with measured CPU times.

Each FOLDER holds model.onnx and test_data_set_0. Those with "tiny" in their name run in the
simulator. All are timed on the CPU, kernel by kernel. Outputs are checked first.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from artifacts import Artifact, add_arguments, build_all
from cpu import DATA, vtc
from plans import choose_options

MODES = ["auto", "off"]
PROFILE_SECONDS = 0.25


def report_kernels(*arguments: str | Path) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        vtc(*arguments, "--report", report)
        return json.loads(report.read_text())["kernels"]


def simulate(folder: Path, target: str, mode: str) -> list[tuple[int, int]]:
    """The estimated and the simulated bytes of each launch."""
    options: list[str | Path] = [f"--target={target}", "--simulate", f"--virtualize={mode}"]
    options += [*choose_options(folder), "--inputs", folder / DATA, "--expect", folder / DATA]
    pairs: list[tuple[int, int]] = []
    for kernel in report_kernels("run", folder / "model.onnx", *options):
        estimated, simulated = pairs.pop() if "shares_launch" in kernel else (0, 0)
        counters = kernel["simulated"]
        simulated += counters["global_read_bytes"] + counters["global_write_bytes"]
        pairs.append((estimated + kernel["estimated_bytes"], simulated))
    return pairs


def tabulate_traffic(folders: list[Path], target: str) -> None:
    print(f"Bytes on {target}\n")
    print("| Workload | Mode | Estimated | Simulated | Ratio | Ratios of its kernels |")
    print("|---|---|--:|--:|--:|--:|")
    ratios = []
    for folder in folders:
        for mode in MODES:
            pairs = simulate(folder, target, mode)
            estimated, simulated = map(sum, zip(*pairs, strict=True))
            each = [a / b for a, b in pairs if b]
            ratios += each
            cells = [folder.name, mode, f"{estimated:,}", f"{simulated:,}"]
            cells += [f"{estimated / simulated:.3f}", f"{min(each):.2f} to {max(each):.2f}"]
            print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\n{sum(abs(r - 1) <= 0.1 for r in ratios)} of {len(ratios)} kernels are within 10%.\n")


def profile(artifact: Artifact, threads: int) -> list[tuple[float, float]]:
    """The estimated and the median measured microseconds of each kernel."""
    seconds = 1e-6 * sum(kernel["estimated_us"] for kernel in artifact.report["kernels"])
    runs = min(max(round(PROFILE_SECONDS / seconds), 5), 1000)
    options: list[str | Path] = [f"--threads={threads}", "--trace=/dev/null", f"--runs={runs}"]
    kernels = report_kernels("bench", artifact.path, *options, "--inputs", artifact.folder / DATA)
    return [(kernel["estimated_us"], kernel["measured_us"]) for kernel in kernels]


def rank(values: tuple[float, ...]) -> list[float]:
    """Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return list(map(float, (np.cumsum(counts) - (counts - 1) / 2)[inverse]))


def describe_times(name: str, pairs: list[tuple[float, float]]) -> str:
    estimated, measured = zip(*pairs, strict=True)
    is_ranked = len(set(estimated)) > 1 and len(set(measured)) > 1
    correlation = statistics.correlation(rank(estimated), rank(measured)) if is_ranked else np.nan
    cells = [name, str(len(pairs)), f"{correlation:.3f}"]
    cells += [f"{statistics.median(a / b for a, b in pairs):.2f}"]
    cells += [f"{sum(estimated) / sum(measured):.2f}"]
    return f"| {' | '.join(cells)} |"


def tabulate_times(builds: list[dict[str, Artifact]], threads: int) -> None:
    print(f"Kernel times on the CPU with {threads} threads, under {' and '.join(MODES)}\n")
    print("| Workload | Kernels | Spearman | Estimated / measured: median | of the sums |")
    print("|---|--:|--:|--:|--:|")
    everything: dict[str, list[tuple[float, float]]] = {mode: [] for mode in MODES}
    for artifacts in builds:
        pairs = {mode: profile(artifacts[mode], threads) for mode in MODES}
        for mode in MODES:
            everything[mode] += pairs[mode]
        name = artifacts["auto"].folder.name
        print(describe_times(name, pairs["auto"] + pairs["off"]), flush=True)
    for mode in MODES:
        print(describe_times(f"all, under {mode}", everything[mode]))
    print(describe_times("all", everything["auto"] + everything["off"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--target", default="sm_80", help="to simulate")
    parser.add_argument("--simulate-all", action="store_true", help="not only the tiny workloads")
    parser.add_argument("--only", choices=["traffic", "times"])
    arguments = parser.parse_args()
    if not (folders := arguments.folders):
        parser.error("name at least one FOLDER")

    simulated = [x for x in folders if arguments.simulate_all or "tiny" in x.name]
    if simulated and arguments.only != "times":
        tabulate_traffic(simulated, arguments.target)
    if arguments.only != "traffic":
        threads = arguments.threads
        tabulate_times(build_all(folders, MODES, threads, arguments.artifacts), threads)


if __name__ == "__main__":
    main()
