"""The results, as Markdown."""

import re
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from .contenders import PEERS

TITLES = {
    "auto": "VTC",
    "off": "VTC off",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "torch": "PyTorch",
}


def get(row: Any, contender: str, key: str = "median_ms") -> float | None:
    value = row["contenders"].get(contender, {}).get(key)
    return None if value is None else float(value)


def get_rounds(row: Any, contender: str) -> list[float]:
    return list(row["contenders"].get(contender, {}).get("rounds_ms", []))


def compare(times: list[float], others: list[float]) -> float:
    """The median ratio within a round. Medians of their own could be from unlike minutes."""
    return statistics.median(x / y for x, y in zip(times, others, strict=True))


def get_speedup(row: Any, others: Iterable[str]) -> float | None:
    """Of `auto`, over the fastest of `others`."""
    own = get_rounds(row, "auto")
    ratios = [compare(times, own) for name in others if own and (times := get_rounds(row, name))]
    return min(ratios, default=None)


def get_limits(row: Any) -> Any:
    return row["contenders"].get("auto", {}).get("limits")


def show_share(row: Any) -> str:
    """The time that arithmetic or traffic alone would take, whichever is more, over `auto`'s."""
    if not (limits := get_limits(row)):
        return ""
    share, limit = max(
        (row["flops"] / limits["flops_per_run"], "FMA"),
        (row["bytes"] / limits["bytes_per_run"], "memory"),
    )
    return f"{share:.0%} of {limit}"


def show_limits(rows: list[Any]) -> str:
    """The range of the workloads' medians."""
    samples = [limits for row in rows if (limits := get_limits(row))]
    if not samples:
        return ""
    flops, traffic = (
        [each[f"{unit}_per_second"] / 1e9 for each in samples] for unit in ("flops", "bytes")
    )
    return (
        f": FMA peak {min(flops):.0f} to {max(flops):.0f} GFLOP/s, "
        f"bandwidth {min(traffic):.0f} to {max(traffic):.0f} GB/s"
    )


def show(value: float | None, spec: str, unit: float = 1) -> str:
    return "" if value is None else format(value / unit, spec)


def make_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (header, *rows)]
    lines.insert(1, "|---|" + "--:|" * (len(header) - 1))
    return "\n".join(lines)


def tabulate_times(group: str, rows: list[Any]) -> str:
    names = [name for name in TITLES if any(get(row, name) for row in rows)]
    ratios = {"off": ["off"], "ONNX Runtime": ["onnxruntime"], "fastest peer": PEERS}
    columns = {
        title: column
        for title, others in ratios.items()
        if any(column := [get_speedup(row, others) for row in rows])
    }
    body = []
    for index, row in enumerate(rows):
        body.append(
            [
                row["name"],
                *(show(get(row, name), ".4g") for name in names),
                *(show(column[index], ".2f") for column in columns.values()),
                show_share(row),
            ]
        )
    if columns:
        means = [statistics.geometric_mean(filter(None, each)) for each in columns.values()]
        body.append(["geometric mean", *[""] * len(names), *(f"{x:.2f}" for x in means), ""])
    header = [f"`{group}`", *(f"{TITLES[name]}, ms" for name in names)]
    header += [f"{title} / VTC" for title in columns]
    return make_table([*header, "Share of limit"], body)


def tabulate_views(rows: list[Any]) -> str:
    """The first row is the dense product."""
    times = [get_rounds(row, "auto") for row in rows]
    body = [
        [
            row["name"],
            show(get(row, "auto"), ".4g"),
            f"{compare(own, times[0]):.3f}",
        ]
        for row, own in zip(rows, times, strict=True)
        if own and times[0]
    ]
    return make_table(["`views`", "VTC, ms", "Over dense"], body)


def tabulate_costs(rows: list[Any]) -> str:
    """PyTorch's process also holds the ONNX model that its weights come from, so it is left out."""
    names = [x for x in ("auto", "onnxruntime", "openvino") if any(get(row, x) for row in rows)]
    body = [
        [
            row["name"],
            *(show(get(row, name, "peak_resident_bytes"), ".1f", 2**20) for name in names),
            show(get(row, "auto", "compile_s"), ".1f"),
        ]
        for row in rows
    ]
    return make_table(["Workload", *(f"{TITLES[x]}, MiB" for x in names), "VTC compiles, s"], body)


def tabulate(results: Any) -> str:
    rows = results["workloads"]
    versions = {
        TITLES[name]: re.split("[-+]", entry["version"])[0]
        for row in rows
        for name, entry in row["contenders"].items()
        if "version" in entry
    }
    parts = [
        f"{results['processor']}, {results['threads']} threads{show_limits(rows)}. "
        + ", ".join(f"{title} {version}" for title, version in versions.items())
        + (" in eager mode" if results["eager"] and "PyTorch" in versions else "")
    ]
    for group in dict.fromkeys(row["group"] for row in rows):
        members = [row for row in rows if row["group"] == group]
        is_views = group == "views"
        parts.append(tabulate_views(members) if is_views else tabulate_times(group, members))
    if others := [row for row in rows if row["group"] not in ("matmul", "views")]:
        parts.append(tabulate_costs(others))
    failures = [
        f"- {TITLES[name]} on {row['name']}: {entry['failure'].strip().splitlines()[-1]}"
        for row in rows
        for name, entry in row["contenders"].items()
        if "failure" in entry
    ]
    if failures:
        parts += ["Left out:", "\n".join(failures)]
    return "\n\n".join(parts) + "\n"
