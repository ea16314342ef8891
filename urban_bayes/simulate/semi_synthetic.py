"""The paper's semi-synthetic protocol: real reports, and ratings made by inverting its equation 9."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from urban_bayes.city.city import City
from urban_bayes.city.sites import NO_SITE
from urban_bayes.errors import require, unknown
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.matching import site_regressions

ALPHA, SPREAD = -1.0, 0.1


class SemiSynthetic(NamedTuple):
    """A training city, a test city with a rating for every reported type and area, and the true coefficients."""

    train: City
    test: City
    coefficients: pd.DataFrame


def semi_synthetic(
    train: City,
    test: City,
    seed: int = 0,
    *,
    rated: Sequence[str] | None = None,
    ratings: int = 10_000,
    theta: Mapping[str, float] | None = None,
) -> SemiSynthetic:
    """Give a city's real reports synthetic ratings: (logit(frequency) - theta X - intercept) / alpha.

    Each type draws alpha around -1 and theta around its mean, with an SD of 0.1, and its intercept gives the
    ratings a mean of zero. The two cities get their ratings from their own frequencies, so they differ by the
    reports' sampling noise. Ratings are of whole areas, with no sites.

    Parameters
    ----------
    rated
        The types with training ratings. By default, those with real inspections or else the five most reported.
    ratings
        How many a rated type gets, in random areas. One with real inspections gets a copy of each of them.
    theta
        The mean coefficient of each covariate. By default it is that of plain logistic regressions on the real
        inspections, and 0 where there are none.
    """
    rng, design = np.random.default_rng(seed), train.design()
    reported = train.by_period.hits.sum(axis=1) > 0
    require(reported.any(), "The semi-synthetic protocol needs reports.")
    kinds = rated_positions(train, rated)
    for name in set(theta or {}) - set(train.covariates):
        raise unknown("covariate", name, train.covariates)
    if theta is None:
        real = [found[0][1:] for found in site_regressions(train.counts(), list(range(len(train.types)))).values()]
        theta = dict(zip(train.covariates, np.mean(real, axis=0), strict=True)) if real else {}
    alpha = rng.normal(ALPHA, SPREAD, (len(train.types), 1))
    slopes = rng.normal([theta.get(name, 0.0) for name in train.covariates], SPREAD, (len(alpha), design.shape[1]))

    def inverted(city: City) -> np.ndarray:
        hits, trials = city.by_period.hits, np.where(city.by_period.trials > 2, city.by_period.trials, np.nan)
        # A frequency of 0 or 1 has no logit, and is moved in by one observation.
        values = pd.DataFrame((logit(np.clip(hits, 1, trials - 1) / trials) - slopes @ design.T) / alpha)
        return values.sub(values.mean(axis=1), axis=0).to_numpy()

    visits = []
    for kind in kinds:
        real_visits = train.inspections.loc[train.inspections["type"] == kind, ["day", "type", "area"]]
        drawn = {
            "day": rng.integers(train.calendar.start, train.calendar.end, ratings),
            "type": kind,
            "area": rng.integers(len(design), size=ratings),
        }
        visits.append(real_visits if len(real_visits) else pd.DataFrame(drawn))
    types, areas = np.nonzero(reported[:, None] & test.inspections_observed)
    everywhere = pd.DataFrame({"day": test.calendar.start, "type": types, "area": areas})
    cities = (_rated_city(train, pd.concat(visits), inverted(train)), _rated_city(test, everywhere, inverted(test)))
    values = np.column_stack([alpha[:, 0] * cities[0].rating_scale()["sd"], slopes])[kinds]
    index = pd.MultiIndex.from_product(
        [np.array(train.types)[kinds], ["rating", *train.covariates]], names=["type", "term"]
    )
    return SemiSynthetic(*cities, pd.DataFrame({"value": values.ravel()}, index).reset_index())


def floored_ratings(result: Estimates, periods: np.ndarray | float, design: np.ndarray) -> pd.DataFrame:
    """Predict the protocol's ratings by its own recipe, from a result's chances and pooled coefficients.

    The recipe has a floor of one report in `periods`. Where most areas have at most one report of a type, that
    erases the reports from the rating, which is then little but -theta X / alpha. This shows how much of a score
    is owed to the floor. It is no estimate of a real condition.
    """
    floor = 1 / np.maximum(periods, 3)
    alpha, *theta = result.coefficients().query("type == 'pooled'")["mean"]
    chance = result.cells["chance"].to_numpy().clip(floor, 1 - floor)
    return result.training.cell_table(mean=(logit(chance) - design @ theta) / alpha)


def rated_positions(city: City, names: Sequence[str] | None) -> list[int]:
    """Return the types that get training ratings."""
    reported = city.by_period.hits.sum(axis=1) > 0
    with_reports = [name for name, has in zip(city.types, reported, strict=True) if has]
    if names is None:
        busiest = [
            city.types[at]
            for at in np.argsort(-city.by_period.hits.sum(axis=1))[: min(5, max(1, len(with_reports) // 2))]
        ]
        names = [name for name in city.rated_types if name in with_reports] or busiest
    require(len(names), "At least one type must be rated.")
    for name in set(names) - set(with_reports):
        raise unknown("type with reports:", name, with_reports)
    return [city.types.index(name) for name in names]


def _rated_city(city: City, visits: pd.DataFrame, ratings: np.ndarray) -> City:
    visits = visits.assign(
        site=np.arange(len(visits)), x=np.nan, y=np.nan, rating=ratings[visits["type"], visits["area"]]
    )
    return replace(
        city,
        inspections=visits.dropna(subset="rating").astype(city.inspections.dtypes).reset_index(drop=True),
        reports=city.reports.assign(site=np.int32(NO_SITE)),
        site_shapes=city.site_shapes[:0],
        lower_is_better=(),
        site_reports_only=False,
    )
