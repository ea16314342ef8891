"""Scores that are measurements: normal, or normal with heavy tails."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from urban_bayes.model.arrays import pytree
from urban_bayes.model.families.base import Family, Moments, Visits

DEGREES = 4.0


@pytree
class NormalScores(Family):
    """A score is Normal around its site's level."""

    linear = True

    def site_log_prob(self, rating: Array, visits: Visits, between: Array, within: Array) -> Array:
        """The levels integrate out exactly."""
        gap = visits.score - visits.offset - rating[visits.site]
        count, total = visits.by_site(jnp.stack([jnp.ones_like(gap), gap], axis=1), len(rating)).T
        count, mean = jnp.maximum(count, 1), total / jnp.maximum(count, 1)
        squares = visits.by_site((gap - mean[visits.site]) ** 2, len(rating))
        variance = between**2 + within**2 / count
        log_determinant = jnp.log(count * variance) + 2 * (count - 1) * jnp.log(within)
        return self.log_kernel(mean**2 / variance + squares / within**2, count) - log_determinant / 2

    def log_kernel(self, distance: Array, count: Array) -> Array:
        """Return the log density of `count` standardised scores at a squared distance from 0."""
        return -(distance + count * jnp.log(2 * jnp.pi)) / 2

    def site_spread(self, key: Array, sites: int) -> Array:
        """Draw the factor on each site's SDs."""
        return jnp.ones(sites)

    def sample(self, key: Array, rating: Array, visits: Visits, between: Array, within: Array) -> Array:
        keys = jax.random.split(key, 3)
        level = between * jax.random.normal(keys[0], rating.shape)
        noise = level[visits.site] + within * jax.random.normal(keys[1], visits.site.shape)
        return rating[visits.site] + visits.offset + self.site_spread(keys[2], len(rating))[visits.site] * noise

    def moments(self, rating: Array, between: Array, within: Array) -> Moments:
        return Moments(rating, jnp.broadcast_to(between**2, rating.shape), jnp.broadcast_to(within**2, rating.shape))


@pytree
class StudentScores(NormalScores):
    """A site's scores are a multivariate Student t with the same covariance, so a wild site counts for little."""

    def log_kernel(self, distance: Array, count: Array) -> Array:
        constant = gammaln((DEGREES + count) / 2) - gammaln(DEGREES / 2) - count * jnp.log((DEGREES - 2) * jnp.pi) / 2
        return constant - (DEGREES + count) / 2 * jnp.log1p(distance / (DEGREES - 2))

    def site_spread(self, key: Array, sites: int) -> Array:
        return jnp.sqrt((DEGREES - 2) / jax.random.chisquare(key, DEGREES, (sites,)))
