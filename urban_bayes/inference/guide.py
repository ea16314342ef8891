"""The structured guide: scales, embeddings, coefficients, smooth weights, then rough terms."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.inference.messages import Evidence, Message, draw, draw_terms
from urban_bayes.model import derived
from urban_bayes.model.fields import to_areas, to_weights
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.likelihoods import CellScores, cell_scores
from urban_bayes.model.settings import ModelSettings
from urban_bayes.model.terms import (
    Sizes,
    effect_spread,
    pooled_effect_sd,
    rated_terms,
    scale_medians,
    sizes_of,
)
from urban_bayes.model.urban import INTERCEPT_PRIOR

Messages = dict[str, Any]
Values = dict[str, Array]


class _Logits(NamedTuple):
    """A group of types' area logits, up to their smooth habit."""

    effects: Array  # (type, 1 + feature), with the intercept
    weights: Array  # what is explained so far, in the eigenbasis
    habit: derived.Field
    rough_variance: Array


def guide(messages: Messages, data: Inputs, settings: ModelSettings) -> None:
    """Draw every latent site of `urban`, each given those before it."""
    sizes = sizes_of(data, settings)
    scales = guide_scales(messages, sizes, settings)
    terms = guide_terms(messages, scales, sizes, settings)[1] if sizes.rated else {}
    nothing = jnp.zeros((sizes.dimensions, sizes.areas))
    embedding = _field("embedding", nothing, derived.embedding_field(scales, data), messages, data)
    design = jnp.concatenate([jnp.ones((1, sizes.areas)), data.covariates, embedding])
    design_weights = to_weights(data.vectors, design)
    b = draw("b", _heard(messages["b"]), mean=INTERCEPT_PRIOR[0], sd=INTERCEPT_PRIOR[1])
    groups = []

    if sizes.rated:
        scores = cell_scores(data.inspections, *derived.noise_sds(terms))
        _site_habit(scores, terms, messages, data, settings)
        free = _effects("rated", derived.through_rating(terms, data), messages, scales, sizes, settings)
        effects = jnp.concatenate([b[: sizes.rated], derived.rated_effects(free, terms, data)], axis=1)
        own_weights, logits = _own_smooth(terms, effects, design_weights, messages, data)
        groups.append(logits)
    if unrated := sizes.types - sizes.rated:
        free = _effects("unrated", jnp.zeros((unrated, len(design) - 1)), messages, scales, sizes, settings)
        effects = jnp.concatenate([b[sizes.rated :], free], axis=1)
        mean, sd = jnp.log(scales["unrated_field"]), scales["unrated_log_scale_spread"]
        habit = derived.field(
            draw("sum_field", _heard(messages["sum_field"]), mean=mean, sd=sd, event=1), data
        )
        groups.append(_Logits(effects, effects @ design_weights, habit, habit.rough**2))

    logits = jax.tree.map(lambda *parts: jnp.concatenate(parts), *groups)
    message, sd = messages["w_smooth"], logits.habit.smooth
    precision = _smooth_precision(message, messages["w_noise"], logits.rough_variance)
    w_weights = sd * draw("w_smooth", Evidence(message.target - logits.weights, sd, precision))
    if sizes.rated:
        _own_rough(scores, terms, groups[0], design, own_weights, w_weights[: sizes.rated], messages, data)


def guide_scales(messages: Messages, sizes: Sizes, settings: ModelSettings) -> Values:
    """Draw the scales that all types share."""
    message = messages["log_scales"]
    logs = numpyro.sample("log_scales", Normal(message.target, jnp.sqrt(message.noise)).to_event(1))
    return derived.unpack(jnp.exp(logs), scale_medians(sizes, settings.priors))


def guide_terms(
    messages: Messages, scales: Values, sizes: Sizes, settings: ModelSettings
) -> tuple[Values, Values]:
    """Draw the pooled terms and each rated type's, with a full covariance."""
    prior, layout = derived.packed(rated_terms(scales, sizes, settings.priors))
    standard = Normal().expand((sizes.rated + 1, len(prior.mean))).to_event(2)
    noise = numpyro.sample("term_noise", standard, infer={"is_auxiliary": True})
    pooled, terms = draw_terms(prior, messages["terms"], noise)
    return derived.unpack(pooled, layout), derived.unpack(terms, layout)


def _heard(message: Message) -> Evidence:
    return Evidence(message.target, 1.0, jnp.exp(message.log_precision))


