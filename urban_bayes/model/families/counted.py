"""Scores that are counts, such as of violations."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln

from urban_bayes.city.scales import Scale
from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.distributions import log_rising
from urban_bayes.model.families.base import Family, Visits


@pytree
class CountedScores(Family):
    """A negative binomial whose log mean follows the level, with a variance of mean + (within x mean)^2.

    A rating of 0 gives the `average` count. A z-score is `unit` times a count's distance from that, so `unit`
    is negative where fewer is better.
    """

    average: AnyArray
    unit: AnyArray

    @classmethod
    def of(cls, scale: Scale) -> "CountedScores":
        """Read the constants off a scale."""
        return cls(np.array(abs(scale.mean)), np.array(np.sign(scale.mean) / scale.sd))

    def _count(self, score: Array) -> Array:
        return jnp.maximum(jnp.round(self.average + score / self.unit), 0)

    def _log_mean(self, level: Array, between: Array) -> Array:
        return jnp.log(self.average) + jnp.minimum(jnp.sign(self.unit) * level - between**2 / 2, 12)

    def log_prob(self, score: Array, level: Array, between: Array, within: Array) -> Array:
        count, shape = self._count(score), within**-2
        logit = self._log_mean(level, between) - jnp.log(shape)
        ways = log_rising(shape, count) - count - gammaln(count + 1)
        return ways + count * logit - (count + shape) * jax.nn.softplus(logit)

    def given_level(self, level: Array, between: Array, within: Array) -> tuple[Array, Array]:
        mean = jnp.exp(self._log_mean(level, between))
        return self.unit * (mean - self.average), self.unit**2 * (mean + (within * mean) ** 2)

    def sample(self, key: Array, rating: Array, visits: Visits, between: Array, within: Array) -> Array:
        keys = jax.random.split(key, 3)
        level = visits.levels(rating + between * jax.random.normal(keys[0], rating.shape), rating)
        rate = jnp.exp(self._log_mean(level, between)) * within**2 * jax.random.gamma(keys[1], within**-2, level.shape)
        return self.unit * (jax.random.poisson(keys[2], rate) - self.average)

    def as_gaussian(self, score: Array, between: Array, within: Array) -> tuple[Array, Array]:
        count = self._count(score)
        near = count + 0.5 * jnp.minimum(self.average, 1)  # the mean at which the likelihood is expanded
        target = jnp.log(near / self.average) + (count - near) / near + between**2 / 2
        return jnp.sign(self.unit) * target, 1 / (1 / near + within**2)

    def link(self, mean: Array) -> Array:
        return jnp.sign(self.unit) * jnp.log(jnp.maximum(self.average + mean / self.unit, 1e-6))

    def linearised(self, rating: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mean = self.average * np.exp(np.sign(self.unit) * rating.clip(-4, 4))
        extra = max(self.unit**-2 - self.average, 0) / self.average**2
        return self.unit * (mean - self.average), abs(self.unit) * mean, self.unit**2 * (mean + extra * mean**2)
