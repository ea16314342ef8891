"""The areas' covariates: missing values found and filled, and the z-scores that the model sees."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from urban_bayes.city.adjacency import adjacency
from urban_bayes.errors import listing, require, unknown
from urban_bayes.io.limits import MOST_COVARIATES
from urban_bayes.io.values import Decimal, among, is_code, parse_numbers, quoted

CENSUS_SENTINELS = [-111111111 * digit for digit in (2, 3, 5, 6, 8, 9)]
MARGIN_SDS = 1.645  # in a 90% margin of error
RESERVED = ("rating", "area_id", "name", "geometry")


def measured(column: pd.Series, where: str, decimal: Decimal | None = None, commas: bool = True) -> pd.Series:
    """Return a column as numbers, with the Census's sentinels and codes such as -999 missing."""
    if column.dtype.kind in "biuf":
        values = column.astype(float)
    else:
        # The Census writes "2,500-" for 2,500 or less.
        labels = column.astype("str").str.replace(r"^([\d,]*00|1939)-$", r"\1", regex=True).astype("category")
        values = parse_numbers(labels, where, decimal, commas)
        words = labels[values.isna() & ~among(labels, ["", "-", "n", "(x)", "**", "***", "null", "n/a", "nan"])]
        require(
            len(words) <= values.notna().sum(),
            f"{where[0].upper()}{where[1:]} is not numeric: {quoted(words.unique(), 3)}.",
        )
    values = values.where(np.isfinite(values) & ~values.isin(CENSUS_SENTINELS))
    return values.mask(is_code(values))


def _check_one_unit(values: np.ndarray, name: str) -> None:
    """Refuse shares with percentages among them: most values up to 1, then a gap, then the rest up to 100."""
    shares, others = values[values <= 1], values[values > 1]
    if len(shares) >= len(others) > 0 and shares.min() >= 0 and len(np.unique(shares)) > 2 and np.median(shares) > 0.1:
        require(
            others.min() < 5 or others.max() > 100,
            f"The covariate {name!r} mixes shares such as {shares.max():g} with percentages such as {others.min():g}. "
            "Write them in one unit, or list the wrong values under missing.",
        )


def z_scores(covariates: pd.DataFrame, logged: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the z-scores over areas, after the logs, with the means and SDs behind them."""
    values = covariates.to_numpy(float, copy=True)
    np.log(values, where=logged, out=values)
    mean, sd = values.mean(axis=0), values.std(axis=0)
    return (values - mean) / sd, mean, sd


def fill_covariates(
    areas: pd.DataFrame, names: Sequence[str], logged: Sequence[str], links: np.ndarray, margins: Mapping[str, str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return the covariates with each gap filled by the mean of its neighbours, their errors, and a note for each.

    A filled value's error is infinite. The others' come from a column of 90% margins, as the Census gives them.
    """
    require(len(names) <= MOST_COVARIATES, f"There are {len(names)} covariates, and the limit is {MOST_COVARIATES}.")
    require(len(set(names)) == len(names), f"A covariate is listed twice in {listing(names)}.")
    for name in logged:
        if name not in names:
            raise unknown("covariate to take the log of:", name, names)
    for name, column in margins.items():
        if name not in names or column not in areas:
            raise (
                unknown("covariate", name, names)
                if name not in names
                else unknown("column of margins:", column, areas.columns)
            )
    graph, filled, errors, notes = adjacency(links, len(areas)), {}, {}, []
    for name in names:
        require(name not in RESERVED, f"A covariate cannot be called {name!r}. Rename it.")
        if name not in areas:
            raise unknown("covariate", name, areas.columns.difference(RESERVED))
        raw = measured(areas[name], f"the covariate {name!r}").to_numpy()
        _check_one_unit(raw, name)
        require(
            name != "population" or name not in logged or not (raw == 0).any(),
            "Some areas have a population of 0, which has no log. Give that covariate another name than 'population'.",
        )
        if name in logged and np.sum(raw > 1000) > len(raw) / 2:  # among incomes, a 1 stands for a suppressed value
            raw = np.where(raw == 1, np.nan, raw)
        values = np.log(np.where(raw > 0, raw, np.nan)) if name in logged else raw.copy()
        gaps = np.isnan(values)
        require(gaps.mean() <= 0.5, f"The covariate {name!r} is missing for {gaps.sum():,} of {len(gaps):,} areas.")
        require(np.nanmax(values) > np.nanmin(values), f"The covariate {name!r} is the same in every area.")
        while (missing := np.isnan(values)).any():
            known = graph @ ~missing
            reached = missing & (known > 0)
            values[reached] = (graph @ np.nan_to_num(values))[reached] / known[reached]
        filled[name] = np.where(gaps, np.exp(values) if name in logged else values, raw)
        if gaps.any() or name in margins:
            margin = (
                measured(areas[margins[name]], f"the margins of {name!r}").clip(0).fillna(0) if name in margins else 0
            )
            errors[name] = np.where(gaps, np.inf, margin / MARGIN_SDS)
        if gaps.any():
            notes.append(
                f"{name} was missing{' or not positive' if name in logged else ''} for {gaps.sum():,} areas "
                f"({listing(areas['area_id'][gaps], 4)}) and was filled with the mean of their neighbours."
            )
    return pd.DataFrame(filled, index=areas.index), pd.DataFrame(errors), notes


def given_errors(design: np.ndarray, errors: np.ndarray, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD of each true z-score, (area, covariate), given its estimate and standard error.

    Before its own estimate is seen, an area is expected to follow its neighbours and its other covariates. A noisy
    estimate shrinks towards that, which undoes the flattening of coefficients that noise in a covariate causes.
    """
    graph, mean, sd = adjacency(links, len(design)), design.copy(), np.zeros_like(design)
    for at in np.flatnonzero(errors.any(axis=0)):
        values, variance, seen = design[:, at], errors[:, at] ** 2, np.isfinite(errors[:, at])
        around = graph @ values / graph.sum(axis=1)
        terms = np.column_stack([np.ones(len(values)), around, np.delete(design, at, axis=1)])
        terms = terms if seen.sum() > 5 * terms.shape[1] else terms[:, :2]
        expected = terms @ np.linalg.lstsq(terms[seen], values[seen])[0]
        squares = np.mean((values - expected)[seen] ** 2)
        prior = max(squares - np.median(variance[seen]), squares / 4, 1e-4)
        trust = prior / (prior + variance)
        mean[:, at] = np.where(seen, expected + trust * (values - expected), values)
        sd[:, at] = np.sqrt(prior * (1 - trust))
    return mean, sd
