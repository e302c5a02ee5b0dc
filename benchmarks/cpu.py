"""Times VTC on the CPU, with and without virtual tensors, against other runtimes.

Each FOLDER holds model.onnx and test_data_set_0. An output named NAME_out replaces the input
NAME in place, in all contenders. They take turns for several rounds, so that a machine whose speed
drifts treats them alike. A time is the median of the rounds' medians, and a ratio the median of
the rounds' ratios.
"""

import argparse
import json
import os
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from cpu_suite import probes
from cpu_suite.contenders import MODES, PEERS, VTC, Contender, Settings, enter
from cpu_suite.tables import tabulate
from cpu_suite.tools import BUILD, Failure, vtc
from cpu_suite.workloads import DATA, Workload, find_donations

__all__ = ["BUILD", "DATA", "find_donations", "vtc"]

SHARED = Path(os.environ.get("VTC_SHARED_DIR", Path(__file__).resolve().parents[2] / "shared"))
PROBES = ("matmul", "views", "decode")


def prepare(contender: Contender) -> dict[str, Any]:
    try:
        return contender.prepare()
    except Failure as failure:
        return {"failure": str(failure)}


def summarize_limits(turns: list[Any]) -> dict[str, float]:
    """The median rates, and the median work that they allow in the time of a run beside them."""
    limits = {}
    for unit in ("flops", "bytes"):
        rates = [turn[f"{unit}_per_second"] for turn in turns]
        limits[f"{unit}_per_second"] = round(statistics.median(rates))
        limits[f"{unit}_per_run"] = round(
            statistics.median(
                x * turn["median_ms"] / 1e3 for x, turn in zip(rates, turns, strict=True)
            )
        )
    return limits


def race(contenders: list[Contender], arguments: argparse.Namespace) -> list[dict[str, Any]]:
    """Returns the entry of each contender in the results file."""
    with ExitStack() as stack:
        for contender in contenders:
            stack.enter_context(closing(contender))
        # `auto` compiles alone, since that is timed. The others mostly get ready on one thread.
        entries = {each: prepare(each) for each in contenders if each.name == "auto"}
        others = [each for each in reversed(contenders) if each not in entries]
        with ThreadPoolExecutor(arguments.threads) as pool:
            entries |= zip(others, pool.map(prepare, others), strict=True)

        rounds: dict[Contender, list[Any]] = {each: [] for each in contenders}
        turns: dict[Contender, list[Any]] = {each: [] for each in contenders}
        # Views differ by a few percent, which only turns that lie close together can show.
        cuts = 8 if contenders[0].workload.group == "views" else 1
        for index in range(arguments.rounds * cuts):
            # Every other round runs backwards, so that nobody always follows the same one.
            order = contenders[::-1] if index % 2 else contenders
            for each in (each for each in order if "failure" not in entries[each]):
                try:
                    rounds[each].append(each.measure(arguments.seconds / cuts))
                    if isinstance(each, VTC) and each.name == "auto" and cuts == 1:
                        turns[each] += each.take_turns_with_limits(arguments.seconds)
                except Failure as failure:
                    entries[each] = {"failure": str(failure)}

    for each, entry in entries.items():
        if "failure" not in entry:
            entry["rounds_ms"] = [round(x["median_ms"], 5) for x in rounds[each]]
            entry["median_ms"] = statistics.median(entry["rounds_ms"])
            if "min_ms" in rounds[each][0]:
                entry["min_ms"] = min(x["min_ms"] for x in rounds[each])
            entry["peak_resident_bytes"] = max(x["peak_resident_bytes"] for x in rounds[each])
            if turns[each]:
                entry["limits"] = summarize_limits(turns[each])
            if variant := rounds[each][-1].get("variant"):
                entry["variant"] = variant
    return [entries[each] for each in contenders]


def count_work(workload: Workload, store: Path) -> Any:
    """Counting takes a run of the reference, so the result is kept."""
    path = store / f"{workload.name}.work"
    sources = [workload.folder / "model.onnx", *workload.data.iterdir()]
    if not path.exists() or path.stat().st_mtime < max(x.stat().st_mtime for x in sources):
        work = {"flops": workload.count_flops(), "bytes": workload.count_bytes()}
        path.write_text(json.dumps(work))
    return json.loads(path.read_text())


