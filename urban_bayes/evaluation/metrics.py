"""Metrics across the areas of one type.

Each takes `weights` (replicate, area): a row of ones for the metric itself, and a row of counts for each
bootstrap replicate. An undefined metric is NaN.
"""

import numpy as np
from scipy.special import ndtr

from urban_bayes.posterior.groups import quantile_groups

BINS = 10


def mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean."""
    return _ratio(weights @ values, weights.sum(axis=1))


def correlation(predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return Pearson's r, which needs three areas and two series that vary."""
    first, second = (each - each[:1].sum() for each in (predicted, observed))
    centre = mean(first, weights), mean(second, weights)
    variances = [mean(each**2, weights) - middle**2 for each, middle in zip((first, second), centre, strict=True)]
    defined = (np.minimum(*variances) > 1e-14) & (np.count_nonzero(weights, axis=1) >= 3)
    return _ratio(
        mean(first * second, weights) - centre[0] * centre[1], np.sqrt(np.where(defined, np.multiply(*variances), 0))
    )


def rmse(predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the root mean squared error."""
    return np.sqrt(mean((predicted - observed) ** 2, weights))


def among_worst(values: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
    """Return each area's chance of being among the k lowest, when ties are broken at random."""
    order = np.argsort(values)
    starts = np.diff(values[order], prepend=-np.inf) > 0
    tied = np.add.reduceat(weights[:, order], np.flatnonzero(starts), axis=1)
    share = np.clip((k - np.cumsum(tied, axis=1) + tied) / np.maximum(tied, 1e-12), 0, 1)
    return share[:, (np.cumsum(starts) - 1)[np.argsort(order)]]


def top_k(predicted: np.ndarray, observed: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
    """Return the share of the k worst observed areas that are among the k worst predicted."""
    if k >= len(predicted):
        return np.full(len(weights), np.nan)
    return np.sum(weights * among_worst(predicted, k, weights) * among_worst(observed, k, weights), axis=1) / k


def calibration_error(predicted: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the ECE: the absolute mean error in ten quantile bins of the prediction, weighted by their size."""
    errors = (predicted - observed)[:, None] * np.eye(BINS)[quantile_groups(predicted, BINS)]
    return _ratio(np.abs(weights @ errors).sum(axis=1), weights.sum(axis=1))


def correlation_gap(
    predicted: np.ndarray, observed: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return a group's correlation less the overall one."""
    return correlation(predicted, observed, weights * members) - correlation(predicted, observed, weights)


def calibration_gap(
    predicted: np.ndarray, observed: np.ndarray, members: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return a group's absolute mean error less the overall one."""
    return np.abs(mean(predicted - observed, weights * members)) - np.abs(mean(predicted - observed, weights))


def representation(chosen: np.ndarray, values: np.ndarray, population: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return a covariate's population-weighted mean in the chosen areas, over that in all of them."""
    return _ratio(mean(values, weights * population * chosen), mean(values, weights * population))


def crps(predicted: np.ndarray, sd: np.ndarray | None, observed: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the continuous ranked probability score of a Normal forecast, or a point's absolute error."""
    if sd is None:
        return mean(np.abs(predicted - observed), weights)
    z = (observed - predicted) / sd
    return mean(sd * (z * (2 * ndtr(z) - 1) + np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) - np.pi**-0.5), weights)


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom != 0, bottom, np.nan)
