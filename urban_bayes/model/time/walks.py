"""Fields that move from epoch to epoch, seen through Gaussian noise.

In each area a field is a free level, plus its own random walk, plus patterns that the areas share. Ratings, reports
and seasons all take this form. A Kalman filter integrates the levels and the walks out, in NumPy or in JAX.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from urban_bayes.model.arrays import AnyArray, pytree

# The prior precision of a level, which is all but free.
LEVEL_PRECISION = 0.01
# A field's `speeds` are these, and then one for each of its patterns.
OWN_SPEEDS = ("dispersion", "passing", "rough")
QUARTER = 0.25


class Pattern(NamedTuple):
    """Every product of a curve over time with a map, each with a standard normal weight times the pattern's speed."""

    curves: AnyArray  # (epoch, curve)
    maps: AnyArray  # (map, area)

    def paths(self, weights: AnyArray) -> AnyArray:
        """Turn weights (field, curve x map) into (epoch, field, area)."""
        fields = weights.reshape(-1, len(self.maps)) @ self.maps
        return (self.curves @ fields.reshape(len(weights), self.curves.shape[1], -1)).swapaxes(0, 1)


def walk_curves(epochs: int, step: float, count: int) -> np.ndarray:
    """Return the slowest principal components of a random walk about its mean, with a variance of 1 a year."""
    frequency = np.pi * np.arange(1, min(count, epochs - 1) + 1) / epochs
    return np.cos(np.outer(np.arange(epochs) + 0.5, frequency)) * np.sqrt(step / 2 / epochs) / np.sin(frequency / 2)


@pytree
class Walks:
    """What is seen of some fields.

    Their speeds, as (field, speed), are the `dispersion`, a factor on the noise's SD; the SD of a quarter's `passing`
    swings, which leave no trace; and the SDs of a year's change, for the `rough` walk and for each pattern.

    Attributes
    ----------
    target, precision : (epoch, field, area)
    step
        The length of an epoch, in years.
    telling : (field, area)
        The share of an area's own walk that shows in the spread of its targets. Targets from k events are scaled by
        their own total, so one event can show no spread at all, and the share is about 1 - 1 / k.
    """

    target: AnyArray
    precision: AnyArray
    patterns: tuple[Pattern, ...]
    step: AnyArray
    telling: AnyArray

    def only(self, fields: AnyArray = slice(None), areas: AnyArray = slice(None)) -> "Walks":
        """Return some of the fields, in some of the areas."""
        target, precision = (each[:, fields][..., areas] for each in (self.target, self.precision))
        patterns = tuple(each._replace(maps=each.maps[:, areas]) for each in self.patterns)
        return Walks(target, precision, patterns, self.step, self.telling[fields][:, areas])

    def less(self, paths: AnyArray) -> "Walks":
        """Return what is left once some known paths are taken away."""
        return replace(self, target=self.target - paths)

    def coarsened(self, most: int) -> "Walks":
        """Merge neighbouring epochs until there are at most so many."""
        if len(self.target) <= most:
            return self
        bounds = np.linspace(0, len(self.target), most + 1).round().astype(int)
        precision, pull = (
            np.add.reduceat(each, bounds[:-1]) for each in (self.precision, self.precision * self.target)
        )
        patterns = tuple(
            each._replace(curves=np.add.reduceat(each.curves, bounds[:-1]) / np.diff(bounds)[:, None])
            for each in self.patterns
        )
        return Walks(pull / (precision + 1e-9), precision, patterns, self.step * len(self.target) / most, self.telling)


def running(update: Callable[..., AnyArray], first: AnyArray, *rows: AnyArray) -> AnyArray:
    """Return every value of `value = update(value, *row)`, down the first axis."""
    if isinstance(first, np.ndarray):
        values = np.empty((len(rows[0]), *first.shape), first.dtype)
        for at, row in enumerate(zip(*rows, strict=True)):
            first = values[at] = update(first, *row)
        return values
    return jax.lax.scan(lambda value, row: (update(value, *row),) * 2, first, rows)[1]


class Filter:
    """The information form of the Kalman filter, for each area's level and own walk.

    With C their posterior covariance over the epochs, v' C u is the sum over epochs of `whiten(v) * whiten(u)`.

    Attributes
    ----------
    weight : (epoch, field, area)
        Each target's precision, after the dispersion and the passing swings.
    """

    def __init__(self, walks: Walks, speeds: AnyArray, *, learning: bool = False) -> None:
        """For `learning` the speeds, each area's own are scaled by how `telling` it is."""
        arrays = self.arrays = np if isinstance(speeds, np.ndarray) else jnp
        self.walks, (self.dispersion, passing, rough) = walks, (speeds[:, at, None] ** 2 for at in range(3))
        share = walks.telling + 1e-6 if learning else 1  # the root of 0 has no gradient
        self.passing, self.variance = share * passing * (QUARTER / walks.step), share * rough * walks.step
        self.noise = arrays.where(walks.precision > 0, self.dispersion + self.passing * walks.precision, 1)
        self.weight = walks.precision / self.noise
        first = self.weight[0] + LEVEL_PRECISION
        later = running(lambda known, weight: weight + known / (1 + self.variance * known), first, self.weight[1:])
        self.known = arrays.concatenate([first[None], later])
        # The share of what is known that survives each step. The last epoch takes no step.
        self.kept = 1 / (1 + self.variance * self.known[:-1])
        self.sd = arrays.sqrt(arrays.concatenate([self.variance * self.kept, 1 / self.known[-1:]]))

    def whiten(self, values: AnyArray) -> AnyArray:
        """Filter (epoch, field, area) values, or (epoch, any, field, area)."""
        values = values + self.arrays.zeros_like(self.weight[0])
        later = running(lambda total, kept, value: value + kept * total, values[0], self.kept, values[1:])
        sd = self.sd if values.ndim == 3 else self.sd[:, None]
        return sd * self.arrays.concatenate([values[:1], later])

    def smooth(self, whitened: np.ndarray, power: int = 1) -> np.ndarray:
        """Return C v from `whiten(v)`. With a power of 2, ones give the diagonal of C."""
        values = whitened * (self.sd if whitened.ndim == 3 else self.sd[:, None]) ** power
        steps = self.kept[::-1] ** power, values[-2::-1]
        return np.concatenate([running(lambda x, kept, own: own + kept * x, values[-1], *steps)[::-1], values[-1:]])

    def squares(self, target: AnyArray, whitened: AnyArray) -> AnyArray:
        """Return each (field, area)'s sum of squared standardised errors, given `whiten(weight * target)`."""
        return (self.weight * target**2 - whitened**2).sum(axis=0)

    def log_determinant(self) -> AnyArray:
        """Return the log determinant of the targets' covariance, less what it is when nothing moves."""
        log, still = self.arrays.log, self.walks.precision.sum(axis=0) + LEVEL_PRECISION
        return log(self.noise[:-1] / self.kept).sum(axis=0) + log(self.noise[-1] * self.known[-1] / still)

    def log_ratio(self, target: AnyArray, whitened: AnyArray) -> AnyArray:
        """Return each (field, area)'s log likelihood, less what it is when nothing moves and the noise is as given."""
        precision, seen = self.walks.precision, self.walks.target
        still = (precision * seen**2).sum(axis=0) - (precision * seen).sum(axis=0) ** 2 / (
            precision.sum(axis=0) + LEVEL_PRECISION
        )
        return (still - self.squares(target, whitened) - self.log_determinant()) / 2
