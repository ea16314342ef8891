"""The priors: learned scales, and each rated type's terms around their pooled values."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.model.inputs import AnyArray, Inputs
from urban_bayes.settings import ModelSettings, Priors


class Sizes(NamedTuple):
    """The length of each plate."""

    areas: int
    weights: int
    types: int
    rated: int
    covariates: int
    dimensions: int
    groups: int


def sizes_of(data: Inputs, settings: ModelSettings) -> Sizes:
    """Read the plates' lengths off the inputs."""
    types, areas = data.hits.shape
    dimensions = max(1, min(settings.embedding_size, types // 2))
    return Sizes(
        areas, len(data.roughness), types, len(data.sited), len(data.covariates), dimensions, data.ancestry.shape[1]
    )


def scale_medians(sizes: Sizes, priors: Priors) -> dict[str, np.ndarray]:
    """Return the prior median of each scale that all types share."""
    single = {
        "alpha_spread": priors.alpha_spread,
        "theta_spread": priors.theta_spread,
        "beta_size": priors.beta_scale,
        "beta_spread": priors.beta_scale,
        "loading_size": priors.loading_scale,
        "loading_spread": priors.loading_scale,
        "slope_spread": priors.alpha_spread * 1.5,
        "log_scale_spread": 0.35,
        "rated_covariate_spread": priors.theta_spread * 1.5,
        "rated_embedding_spread": priors.habit_scale / 2,
        "unrated_covariate_spread": priors.theta_spread * 2,
        "unrated_embedding_spread": priors.habit_scale,
        "group_covariate_spread": priors.theta_spread,
        "group_embedding_spread": priors.habit_scale / 2,
        "unrated_log_scale_spread": 0.35,
    }
    return {name: np.array([value]) for name, value in single.items()} | {
        "unrated_field": np.array([priors.habit_scale, priors.habit_scale, priors.reach]),
        "relevance": 1 / np.sqrt(np.arange(1, sizes.dimensions + 1)),
        "embedding_reach": np.full(sizes.dimensions, priors.reach),
        "embedding_roughness": np.full(sizes.dimensions, 0.6),
    }


class Term(NamedTuple):
    """Each type's value is Normal(pooled, spread), and the pooled value is Normal(mean, sd)."""

    mean: Array
    sd: Array
    spread: Array


def rated_terms(scales: dict[str, AnyArray], sizes: Sizes, priors: Priors) -> dict[str, Term]:
    """Return the prior of every term that a rated type has. Each is a vector.

    A `*_field` is the logs of a field's smooth SD, rough SD and reach.
    """

    def term(mean: AnyArray, sd: AnyArray, spread: AnyArray, size: int = 1) -> Term:
        return Term(*(jnp.broadcast_to(jnp.asarray(each), size) for each in (mean, sd, spread)))

    def field(scale: float) -> Term:
        # The rough SD has the firmer prior: with one score for each area, only the prior tells it from noise.
        sd = priors.scale_sd * np.array([1.0, 0.5, 1.0])
        return term(np.log([scale, 0.8 * scale, priors.reach]), sd, scales["log_scale_spread"], 3)

    relevance = scales["relevance"]
    return {
        "mu": term(0.0, 0.3, 0.3),
        "beta": term(0.0, scales["beta_size"], scales["beta_spread"], sizes.covariates),
        "type_embedding": term(
            0.0, scales["loading_size"] * relevance, scales["loading_spread"] * relevance, sizes.dimensions
        ),
        "own_field": field(priors.rating_scale),
        "log_noise": term(-0.3, 0.5, 0.4),
        "logit_reliability": term(0.0, 1.0, 0.8),
        "c": term(-5.0, 2.0, 2.0),
        "alpha": term(priors.alpha_mean, priors.alpha_sd, scales["alpha_spread"]),
        "theta": term(0.0, priors.theta_sd, scales["theta_spread"], sizes.covariates),
        "u_field": field(priors.habit_scale),
        "slope_gap": term(0.0, priors.alpha_sd, scales["slope_spread"]),
        "w_field": field(priors.habit_scale),
    }


def effect_spread(scales: dict[str, AnyArray], group: str, sizes: Sizes) -> Array:
    """Return the SD of each feature's effect on an area's reports, over "rated", "unrated" or "group" members."""
    of_covariates = jnp.broadcast_to(scales[f"{group}_covariate_spread"], sizes.covariates)
    return jnp.concatenate([of_covariates, scales[f"{group}_embedding_spread"] * scales["relevance"]])


def pooled_effect_sd(scales: dict[str, AnyArray], sizes: Sizes, priors: Priors) -> Array:
    """Return the prior SD of the effects that `effect_spread` spreads around."""
    return jnp.concatenate([jnp.full(sizes.covariates, priors.theta_sd), priors.habit_scale * scales["relevance"]])
