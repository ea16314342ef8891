"""Which rows a city keeps. Each step changes the tables in place, and counts what it leaves out."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import Calendar, Period, iso, main_span, to_day, to_days
from urban_bayes.city.callers import distinct
from urban_bayes.city.proactive import in_sweeps, validation
from urban_bayes.city.rhythm import grain_of
from urban_bayes.errors import listing, require
from urban_bayes.io.limits import check_size
from urban_bayes.io.tally import READ, Tally
from urban_bayes.io.values import fold, relabel

Tables = dict[str, pd.DataFrame]


def require_rows(tables: Tables, tallies: dict[str, Tally], stage: str, advice: str = "") -> None:
    """Refuse a table that has lost all its rows."""
    for what, rows in tables.items():
        tally = tallies[what]
        require(
            len(rows) or not tally[READ],
            f"None of the {tally[READ]:,} {what} {stage}: {tally.reasons()}. {advice}".strip(),
        )


def heavy_loss(what: str, tally: Tally) -> str:
    """Describe a table's losses, if so many of its rows were unusable that the user should look."""
    lost = sum(count for reason, count in tally.items() if reason.startswith(("with", "at ", "outside every")))
    return (
        f"{lost:,} of {tally[READ]:,} {what} were unusable. Left out: {tally.reasons()}."
        if lost > tally[READ] / 4
        else ""
    )


def one_spelling(tables: Tables) -> list[str]:
    """Give types that differ only in letter case their commonest spelling."""
    counts: Counter[str] = Counter()
    for rows in tables.values():
        counts.update(rows["type"].value_counts().loc[lambda count: count > 0].to_dict())
    spelling = {fold(name): name for name in sorted(sorted(counts, reverse=True), key=counts.__getitem__)}
    check_size(1, len(spelling))
    for what, rows in tables.items():
        tables[what] = rows.assign(type=relabel(rows["type"], lambda name: spelling.get(fold(name))))
    merged = sorted(set(counts) - set(spelling.values()))
    return [f"These types were merged with another spelling of the same name: {listing(merged)}."] if merged else []


def settle_window(tables: Tables, tallies: dict[str, Tally], start: Any, end: Any, period: Period | None) -> Calendar:
    """Settle the window and its periods, and leave out the rows beyond it."""
    spans = {}
    for what, rows in tables.items():
        tables[what] = rows.drop(columns="date").assign(day=to_days(rows["date"]))
        if len(rows):
            spans[what] = main_span(tables[what]["day"].to_numpy())
    grain = grain_of(tables["reports"]["day"].to_numpy())
    require(
        grain == "day" or period in (None, grain, "month"),
        f'The reports are dated by {grain}, so they say nothing of a {period}. Set period = "{grain}".',
    )
    period = period or ("month" if grain == "month" else "week")
    if grain != "day":  # each date stands for its whole week or month
        spans["reports"] = tuple(Calendar(*spans["reports"], grain).bounds()[[0, -1]].tolist())
    low, high = min(span[0] for span in spans.values()), max(span[1] for span in spans.values())
    first, last = low if start is None else to_day(start), high if end is None else to_day(end)
    extent = f"The data run from {iso(low)} to {iso(high - 1)}."
    require(first < last, f"The window {iso(first)} to {iso(last)} is empty. {extent}")
    calendar = Calendar(first, last, period)
    for what, rows in tables.items():
        rows = tallies[what].without(rows, ~rows["day"].between(first, last - 1), "outside the window")
        tables[what] = rows
    require(any(len(rows) for rows in tables.values()), f"The window {calendar} is empty. {extent}")
    require_rows(tables, tallies, f"falls in the window {calendar}", extent)
    return calendar


def number_types(
    tables: Tables, tallies: dict[str, Tally], min_frequency: float, calendar: Calendar, areas: int
) -> tuple[str, ...]:
    """Leave out rare types, and replace the names of the rest by their positions."""
    require(0 <= min_frequency < 1, f"min_frequency is a share from 0 to 1, not {min_frequency}.")
    reports, rated = tables["reports"], set(tables["inspections"]["type"].unique())
    if min_frequency:
        codes, names, each = (
            reports["type"].cat.codes.to_numpy(np.int64),
            reports["type"].cat.categories,
            areas * len(calendar),
        )
        keys = distinct(
            codes * each
            + reports["area"].to_numpy(np.int64) * len(calendar)
            + calendar.index(reports["day"].to_numpy())
        )
        frequency = np.bincount(keys // each, minlength=len(names)) / (areas * len(distinct(keys % len(calendar))))
        rare = (frequency <= min_frequency) & ~names.isin(rated)
        tables["reports"] = tallies["reports"].without(reports, rare[codes], "of a type rarer than min_frequency")
        require_rows(tables, tallies, "is of a frequent enough type")
    types = tuple(sorted(rated | set(tables["reports"]["type"].unique()), key=fold))
    check_size(areas, len(types))
    require("pooled" not in types, "A type cannot be called 'pooled', which names the pooled coefficients. Rename it.")
    for what, rows in tables.items():
        tables[what] = rows.assign(type=rows["type"].cat.set_categories(types).cat.codes.astype(np.int16))
    return types


def keep_sweeps(tables: Tables, tally: Tally, kind: int, name: str) -> str:
    """Apply the proactive filter to one type, and describe how it did."""
    inspections, reports = tables["inspections"], tables["reports"]
    visits = inspections[inspections["type"] == kind]
    require(len(visits), f"The proactive filter needs inspections, and {name!r} has none.")
    kept = in_sweeps(visits)
    tables["inspections"] = tally.without(inspections, inspections.index.isin(kept.index[~kept]), "not part of a sweep")
    figures = validation(visits, kept, reports[reports["type"] == kind])
    compared = "; ".join(
        f"{figure} {row.left_out:.2f} against {row.kept:.2f}" for figure, row in figures.dropna().iterrows()
    )
    return (
        f"The proactive filter kept {kept.sum():,} of {len(kept):,} {name} inspections. Left out "
        f"against kept: {compared or 'nothing to compare'}."
    )
