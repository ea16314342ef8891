"""Draws boiled down to what a fit keeps: coefficients, each cell's mean and SD, and a few factors."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.inference.densities import log_density, model_at
from urban_bayes.inference.noise import DRAWS, noise_size, standard_normals
from urban_bayes.inference.packing import Packed, pack
from urban_bayes.model import derived
from urban_bayes.model.basis import Basis
from urban_bayes.model.fields import centred
from urban_bayes.model.inputs import AnyArray, Inputs
from urban_bayes.model.likelihoods import concentrations
from urban_bayes.model.terms import sizes_of
from urban_bayes.model.unrated import report_logit, unrated_noise_size, unrated_ratings
from urban_bayes.model.urban import State
from urban_bayes.settings import ModelSettings

PATTERNS = 48
FACTORS = 100
BATCH = 20
SCORED = 5  # draws whose ELBO is computed


class Posterior(NamedTuple):
    """A posterior in the model's order of types and areas.

    Attributes
    ----------
    draws
        The terms that a fit keeps, with draws on the first axis, and the ratings' weights on the `patterns`.
    mean, sd : {name: (type, area)}
        Of the `rating`, the `chance` of a report and its `logit`, and the `smooth_rating` and `smooth_logit`,
        which lack the rough terms.
    """

    draws: dict[str, AnyArray]
    mean: dict[str, AnyArray]
    sd: dict[str, AnyArray]


def shared_patterns(data: Inputs, basis: Basis) -> np.ndarray:
    """Return orthonormal (pattern, area) along which the errors of many areas' ratings move together."""
    inside = np.zeros(data.hits.shape[1])
    inside[basis.slots] = 1
    districts, width, size = basis.vectors.shape
    each = min(size, max(1, PATTERNS // districts))
    smooth = np.zeros((districts, each, districts, width))
    smooth[np.arange(districts), :, np.arange(districts)] = basis.vectors[..., :each].swapaxes(1, 2)
    _, values, patterns = np.linalg.svd(
        np.vstack([inside, data.covariates, smooth.reshape(districts * each, -1)]), full_matrices=False
    )
    return np.vstack([inside / np.sqrt(inside.sum()), (patterns * (values > 1e-6)[:, None])])


class Moments(NamedTuple):
    """Running means and sums of squares of the cells, over `count` draws."""

    count: AnyArray
    mean: dict[str, AnyArray]
    squares: dict[str, AnyArray]


# From a draw's number and standard normal noise, to the latent sites' values and their log density under the guide.
Latents = Callable[[Array, Array], tuple[dict[str, Array], Array]]
# From the moments so far and a batch's noise, to the new moments and what is kept of each draw.
Batch = Callable[[Moments, AnyArray], tuple[Moments, Packed]]


def batch_shape(data: Inputs, settings: ModelSettings) -> tuple[int, int]:
    """Return the shape of a batch's noise."""
    sizes = sizes_of(data, settings)
    return BATCH, noise_size(sizes) + unrated_noise_size(sizes)


def add_batch(
    moments: Moments,
    noise: Array,
    latents: Latents,
    size: AnyArray,
    patterns: Array,
    data: Inputs,
    settings: ModelSettings,
) -> tuple[Moments, Packed]:
    """Take `BATCH` more draws, of which those numbered under `size` count. Return what is kept of each."""

    def add(moments: Moments, noise: Array) -> tuple[Moments, Packed]:
        count, mean, squares = moments
        latent_noise, unrated_noise = jnp.split(noise, [noise_size(sizes_of(data, settings))])
        values, log_guide = latents(count, latent_noise)
        state, trace = model_at(values, data, settings)
        cells, variances = _cells(unrated_noise, state, patterns[0], data, settings)
        kept = _coefficients(state, patterns[0], data) | {"weights": cells["rating"] @ patterns[1:].T}
        kept["elbo"] = jax.lax.cond(count < SCORED, lambda: log_density(trace) - log_guide, lambda: jnp.float32(0))
        weight, change = count < size, {name: cells[name] - mean[name] for name in mean}
        mean = {name: mean[name] + change[name] * (weight / (count + 1)) for name in mean}
        squares = {
            name: squares[name] + weight * (change[name] ** 2 * (count / (count + 1)) + variances[name])
            for name in squares
        }
        return Moments(count + 1, mean, squares), pack(kept)

    return jax.lax.scan(add, moments, noise)


def no_moments(data: Inputs) -> Moments:
    """Return the moments of no draws."""
    (types, areas), rated = data.hits.shape, len(data.sited)
    spread = dict.fromkeys(("rating", "logit", "chance"), (types, areas)) | {"propensity": (rated + 1, areas)}
    shapes = spread | {
        "smooth_logit": (types, areas),
        "smooth_rating": (rated, areas),
        "attribution": (types, len(data.covariates)),
    }
    return Moments(
        np.int32(0), *({name: np.zeros(shape, np.float32) for name, shape in each.items()} for each in (shapes, spread))
    )


def collect(batch: Batch, size: int, seed: int, data: Inputs, settings: ModelSettings) -> Posterior:
    """Run batches until there are `size` draws."""
    moments, batches = jax.device_put(no_moments(data)), []
    for index in range(-(-size // BATCH)):
        noise = standard_normals(seed, DRAWS, index, batch_shape(data, settings))
        moments, kept = batch(jax.block_until_ready(moments), noise)  # at most two batches' noise at a time
        batches.append(kept)
    moments, batches = jax.device_get((moments, batches))
    draws = jax.tree.map(lambda *parts: np.concatenate(parts)[:size], *batches).unpack()
    draws["weights"], draws["elbo"] = draws["weights"][:: -(-size // FACTORS)], draws["elbo"][:SCORED]
    return Posterior(draws, moments.mean, {name: np.sqrt(each / size) for name, each in moments.squares.items()})


def _cells(
    noise: Array, state: State, level: Array, data: Inputs, settings: ModelSettings
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Return one draw's cells, and the variances of the rough terms that are integrated and not drawn."""
    logit, logit_variance = report_logit(state, data)
    rating, variance, _ = derived.lasting_ratings(state.rating, level, data)
    attribution = data.lasting[:, None] * state.terms.get("beta", state.effects[:0, : len(data.covariates)])
    if len(rating) < len(logit):
        rest, rest_variance, effects = centred(-logit, level), logit_variance, -state.effects[:, : len(data.covariates)]
        if len(rating):
            rest, rest_variance, effects = unrated_ratings(noise, state, level, data, settings)
        attribution = jnp.concatenate([attribution, effects])
        rating, variance = jnp.concatenate([rating, rest]), jnp.concatenate([variance, rest_variance])
    yes, no = concentrations(state.logit, state.field.rough)
    total = yes + no + data.trials
    chance = (yes + data.hits) / total
    cells = {
        "rating": rating,
        "logit": logit,
        "chance": chance,
        "attribution": attribution,
        "smooth_logit": state.logit,
        "smooth_rating": state.smooth_rating,
    }
    variances = {"rating": variance, "logit": logit_variance, "chance": chance * (1 - chance) / (total + 1)}
    cells["propensity"], variances["propensity"] = _propensity(state, logit, logit_variance, level, data)
    return cells, variances


def _propensity(state: State, logit: Array, variance: Array, level: Array, data: Inputs) -> tuple[Array, Array]:
    """Return the log odds of reporting against an average area in the same condition: pooled, then by type."""
    if not state.terms:
        return jnp.zeros_like(logit[:1]), jnp.zeros_like(logit[:1])
    rated, sited = len(data.sited), data.sited[:, None]
    by_covariates = state.terms["theta"] @ data.covariates
    habit = jnp.where(sited > 0, state.u, logit[:rated] - state.terms["alpha"] * state.rating - by_covariates)
    taught = (data.trials[:rated].sum(axis=1) > 0).astype(float)
    share, variance = taught / jnp.maximum(taught.sum(), 1), (1 - sited) * variance[:rated]
    odds = jnp.vstack([state.pooled["theta"] @ data.covariates + share @ habit, by_covariates + habit])
    return centred(odds, level), jnp.vstack([share**2 @ variance, variance])


def _coefficients(state: State, level: Array, data: Inputs) -> dict[str, Array]:
    kept = {"effects": state.effects[:, : len(data.covariates)], "rough": state.field.rough[:, 0]}
    if state.terms:
        kept |= {name: state.terms[name] for name in ("mu", "beta", "alpha", "theta")}
        for name in ("alpha", "theta"):
            kept |= {f"pooled_{name}": state.pooled[name], f"{name}_spread": state.scales[f"{name}_spread"]}
        kept["between"], kept["within"] = derived.noise_sds(state.terms)
        kept["passing"] = derived.lasting_ratings(state.rating, level, data)[2]
        kept["slope"] = derived.area_slope(state.terms, data)[:, 0]
    return kept
