"""The table of results."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

MAX_MIB = 512


@dataclass(frozen=True)
class Bar:
    """A rate's place in the plot. The first bar of a group is Tollbook's."""

    group: str
    label: str
    syncs: bool


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    spread: str = ""
    target: str = ""
    value: float = 0
    bar: Bar | None = None


def figure(measure: str, runs: Iterable[float], unit: str, places: int = 0, *, bar: Bar | None = None) -> Row:
    """The median of some runs, with their range."""
    values = sorted(runs)
    spread = f"{values[0]:,.{places}f} to {values[-1]:,.{places}f}" if len(values) > 1 else ""
    return Row(measure, f"{median(values):,.{places}f} {unit}", spread, value=median(values), bar=bar)


def ratio(
    measure: str,
    runs: Iterable[float],
    base: Iterable[float],
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Row:
    """The ratio of two medians, with its range from round to round, beside its target."""
    tops, bottoms = list(runs), list(base)
    value = median(tops) / median(bottoms)
    target = ""
    if at_least is not None:
        target = f"at least {at_least:g}: {met(value >= at_least)}"
    elif at_most is not None:
        target = f"at most {at_most:g}: {met(value <= at_most)}"
    rounds = figure(measure, (top / bottom for top, bottom in zip(tops, bottoms, strict=True)), "", 2)
    return Row(measure, f"**{value:.2f}**", rounds.spread, target)


def memory(measure: str, mib: float) -> Row:
    return Row(measure, f"{mib:,.0f} MiB", target=f"under {MAX_MIB}: {met(mib < MAX_MIB)}")


def met(holds: bool) -> str:
    return "met" if holds else "**missed**"


def table(rows: Iterable[Row]) -> str:
    lines = (f"| {row.measure} | {row.result} | {row.spread} | {row.target} |" for row in rows)
    return "\n".join(["| Measure | Result | Range | Target |", "|---|--:|--:|---|", *lines])
