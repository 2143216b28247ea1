"""A line for each heat, and a Markdown summary of them all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median

from .contest import OURS, Result
from .jobs import JOBS, Target


@dataclass(frozen=True)
class Heat:
    """The results of one job on one set at one thread count."""

    job: str
    set: str
    threads: int
    unit: str
    results: dict[str, Result]

    def forestkit_failed(self) -> bool:
        return OURS in self.results and self.results[OURS].cost is None

    def ratio(self, peer: str | None = None) -> float | None:
        """Return the cost of this peer, or of the best one, over forestkit's."""
        costs = {name: each.cost for name, each in self.results.items() if each.cost}
        ours = costs.pop(OURS, None)
        theirs = costs.get(peer) if peer else min(costs.values(), default=None)
        return theirs / ours if ours and theirs else None

    def error_ratio(self) -> float | None:
        """Return forestkit's held-out error over the peers' median."""
        errors = {name: each.error for name, each in self.results.items() if each.error}
        ours = errors.pop(OURS, None)
        return ours / median(errors.values()) if ours and errors else None


def line(heat: Heat) -> str:
    parts = [_entry(name, result) for name, result in heat.results.items()]
    if error_ratio := heat.error_ratio():
        parts.insert(0, f"error ratio {error_ratio:.3f}")
    if ratio := heat.ratio():
        parts.insert(0, f"{ratio:5.2f}x")
    return f"{heat.job:<28} {heat.set:<16} {heat.threads}t {heat.unit:<6} " + "  ".join(parts)


def _entry(name: str, result: Result) -> str:
    words = [name]
    if result.cost is not None:
        words.append(f"{result.cost:.3g}" if result.cost < 100 else f"{result.cost:.0f}")
    if result.error is not None:
        words.append(f"({result.error:.4g})")
    if result.note:
        words.append(f"[{result.note}]")
    return " ".join(words)


def summary(heats: Sequence[Heat]) -> str:
    """Return a table of forestkit's ratios beside their targets, and every note."""
    rows = [
        "| Job | Threads | Against | Sets | Typical | Worst | Error | Worst error | Target | Met |",
        "| --- " * 10 + "|",
    ]
    for name, job in JOBS.items():
        for threads in sorted({heat.threads for heat in heats}):
            group = [heat for heat in heats if (heat.job, heat.threads) == (name, threads)]
            for target in job.targets:
                if cells := _cells(group, target):
                    rows.append("| " + " | ".join([name, str(threads), *cells]) + " |")
    table = rows if len(rows) > 2 else ["No ratios: they need forestkit and a peer."]
    return "\n".join([*table, "", *_notes(heats)]).rstrip()


def _cells(heats: Sequence[Heat], target: Target) -> list[str]:
    heats = [heat for heat in heats if target.only_set in (None, heat.set)]
    ratios = {heat.set: ratio for heat in heats if (ratio := heat.ratio(target.peer))}
    if not ratios:
        return []
    errors = {heat.set: ratio for heat in heats if (ratio := heat.error_ratio())}
    typical = geometric_mean(ratios.values())
    worst = min(ratios, key=ratios.__getitem__)
    met = typical >= target.typical and ratios[worst] >= (target.worst or 0)
    met = met and not any(heat.forestkit_failed() for heat in heats)
    error_cells = ["", ""]
    if errors:
        typical_error = geometric_mean(errors.values())
        worst_error = max(errors, key=errors.__getitem__)
        error_cells = [f"{typical_error:.3f}", f"{errors[worst_error]:.3f} {worst_error}"]
        met = met and typical_error <= target.error and errors[worst_error] <= target.worst_error
    return [
        target.peer or "fastest peer",
        str(len(ratios)),
        f"{typical:.2f}x",
        f"{ratios[worst]:.2f}x {worst}",
        *error_cells,
        f"{target.typical:g}x" + (f", none under {target.worst:g}x" if target.worst else ""),
        "yes" if met else "no",
    ]


def _notes(heats: Sequence[Heat]) -> Iterator[str]:
    places: defaultdict[str, list[Heat]] = defaultdict(list)
    for heat in heats:
        for name, result in heat.results.items():
            if result.note:
                places[f"{name} {result.note}"].append(heat)
    for note, noted in places.items():
        jobs = ", ".join(dict.fromkeys(heat.job for heat in noted))
        sets = ", ".join(dict.fromkeys(heat.set for heat in noted))
        yield f"- {note} ({jobs}; on {sets})"
