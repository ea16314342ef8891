"""Scores, covariates and models in the words of city staff."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import iso
from urban_bayes.posterior.fit import Fit

MODELS = {
    "svi": "This model",
    "nuts": "This model, by MCMC",
    "gnn": "The neural network",
    "gnn_ratings_only": "The neural network, from inspections",
    "gnn_reports_only": "The neural network, from reports",
    "kriging": "Inspections, smoothed over the map",
    "area_mean": "Each area's own average",
    "city_mean": "The city's average",
    "report_frequency": "Counting reports",
    "report_gp": "Reports, smoothed over the map",
}


class Shown(NamedTuple):
    """How a type's ratings are shown: as `offset + unit x rating`, to so many `digits`, or as a `percent`."""

    offset: float
    unit: float
    digits: int
    percent: bool
    meaning: str
    average: float  # the city's rating, weighted by population

    def text(self, rating: float) -> str:
        """Write a rating."""
        value = self.offset + self.unit * rating
        return f"{value:.{self.digits}f}" + "%" * self.percent

    def against_city(self, rating: float) -> str:
        """Finish a sentence about a place."""
        own = f"fails {self.text(rating)} of routine visits" if self.percent else f"scores {self.text(rating)}"
        return f"{own}, against {self.text(self.average)} across the city" + " (lower is better)" * (
            self.unit < 0 and not self.percent
        )


def shown(fit: Fit, type: str) -> Shown:
    """Choose the inspector's units for a rated type, with pass or fail as a failure rate, and else SDs."""
    training, at = fit.training, fit.training.position(type)
    average = float(np.average(fit.cells["rating"].to_numpy()[at], weights=training.population))
    if not training.rated[at]:
        return Shown(
            0.0, 1.0, 2, False, "in standard deviations from the city's average, where higher is better", average
        )
    data, scale = training.data.isel(type=at), training.scales.get(type)
    mean, sd, sign = float(data["rating_mean"]), float(data["rating_sd"]), -1 if data["lower_is_better"] else 1
    if scale is not None and scale.family == "binary":
        step = 100 / (scale.highest - scale.lowest)
        digits = int(step * (scale.highest - mean) < 10)
        return Shown(
            step * (scale.highest - mean), -step * sd, digits, True, "the share of routine visits that fail", average
        )
    ends = sorted([0 + sign * scale.lowest, 0 + sign * scale.highest]) if scale is not None else [np.inf]
    within = f", from {ends[0]:g} to {ends[1]:g}" if np.isfinite(ends).all() else ""
    meaning = f"the expected score of a routine visit{within}, where {'higher' if sign > 0 else 'lower'} is better"
    return Shown(sign * mean, sign * sd, int(np.clip(2 - np.round(np.log10(sd)), 0, 6)), False, meaning, average)


def with_scores(fit: Fit, table: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Join ratings in the inspector's units to a table of the same places, with the city's average and the scale."""
    keys, training = [scores.columns[0], "type"], fit.training
    scales = []
    for at in np.flatnonzero(training.rated):
        flipped, scale = bool(training.data["lower_is_better"][at]), training.scales.get(training.types[at])
        ends = (
            [np.nan] * 2
            if scale is None
            else sorted(0 + (-1 if flipped else 1) * np.array([scale.lowest, scale.highest]))
        )
        average = training.in_inspectors_units(np.array(shown(fit, training.types[at]).average))[at, 0]
        scales.append(
            (training.types[at], average, *np.where(np.isfinite(ends), ends, np.nan), "lower" if flipped else "higher")
        )
    columns = ["type", "city_score", "scale_lowest", "scale_highest", "better"]
    table = table.join(scores.set_index(keys)[["mean", "lower", "upper"]].add_prefix("score_"), on=keys)
    return table.join(pd.DataFrame(scales, columns=columns).set_index("type"), on="type")


def plain_name(name: str) -> str:
    """Turn a column's name into words.

    >>> plain_name("pct_renter"), plain_name("median_income")
    ('renter share', 'median income')
    """
    words = name.replace("_", " ").split()
    rest = [word for word in words if word.lower() not in ("pct", "percent", "share")]
    return " ".join([*rest, "share"] if rest and rest != words else words)


def natural_step(fit: Fit, term: str, unit: str) -> str:
    """Put a `unit` of `odds_ratios` into words, such as "twice as high" or "10 points higher"."""
    if unit == "doubling":
        return "twice as high"
    values, step = fit.training.areas[term], float(unit)
    return f"{100 * step:g} points higher" if values.between(0, 1).all() and step < 1 else f"higher by {step:,g}"


def last_year(fit: Fit) -> tuple[str, str]:
    """Return the dates between which change is reported: the window's last year, or all of a shorter one."""
    calendar = fit.training.calendar
    return iso(max(calendar.start, calendar.end - 365)), iso(calendar.end)


def in_words(names: list[str], most: int = 5) -> str:
    """Join names as in a sentence.

    >>> in_words(["a", "b", "c"]), in_words(list("abcd"), most=2)
    ('a, b and c', 'a, b and 2 more')
    """
    names = names if len(names) <= most else [*names[:most], f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
