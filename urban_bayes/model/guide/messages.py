"""Gaussian messages, the pieces that the guide is made of.

A message stands in for the likelihood: "the data put this quantity at `target`, with this precision". The guide
draws each variable from its prior times its messages, less whatever the variables drawn before it already explain.
So each draw moves against the earlier ones, by the fraction that the prior allows. SVI learns the messages.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.model.arrays import AnyArray

TINY = 1e-4


class Evidence(NamedTuple):
    """A Gaussian factor on a variable x: exp(pull x - precision x^2 / 2)."""

    pull: AnyArray = 0.0
    precision: AnyArray = 0.0

    def plus(self, other: "Evidence") -> "Evidence":
        """Multiply two factors."""
        return Evidence(self.pull + other.pull, self.precision + other.precision)

    def summed(self) -> "Evidence":
        """Multiply the factors along the first axis."""
        return Evidence(self.pull.sum(axis=0), self.precision.sum(axis=0))

    def about(self, so_far: AnyArray = 0.0, loading: AnyArray = 1.0) -> "Evidence":
        """Turn evidence on `so_far + loading x` into evidence on x."""
        return Evidence(loading * (self.pull - self.precision * so_far), loading**2 * self.precision)

    def through(self, variance: AnyArray) -> "Evidence":
        """Weaken it, for a quantity that is seen only with a further noise added."""
        share = 1 / (1 + variance * self.precision)
        return Evidence(share * self.pull, share * self.precision)


def seen_at(target: AnyArray, precision: AnyArray) -> Evidence:
    """Return the evidence of one Gaussian observation."""
    return Evidence(target * precision, precision)


class Drawn(NamedTuple):
    """A site's value, where a block has drawn it itself, and its log density under the guide."""

    value: Array
    log_density: AnyArray = 0.0


class Message(NamedTuple):
    """One message for each variable of a site."""

    target: AnyArray
    log_precision: AnyArray

    @property
    def evidence(self) -> Evidence:
        """The factor that it stands for."""
        return seen_at(self.target, jnp.exp(self.log_precision))


class SmoothMessage(NamedTuple):
    """Messages for fields' smooth weights, which are seen through the areas' sampling noise and rough parts."""

    target: AnyArray  # (field, weight)
    log_coverage: AnyArray  # (field, 1), like the next
    log_noise: AnyArray

    def precision(self, rough_variance: AnyArray, noise: AnyArray = 1.0) -> Array:
        """Return each field's precision, given the variance of its rough part and a factor on its noise."""
        return jnp.exp(self.log_coverage) / (noise * jnp.exp(self.log_noise) + rough_variance)


class Start(NamedTuple):
    """A message's first value. The optimiser moves it by multiples of `step`, which is near its posterior SD."""

    value: Any
    step: Any


def start_at(target: Any, precision: Any, least: Any = 0.0, most: float = 1.0) -> Start:
    """Start a `Message`, with a step for its target between `least` and `most`."""
    precision = np.broadcast_to(precision, np.shape(target)) + TINY**2
    return Start(Message(target, np.log(precision)), Message(np.clip(precision**-0.5, least, most), 0.6))


def start_nearly_fixed(target: np.ndarray, precision: np.ndarray) -> Start:
    """Start a `Message` that is one of several on the same variable.

    The data cannot tell such messages apart, so with full steps they would wander and add noise to every draw.
    """
    message, step = start_at(target, precision, most=3.0)
    return Start(message, Message(0.3 * step.target, 0.05))


def start_smooth(target: np.ndarray, weight: np.ndarray, rough_variance: np.ndarray) -> Start:
    """Start a `SmoothMessage`, from the precision (field, area) that each area has after its rough part."""
    seen = weight.mean(axis=1, keepdims=True) + TINY**2
    covered = seen**2 / np.mean((weight + TINY**2) ** 2, axis=1, keepdims=True)
    noise = np.maximum(covered / seen - rough_variance, 0.1 * covered / seen)
    return Start(
        SmoothMessage(target, np.log(covered), np.log(noise)), SmoothMessage(np.minimum(seen**-0.5, 30), 0.5, 0.5)
    )
