"""Scores that are grades: pass or fail, or a few in order."""

from dataclasses import replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Normal
from scipy.special import expit, logit

from urban_bayes.city.scales import Scale
from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.families.base import NODES, WEIGHTS, Family, Visits

# A logistic curve of this slope is close to the normal's, so the latent scale has a noise of about 1.
SLOPE = 1.7
# Past this share of the noise between sites, five nodes no longer integrate the levels well.
MOST_RELIABILITY = 0.8


@pytree
class GradedScores(Family):
    """An ordered logit: the level plus logistic noise falls between two `cutpoints`.

    Attributes
    ----------
    grades
        Each grade's z-score.
    target, precision
        For each grade, the Gaussian that stands in for it as evidence on a level.
    """

    grades: AnyArray
    cutpoints: AnyArray
    target: AnyArray
    precision: AnyArray

    @classmethod
    def of(cls, scale: Scale) -> "GradedScores":
        """Put the cutpoints where a rating of 0 gives each grade its share of the scores."""
        cutpoints = logit(np.cumsum(scale.shares)[:-1]) / SLOPE
        # The stand-in moves a standard normal level to the mean and variance that the grade itself would.
        level = np.linspace(-5, 5, 201)
        below = expit(SLOPE / 0.8 * (np.r_[-np.inf, cutpoints, np.inf][:, None] - 0.6 * level))
        weight = np.diff(below, axis=0) * np.exp(-(level**2) / 2)
        mean = weight @ level / weight.sum(axis=1)
        variance = weight @ level**2 / weight.sum(axis=1) - mean**2
        precision = np.maximum(1 / variance - 1, 0.01)
        return cls(scale.z(np.array(scale.grades)), cutpoints, 0.6 * mean / variance / precision, precision / 0.36)

    def parameter_shape(self) -> tuple[int, ...] | None:
        return (len(self.cutpoints) - 1,) if len(self.cutpoints) > 1 else None

    def with_parameters(self, name: str) -> Self:
        """Stretch each gap between cutpoints. Their mean stays, since the rating's intercept is free."""
        if (shape := self.parameter_shape()) is None:
            return self
        gaps = jnp.diff(self.cutpoints) * jnp.exp(numpyro.sample(name, Normal(0, 0.3).expand(shape).to_event(1)))
        cutpoints = jnp.tri(len(self.cutpoints), len(gaps), -1) @ gaps
        return replace(self, cutpoints=cutpoints - cutpoints.mean() + self.cutpoints.mean())

    def noise_sds(self, log_noise: Array, logit_reliability: Array) -> tuple[Array, Array]:
        """Grades say nothing of the latent scale, so its whole noise is 1."""
        share = MOST_RELIABILITY * jax.nn.sigmoid(jnp.clip(logit_reliability, -12, 12))
        return jnp.sqrt(share), jnp.sqrt(1 - share)

    def _grade(self, score: Array) -> Array:
        return jnp.sum(score[..., None] > (self.grades[1:] + self.grades[:-1]) / 2, axis=-1)

    def _above(self, level: Array, within: Array) -> Array:
        """Return the chance of passing each cutpoint, on a new first axis."""
        return jax.nn.sigmoid(SLOPE / within * (level - self.cutpoints.reshape(-1, *[1] * level.ndim)))

    def log_prob(self, score: Array, level: Array, between: Array, within: Array) -> Array:
        grade, slope = self._grade(score), SLOPE / within
        if len(self.cutpoints) == 1:
            return jax.nn.log_sigmoid((2 * grade - 1) * slope * (level - self.cutpoints[0]))
        edges = jnp.concatenate([jnp.array([-40.0]), self.cutpoints, jnp.array([40.0])])
        # sigmoid(a) - sigmoid(b) = sigmoid(a) sigmoid(-b) (1 - exp(b - a)), which has no cancellation.
        width = jnp.log(-jnp.expm1(-slope * jnp.diff(edges)))
        above, below = slope * (level - edges[grade]), slope * (edges[grade + 1] - level)
        return jax.nn.log_sigmoid(above) + jax.nn.log_sigmoid(below) + width[grade]

    def given_level(self, level: Array, between: Array, within: Array) -> tuple[Array, Array]:
        above = self._above(level, within)
        mean = self.grades[0] + jnp.tensordot(jnp.diff(self.grades), above, 1)
        return mean, self.grades[0] ** 2 + jnp.tensordot(jnp.diff(self.grades**2), above, 1) - mean**2

    def shares(self, rating: Array, between: Array, within: Array) -> Array:
        """Return each grade's share of the routine visits, as (grade, area)."""
        above = WEIGHTS @ self._above(rating + between * NODES[:, None], within)
        return -jnp.diff(above, axis=0, prepend=1.0, append=0.0)

    def sample(self, key: Array, rating: Array, visits: Visits, between: Array, within: Array) -> Array:
        first, second = jax.random.split(key)
        level = visits.levels(rating + between * jax.random.normal(first, rating.shape), rating)
        return self.grades[jnp.sum(jax.random.uniform(second, level.shape) < self._above(level, within), axis=0)]

    def as_gaussian(self, score: Array, between: Array, within: Array) -> tuple[Array, Array]:
        grade = self._grade(score)
        return self.target[grade], self.precision[grade]

    def link(self, mean: Array) -> Array:
        share = jnp.clip((mean - self.grades[0]) / (self.grades[-1] - self.grades[0]), 1e-6, 1 - 1e-6)
        return jnp.log(share) - jnp.log1p(-share)

    def linearised(self, rating: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        above, steps = expit(SLOPE * (rating - self.cutpoints[:, None])).clip(1e-3, 1 - 1e-3), np.diff(self.grades)
        mean = self.grades[0] + steps @ above
        return (
            mean,
            SLOPE * steps @ (above * (1 - above)),
            self.grades[0] ** 2 + np.diff(self.grades**2) @ above - mean**2,
        )
