"""Quantities that follow from the sampled ones, shared by the model and its guide."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.model.fields import centred, spectrum
from urban_bayes.model.inputs import AnyArray, Inputs
from urban_bayes.model.likelihoods import CellScores
from urban_bayes.model.reciprocals import inverse, inverse_root
from urban_bayes.model.terms import Term

Values = dict[str, Array]
# Scores that never differ within an area would otherwise have an unbounded likelihood.
LEAST_NOISE = 0.02


class Field(NamedTuple):
    """The prior SDs of some fields: (field, weight) for the smooth parts and (field, 1) for the rough."""

    smooth: Array
    rough: Array


def packed(terms: dict[str, Term]) -> tuple[Term, Values]:
    """Join the terms' priors into one vector, and give the layout that `unpack` needs."""
    joined = Term(*(jnp.concatenate(parts) for parts in zip(*terms.values(), strict=True)))
    return joined, {name: term.mean for name, term in terms.items()}


def unpack(vector: AnyArray, layout: Mapping[str, AnyArray]) -> Values:
    """Cut the last axis into named pieces as long as the layout's."""
    ends = np.cumsum([len(each) for each in layout.values()])
    return dict(zip(layout, jnp.split(vector, ends[:-1], axis=-1), strict=True))


def field(logs: Array, data: Inputs) -> Field:
    """Read fields' SDs from the logs of their smooth SD, rough SD and reach."""
    smooth, rough, reach = jnp.exp(logs).T
    return _field(smooth, rough, reach, data)


def _field(smooth: Array, rough: Array, reach: Array, data: Inputs) -> Field:
    return Field(smooth[:, None] * spectrum(data.roughness, reach, data.hits.shape[1]), rough[:, None])


def embedding_field(scales: Values, data: Inputs) -> Field:
    """Split each embedding dimension's unit variance into a smooth and a rough part."""
    ratio = scales["embedding_roughness"]
    smooth = inverse_root(1 + ratio**2)
    return _field(smooth, ratio * smooth, scales["embedding_reach"], data)


def noise_sds(terms: Values) -> tuple[Array, Array]:
    """Return each rated type's SD between sites of one area, and between visits to one site."""
    total = LEAST_NOISE + jnp.exp(terms["log_noise"][..., 0])
    logit = jnp.clip(terms["logit_reliability"][..., 0], -20, 20)  # further out, a gradient overflows
    return total * inverse_root(1 + jnp.exp(-logit)), total * inverse_root(1 + jnp.exp(logit))


def rating_effects(terms: Values) -> Array:
    """Return each feature's effect on the rating."""
    return jnp.concatenate([terms["beta"], terms["type_embedding"]], axis=-1)


def area_slope(terms: Values, data: Inputs) -> Array:
    """Return the slope of an area's logit on its rating. Without sites, that is what alpha means."""
    return terms["alpha"] + data.sited[:, None] * terms["slope_gap"]


def through_rating(terms: Values, data: Inputs) -> Array:
    """Return each feature's effect on an area's reports by way of its rating."""
    return area_slope(terms, data) * rating_effects(terms)


def rated_effects(free: Array, terms: Values, data: Inputs) -> Array:
    """Keep the covariates' free effects where sites teach theta, and let the areas teach it elsewhere."""
    count = len(data.covariates)
    taught = through_rating(terms, data)[:, :count] + terms["theta"]
    return jnp.concatenate([jnp.where(data.sited[:, None] > 0, free[:, :count], taught), free[:, count:]], axis=1)


def lasting_ratings(scored: Array, level: Array, data: Inputs) -> tuple[Array, Array, Array]:
    """Split what the scores show into a lasting rating and a passing error with the same spatial covariance.

    Return the rating's conditional mean and variance, and the SD of the error in half a window.
    """
    pattern = centred(scored, level)
    variance = (pattern**2 @ level**2)[:, None]
    share = data.lasting[:, None]
    remaining = jnp.broadcast_to(share * (1 - share) * variance, scored.shape)
    return scored - (1 - share) * pattern, remaining, jnp.sqrt(2 * (1 - share) * variance)[:, 0]


def site_levels(scores: CellScores, terms: Values, data: Inputs) -> tuple[Array, Array]:
    """Return the centre (type, area) that sites' scores shrink towards, and their noise ratio (type, 1).

    The centre is the area's rating given its own scores and covariates alone, so reports at sites teach the
    coefficients and never the ratings, which the same reports already inform through their area.
    """
    expected = terms["mu"] + terms["beta"] @ data.covariates
    variance = jnp.sum(terms["type_embedding"] ** 2, axis=1) + jnp.exp(2 * terms["own_field"][:, :2]).sum(axis=1)
    evidence = scores.precision * variance[:, None]
    return expected + (1 - inverse(1 + evidence)) * (scores.mean - expected), jnp.exp(-terms["logit_reliability"])
