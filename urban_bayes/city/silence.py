"""Silence that chance cannot explain. ``docs/gaps.md`` gives the rules and their reasons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse import csgraph

from urban_bayes.city.adjacency import adjacency
from urban_bayes.city.calendar import Calendar
from urban_bayes.city.gaps import Gap
from urban_bayes.city.rhythm import grain_of, on_the_beat, open_days

BINS = 12
BUSY_DAY, NEVER_QUIET = 20, 200


class Rule(NamedTuple):
    """The least that counts as a gap. `surprise` is minus the log chance of the silence."""

    days: int
    areas: int
    expected: float
    surprise: float


# One type may well be seasonal or local, so its silence must be longer, wider and less likely.
WHOLE_FEED, ONE_TYPE = Rule(4, 5, 3, 20), Rule(14, 8, 5, 40)
LONE_AREA_EXPECTED = 50
# An off-season lasts from this many days to under a year. Next to it, reports are under this share of their usual rate.
SHORTEST_OFF_SEASON, FADED = 45, 0.35


def find_gaps(
    reports: pd.DataFrame, calendar: Calendar, links: np.ndarray, population: np.ndarray, known: Sequence[Gap]
) -> list[Gap]:
    """Look for gaps in the whole feed and then in each type's, beyond those already known."""
    gaps, graph = list(known), adjacency(links, len(population))
    reports = reports[["day", "type", "area"]]
    feeds = [(None, reports), *reports.groupby("type")] if reports["type"].nunique() > 1 else [(None, reports)]
    for kind, rows in feeds if len(reports) else []:
        types, rule = (None, WHOLE_FEED) if kind is None else ([int(kind)], ONE_TYPE)
        day, area = rows["day"].to_numpy() - calendar.start, rows["area"].to_numpy()
        earlier = [gap for gap in gaps if gap.types is None or kind in gap.types]
        covered = np.zeros(calendar.end - calendar.start, bool)
        for gap in (each for each in earlier if each.areas is None):
            covered[max(gap.start - calendar.start, 0) : max(gap.end - calendar.start, 0)] = True
        # Where a date stands for a week or a month, only whole ones can be silent.
        bounds = (
            replace(calendar, period=grain).bounds() if (grain := grain_of(day + calendar.start)) != "day" else None
        )
        runs = [
            Gap(calendar.start + first, calendar.start + last, None, types)
            for first, last in _silent_runs(day, covered, calendar.start, rule)
            if not _is_off_season(day, first, last, len(covered), alone=kind is None)
        ]
        runs = _whole_periods(runs, bounds, calendar)
        blocks = _silent_blocks(
            day, area, calendar, graph, population, [*earlier, *runs], rule if len(feeds) > 1 else ONE_TYPE
        )
        gaps += runs + _whole_periods([gap._replace(types=types) for gap in blocks], bounds, calendar)
    return gaps[len(known) :]


def _whole_periods(gaps: list[Gap], bounds: np.ndarray | None, calendar: Calendar) -> list[Gap]:
    """Shrink each gap to the periods that lie wholly in it, and drop those that hold none."""
    if bounds is None:
        return gaps
    bounds = bounds.clip(calendar.start, calendar.end)
    inside = ((gap, bounds[(bounds >= gap.start) & (bounds <= gap.end)].tolist()) for gap in gaps)
    return [gap._replace(start=days[0], end=days[-1]) for gap, days in inside if len(days) > 1]


def _silent_runs(day: np.ndarray, covered: np.ndarray, start: int, rule: Rule) -> Iterator[tuple[int, int]]:
    """Yield runs of days without a report anywhere, judged by how the feed behaves on its other days."""
    counts = np.bincount(day, minlength=len(covered))
    active = np.flatnonzero(counts)
    firsts, lasts = np.append(0, active + 1), np.append(active, len(covered))

    def in_runs(days: np.ndarray) -> np.ndarray:
        so_far = np.append(0, np.cumsum(days))
        return so_far[lasts] - so_far[firsts]

    # Only the days on which reports are usual count as silent.
    watched = ~covered & open_days(counts, start)
    typical, lengths = np.median(counts[active]), in_runs(watched)
    others = watched.sum() - lengths
    quiet_share = (others - np.count_nonzero(watched[active]) + 1).clip(1) / (others + 2)
    # Reports come in bursts, so the share of quiet days is the guide, unless every active day is busy.
    per_day = np.maximum(-np.log(quiet_share), typical / 4 if typical >= BUSY_DAY else 0)
    weekdays = in_runs(watched & np.is_busday((start + np.arange(len(covered))).astype("datetime64[D]")))
    long = (in_runs(~covered) >= rule.days) | ((weekdays >= 1) & (rule is WHOLE_FEED and typical >= NEVER_QUIET))
    found = long & (lengths * per_day >= rule.surprise) & (len(active) > 1 or typical >= BUSY_DAY)
    found &= ~on_the_beat(lasts - firsts)
    yield from zip(firsts[found].tolist(), lasts[found].tolist(), strict=True)


