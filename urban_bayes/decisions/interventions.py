"""Did it work? Some areas' change after a date, against that of comparable areas."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr

from urban_bayes.city.calendar import iso, to_day
from urban_bayes.city.history import YEAR
from urban_bayes.errors import InputError, require
from urban_bayes.evaluation.mixed import MixedFit, fit_mixed
from urban_bayes.model.guide.moments import working_logits
from urban_bayes.model.time.evidence import expected_hits
from urban_bayes.posterior.estimates import Units, half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.spans import When

# An epoch counts as before or after the date if no more than this share of it lies on the other side.
MOST_ASTRIDE = 0.1
FEWEST_COMPARABLE = 10


class _Measure(NamedTuple):
    """One kind of evidence, by (epoch, area), with the city's own rises and falls taken out.

    `pooled(epochs, design)` regresses the areas' means over some epochs on a design (term, area).
    """

    target: np.ndarray
    precision: np.ndarray
    pooled: Callable[[np.ndarray, np.ndarray], MixedFit]


def intervention_effect(
    fit: Fit, type: str, areas: Sequence[str], date: When, *, prob: float = 0.9, units: Units = "z"
) -> pd.DataFrame:
    """Return how much better or worse some areas did after a date than areas that were like them before it.

    Areas are alike if their earlier scores and reports, their covariates and their surroundings predict the same. So
    an area that was chosen for a bad year is set against others that had one, and its return to the mean is no effect.

    Returns
    -------
    DataFrame
        A row for each `measure` that the type has: the "rating" from its inspections, in `units`, and the log odds
        of "reports". The effect has a `mean`, `sd`, `lower`, `upper` and `p_better`. The `trend`, from `trend_lower`
        to `trend_upper`, is how fast the areas moved from the others before the date, for each year. `areas` and
        `comparable` count those with data on both sides of it. With only one epoch before the date, there is no trend.
    """
    require(isinstance(fit, Fit), "An effect needs a posterior, from run_svi or run_nuts.")
    fit.check_units(units)
    training, at, reach = fit.training, fit.training.position(type), half_width(prob)
    if fit.timeline is None:
        raise InputError(
            "This fit has one value for its whole window. Fit a window of three months or more, with epochs."
        )
    days, treated = fit.timeline.history.days, np.zeros(len(training.areas), bool)
    treated[training.area_positions(areas)] = True
    require(treated.any(), "Name at least one area.")
    passed = np.clip((to_day(date) - days[:-1]) / np.diff(days), 0, 1)
    before, after = passed >= 1 - MOST_ASTRIDE, passed <= MOST_ASTRIDE
    require(
        before.any() and after.any(),
        f"The date {iso(to_day(date))} needs a whole epoch on each side. This fit's window is {training.calendar}, so "
        f"the date must be from {iso(days[1])} to {iso(days[-2])}.",
    )
    measures = _measures(fit, at, ~treated)
    require(measures, f"{type!r} has neither inspections nor reports.")
    known, last = np.vstack([np.ones(len(treated)), training.design().T]), np.flatnonzero(before)[-1]
    spans = {tuple(before & (days[1:] > days[last + 1] - length)) for length in (np.inf, 0.95 * YEAR, 1)}
    # What each area was like before the date: its reports over several spans, and then its scores given those.
    for measure in measures.values():
        known = np.vstack([known, *(measure.pooled(np.array(each), known).fitted for each in sorted(spans))])
    rows, scale = [], training.data.isel(type=at)
    for name, measure in reversed(measures.items()):
        seen = measure.precision[after].any(axis=0) & measure.precision[before].any(axis=0)
        counts = int(np.sum(seen & treated)), int(np.sum(seen & ~treated))
        if not counts[0] or counts[1] < FEWEST_COMPARABLE:
            continue
        found = measure.pooled(after, np.vstack([known, treated & ~seen, treated & seen]))
        trend = _trend(
            measure, before, (days[1:] + days[:-1]) / 2 / YEAR, treated, fit.timeline.data["maps"].to_numpy()
        )
        unit = float(scale["rating_sd"]) * (-1 if scale["lower_is_better"] else 1)
        unit = unit if (name, units) == ("rating", "inspector") else 1.0
        mean, sd, trend_sd = unit * found.last, abs(unit) * found.last_sd, abs(unit) * trend[1]
        better = ndtr(found.last / found.last_sd * (1 if name == "rating" else -1))
        effect = mean, sd, mean - reach * sd, mean + reach * sd, better
        rows.append((type, name, *effect, *(unit * trend[0] + reach * trend_sd * np.array([0, -1, 1])), *counts))
    require(
        rows,
        f"{type!r} needs data before and after the date in one of these areas, and in {FEWEST_COMPARABLE} others.",
    )
    columns = "type measure mean sd lower upper p_better trend trend_lower trend_upper areas comparable"
    return pd.DataFrame(rows, columns=columns.split())


def _measures(fit: Fit, at: int, others: np.ndarray) -> dict[str, _Measure]:
    """Return a type's reports and scores. The city's rises and falls are those of the `others`."""
    assert fit.timeline is not None
    data, history, maps, found = fit.timeline.data, fit.timeline.history, fit.timeline.data["maps"].to_numpy(), {}
    if fit.training.reported[at]:
        hits, trials = history.hits[:, at].astype(float), history.trials[:, at].astype(float)
        expected = expected_hits(hits[:, None], trials[:, None])[:, 0]
        # Where an area was observed in some epochs only, each counts for as much as it was busy.
        busy = (hits @ others + 0.5) / (trials * (hits.sum(axis=0) / (trials.sum(axis=0) + 1e-9)) @ others + 0.5)

        def reports(epochs: np.ndarray, design: np.ndarray) -> MixedFit:
            total = hits[epochs].sum(axis=0)
            tried = np.maximum(busy[epochs] / busy[epochs].mean() @ trials[epochs], total)
            centre = np.full(len(total), logit((total.sum() + 0.5) / (tried.sum() + 1)))
            target, precision = working_logits(centre, total, tried)
            for _ in range(3):
                mixed = fit_mixed(target, precision * (tried > 0), design, maps)
                chance = expit(mixed.fitted.clip(-12, 8))
                precision = tried * chance * (1 - chance)
                target = mixed.fitted + (total - tried * chance) / (precision + 1e-9)
            return mixed

        information = expected * (1 - expected / (trials + 1e-9)) + 1e-9 * (trials > 0)
        found["reports"] = _Measure((hits - expected) / (information + 1e-12), information, reports)
    if fit.training.rated[at]:
        kind, noise = int(fit.training.rated[:at].sum()), fit.noise_variances().iloc[at].sum()
        precision, score = data["visits"].to_numpy()[:, kind] / noise, data["score"].to_numpy()[:, kind]
        gaps = precision * (score - fit.timeline.cells["rating"].to_numpy()[at])
        score = score - (gaps @ others / (precision @ others + 1))[:, None]

        def scores(epochs: np.ndarray, design: np.ndarray) -> MixedFit:
            total = precision[epochs].sum(axis=0)
            return fit_mixed(np.sum((precision * score)[epochs], axis=0) / (total + 1e-12), total, design, maps)

        found["rating"] = _Measure(score, precision, scores)
    return found


def _trend(
    measure: _Measure, before: np.ndarray, years: np.ndarray, treated: np.ndarray, maps: np.ndarray
) -> tuple[float, float]:
    """Return the mean and SD of the treated areas' slope over some epochs, less that of the others."""
    weight, target, years = measure.precision[before], measure.target[before], years[before, None]
    years = years - np.sum(weight * years, axis=0) / (weight.sum(axis=0) + 1e-12)
    precision = np.sum(weight * years**2, axis=0) * (np.count_nonzero(weight, axis=0) > 1)
    if not precision[treated].any():
        return np.nan, np.nan
    slopes = np.sum(weight * years * target, axis=0) / (precision + 1e-12)
    found = fit_mixed(slopes, precision, np.array([np.ones(len(treated)), treated]), maps)
    return found.last, found.last_sd
