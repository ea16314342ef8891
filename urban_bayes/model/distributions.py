"""The distributions of periods with a report. They take fractions of a period, and hold their accuracy in float32."""

from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import Array
from jax.custom_derivatives import SymbolicZero
from jax.scipy.special import gammaln
from numpyro.distributions import constraints


def _with_slopes(*slopes: Callable[..., Any]) -> Callable[[Callable[..., Array]], Any]:
    """Give a function its derivative in each argument. Those in arguments that are only data are never computed."""

    def decorate(function: Callable[..., Array]) -> Any:
        wrapped = jax.custom_jvp(function)

        def jvp(primals: tuple[Array, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
            pairs = [
                (slope, each) for slope, each in zip(slopes, tangents, strict=True) if type(each) is not SymbolicZero
            ]
            value = wrapped(*primals)
            return value, jnp.broadcast_to(sum(slope(*primals) * each for slope, each in pairs), value.shape)

        wrapped.defjvp(jvp, symbolic_zeros=True)
        return wrapped

    return decorate


# One exponential, where the automatic derivative takes two and a logarithm.
@_with_slopes(
    lambda logit, hits, trials: hits - trials * jax.nn.sigmoid(logit),
    lambda logit, hits, trials: logit,
    lambda logit, hits, trials: -jax.nn.softplus(logit),
)
def bernoulli_rows(logit: Array, hits: Array, trials: Array) -> Array:
    """Return the log probability of `trials` Bernoulli rows with one logit, of which `hits` are ones."""
    return hits * logit - trials * jax.nn.softplus(logit)


def _digamma_gap(start: Array, steps: Array) -> Array:
    """Return digamma(start + steps) - digamma(start) to 1 part in 1,000, with no cancellation."""
    end = start + steps
    first, second = start * end, (start + 1) * (end + 1)
    over = 1 / ((start + 1.5) * (end + 1.5))
    near = (first + second) / (first * second) - (start + end + 3) * over**2 / 25
    return jnp.log1p(steps * (end + 1.5) * over) + steps * near


@_with_slopes(_digamma_gap, lambda start, steps: jax.scipy.special.digamma(start + steps) + 1)
def log_rising(start: Array, steps: Array) -> Array:
    """Return lgamma(start + steps) - lgamma(start) + steps, by Stirling's series two steps up.

    The plain difference subtracts values that reach millions for rare types, which float32 cannot do.
    """
    low, end = start + 2, start + steps
    high = low + steps
    series = (1 / high - 1 / low) / 12 - (1 / high**3 - 1 / low**3) / 360
    shift = end * (end + 1) / (start * (start + 1))
    return (low - 0.5) * jnp.log1p(steps / low) + steps * jnp.log(high) + series - jnp.log(shift)


def concentrations(logit: Array, rough: Array) -> tuple[Array, Array]:
    """Return the Beta distribution with mean sigmoid(logit) whose own logit has an SD of about `rough`."""
    odds = jnp.exp(jnp.clip(logit, -16, 16))
    yes = (1 + odds) * rough**-2
    return yes, yes / odds


def _by_concentration(logit: Array, rough: Array, hits: Array, misses: Array) -> tuple[Array, Array]:
    """Return the slopes of `_beta_ratio` in the logit and in the rough SD."""
    yes, no = concentrations(logit, rough)
    both = _digamma_gap(yes + no, hits + misses)
    by_yes, by_no = _digamma_gap(yes, hits) - both, _digamma_gap(no, misses) - both
    return by_yes * (yes - rough**-2) - by_no * (no - rough**-2), -2 * (by_yes * yes + by_no * no) / rough


def _by_count(logit: Array, rough: Array, hits: Array, misses: Array) -> tuple[Array, Array]:
    """Return its slopes in the hits and in the misses."""
    yes, no = concentrations(logit, rough)
    return -_digamma_gap(yes + hits, no + misses), -_digamma_gap(no + misses, yes + hits)


@_with_slopes(*(lambda *args, of=of, at=at: of(*args)[at] for of in (_by_concentration, _by_count) for at in (0, 1)))
def _beta_ratio(logit: Array, rough: Array, hits: Array, misses: Array) -> Array:
    """Return log B(yes + hits, no + misses) - log B(yes, no)."""
    yes, no = concentrations(logit, rough)
    return log_rising(yes, hits) + log_rising(no, misses) - log_rising(yes + no, hits + misses)


def beta_logit(yes: Array, no: Array) -> tuple[Array, Array]:
    """Return the mean and variance of a Beta variable's logit, to 2%, at a fraction of digamma's cost."""
    over_yes, over_no, over_both = 1 / yes, 1 / no, 1 / ((yes + 0.5) * (no + 0.5))
    mean = jnp.log((yes + 0.5) ** 2 * over_both) - over_yes + over_no
    return mean, (yes + no + 1) * over_both + over_yes**2 + over_no**2


def _log_ways(trials: Array, hits: Array) -> Array:
    return gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1)


class SitePeriods(dist.Distribution):
    """Periods with a report at a site: a binomial."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.nonnegative
    pytree_data_fields = ("logit", "trials")

    def __init__(self, logit: Array, trials: Array) -> None:
        self.logit, self.trials = logit, trials
        super().__init__(batch_shape=jnp.shape(logit), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        return jax.random.binomial(key, jnp.floor(self.trials), jax.nn.sigmoid(self.logit), self.shape(sample_shape))

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        value = jnp.asarray(value, float)
        return _log_ways(self.trials, value) + bernoulli_rows(self.logit, value, self.trials)


class ReportPeriods(dist.Distribution):
    """Periods with a report in an area: a beta-binomial, which integrates out the area's rough reporting habit."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.nonnegative
    pytree_data_fields = ("logit", "rough", "trials")

    def __init__(self, logit: Array, rough: Array, trials: Array) -> None:
        self.logit, self.rough, self.trials = logit, rough, trials
        super().__init__(batch_shape=jnp.shape(logit), validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        first, second = jax.random.split(key)
        chance = jax.random.beta(first, *concentrations(self.logit, self.rough), self.shape(sample_shape))
        return jax.random.binomial(second, jnp.floor(self.trials), chance)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        value = jnp.asarray(value, float)
        return _log_ways(self.trials, value) + _beta_ratio(self.logit, self.rough, value, self.trials - value)


class Allocation(dist.Distribution):
    """A total shared out along the last axis in proportion to some weights: a multinomial whose total may be drawn."""

    arg_constraints: ClassVar[dict[str, Any]] = {}
    support = constraints.independent(constraints.nonnegative, 1)
    pytree_data_fields = ("total", "shares")

    def __init__(self, total: Array, weights: Array) -> None:
        weights = weights + 1e-9
        self.total, self.shares = jnp.floor(total), weights / weights.sum(axis=-1, keepdims=True)
        super().__init__(batch_shape=weights.shape[:-1], event_shape=weights.shape[-1:], validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Array:
        # Not its `shape` argument, whose meaning differs between versions of JAX.
        return jax.random.multinomial(key, self.total, jnp.broadcast_to(self.shares, self.shape(sample_shape)))

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        value = jnp.asarray(value, float)
        return gammaln(value.sum(axis=-1) + 1) + jnp.sum(value * jnp.log(self.shares) - gammaln(value + 1), axis=-1)