def _is_off_season(day: np.ndarray, first: int, last: int, days: int, alone: bool) -> bool:
    """Say whether a silent run comes every year or, where the window has no other year, the reports fade into it.

    A whole feed that fades may be a system being wound down, so for a feed that is `alone` only the first counts.
    """
    counts = np.bincount(day, minlength=days)
    usual, length = counts.sum() / (days - last + first), last - first
    if length >= 365:
        return False
    other_years = [counts[max(first + step, 0) : max(last + step, 0)] for step in (-365, 365)]
    if other_years := [each for each in other_years if len(each) >= max(length / 2, 14)]:
        return all(each.mean() < FADED / 2 * usual for each in other_years)
    edges = [each for each in (counts[max(first - 14, 0) : first], counts[last : last + 14]) if len(each)]
    return not alone and length >= SHORTEST_OFF_SEASON and all(each.mean() < FADED * usual for each in edges)


def _silent_blocks(
    day: np.ndarray,
    area: np.ndarray,
    calendar: Calendar,
    graph: sparse.csr_array,
    population: np.ndarray,
    known: Sequence[Gap],
    rule: Rule,
) -> Iterator[Gap]:
    """Yield blocks of neighbouring areas that are silent for part of the window, longest first."""
    days, areas = calendar.end - calendar.start, len(population)
    bins = int(np.clip(days // 14, 1, BINS))
    bounds = -(-np.arange(bins + 1) * days // bins)
    counts = np.bincount(day.astype(np.int64) * bins // days * areas + area, minlength=bins * areas).reshape(
        bins, areas
    )
    totals = np.vstack([np.zeros(areas, int), counts.cumsum(axis=0)])
    covered = np.zeros((bins, areas))

    def cover(gap: Gap) -> None:
        share = np.diff(np.clip(calendar.start + bounds, gap.start, max(gap.start, gap.end))) / np.diff(bounds)
        covered[:, slice(None) if gap.areas is None else gap.areas] += share[:, None]

    for gap in known:
        cover(gap)
    for first, last in sorted(combinations(range(bins + 1), 2), key=lambda pair: pair[0] - pair[1]):
        inside = totals[last] - totals[first]
        if np.sum(inside >= rule.expected) < 0.75 * max(int(np.sum(inside > 0)), 1):
            continue
        silent = (inside == 0) & (covered[first:last].clip(0, 1).mean(axis=0) < 0.5)
        for block in _blocks(silent, inside, graph, population, rule):
            heard = day[np.isin(area, block)]
            start, end = (
                heard[heard < bounds[first]].max(initial=-1) + 1,
                heard[heard >= bounds[last]].min(initial=days),
            )
            gap = Gap(calendar.start + int(start), calendar.start + int(end), block.tolist())
            cover(gap)
            yield gap


def _blocks(
    silent: np.ndarray, counts: np.ndarray, graph: sparse.csr_array, population: np.ndarray, rule: Rule
) -> Iterator[np.ndarray]:
    """Yield connected silent areas with a sharp edge: the areas around them, and most others, do report."""
    members = np.flatnonzero(silent)
    if len(members) < (1 if rule is WHOLE_FEED else rule.areas):
        return
    low = float(np.quantile(counts[counts > 0], 0.25))
    # Only a known, ordinary population tells a lone silent area from a park.
    peopled = population >= float(np.median(np.nan_to_num(population))) / 4 + 1
    lone = rule is WHOLE_FEED and low >= LONE_AREA_EXPECTED
    if len(members) < (1 if lone else rule.areas):
        return
    labels = csgraph.connected_components(graph[members][:, members], directed=False)[1]
    sizes = np.bincount(labels, peopled[members] | np.isnan(population[members]))
    for label in np.flatnonzero((sizes >= rule.areas) | (lone & (np.bincount(labels, peopled[members]) > 0))):
        block = members[labels == label]
        around = counts[np.unique(graph[np.unique(graph[block].indices)].indices)]
        expected = min(low, float(np.median(around[around > 0]))) if around.any() else low
        # A geometric count's chance of 0, which allows for areas far quieter than their neighbours.
        if (expected >= rule.expected and sizes[label] * np.log1p(expected) >= rule.surprise) or (
            lone and expected >= LONE_AREA_EXPECTED
        ):
            yield block
