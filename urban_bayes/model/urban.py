"""The generative model. ``docs/model.md`` gives its equations."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.model import derived
from urban_bayes.model.fields import product, to_areas
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.likelihoods import CellScores, ReportPeriods, SitePeriods, cell_scores, site_logits
from urban_bayes.model.terms import Sizes, effect_spread, pooled_effect_sd, rated_terms, scale_medians, sizes_of
from urban_bayes.settings import ModelSettings, Priors

Values = dict[str, Array]
INTERCEPT_PRIOR = (-3.0, 3.0)


class AreaTerms(NamedTuple):
    """A group of types' terms in the logit of an area's reports."""

    effects: Array  # (type, feature)
    field: Array  # (type, 3)
    own: Array  # (type, area)


class State(NamedTuple):
    """One draw's values, for the tables and the checks."""

    scales: Values
    pooled: Values
    terms: Values
    features: Array  # (feature, area): the covariates, then the embeddings
    rating: Array  # (rated type, area)
    smooth_rating: Array  # the same without its rough part
    u: Array  # (rated type, area)
    effects: Array  # (type, feature)
    field: derived.Field  # of the area logits
    w_weights: Array  # (type, weight)
    logit: Array  # (type, area)


def urban(data: Inputs, settings: ModelSettings) -> State:
    """Ratings, inspections, and reports at sites and in areas."""
    sizes, priors = sizes_of(data, settings), settings.priors
    scales = _scales(sizes, priors)
    embedding = jnp.add(*_field("embedding", "dimension", derived.embedding_field(scales, data), data))
    features = jnp.concatenate([data.covariates, embedding])
    inherited = _inherited(scales, data, sizes)
    groups, pooled, terms = [], Values(), Values()
    rating = smooth_rating = u = jnp.zeros((0, sizes.areas))

    if sizes.rated:
        pooled, terms = _rated_terms(scales, sizes, priors)
        own_smooth, own_rough = _field("own", "rated_type", derived.field(terms["own_field"], data), data)
        smooth_rating = terms["mu"] + derived.rating_effects(terms) @ features + own_smooth
        rating = smooth_rating + own_rough
        scores = _inspections(rating, terms, data)
        u = _site_reports(scores, terms, data)
        numpyro.factor("explanation_penalty", -jnp.sum(jnp.abs(terms["beta"]) * data.penalty))
        expected = derived.through_rating(terms, data) + inherited[: sizes.rated]
        effects, pooled["effect"] = _effects("rated", expected, scales, sizes, priors)
        own = derived.area_slope(terms, data) * (own_smooth + own_rough)
        groups.append(AreaTerms(derived.rated_effects(effects, terms, data), terms["w_field"], own))

    if unrated := sizes.types - sizes.rated:
        # The data fix only the sum of a rating and a habit here, so the sum is what is sampled.
        effects, _ = _effects("unrated", inherited[sizes.rated :], scales, sizes, priors)
        with numpyro.plate("unrated_type", unrated):
            prior = Normal(jnp.log(scales["unrated_field"]), scales["unrated_log_scale_spread"])
            log_field = numpyro.sample("sum_field", prior.to_event(1))
        groups.append(AreaTerms(effects, log_field, jnp.zeros((unrated, sizes.areas))))

    effects, log_field, own = (jnp.concatenate(parts) for parts in zip(*groups, strict=True))
    field = derived.field(log_field, data)
    with numpyro.plate("type", sizes.types, dim=-2):
        b = numpyro.sample("b", Normal(*INTERCEPT_PRIOR))
        with numpyro.plate("weight", sizes.weights):
            w_weights = field.smooth * numpyro.sample("w_smooth", Normal())
        logit = b + product(effects, features) + own + to_areas(data.vectors, w_weights)
        with numpyro.plate("area", sizes.areas):
            periods = ReportPeriods(logit, field.rough, data.trials, data.log_ways)
            numpyro.sample("area_reports", periods, obs=data.hits)
    return State(scales, pooled, terms, features, rating, smooth_rating, u, effects, field, w_weights, logit)


