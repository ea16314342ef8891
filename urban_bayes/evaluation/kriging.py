"""Gaussian-process regression over the areas' centres, with its hyperparameters fitted."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize
from scipy.spatial.distance import cdist

from urban_bayes.errors import require

MOST_POINTS = 8000
TUNING_POINTS = 800


class Kriged(NamedTuple):
    """Each area's mean and SD, and the SD of one site's error."""

    mean: np.ndarray
    sd: np.ndarray
    noise: float


def krige(centres: np.ndarray, values: np.ndarray, sites: np.ndarray, trends: list[np.ndarray]) -> Kriged:
    """Predict every area from the `values` of those that have `sites`.

    The covariance is an exponential kernel, a nugget, a linear kernel for each block of `trends`
    (area, term), and an error that falls with the number of sites. The range and every variance maximise the
    marginal likelihood, from a short and a long first range.
    """
    seen = np.flatnonzero(sites > 0)
    require(
        len(seen) <= MOST_POINTS, f"Kriging is limited to {MOST_POINTS:,} areas with data, and there are {len(seen):,}."
    )
    centre, unit = values[seen].mean(), values[seen].std() + 1e-9
    target, places = (values - centre) / unit, centres / centres.std(axis=0).mean()

    def kernels(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        return cdist(places[rows], places[columns]), [
            rows[:, None] == columns,
            *(each[rows] @ each[columns].T for each in trends),
        ]

    def covariance(logs: np.ndarray, distance: np.ndarray, fixed: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        reach, spatial, _, *variances = np.exp(logs)
        smooth = spatial * np.exp(-distance / reach)
        return smooth, 10.0 + smooth + sum(variance * each for variance, each in zip(variances, fixed, strict=True))

    sample = np.sort(np.random.default_rng(0).permutation(seen)[:TUNING_POINTS])
    distance, fixed = kernels(sample, sample)

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        smooth, matrix = covariance(logs, distance, fixed)
        error = np.exp(logs[2]) / sites[sample]
        root = linalg.cholesky(matrix + np.diag(error), lower=True, check_finite=False)
        solved = linalg.cho_solve((root, True), target[sample], check_finite=False)
        inverse = linalg.lapack.dpotri(root, lower=True)[0]
        slack = inverse + np.tril(inverse, -1).T - np.outer(solved, solved)
        by_smooth = slack * smooth
        gradient = [np.sum(by_smooth * distance) / np.exp(logs[0]), by_smooth.sum(), np.diag(slack) @ error]
        gradient += [np.exp(log) * np.sum(slack * each) for log, each in zip(logs[3:], fixed, strict=True)]
        return target[sample] @ solved / 2 + np.log(np.diag(root)).sum(), np.array(gradient) / 2

    starts = [np.log([reach, 0.3, 0.5, 0.1, *[0.03] * len(trends)]) for reach in (0.2, 2.0)]
    bounds = [(-5.0, 4.0), *[(-9.0, 5.0)] * (3 + len(trends))]
    found = [
        optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-5})
        for start in starts
    ]
    logs = min(found, key=lambda each: each.fun).x

    factor = linalg.cholesky(
        covariance(logs, *kernels(seen, seen))[1] + np.diag(np.exp(logs[2]) / sites[seen]), lower=True
    )
    weights = linalg.solve_triangular(factor, target[seen], lower=True)
    variance = (
        10
        + np.exp(logs[1])
        + np.exp(logs[3])
        + sum(np.exp(log) * np.sum(each**2, axis=1) for log, each in zip(logs[4:], trends, strict=True))
    )
    mean, explained = np.zeros((2, len(values)))
    for block in np.array_split(np.arange(len(values)), len(values) // 2000 + 1):
        cross = linalg.solve_triangular(factor, covariance(logs, *kernels(seen, block))[1], lower=True)
        mean[block], explained[block] = weights @ cross, np.sum(cross**2, axis=0)
    return Kriged(
        centre + unit * mean, unit * np.sqrt(np.maximum(variance - explained, 1e-9)), unit * np.exp(logs[2] / 2)
    )
