"""What moves a visit's score besides its site: who made it, its kind, a report before it, and any sweep around it."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import MONDAY
from urban_bayes.city.counts import VisitDesign
from urban_bayes.errors import require, unknown
from urban_bayes.io.values import fold

if TYPE_CHECKING:
    from urban_bayes.city.city import City

# The inspections' column for each of `adjust`'s, by its position.
ADJUST = "adjust_"
UNKNOWN = "(not given)"
MOST_LEVELS = 2000
ROUTINE = re.compile(r"\b(routine|initial|canvass|regular|scheduled|proactive|periodic)\b", re.IGNORECASE)
NOT_ROUTINE = re.compile(r"\b(re-?\s?inspect|follow|complain|non)", re.IGNORECASE)
# A report in so many days before a visit may have brought it.
PROMPT_DAYS = 21
# Visits to one area in one week: the least in each class. The last is a sweep.
BATCHES = {"alone": 1, "2 to 3": 2, "4 to 7": 4, "8 to 15": 8, "sweep": 16}


class Adjustment(NamedTuple):
    """A column of the inspections that moves a score, its levels, and the one that counts as routine, if any."""

    name: str
    levels: list[str]
    routine: str | None


def coded(name: str, values: pd.Series, routine: str | None) -> tuple[Adjustment, np.ndarray]:
    """Number a column's levels. A measurement is cut into fifths, and a level's own name may mark it as routine."""
    labels = values.astype("str")
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.count() == labels.count() and numbers.nunique() > 20 and (numbers % 1 > 0).any():
        labels = pd.qcut(numbers, 5, duplicates="drop").astype("str")
    spelling = {fold(each): each for each in labels.value_counts().sort_index().sort_values(kind="stable").index}
    codes, levels = pd.factorize(
        labels.map({each: spelling[fold(each)] for each in labels.dropna().unique()}).fillna(UNKNOWN), sort=True
    )
    require(
        len(levels) <= MOST_LEVELS,
        f"The column {name!r} in adjust has {len(levels):,} different values, and the limit is {MOST_LEVELS:,}. "
        "Is it an id or free text?",
    )
    if routine is not None and fold(routine) not in spelling:
        raise unknown(f"level of {name!r}:", routine, levels)
    return Adjustment(name, levels.tolist(), routine and spelling[fold(routine)]), codes.astype(np.int16)


class _Column(NamedTuple):
    """One type's visits by level. A rating has each level's effect in the proportions of `reference`."""

    name: str
    levels: list[str]
    code: np.ndarray
    weight: np.ndarray
    reference: np.ndarray
    pooled: bool  # whether its effects share a learned scale


def visit_design(city: "City", visits: pd.DataFrame, report_sites: np.ndarray) -> VisitDesign:
    """Lay out the effects of each type's visits. `report_sites` is each report's site, in the visits' numbering."""
    labels, entries = list[tuple[object, ...]](), []
    for kind, rows in visits.reset_index(drop=True).groupby("type"):
        columns = list(_named(city, rows))
        routine = np.ones(len(rows), bool)
        for each in columns:
            routine &= each.pooled | (each.weight == 0)
        columns += [*_sweeps(rows, routine), *_prompted(city, rows, report_sites)]
        for each in columns:
            used = each.weight != 0
            present, effect = np.unique(each.code[used], return_inverse=True)
            entries.append(
                pd.DataFrame({"visit": rows.index[used], "effect": len(labels) + effect, "weight": each.weight[used]})
            )
            counts = np.bincount(effect, each.weight[used] > 0).astype(int)
            labels += [
                (kind, each.name, each.levels[at], count, each.reference[at], each.pooled)
                for at, count in zip(present, counts, strict=True)
            ]
    return VisitDesign.of(labels, entries)


def _named(city: "City", rows: pd.DataFrame) -> Iterator[_Column]:
    for at, (name, levels, routine) in enumerate(city.adjustments):
        code = rows[f"{ADJUST}{at}"].to_numpy(int)
        shares = np.bincount(code, minlength=len(levels)) / len(code)
        if np.count_nonzero(shares) < 2:
            continue
        if routine is None:
            usual = [bool(ROUTINE.search(each)) and not NOT_ROUTINE.search(each) for each in levels] * shares
            routine = levels[usual.argmax()] if usual.any() else None
        if routine is not None and shares[levels.index(routine)]:
            yield _Column(name, levels, code, 1.0 * (code != levels.index(routine)), 0 * shares, False)
        else:
            yield _Column(name, levels, code, np.ones(len(code)), shares, True)


def _sweeps(rows: pd.DataFrame, routine: np.ndarray) -> Iterator[_Column]:
    """Class the routine visits by how many their area had that week, if a fair share were made in sweeps."""
    week = (rows["day"] - MONDAY) // 7
    size = pd.Series(routine, rows.index).groupby([rows["area"], week]).transform("sum").to_numpy()
    usual = rows.groupby("area")["day"].transform("size").to_numpy() / week.nunique()
    # A busy area's ordinary week is no sweep.
    swept = routine & (size >= BATCHES["sweep"]) & (size >= min(3, week.nunique() / 3) * usual)
    alone, score = routine & (size < 4), rows["score"].to_numpy()
    # Lone visits that score better answer no complaint: they follow repairs, which are a real change.
    if swept.sum() >= 0.1 * routine.sum() > 0 and alone.sum() >= 20 and score[alone].mean() < score[swept].mean():
        code = np.searchsorted(list(BATCHES.values()), size, side="right").clip(1) - 1
        weight = 1.0 * (routine & (code < len(BATCHES) - 1))
        yield _Column("visits in the area that week", list(BATCHES), code, weight, np.zeros(len(BATCHES)), False)


def _prompted(city: "City", rows: pd.DataFrame, report_sites: np.ndarray) -> Iterator[_Column]:
    """Mark the visits that follow a report at their site, if more do so than chance explains.

    A routine visit is as likely to come just before a report as just after one, so the days after each visit show
    the chance. The mark is measured from that chance in its area. An area whose sites are often reported, and
    routinely visited, is then not flattered.
    """
    calendar, matched = city.calendar, report_sites >= 0
    span = calendar.end - calendar.start + 2 * PROMPT_DAYS + 2
    reported = np.sort(report_sites[matched].astype(np.int64) * span + city.reports["day"].to_numpy()[matched])
    day = rows["day"].to_numpy()
    visited = rows["site"].to_numpy(np.int64) * span + day

    def any_report(first: int, last: int) -> np.ndarray:
        return np.searchsorted(reported, visited + last, "right") > np.searchsorted(reported, visited + first)

    before, after = any_report(-PROMPT_DAYS, -1), any_report(1, PROMPT_DAYS)
    # Near the window's ends, fewer of those days were watched.
    days_before, days_after = (np.clip(each, 0, PROMPT_DAYS) for each in (day - calendar.start, calendar.end - 1 - day))
    rate = (after.sum() + 0.5) / (days_after.sum() + 1)
    expected = rate * days_before.sum()
    if before.sum() < max(20, 1.2 * expected + 4 * np.sqrt(expected + after.sum())):
        return
    area = rows["area"].to_numpy()
    local = (np.bincount(area, after) + 1) / (np.bincount(area, days_after) + 1 / rate)
    chance = np.minimum(local[area] * days_before, 1)
    yield _Column("after a report", ["yes"], np.zeros(len(rows), int), before - chance, np.zeros(1), False)
