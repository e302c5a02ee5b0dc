"""Tuning without the compiler.

In a *trial*, compiled beforehand, every product has another of the tilings that its schedule
offers. The card times each kernel of each trial, and so can choose for each kernel apart.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
# The `kernels` of a report.
Kernels = Sequence[Json]

# As in `vtc tune`: where code and weights happen to lie can be worth this much.
MARGIN = 0.02


def make_record(entries: Json, target: str, device: str = "", simulated: bool = False) -> Json:
    machine = {"target": target, "device": device, "precision": "tf32", "simulated": simulated}
    return {"format": "vtc-tuning", "version": 1, "machines": [machine | {"entries": entries}]}


def list_requests(kernels: Kernels) -> Iterator[Json]:
    """The entries that ask each kernel for its second best tiling, then its third, and so on."""
    offers = {kernel["key"]: kernel.get("other_tilings", []) for kernel in kernels}
    for rank in range(max(map(len, offers.values()), default=0)):
        yield {key: {"choice": each[rank]} for key, each in offers.items() if rank < len(each)}


@dataclass
class Timing:
    """Of the kernels that share a key, which a record cannot tell apart."""

    node: str
    tiling: str | None
    places: int = 0
    total_us: float = 0
    # Kernels that share a launch have no times of their own.
    is_own: bool = True

    def beats(self, other: "Timing") -> bool:
        is_another = self.tiling not in (None, other.tiling)
        is_fair = self.is_own and other.is_own
        return is_another and is_fair and self.total_us < (1 - MARGIN) * other.total_us


def group_by_key(kernels: Kernels) -> dict[str, Timing]:
    timings: dict[str, Timing] = {}
    for index, kernel in enumerate(kernels):
        about = kernel.get("node") or kernel["name"]
        timing = timings.setdefault(kernel["key"], Timing(about, kernel.get("tiling")))
        timing.places += 1
        timing.total_us += kernel["measured_us"]
        timing.is_own &= not any("shares_launch" in each for each in kernels[index : index + 2])
    return timings


def choose_tilings(untuned: str, trials: Sequence[str], profile: Callable[[str], Kernels]) -> Json:
    """Returns a record's `entries`, the `saving_us` that they add up to, and `untuned_us`."""
    first = {trial: group_by_key(profile(trial)) for trial in (untuned, *trials)}
    winners = {}
    for key, own in first[untuned].items():
        better = [(first[t][key].total_us, t) for t in trials if first[t][key].beats(own)]
        if better:
            winners[key] = min(better)[1]

    # Among many that are no better, some look so once. Only fresh times count.
    again = [*sorted(set(winners.values())), untuned] if winners else []
    fresh = first | {trial: group_by_key(profile(trial)) for trial in again}
    entries, saving_us = {}, 0.0
    for key, trial in winners.items():
        old, new = fresh[untuned][key], fresh[trial][key]
        if new.beats(old):
            saving_us += old.total_us - new.total_us
            entries[key] = {
                "about": old.node,
                "choice": new.tiling,
                "against": old.tiling,
                "saving_ns": round((old.total_us - new.total_us) * 1e3 / old.places),
            }
    untuned_us = sum(timing.total_us for timing in fresh[untuned].values())
    return {"entries": entries, "saving_us": saving_us, "untuned_us": untuned_us}
