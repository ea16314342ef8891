"""The prior on walks' speeds, and a first estimate of them by a search over a grid."""

from typing import NamedTuple

import numpy as np

from urban_bayes.model.time.smoother import Smoother
from urban_bayes.model.time.walks import OWN_SPEEDS, Filter, Walks

GRID = np.linspace(-2.4, 2.4, 7)
ROUNDS = 2


class SpeedPrior(NamedTuple):
    """The log of each speed is Normal(pooled, spread) for each field.

    The pooled one is Normal(mean + pace x a standard normal, sd). Every speed shares that standard normal, so that a
    city which clearly moves in one way is expected to move in the others, and a still one in none.
    """

    mean: np.ndarray
    sd: np.ndarray
    spread: np.ndarray
    pace: np.ndarray

    @classmethod
    def of(cls, median: float, patterns: int) -> "SpeedPrior":
        """Put the dispersion near 1, and every other speed near a median."""
        rows = [
            (0.0, 0.3, 0.2, 0.0),
            (np.log(median / 3), 1.0, 0.6, 0.7),
            *[(np.log(median), 0.5, 0.4, 1.1)] * (1 + patterns),
        ]
        return cls(*np.array(rows).T)


def first_speeds(walks: Walks, prior: SpeedPrior) -> tuple[np.ndarray, np.ndarray]:
    """Return the rough posterior mean and precision of the log speeds, each (field, speed).

    It goes back and forth between the areas' own speeds, given a draw of the patterns, and the patterns' speeds.
    """
    fields, sd, rng = walks.target.shape[1], np.linalg.norm(prior[1:], axis=0), np.random.default_rng(0)
    logs, variance, own = np.tile(prior.mean, (fields, 1)), np.tile(sd**2, (fields, 1)), len(OWN_SPEEDS)
    smoother = Smoother(walks, np.exp(logs))
    for _ in range(ROUNDS):
        weights = smoother.weights + smoother.weight_errors(slice(None), 1, rng)[:, 0]
        left = walks.less(smoother.pattern_paths(weights))
        logs[:, :own], variance[:, :own] = _own_speeds(left, prior.mean, sd)
        smoother = Smoother(walks, np.exp(logs))
        for at in range(own, len(sd)):
            pull, precision = (each[..., None] for each in smoother.evidence_on(at - own)[1:])
            tried = prior.mean[at] + np.linspace(-3, 3, 19)
            total = precision + np.exp(-2 * tried)
            fit = np.sum(pull**2 / total - np.log(total) - 2 * tried, axis=1) - ((tried - prior.mean[at]) / sd[at]) ** 2
            logs[:, at], variance[:, at] = _moments(tried, fit / 2)
    return logs, np.maximum(1 / (variance + 0.01) - 1 / sd**2, 0.1)


def _own_speeds(walks: Walks, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Try the passing and the rough speed as multiples of the dispersion, which then has a closed form."""
    count = np.maximum(np.count_nonzero(walks.precision, axis=0) - 1, 0).sum(axis=1)
    prior_count, tried, fits = 1 / (2 * sd[0] ** 2), [], []
    for passing in mean[1] + GRID[1::2] + 0.4:
        for rough in mean[2] + GRID:
            ratios = np.tile([0, passing, rough], (len(count), 1))
            run = Filter(walks, np.exp(ratios).astype(walks.target.dtype), learning=True)
            squares = run.squares(walks.target, run.whiten(run.weight * walks.target)).sum(axis=1, dtype=float)
            log_variance = np.log((squares + prior_count) / (count + prior_count))
            tried.append(ratios + log_variance[:, None] / 2)
            cost = (count + prior_count) * log_variance + run.log_determinant().sum(axis=1, dtype=float)
            fits.append(-(cost + np.sum(((tried[-1] - mean[:3]) / sd[:3])[:, 1:] ** 2, axis=1)) / 2)
    logs, variance = _moments(np.stack(tried, axis=-1), np.stack(fits, axis=-1)[:, None])
    variance[:, 0] = 1 / (2 * (count + prior_count))
    return logs, variance


def _moments(values: np.ndarray, log_density: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    weights = np.exp(log_density - log_density.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    mean = np.sum(weights * values, axis=-1)
    return mean, np.sum(weights * (values - mean[..., None]) ** 2, axis=-1)
