"""Benchmark results, printed as Markdown tables."""

from collections.abc import Sequence
from typing import NamedTuple


class Race(NamedTuple):
    """Two rates for the same work."""

    work: str
    unit: str
    ours: float
    peer: str
    theirs: float


class Fact(NamedTuple):
    name: str
    value: str


Result = Race | Fact


def tables(results: Sequence[Result]) -> str:
    def rate(value: float) -> str:
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    lines = ["| Work | Unit | fastbody | Peer | Its rate | Ratio |", "|---|---|--:|---|--:|--:|"]
    lines += [
        f"| {r.work} | {r.unit} | {rate(r.ours)} | {r.peer} "
        f"| {rate(r.theirs)} | {rate(r.ours / r.theirs)}x |"
        for r in results
        if isinstance(r, Race)
    ]
    lines += ["", "| Also measured | |", "|---|--:|"]
    lines += [f"| {r.name} | {r.value} |" for r in results if isinstance(r, Fact)]
    return "\n".join(lines)
