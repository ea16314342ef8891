"""Normal scores collapse exactly: to sums over the sites of an area that had the same number of visits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from urban_bayes.model.arrays import AnyArray, padded

# Past this many different numbers of visits, the sums would be larger than the sites themselves.
MOST_CLASSES = 48


class Summaries(NamedTuple):
    """Sites' mean z-scores, summed by (rated type, number of visits, area)."""

    visits: AnyArray  # (number of visits,)
    sites: AnyArray
    totals: AnyArray
    squares: AnyArray  # around each sum's own mean, which float32 could not subtract
    repeat_squares: AnyArray  # (rated type, area), around each site's own mean

    @staticmethod
    def classes(visits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the different numbers of visits, and each site's class. Too many large ones are rounded."""
        if len(np.unique(visits)) > MOST_CLASSES:
            visits = np.where(visits > 16, np.round(1.3 ** np.round(np.log(visits) / np.log(1.3))), visits)
        numbers, position = np.unique(visits, return_inverse=True)
        return padded(numbers.astype(float), 12, 1), position

    @classmethod
    def of(cls, sites: pd.DataFrame, rated: int, areas: int) -> "Summaries":
        """Sum sites that have a `kind`, an `area`, `visits`, a `score` and `squares`."""
        visits, position = cls.classes(sites["visits"].to_numpy())
        kind, area, score = (sites[name].to_numpy() for name in ("kind", "area", "score"))
        at, shape = (kind * len(visits) + position) * areas + area, (rated, len(visits), areas)
        count, totals = (np.bincount(at, each, np.prod(shape)).astype(float) for each in (None, score))
        squares = np.bincount(at, (score - totals[at] / count[at]) ** 2, np.prod(shape))
        repeats = np.bincount(kind * areas + area, sites["squares"], rated * areas).reshape(rated, areas)
        return cls(visits, count.reshape(shape), totals.reshape(shape), squares.reshape(shape), repeats)

    def _weights(self, between: Array, within: Array) -> Array:
        """A site's mean over m visits is Normal around its area's rating, with variance between + within / m."""
        return (1 / (between + within / self.visits))[..., None]

    def pooled(self, between: Array, within: Array) -> tuple[Array, Array]:
        """Return each cell's weighted mean score and its precision, given the variances (rated type, 1)."""
        weight = self._weights(between, within)
        precision = jnp.sum(weight * self.sites, axis=1)
        return jnp.sum(weight * self.totals, axis=1) / jnp.where(precision > 0, precision, 1.0), precision

    def log_likelihood(self, rating: Array, between: Array, within: Array) -> Array:
        """Return the log density of all the scores in each cell, with the sites' levels integrated out."""
        weight, (mean, precision) = self._weights(between, within), self.pooled(between, within)
        # The mean minimises the weighted squares, so no gradient passes through it.
        gaps = self.totals - self.sites * jax.lax.stop_gradient(mean)[:, None]
        squares = self.squares + gaps**2 / jnp.maximum(self.sites, 1)
        visits = self.visits[:, None]
        per_site = jnp.log(2 * jnp.pi * visits / weight) + (visits - 1) * jnp.log(2 * jnp.pi * within[..., None])
        rest = jnp.sum(self.sites * per_site + weight * squares, axis=1) + self.repeat_squares / within
        return -(precision * (mean - rating) ** 2 + rest) / 2
