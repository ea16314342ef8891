"""Tables of how the ratings move."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr

from urban_bayes.city.calendar import iso
from urban_bayes.errors import require
from urban_bayes.io.columns import as_list
from urban_bayes.posterior.dated import change_between
from urban_bayes.posterior.districts import Districts, summed_sd
from urban_bayes.posterior.estimates import Units, half_width
from urban_bayes.posterior.spans import When, span_of

if TYPE_CHECKING:
    from urban_bayes.posterior.fit import Fit

MOST_ROWS = 20_000_000


def change(fit: "Fit", start: When, end: When, prob: float, units: Units, districts: Districts | None) -> pd.DataFrame:
    """See `Fit.change`."""
    training, reach = fit.training, half_width(prob)
    fit.check_units(units)
    calendar = training.calendar
    earlier = span_of(iso(calendar.start) if start is None else start, calendar)
    later = span_of(iso(calendar.end) if end is None else end, calendar)
    require(
        sum(earlier) <= sum(later), f"A change runs from an earlier date to a later one, and not {earlier} to {later}."
    )
    shape = len(training.types), len(districts.names if districts else training.areas)
    mean, sd = np.zeros(shape), np.full(shape, np.nan)
    if fit.timeline is not None:
        mean, sd, errors = change_between(fit.timeline, training, earlier, later)
        if districts:
            mean, sd = (
                mean @ districts.weight.T,
                np.array([summed_sd(districts.weight, *errors(at)) for at in range(len(sd))]),
            )
    worse = ndtr(-mean / (sd + 1e-12))
    if units == "inspector":
        unit, flipped = (training.data[key].to_numpy()[:, None] for key in ("rating_sd", "lower_is_better"))
        mean, sd = 0 + mean * unit * np.where(flipped, -1, 1), sd * unit
    columns = {"mean": mean, "sd": sd, "lower": mean - reach * sd, "upper": mean + reach * sd, "p_worse": worse}
    table = districts.table(training.types, **columns) if districts else training.cell_table(**columns)
    return training.only_rated(table, units == "inspector")


def trajectories(
    fit: "Fit", types: str | Sequence[str] | None, areas: str | Sequence[str] | None, prob: float, units: Units
) -> pd.DataFrame:
    """See `Fit.trajectories`."""
    training, (calendar, timeline) = fit.training, (fit.training.calendar, fit.timeline)
    fit.check_units(units)
    wanted = np.zeros(fit.cells["rating"].shape, bool)
    kinds = range(len(wanted)) if types is None else [training.position(each) for each in as_list(types)]
    wanted[np.ix_(kinds, range(wanted.shape[1]) if areas is None else training.area_positions(areas))] = True
    require(units == "z" or wanted[training.rated].any(), "Only a type with inspections has inspector's units.")
    days = np.array([calendar.start, calendar.end]) if timeline is None else timeline.history.days
    rows = wanted.sum() * (len(days) - 1)
    require(rows <= MOST_ROWS, f"That is {rows:,} rows, and the limit is {MOST_ROWS:,}. Ask for some types or areas.")
    visits, score = (training.data[key].to_numpy()[None] for key in ("inspections", "score"))
    if timeline is not None:
        visits, score = np.zeros((len(days) - 1, *wanted.shape), int), np.zeros((len(days) - 1, *wanted.shape))
        if training.rated.any():
            visits[:, training.rated], score[:, training.rated] = timeline.data["visits"], timeline.data["score"]
    shown = training.rated if units == "inspector" else slice(None)
    parts = []
    for at, (start, end) in enumerate(pairwise(days)):
        scores = np.where(visits[at] > 0, score[at], np.nan)
        scores = training.in_inspectors_units(scores) if units == "inspector" else scores
        table = fit.ratings(prob, units=units, at=iso((start + end) // 2)).drop(columns="basis")
        table = table.assign(inspections=visits[at][shown].ravel(), score=scores[shown].ravel())[wanted[shown].ravel()]
        table.insert(2, "start", pd.Timestamp(iso(start)))
        table.insert(3, "end", pd.Timestamp(iso(end)))
        parts.append(table)
    return pd.concat(parts).sort_index(kind="stable", ignore_index=True)
