"""The three likelihoods, on collapsed counts."""

from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from numpyro.distributions import constraints

from urban_bayes.model.inputs import Inspections, SiteReports
from urban_bayes.model.reciprocals import inverse


class CellScores(NamedTuple):
    """What the inspections say about each (rated type, area), with the sites' levels integrated out."""

    mean: Array
    precision: Array
    log_rest: Array


def cell_scores(inspections: Inspections, between: Array, within: Array) -> CellScores:
    """Pool the scores of each cell, given the SDs between sites and between visits to one site.

    A site's mean score over m visits is Normal around its area's rating, with variance
    between^2 + within^2 / m. The likelihood of every score is then the Normal density of `mean` around
    the rating, times exp(`log_rest`), which does not depend on the rating.
    """
    visits, within_var = inspections.visits, within**2
    weight = inverse(between[:, None] ** 2 + within_var[:, None] * inverse(visits))
    precision = jnp.sum(weight[:, :, None] * inspections.sites, axis=1)
    inspected = precision > 0
    safe = jnp.where(inspected, precision, 1.0)
    mean = jnp.sum(weight[:, :, None] * inspections.totals, axis=1) * inverse(safe)
    sites = inspections.sites.sum(axis=-1)
    repeats = jnp.sum(sites * (visits - 1), axis=-1)
    # The mean minimises the weighted squares, so no gradient passes through it.
    gaps = inspections.totals - inspections.sites * jax.lax.stop_gradient(mean)[:, None]
    squares = inspections.squares + jnp.sum(gaps**2 / jnp.maximum(inspections.sites, 1), axis=-1)
    twice_rest = (
        jnp.sum(sites * jnp.log(weight / (2 * jnp.pi * visits)) - weight * squares)
        - jnp.sum(inspected * jnp.log(safe / (2 * jnp.pi)))
        - jnp.sum(repeats * jnp.log(2 * jnp.pi * within_var) + inspections.repeat_squares / within_var)
    )
    return CellScores(mean, precision, twice_rest / 2)


@jax.custom_jvp
def bernoulli_rows(logit: Array, hits: Array, trials: Array) -> Array:
    """Return the log probability of `trials` Bernoulli rows with one logit, of which `hits` are ones."""
    return hits * logit - trials * jax.nn.softplus(logit)


@bernoulli_rows.defjvp
def _bernoulli_rows_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """One exponential, where the automatic derivative takes three. The counts are data."""
    logit, hits, trials = primals
    return bernoulli_rows(*primals), (hits - trials * jax.nn.sigmoid(logit)) * tangents[0]


def site_logits(groups: SiteReports, base: Array, alpha: Array, centre: Array, ratio: Array) -> Array:
    """Return base + alpha x level for each group of sites.

    A level is its mean score, shrunk towards the centre by the ratio of the variances within and between
    sites. Shapes: base and centre (rated type, area), alpha and ratio (rated type, 1).
    """
    kind = groups.cell // base.shape[1]
    centre = centre.ravel()[groups.cell]
    level = centre + (groups.score - centre) * inverse(1 + ratio.ravel()[kind] / groups.visits)
    return base.ravel()[groups.cell] + alpha.ravel()[kind] * level


class SitePeriods(dist.Distribution):
    """Periods with a report in a group of sites, scored as the Bernoulli rows that the count stands for."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.nonnegative
    pytree_data_fields = ("logit", "trials")

    def __init__(self, logit: Array, trials: Array) -> None:
        self.logit, self.trials = logit, trials
        super().__init__(batch_shape=jnp.shape(logit), validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return bernoulli_rows(self.logit, value, self.trials)


def concentrations(logit: Array, rough: Array) -> tuple[Array, Array]:
    """Return the Beta distribution with mean sigmoid(logit) whose own logit has an SD of about `rough`."""
    odds = jnp.exp(jnp.clip(logit, -16, 16))
    yes = (1 + odds) * rough**-2
    return yes, yes / odds


class ReportPeriods(dist.Distribution):
    """Periods with a report: a beta-binomial, which integrates out an area's rough reporting habit.

    NumPyro's own subtracts log-gamma values that reach millions for rare types, which float32 cannot do.
    `log_ways` is the log binomial coefficient of the observed value, computed once outside the fit.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.nonnegative
    pytree_data_fields = ("logit", "rough", "trials", "log_ways")

    def __init__(self, logit: Array, rough: Array, trials: Array, log_ways: Array | float = 0.0) -> None:
        self.logit, self.rough, self.trials, self.log_ways = logit, rough, trials, log_ways
        super().__init__(batch_shape=jnp.shape(logit), validate_args=False)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return self.log_ways + _beta_ratio(self.logit, self.rough, value, self.trials - value)


def _log_rising(start: Array, steps: Array) -> Array:
    """Return lgamma(start + steps) - lgamma(start) + steps, by Stirling's series two steps up."""
    low, end = start + 2, start + steps
    high = low + steps
    series = (1 / high - 1 / low) / 12 - (1 / high**3 - 1 / low**3) / 360
    shift = end * (end + 1) / (start * (start + 1))
    return (low - 0.5) * jnp.log1p(steps / low) + steps * jnp.log(high) + series - jnp.log(shift)


def _rising_slope(start: Array, steps: Array) -> Array:
    """Return digamma(start + steps) - digamma(start) to 1 part in 1,000, with no cancellation."""
    end = start + steps
    first, second = start * end, (start + 1) * (end + 1)
    over = 1 / ((start + 1.5) * (end + 1.5))
    near = (first + second) / (first * second) - (start + end + 3) * over**2 / 25
    return jnp.log1p(steps * (end + 1.5) * over) + steps * near


@jax.custom_jvp
def _beta_ratio(logit: Array, rough: Array, hits: Array, misses: Array) -> Array:
    """Return log B(yes + hits, no + misses) - log B(yes, no)."""
    yes, no = concentrations(logit, rough)
    return _log_rising(yes, hits) + _log_rising(no, misses) - _log_rising(yes + no, hits + misses)


@_beta_ratio.defjvp
def _beta_ratio_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    logit, rough, hits, misses = primals
    yes, no = concentrations(logit, rough)
    both = _rising_slope(yes + no, hits + misses)
    by_yes, by_no = _rising_slope(yes, hits) - both, _rising_slope(no, misses) - both
    by_logit = by_yes * (yes - rough**-2) - by_no * (no - rough**-2)
    by_rough = -2 * (by_yes * yes + by_no * no) / rough
    return _beta_ratio(*primals), by_logit * tangents[0] + by_rough * tangents[1]
