"""A regression over areas, with a smooth and a rough random effect."""

from typing import NamedTuple

import numpy as np

# The random effects' SDs that are tried, with equal prior weight, and the prior precision of a coefficient.
SDS = np.geomspace(0.02, 1.5, 12)
FLAT = 0.01


class MixedFit(NamedTuple):
    """Each area's posterior mean, and the mean and SD of the design's last coefficient."""

    fitted: np.ndarray
    last: float
    last_sd: float


def fit_mixed(target: np.ndarray, precision: np.ndarray, design: np.ndarray, maps: np.ndarray) -> MixedFit:
    """Regress noisy means on a design (term, area) and on smooth `maps`, averaging over the effects' SDs."""
    columns, last, found, logs = np.vstack([design, maps]), len(design) - 1, [], []
    for rough in SDS:
        weight = precision / (1 + rough**2 * precision)
        gram, pull = (columns * weight) @ columns.T, columns @ (weight * target)
        for smooth in SDS:
            prior = np.append(np.full(len(design), FLAT), np.full(len(maps), smooth**-2))
            covariance = np.linalg.inv(gram + np.diag(prior))
            effects = covariance @ pull
            fitted = effects @ columns
            determinant = np.log1p(rough**2 * precision).sum() - np.linalg.slogdet(covariance * prior)[1]
            logs.append((pull @ effects - weight @ target**2 - determinant) / 2)
            fitted += rough**2 * weight * (target - fitted)
            found.append(np.append(fitted, [effects[last], effects[last] ** 2 + covariance[last, last]]))
    weights = np.exp(logs - np.max(logs))
    mean = weights @ np.array(found) / weights.sum()
    return MixedFit(mean[:-2], float(mean[-2]), float(np.sqrt(mean[-1] - mean[-2] ** 2)))