def _scales(sizes: Sizes, priors: Priors) -> Values:
    medians = scale_medians(sizes, priors)
    logs = np.log(np.concatenate(list(medians.values())))
    # A spread between types is learned from a handful of them, so its prior is firmer.
    sd = priors.scale_sd * np.concatenate(
        [np.full(len(each), 0.6 if name.endswith("spread") else 1) for name, each in medians.items()]
    )
    return derived.unpack(jnp.exp(numpyro.sample("log_scales", Normal(logs, sd).to_event(1))), medians)


def _field(name: str, plate: str, field: derived.Field, data: Inputs) -> tuple[Array, Array]:
    """Noise propagated over the graph, and a rough part."""
    with numpyro.plate(plate, len(field.rough), dim=-2):
        with numpyro.plate("weight", len(data.roughness)):
            weights = numpyro.sample(f"{name}_smooth", Normal())
        with numpyro.plate("area", data.hits.shape[1]):
            rough = numpyro.sample(f"{name}_rough", Normal())
    return to_areas(data.vectors, field.smooth * weights), field.rough * rough


def _rated_terms(scales: Values, sizes: Sizes, priors: Priors) -> tuple[Values, Values]:
    named = rated_terms(scales, sizes, priors)
    prior, layout = derived.packed(named)
    pooled = numpyro.sample("pooled", Normal(prior.mean, prior.sd).to_event(1))
    with numpyro.plate("rated_type_vector", sizes.rated):
        terms = numpyro.sample("terms", Normal(pooled, prior.spread).to_event(1))
    return derived.unpack(pooled, layout), derived.unpack(terms, layout)


def _inspections(rating: Array, terms: Values, data: Inputs) -> CellScores:
    scores = cell_scores(data.inspections, *derived.noise_sds(terms))
    numpyro.factor("score_spread", scores.log_rest)
    inspected = scores.precision > 0
    with numpyro.plate("rated_type", len(rating), dim=-2), numpyro.plate("area", rating.shape[1]):
        mean_score = Normal(rating, jnp.where(inspected, scores.precision, 1.0) ** -0.5)
        numpyro.sample("mean_score", mean_score.mask(inspected), obs=scores.mean)
    return scores


def _site_reports(scores: CellScores, terms: Values, data: Inputs) -> Array:
    u = jnp.add(*_field("u", "rated_type", derived.field(terms["u_field"], data), data))
    centre, ratio = derived.site_levels(scores, terms, data)
    base = terms["c"] + terms["theta"] @ data.covariates + u
    groups = data.site_reports
    with numpyro.plate("site_group", len(groups.hits), dim=-2), numpyro.plate("block", len(groups.cell)):
        logit = site_logits(groups, base, terms["alpha"], centre, ratio)
        numpyro.sample("site_reports", SitePeriods(logit, groups.trials), obs=groups.hits)
    return u


def _inherited(scales: Values, data: Inputs, sizes: Sizes) -> Array:
    """What each type's effects owe to the groups above it in the hierarchy."""
    if not sizes.groups:
        return jnp.zeros((sizes.types, sizes.covariates + sizes.dimensions))
    with numpyro.plate("group", sizes.groups):
        effects = numpyro.sample("group_effects", Normal(0.0, effect_spread(scales, "group", sizes)).to_event(1))
    return data.ancestry @ effects


def _effects(group: str, expected: Array, scales: Values, sizes: Sizes, priors: Priors) -> tuple[Array, Array]:
    """Each feature's whole effect on an area's reports: what the rating explains, and a free remainder."""
    pooled_prior = Normal(0.0, pooled_effect_sd(scales, sizes, priors))
    pooled = numpyro.sample(f"{group}_pooled_effect", pooled_prior.to_event(1))
    with numpyro.plate(f"{group}_type_vector", len(expected)):
        prior = Normal(expected + pooled, effect_spread(scales, group, sizes))
        return numpyro.sample(f"{group}_effects", prior.to_event(1)), pooled
