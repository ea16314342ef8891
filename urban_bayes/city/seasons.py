"""How busy each period is, for comparing areas that were observed in different periods."""

from typing import NamedTuple

import numpy as np

from urban_bayes.city.gaps import Exposure

ROUNDS = 8


class Seasons(NamedTuple):
    """Each (type, period)'s chance of a report over the type's average, and the SD of its log."""

    factor: np.ndarray
    log_sd: np.ndarray


class Totals(NamedTuple):
    """Each (type, period)'s hits, those expected in an average period from the areas observed, and its `Seasons`."""

    found: np.ndarray
    expected: np.ndarray
    factor: np.ndarray
    log_sd: np.ndarray


def period_totals(cell: np.ndarray, period: np.ndarray, seen: Exposure, observed: np.ndarray) -> Totals:
    """Fit rate x factor to the (cell, period) pairs that had a report, by alternating between the two.

    A type's factors shrink towards those of all types together, by as much as their spread allows.
    """
    (types, areas), periods = seen.pattern.shape, seen.shares.shape[1]
    by_cell = np.bincount(cell, minlength=types * areas).reshape(types, areas)
    found = np.bincount(cell // areas * periods + period, minlength=types * periods).reshape(types, periods)

    def by_type(weights: np.ndarray) -> np.ndarray:
        total = np.zeros((types, periods))
        np.add.at(
            total,
            seen.types,
            np.bincount(seen.pattern.ravel(), weights.ravel(), len(seen.shares))[:, None] * seen.shares,
        )
        return total

    watched, factor = by_type(observed) > 0, np.ones((types, periods))
    for _ in range(ROUNDS):
        average = by_type(by_cell / (np.sum(seen.shares * factor[seen.types], axis=1)[seen.pattern] + 1e-9))
        common = (found.sum(axis=0) + 2) / (average.sum(axis=0) + 2)
        expected = average * common
        spread = ((np.sum((found - expected) ** 2 - found, axis=1) + 5) / (np.sum(expected**2, axis=1) + 50)).clip(
            0.003, 4
        )[:, None]
        factor = common * (found + 1 / spread) / (expected + 1 / spread)
        factor /= (np.sum(factor * watched, axis=1, keepdims=True) + 1e-9) / (watched.sum(axis=1, keepdims=True) + 1e-9)
    unseen = ~watched.any(axis=0) * np.var(np.log(common[watched.any(axis=0)]) if watched.any() else 0)
    return Totals(found, average, factor, np.sqrt(1 / (found + 1 / spread) + unseen))
