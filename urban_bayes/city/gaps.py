"""Gaps in the feed of reports, and the exposure that they leave each type and area."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import Calendar, iso, to_day
from urban_bayes.errors import listing, require, unknown
from urban_bayes.io.columns import as_list
from urban_bayes.io.values import fold, positions, relabel

KEYS = ("areas", "types", "start", "end")


class Gap(NamedTuple):
    """Days on which some areas' reports of some types were not collected. None stands for all of them."""

    start: int
    end: int
    areas: list[int] | None = None
    types: list[int] | None = None
    declared: bool = False

    def cells(self, shape: tuple[int, ...]) -> np.ndarray:
        """Mark its (type, area) cells."""
        marked = np.zeros(shape, bool)
        marked[
            np.ix_(
                *(
                    range(size) if part is None else part
                    for part, size in zip((self.types, self.areas), shape, strict=True)
                )
            )
        ] = True
        return marked

    def describe(self, ids: Sequence[str], types: Sequence[str]) -> str:
        """Say where and when it is."""
        what = "any type" if self.types is None else listing((types[at] for at in self.types), 3)
        where = (
            "anywhere"
            if self.areas is None
            else f"in {len(self.areas):,} areas ({listing((ids[at] for at in self.areas), 3)})"
        )
        return (
            f"{'Declared gap' if self.declared else 'Gap found'}: no reports of {what} {where} from "
            f"{iso(self.start)} until {iso(self.end)}."
        )


class Exposure(NamedTuple):
    """How much of each period was observed. Cells of one type that lie in the same gaps share a pattern."""

    pattern: np.ndarray  # (type, area)
    shares: np.ndarray  # (pattern, period)
    types: np.ndarray  # (pattern,)


def declared_gap(given: dict[str, Any], ids: pd.Series, types: Sequence[str], calendar: Calendar) -> Gap:
    """Read a user's gap. A key that is left out means all areas, all types, or the window's own bound."""
    require(isinstance(given, dict), 'A gap is a mapping, such as {"areas": ["36047000100"], "end": "2024-01-01"}.')
    for key in set(given) - set(KEYS):
        raise unknown("key of a gap:", key, KEYS)
    require(any(given.get(key) is not None for key in KEYS), "A gap needs areas, types, a start or an end.")

    def found(key: str, known: pd.Series, form: Any) -> list[int] | None:
        if given.get(key) is None:
            return None
        names = pd.Series(as_list(given[key]), dtype="str")
        require(len(names), f"A gap's list of {key} is empty. Leave the key out to mean all of them.")
        at = positions(relabel(names, form), known.map(form))
        if (at < 0).any():
            raise unknown(f"{key[:-1]} in a gap:", names[at < 0].iloc[0], known)
        return np.unique(at).tolist()

    start = calendar.start if given.get("start") is None else to_day(given["start"])
    end = calendar.end if given.get("end") is None else to_day(given["end"])
    require(
        start < end or None in (given.get("start"), given.get("end")),
        f"The gap from {iso(start)} to {iso(end)} is empty.",
    )
    return Gap(start, end, found("areas", ids, str), found("types", pd.Series(types), fold), declared=True)


def inside_gaps(reports: pd.DataFrame, gaps: Sequence[Gap], shape: tuple[int, ...]) -> np.ndarray:
    """Mark the reports that fall in a gap."""
    day, kind, area = (reports[name].to_numpy() for name in ("day", "type", "area"))
    inside = np.zeros(len(reports), bool)
    for gap in gaps:
        during = np.flatnonzero((day >= gap.start) & (day < gap.end))
        inside[during] |= gap.cells(shape)[kind[during], area[during]]
    return inside


def exposure(gaps: Sequence[Gap], calendar: Calendar, shape: tuple[int, ...]) -> Exposure:
    """Work out each cell's observed share of each period."""
    pattern = np.repeat(np.arange(shape[0]), shape[1]).reshape(shape)
    types = list(range(shape[0]))
    within: list[tuple[tuple[int, int], ...]] = [()] * shape[0]
    for gap in (each for each in gaps if each.start < calendar.end and each.end > calendar.start):
        cells = gap.cells(shape)
        earlier, which = np.unique(pattern[cells], return_inverse=True)
        pattern[cells] = len(types) + which
        types += [types[at] for at in earlier]
        within += [(*within[at], (gap.start, gap.end)) for at in earlier]
    used, pattern = np.unique(pattern, return_inverse=True)

    def shares(spans: tuple[tuple[int, int], ...]) -> np.ndarray:
        observed, day = np.zeros(len(calendar)), calendar.start
        for start, end in (*sorted(spans), (calendar.end, calendar.end)):
            observed += calendar.shares(day, start)
            day = max(day, end)
        return observed

    by_spans = {spans: shares(spans) for spans in {within[at] for at in used}}
    return Exposure(pattern.reshape(shape), np.array([by_spans[within[at]] for at in used]), np.array(types)[used])
