"""What a family of scores provides."""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.model.arrays import AnyArray

# Gauss-Hermite nodes and weights for a standard normal.
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
# Scores that never differ within an area would otherwise have an unbounded likelihood.
LEAST_NOISE = 0.02


class Visits(NamedTuple):
    """One type's visits, sorted by site. A row stands for `count` visits that are alike."""

    site: AnyArray
    score: AnyArray
    count: AnyArray
    offset: AnyArray  # the sum of the visit's own effects
    fading: AnyArray = 0.0  # the share of its site's own level that it does not show, where scores are not measurements

    def levels(self, level: Array, rating: Array) -> Array:
        """Return what each row sees, (node, row), given the sites' levels (node, site) and their areas' ratings."""
        return (1 - self.fading) * level.T[self.site].T + self.fading * rating[self.site] + self.offset

    def by_site(self, values: Array, sites: int) -> Array:
        """Sum (row, ...) over each site's visits."""
        counts = self.count.reshape(-1, *[1] * (values.ndim - 1))
        return jax.ops.segment_sum(counts * values, self.site, sites, indices_are_sorted=True)


class Moments(NamedTuple):
    """An area's expected z-score, and its scores' variance between sites and between visits to one site."""

    mean: AnyArray
    between: AnyArray
    within: AnyArray


class Family:
    """How a site's level, plus a visit's own effects, becomes a score. Scores are z-scores, and higher is better.

    `between` is the SD of the sites' levels around their area's rating, and `within` is the visits' noise.
    """

    # Whether a level is itself the expected score.
    linear = False

    def with_parameters(self, name: str) -> Self:
        """Sample any parameters of its own, under the site's name."""
        return self

    def parameter_shape(self) -> tuple[int, ...] | None:
        """Return the shape of that site, if there is one."""
        return None

    def noise_sds(self, log_noise: Array, logit_reliability: Array) -> tuple[Array, Array]:
        """Split the noise into `between` and `within`."""
        total = LEAST_NOISE + jnp.exp(log_noise)
        logit = jnp.clip(logit_reliability, -20, 20)  # further out, a gradient overflows
        return total * jax.lax.rsqrt(1 + jnp.exp(-logit)), total * jax.lax.rsqrt(1 + jnp.exp(logit))

    def log_prob(self, score: Array, level: Array, between: Array, within: Array) -> Array:
        """Return the log probability of a score at a level."""
        raise NotImplementedError

    def given_level(self, level: Array, between: Array, within: Array) -> tuple[Array, Array]:
        """Return the mean and variance of a score at a level."""
        raise NotImplementedError

    def sample(self, key: Array, rating: Array, visits: Visits, between: Array, within: Array) -> Array:
        """Draw each visit's score, given the `rating` of each site's area."""
        raise NotImplementedError

    def as_gaussian(self, score: Array, between: Array, within: Array) -> tuple[Array, Array]:
        """Return the level that a score points to, and with what precision, to place the quadrature's nodes."""
        raise NotImplementedError

    def link(self, mean: Array) -> Array:
        """Map an expected z-score to the whole real line, where its posterior is about Normal.

        `Scale.from_link` undoes it.
        """
        return mean

    def linearised(self, rating: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return a score's rough mean, that mean's slope, and its variance, in NumPy, for the start."""
        return rating, np.ones_like(rating), np.ones_like(rating)

    def site_log_prob(self, rating: Array, visits: Visits, between: Array, within: Array) -> Array:
        """Return the log probability of each site's scores, integrating over its level by quadrature."""
        target, precision = self.as_gaussian(visits.score, between, within)
        sums = visits.by_site(jnp.stack([precision, precision * (target - visits.offset)], axis=1), len(rating))
        total = sums[:, 0] + between**-2
        # Where the nodes stand hardly changes the integral, so no gradient passes through that.
        centre, sd = jax.lax.stop_gradient(((sums[:, 1] + rating * between**-2) / total, jax.lax.rsqrt(total)))
        level = centre[:, None] + sd[:, None] * NODES
        scores = self.log_prob(visits.score[:, None], visits.levels(level.T, rating).T, between, within)
        prior = (NODES**2 - ((level - rating[:, None]) / between) ** 2) / 2 + np.log(WEIGHTS)
        return jax.nn.logsumexp(visits.by_site(scores, len(rating)) + prior, axis=1) + jnp.log(sd / between)

    def moments(self, rating: Array, between: Array, within: Array) -> Moments:
        """Return the moments of a routine visit's score in areas with these ratings."""
        mean, variance = self.given_level(rating + between * NODES[:, None], between, within)
        expected = WEIGHTS @ mean
        return Moments(expected, WEIGHTS @ (mean - expected) ** 2, WEIGHTS @ variance)