def run_heat(heat: list[Workload], settings: Settings, arguments: argparse.Namespace) -> list[Any]:
    """Times workloads that are compared with each other, and returns a row for each."""
    names = {"views": ["auto"], "matmul": [x for x in arguments.contenders if x != "off"]}
    contenders = [
        contender
        for workload in heat
        for contender in enter(names.get(workload.group, arguments.contenders), workload, settings)
    ]
    rows = {
        x: {"name": x.name, "group": x.group, **count_work(x, settings.store), "contenders": {}}
        for x in heat
    }
    for contender, entry in zip(contenders, race(contenders, arguments), strict=True):
        rows[contender.workload]["contenders"][contender.name] = entry
        outcome = entry.get("failure") or f"{entry['median_ms']:.4g} ms"
        print(f"{contender.workload.name}, {contender.name}: {outcome}", file=sys.stderr)
    return list(rows.values())


def list_heats(settings: Settings, arguments: argparse.Namespace) -> list[list[Workload]]:
    index = settings.definitions / "workloads.json"
    specs = json.loads(index.read_text()) if index.exists() else {}
    workloads = []
    for folder in map(Path.resolve, arguments.folders):
        spec = specs.get(folder.name, {})
        if spec.get("dtype", "f32") == "f32":
            group = "tiny" if spec.get("tiny") else spec.get("group", "other")
            workload = Workload(folder.name, group, folder, folder / DATA)
            workloads.append(workload.trim_biases(settings.store))
        else:
            print(f"{folder.name} is left out, since it is not in f32", file=sys.stderr)
    workloads = [workload for workload in workloads if workload.group != "tiny"] or workloads
    workloads.sort(key=lambda workload: workload.group != "paper")

    if "decode" in arguments.probes:
        decoders = [workload for workload in workloads if workload.has_growing_caches]
        workloads += [probes.lengthen_cache(settings.store, decoder) for decoder in decoders]
    if "matmul" in arguments.probes:
        workloads += probes.make_matmuls(settings.store)
    heats = [[workload] for workload in workloads]
    if "views" in arguments.probes:
        heats.append(probes.make_views(settings.store))
    return heats


def name_processor() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    flags = fields.get("flags", fields.get("Features", "")).split()
    extensions = {"avx512f": "AVX-512", "avx2": "AVX2", "asimd": "NEON"}
    widest = next((title for flag, title in extensions.items() if flag in flags), "SSE")
    return f"{fields.get('model name', os.uname().machine)} with {widest}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)

    def add_list(flag: str, known: tuple[str, ...], default: list[str], meaning: str) -> None:
        def split(text: str) -> list[str]:
            names = list(known) if text == "all" else text.split(",")
            if unknown := set(names) - set(known):
                raise argparse.ArgumentTypeError(f"{unknown.pop()!r} is not one of {known}")
            return list(dict.fromkeys(names))

        meaning += f": all, or some of {','.join(known)}"
        parser.add_argument(flag, type=split, default=default, metavar="LIST", help=meaning)

    parser.add_argument("folders", nargs="*", type=Path, metavar="FOLDER")
    add_list("--contenders", MODES + PEERS, [*MODES, *PEERS], "who runs")
    add_list("--probes", PROBES, [], "generated workloads to add")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="of a contender's turn")
    parser.add_argument("--eager", action="store_true", help="leave torch.compile out")
    parser.add_argument("--results", type=Path, metavar="FILE.json", help="for cpu_report.py")
    parser.add_argument(
        "--store",
        type=Path,
        default=BUILD / "cpu-benchmark",
        help="where artifacts are kept, until the compiler or the model changes",
    )
    parser.add_argument(
        "--definitions",
        type=Path,
        default=SHARED / "workloads",
        help="the folder of workloads.json and torch_peers.py",
    )
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds, arguments.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    if not arguments.folders and not {"matmul", "views"} & set(arguments.probes):
        parser.error("give a FOLDER, or --probes")
    for folder in arguments.folders:
        if not (folder / "model.onnx").is_file() or not (folder / DATA).is_dir():
            parser.error(f"{folder} lacks model.onnx or {DATA}")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    store = arguments.store.resolve()
    settings = Settings(arguments.threads, store, arguments.definitions, arguments.eager)
    settings.store.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"processor": name_processor(), "workloads": []}
    results |= {key: getattr(arguments, key) for key in ("threads", "rounds", "seconds", "eager")}

    start, heats = time.monotonic(), list_heats(settings, arguments)
    for index, heat in enumerate(heats, start=1):
        results["workloads"] += run_heat(heat, settings, arguments)
        print(f"{index} of {len(heats)} after {time.monotonic() - start:.0f} s", file=sys.stderr)
        # After each heat, so that an interrupted run leaves what it has.
        if arguments.results:
            arguments.results.write_text(json.dumps(results, indent=1) + "\n")
    print(tabulate(results), end="")

    entries = (row["contenders"].get(mode, {}) for row in results["workloads"] for mode in MODES)
    if any("failure" in entry for entry in entries):
        sys.exit("VTC failed on a workload")


if __name__ == "__main__":
    main()
