"""Ratings of types that nobody inspects, from their reports and the rated types' coefficients."""

import jax.numpy as jnp
from jax import Array

from urban_bayes.model import derived
from urban_bayes.model.fields import centred, to_areas
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.likelihoods import concentrations
from urban_bayes.model.terms import Sizes, effect_spread, rated_terms, sizes_of
from urban_bayes.model.urban import State
from urban_bayes.settings import ModelSettings


def report_logit(state: State, data: Inputs) -> tuple[Array, Array]:
    """Return the mean and variance of each cell's logit, rough habit included, given one draw."""
    yes, no = concentrations(state.logit, state.field.rough)
    return _beta_logit(yes + data.hits, no + data.trials - data.hits)


def unrated_noise_size(sizes: Sizes) -> int:
    """Return a little more than the number of standard normals that `unrated_ratings` needs."""
    return (sizes.types - sizes.rated) * (sizes.weights + 3 * (sizes.covariates + sizes.dimensions) + 20)


def unrated_ratings(
    standard: Array, state: State, level: Array, data: Inputs, settings: ModelSettings
) -> tuple[Array, Array, Array]:
    """Draw the unrated types' ratings given the rest: a mean, a rough variance, and the covariates' effects.

    Each part of such a type's logit (a feature's effect, a smooth weight, a rough term) is slope x rating +
    habit. The slope and both priors are those of a new type from the rated types' population, so the
    rating's part has a Gaussian conditional.
    """
    sizes = sizes_of(data, settings)
    rest, count = slice(sizes.rated, None), sizes.types - sizes.rated
    prior = rated_terms(state.scales, sizes, settings.priors)
    joined, layout = derived.packed(prior)
    features = len(state.features)
    lengths = {"terms": joined.mean, "effects": jnp.zeros(features), "weights": data.roughness}
    noise = derived.unpack(standard.reshape(count, -1)[:, : sum(map(len, lengths.values()))], lengths)
    centre = jnp.concatenate([state.pooled[name] for name in layout])
    new = derived.unpack(centre + joined.spread * noise["terms"], layout)

    sited = jnp.max(data.sited)
    slope = new["alpha"] + sited * new["slope_gap"]
    own, habit = derived.field(new["own_field"], data), derived.field(new["w_field"], data)
    # Where no type has sites, theta is itself the covariates' effect on an area's reports.
    by_theta = (jnp.arange(features) < sizes.covariates) & (sited == 0)
    spare = (0, sizes.dimensions)
    habit_mean = jnp.where(by_theta, jnp.pad(state.pooled["theta"], spare), state.pooled["effect"])
    habit_sd = jnp.where(by_theta, state.scales["theta_spread"], effect_spread(state.scales, "rated", sizes))
    reported = (data.trials[rest].sum(axis=1, keepdims=True) > 0).astype(float)

    def part(total: Array, rating_sd: Array, other_sd: Array) -> tuple[Array, Array, Array]:
        gain = reported * slope * rating_sd**2 / (slope**2 * rating_sd**2 + other_sd**2)
        return gain * total, rating_sd**2 * jnp.maximum(1 - gain * slope, 0), gain

    expected = derived.rating_effects(state.pooled)
    spread = jnp.concatenate([prior["beta"].spread, prior["type_embedding"].spread])
    mean, variance, _ = part(state.effects[rest] - habit_mean - slope * expected, spread, habit_sd)
    effects = expected + mean + jnp.sqrt(variance) * noise["effects"]
    mean, variance, _ = part(state.w_weights[rest], own.smooth, habit.smooth)
    smooth = effects @ state.features + to_areas(data.vectors, mean + jnp.sqrt(variance) * noise["weights"])

    logit, logit_variance = report_logit(state, data)
    typical = _beta_logit(*concentrations(state.logit, state.field.rough))[0]
    mean, variance, gain = part((logit - typical)[rest], own.rough, habit.rough)
    # Centred apart: as one sum, XLA works in place and leaves the logarithms above unvectorised.
    rating = centred(smooth, level) + centred(mean, level)
    return rating, variance + gain**2 * logit_variance[rest], effects[:, : sizes.covariates]


def _beta_logit(yes: Array, no: Array) -> tuple[Array, Array]:
    """Return the mean and variance of a Beta variable's logit, to 2%, at a fraction of digamma's cost."""
    over_yes, over_no, over_both = 1 / yes, 1 / no, 1 / ((yes + 0.5) * (no + 0.5))
    return jnp.log((yes + 0.5) ** 2 * over_both) - over_yes + over_no, (
        yes + no + 1
    ) * over_both + over_yes**2 + over_no**2