def _smooth_precision(message: Message, sampling_noise: Array, rough_variance: Array) -> Array:
    """A smooth weight is seen through the cells' sampling noise and their rough terms."""
    return jnp.exp(message.log_precision) / (jnp.exp(sampling_noise) + rough_variance)


def _field(name: str, so_far: Array, field: derived.Field, messages: Messages, data: Inputs) -> Array:
    """Draw a field that one likelihood sees, on top of `so_far`."""
    message = messages[f"{name}_smooth"]
    precision = _smooth_precision(message, messages[f"{name}_noise"], field.rough**2)
    residual = message.target - to_weights(data.vectors, so_far)
    smooth = to_areas(
        data.vectors, field.smooth * draw(f"{name}_smooth", Evidence(residual, field.smooth, precision))
    )
    message = messages[f"{name}_rough"]
    evidence = Evidence(message.target - so_far - smooth, field.rough, jnp.exp(message.log_precision))
    return smooth + field.rough * draw(f"{name}_rough", evidence)


def _effects(
    group: str, expected: Array, messages: Messages, scales: Values, sizes: Sizes, settings: ModelSettings
) -> Array:
    message, spread = messages[f"{group}_effects"], effect_spread(scales, group, sizes)
    trust = 1 / (message.noise + spread**2)
    average = jnp.sum(trust * (message.target - expected), axis=0) / trust.sum(axis=0)
    prior_sd = pooled_effect_sd(scales, sizes, settings.priors)
    pooled = draw(f"{group}_pooled_effect", Evidence(average, 1.0, trust.sum(axis=0)), sd=prior_sd, event=1)
    return draw(f"{group}_effects", _heard(message), mean=expected + pooled, sd=spread, event=1)


def _site_habit(
    scores: CellScores, terms: Values, messages: Messages, data: Inputs, settings: ModelSettings
) -> None:
    centre, ratio = derived.site_levels(scores, terms, data)
    reliability = 1 / (1 + (settings.site_covariate == "level") * ratio / data.inspections.visits)
    sites = data.inspections.sites
    deviation = jnp.sum(reliability[:, :, None] * (data.inspections.totals - sites * centre[:, None]), axis=1)
    mean_level = centre + deviation / jnp.maximum(sites.sum(axis=1), 1)
    so_far = terms["c"] + terms["alpha"] * mean_level + terms["theta"] @ data.covariates
    _field("u", so_far, derived.field(terms["u_field"], data), messages, data)


def _rating_effects(terms: Values) -> Array:
    return jnp.concatenate([terms["mu"], derived.rating_effects(terms)], axis=1)


def _own_smooth(
    terms: Values, effects: Array, design_weights: Array, messages: Messages, data: Inputs
) -> tuple[Array, _Logits]:
    """Draw the ratings' own smooth weights, which the scores see, and the reports through their habit."""
    rated = len(effects)
    own, habit = derived.field(terms["own_field"], data), derived.field(terms["w_field"], data)
    slope = derived.area_slope(terms, data)
    explained, rough_variance = effects @ design_weights, habit.rough**2 + (slope * own.rough) ** 2
    scored, reported = messages["own_smooth"], Message(*(each[:rated] for each in messages["w_smooth"]))
    by_scores = _smooth_precision(scored, messages["own_noise"], own.rough**2)
    by_reports = _smooth_precision(reported, messages["w_noise"][:rated], rough_variance)
    weights = own.smooth * draw(
        "own_smooth",
        Evidence(scored.target - _rating_effects(terms) @ design_weights, own.smooth, by_scores),
        Evidence(reported.target - explained, slope * own.smooth, 1 / (1 / by_reports + habit.smooth**2)),
    )
    return weights, _Logits(effects, explained + slope * weights, habit, rough_variance)


def _own_rough(
    scores: CellScores,
    terms: Values,
    logits: _Logits,
    design: Array,
    own_weights: Array,
    w_weights: Array,
    messages: Messages,
    data: Inputs,
) -> None:
    """Draw the ratings' own rough terms. The scores are Gaussian, so they are their own exact message."""
    rough, slope = derived.field(terms["own_field"], data).rough, derived.area_slope(terms, data)
    own, habit = jnp.split(to_areas(data.vectors, jnp.concatenate([own_weights, w_weights])), 2)
    reported = messages["own_rough"]
    draw(
        "own_rough",
        Evidence(scores.mean - _rating_effects(terms) @ design - own, rough, scores.precision),
        Evidence(
            reported.target - logits.effects @ design - slope * own - habit,
            slope * rough,
            1 / (reported.noise + logits.habit.rough**2),
        ),
    )
