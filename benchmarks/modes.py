"""Times `--virtualize auto` against `off` and `all` on the CPU, and against `--fusion basic`.

Each FOLDER holds model.onnx and test_data_set_0. A second table has the built-in graphs of
natural_graphs.py. Outputs are checked first. The modes then take short turns in one process, and a
ratio is the median over the rounds of the ratio within each, so a machine whose speed drifts treats
them alike. Rounds go on until it is clear on which side of the margin the ratios lie.
"""

import argparse
import math
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from artifacts import Artifact, add_arguments, build_all
from cpu import DATA
from natural_graphs import write_natural_graphs
from numpy.typing import NDArray
from onnx import numpy_helper

import vtc

MODES = ["auto", "off", "all", "basic"]
MARGIN = 1.03
MIN_ROUNDS = 9
TURN_SECONDS = 0.01
# Where a model's buffers and threads happen to lie can be worth a few percent. A model that is
# quick to load is therefore loaded anew, as long as that takes only this part of the time.
LOADING_SHARE = 0.25


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Aligned to a page, so that no mode gains from where NumPy puts it."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + 4096, np.uint8)
    start = -memory.ctypes.data % 4096
    return memory[start : start + size].view(dtype).reshape(shape)


def get_corner(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    corner: tuple[Any, ...] = (*map(slice, shape), ...)
    return np.asarray(array[corner])


class Buffers:
    """The inputs and outputs that all modes of a workload share."""

    def __init__(self, artifact: Artifact, model: vtc.Model) -> None:
        self.inputs, rooms = [], {}
        for index, port in enumerate(model.inputs):
            tensor = onnx.load_tensor(artifact.folder / DATA / f"input_{index}.pb")
            array = numpy_helper.to_array(tensor)
            # A growing cache is used in place if it has the strides of its capacity.
            extents = tuple(
                port.capacity if port.capacity and axis == port.growing_axis else extent
                for axis, extent in enumerate(array.shape)
            )
            rooms[port.name] = allocate(extents, array.dtype)
            self.inputs.append(get_corner(rooms[port.name], array.shape))
            self.inputs[-1][...] = array
        self.outputs = [
            get_corner(rooms[port.donated_input], shape)
            if port.donated_input
            else allocate(shape, port.dtype)
            for port, shape in zip(model.outputs, model.output_shapes(self.inputs), strict=True)
        ]


def wait_for_idle_workers() -> None:
    """A model's threads spin after a run, on the cores that the next model needs."""

    def is_running(task: Path) -> bool:
        try:
            return (task / "stat").read_text().rpartition(")")[2].split()[0] == "R"
        except (FileNotFoundError, ProcessLookupError):  # The thread has ended.
            return False

    tasks = Path("/proc/self/task").iterdir()
    others = [task for task in tasks if task.name != str(threading.get_native_id())]
    end = time.perf_counter() + 1
    while any(map(is_running, others)) and time.perf_counter() < end:
        time.sleep(0.0005)


def take_turn(model: vtc.Model, buffers: Buffers, threads: int) -> float:
    """Returns the median seconds of a run."""
    # One thread's own time leaves out what other processes take.
    clock: Callable[[], float] = time.thread_time if threads == 1 else time.perf_counter
    if threads > 1:
        wait_for_idle_workers()
    times: list[float] = []
    # The first run wakes the threads and fills the caches, which only a long run can ignore.
    while sum(times) < TURN_SECONDS or (len(times) < 2 and times[0] < 4 * TURN_SECONDS):
        start = clock()
        model.run(buffers.inputs, buffers.outputs)
        times.append(clock() - start)
    return statistics.median(times[len(times) // 2 :])


@dataclass(frozen=True)
class Ratio:
    """The median of paired ratios, with its 95% confidence interval."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(first: list[float], second: list[float]) -> "Ratio":
        ratios = sorted(a / b for a, b in zip(first, second, strict=True))
        rank = max(round(len(ratios) / 2 - 0.98 * math.sqrt(len(ratios))) - 1, 0)
        return Ratio(statistics.median(ratios), ratios[rank], ratios[-1 - rank])

    @property
    def is_clear(self) -> bool:
        return not self.low <= MARGIN <= self.high

    def __str__(self) -> str:
        return f"{self.median:.3f} ({self.low:.2f} to {self.high:.2f})"


def measure(artifacts: dict[str, Artifact], threads: int, seconds: float) -> dict[str, list[float]]:
    """For each mode, its seconds in each round. Modes with the same code share one list."""
    twins = {
        mode: next(other for other in MODES if artifacts[other].has_code_of(artifacts[mode]))
        for mode in MODES
    }
    times: dict[str, list[float]] = {mode: [] for mode in twins.values()}
    order, models, buffers = list(times), dict[str, vtc.Model](), None
    start, loading, loads = time.perf_counter(), 0.0, 0

    def is_done() -> bool:
        if len(times["auto"]) < MIN_ROUNDS:
            return False
        clear = all(Ratio.of(times["auto"], each).is_clear for each in times.values())
        return clear or time.perf_counter() - start - loading > seconds

    while not is_done():
        before = time.perf_counter()
        if not buffers or loading * (1 + 1 / loads) < max(LOADING_SHARE * (before - start), 0.5):
            models.clear()
            models.update({mode: vtc.load(artifacts[mode].path, threads=threads) for mode in order})
            buffers = buffers or Buffers(artifacts["auto"], models["auto"])
            for model in models.values():
                model.run(buffers.inputs, buffers.outputs)
            loading, loads = loading + time.perf_counter() - before, loads + 1
        for mode in order:
            times[mode].append(take_turn(models[mode], buffers, threads))
        order = order[1:] + order[:1]
    return {mode: times[twin] for mode, twin in twins.items()}


def count_copies(artifact: Artifact) -> int:
    return sum(kernel["kind"] == "copy" for kernel in artifact.report["kernels"])


def tabulate(title: str, builds: list[dict[str, Artifact]], threads: int, seconds: float) -> None:
    header = [title, "auto, ms", *(f"auto / {mode}" for mode in MODES[1:])]
    print(f"\n| {' | '.join(header)} | Copies: auto, off, all | Rounds |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    losses, wins = [], []
    for artifacts in builds:
        name, times = artifacts["auto"].folder.name, measure(artifacts, threads, seconds)
        auto, copies = times["auto"], {mode: count_copies(artifacts[mode]) for mode in MODES[:3]}
        ratios = {mode: Ratio.of(auto, times[mode]) for mode in MODES[1:]}
        cells = [name, f"{1e3 * statistics.median(auto):.4g}"]
        cells += ["same code" if times[mode] is auto else str(ratios[mode]) for mode in ratios]
        cells += [", ".join(map(str, copies.values())), str(len(auto))]
        print(f"| {' | '.join(cells)} |", flush=True)
        if max(ratio.median for ratio in ratios.values()) > MARGIN:
            losses.append(name)
        if copies["auto"] > copies["all"] and ratios["all"].high < 1 / MARGIN:
            wins.append(name)
    print(
        f"\n`auto` is over {MARGIN - 1:.0%} slower than a mode on: {', '.join(losses) or 'none'}."
    )
    print(f"It keeps a copy that `all` removes, and clearly wins, on: {', '.join(wins) or 'none'}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    parser.add_argument("--seconds", type=float, default=8, help="to spend on a close case")
    parser.add_argument("--no-natural-graphs", action="store_true")
    arguments = parser.parse_args()

    threads, store = arguments.threads, arguments.artifacts
    print(f"{threads} threads. In brackets, the 95% confidence interval of a ratio.")
    graphs = [] if arguments.no_natural_graphs else write_natural_graphs(store / "graphs")
    for title, folders in (("Workload", arguments.folders), ("Natural graph", graphs)):
        if folders:
            tabulate(title, build_all(folders, MODES, threads, store), threads, arguments.seconds)


if __name__ == "__main__":
    main()
