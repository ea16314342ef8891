"""The structured guide: scales, coefficients, embeddings, smooth weights, then rough terms."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro.distributions import Delta, Normal

from urban_bayes.inference.messages import Evidence, Message, draw, draw_terms
from urban_bayes.inference.patchy import Patches, draw_weights
from urban_bayes.model import derived
from urban_bayes.model.fields import to_areas, to_weights
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.likelihoods import CellScores, cell_scores
from urban_bayes.model.reciprocals import inverse
from urban_bayes.model.terms import Sizes, effect_spread, pooled_effect_sd, rated_terms, scale_medians, sizes_of
from urban_bayes.model.urban import INTERCEPT_PRIOR
from urban_bayes.settings import ModelSettings

Messages = dict[str, Any]
Values = dict[str, Array]


class _Logits(NamedTuple):
    """A group of types' area logits, up to their smooth habit."""

    effects: Array  # (type, 1 + feature), with the intercept
    weights: Array  # what is explained so far, in the eigenbasis
    habit: derived.Field
    rough_variance: Array


def guide(messages: Messages, patches: Patches | None, data: Inputs, settings: ModelSettings) -> None:
    """Draw every latent site of `urban`, each given those before it."""
    sizes = sizes_of(data, settings)
    scales = _scales(messages, sizes, settings)
    design = jnp.concatenate([jnp.ones((1, sizes.areas)), data.covariates, _embedding(scales, messages, data)])
    design_weights = to_weights(data.vectors, design)
    b = draw("b", _heard(messages["b"]), mean=INTERCEPT_PRIOR[0], sd=INTERCEPT_PRIOR[1])
    groups, inherited = [], jnp.zeros((sizes.types, len(design) - 1))
    if sizes.groups:
        spread = effect_spread(scales, "group", sizes)
        inherited = data.ancestry @ draw("group_effects", _heard(messages["group_effects"]), sd=spread, event=1)

    if patches is not None:
        terms = _terms(messages, scales, sizes, settings)
        scores = cell_scores(data.inspections, *derived.noise_sds(terms))
        expected = derived.through_rating(terms, data) + inherited[: sizes.rated]
        free = _effects("rated", expected, messages, scales, sizes, settings)
        effects = jnp.concatenate([b[: sizes.rated], derived.rated_effects(free, terms, data)], axis=1)
        rating = jnp.concatenate([terms["mu"], derived.rating_effects(terms)], axis=1) @ design
        so_far = jnp.concatenate([rating, _site_logit(scores, terms, data, settings)])
        rated_weights, logits = _rated_smooth(so_far, terms, effects, effects @ design_weights, messages, patches, data)
        groups.append(logits)
    if sizes.types > sizes.rated:
        free = _effects("unrated", inherited[sizes.rated :], messages, scales, sizes, settings)
        effects = jnp.concatenate([b[sizes.rated :], free], axis=1)
        mean, sd = jnp.log(scales["unrated_field"]), scales["unrated_log_scale_spread"]
        habit = derived.field(draw("sum_field", _heard(messages["sum_field"]), mean=mean, sd=sd, event=1), data)
        groups.append(_Logits(effects, effects @ design_weights, habit, habit.rough**2))

    logits = jax.tree.map(lambda *parts: jnp.concatenate(parts), *groups)
    sd, precision = logits.habit.smooth, _smooth_precision("w", logits.rough_variance, messages)
    w_weights = sd * draw("w_smooth", Evidence(messages["w_smooth"].target - logits.weights, sd, precision))
    if patches is not None:
        smooth = to_areas(data.vectors, jnp.concatenate([rated_weights, w_weights[: sizes.rated]]))
        _rated_rough(scores, terms, groups[0].effects @ design, so_far, smooth, messages, data)


def _heard(message: Message, so_far: Array | float = 0.0, loading: Array | float = 1.0) -> Evidence:
    return Evidence(message.target - so_far, loading, jnp.exp(message.log_precision))


def _smooth_precision(name: str, rough_variance: Array, messages: Messages, noise: Array | float = 1.0) -> Array:
    """A smooth weight is seen through the cells' sampling noise and their rough terms."""
    rows = slice(len(rough_variance))
    sampling = noise * jnp.exp(messages[f"{name}_noise"][rows])
    return jnp.exp(messages[f"{name}_smooth"].log_precision[rows]) * inverse(sampling + rough_variance)


def _scales(messages: Messages, sizes: Sizes, settings: ModelSettings) -> Values:
    message = messages["log_scales"]
    logs = numpyro.sample("log_scales", Normal(message.target, jnp.exp(-message.log_precision / 2)).to_event(1))
    return derived.unpack(jnp.exp(logs), scale_medians(sizes, settings.priors))


def _terms(messages: Messages, scales: Values, sizes: Sizes, settings: ModelSettings) -> Values:
    """Draw the pooled terms and each rated type's, with a full covariance."""
    prior, layout = derived.packed(rated_terms(scales, sizes, settings.priors))
    standard = Normal().expand((sizes.rated + 1, len(prior.mean))).to_event(2)
    noise = numpyro.sample("term_noise", standard, infer={"is_auxiliary": True})
    return derived.unpack(draw_terms(prior, messages["terms"], noise), layout)


def _embedding(scales: Values, messages: Messages, data: Inputs) -> Array:
    field = derived.embedding_field(scales, data)
    precision = _smooth_precision("embedding", field.rough**2, messages)
    weights = draw("embedding_smooth", Evidence(messages["embedding_smooth"].target, field.smooth, precision))
    smooth = to_areas(data.vectors, field.smooth * weights)
    return smooth + field.rough * draw("embedding_rough", _heard(messages["embedding_rough"], smooth, field.rough))


def _effects(
    group: str, expected: Array, messages: Messages, scales: Values, sizes: Sizes, settings: ModelSettings
) -> Array:
    message, spread = messages[f"{group}_effects"], effect_spread(scales, group, sizes)
    trust = inverse(message.noise + spread**2)
    average = jnp.sum(trust * (message.target - expected), axis=0) * inverse(trust.sum(axis=0))
    prior_sd = pooled_effect_sd(scales, sizes, settings.priors)
    pooled = draw(f"{group}_pooled_effect", Evidence(average, 1.0, trust.sum(axis=0)), sd=prior_sd, event=1)
    return draw(f"{group}_effects", _heard(message), mean=expected + pooled, sd=spread, event=1)


def _site_logit(scores: CellScores, terms: Values, data: Inputs, settings: ModelSettings) -> Array:
    """Return the logit of each cell's average site, without its habit."""
    centre, ratio = derived.site_levels(scores, terms, data)
    reliability = inverse(1 + (settings.site_covariate == "level") * ratio / data.inspections.visits)
    sites = data.inspections.sites
    deviation = jnp.sum(reliability[:, :, None] * (data.inspections.totals - sites * centre[:, None]), axis=1)
    mean_level = centre + deviation * inverse(jnp.maximum(sites.sum(axis=1), 1))
    return terms["c"] + terms["alpha"] * mean_level + terms["theta"] @ data.covariates


def _rated_smooth(
    so_far: Array, terms: Values, effects: Array, explained: Array, messages: Messages, patches: Patches, data: Inputs
) -> tuple[Array, _Logits]:
    """Draw the smooth weights of the ratings' own fields, and then of the habits at sites, as one stack.

    The areas' reports see the first too, through their own habit.
    """
    rated, slope = len(effects), derived.area_slope(terms, data)
    fields = derived.field(jnp.concatenate([terms["own_field"], terms["u_field"]]), data)
    habit = derived.field(terms["w_field"], data)
    rough_variance = habit.rough**2 + (slope * fields.rough[:rated]) ** 2
    by_reports = inverse(inverse(_smooth_precision("w", rough_variance, messages)) + habit.smooth**2)
    reports = Evidence(messages["w_smooth"].target[:rated] - explained, slope * fields.smooth[:rated], by_reports)
    reports = Evidence(*(jnp.pad(each, ((0, rated), (0, 0))) for each in reports))
    noise = jnp.exp(2 * jnp.pad(terms["log_noise"], ((0, rated), (0, 0))))
    precision = _smooth_precision("rated", fields.rough**2, messages, noise)
    target = messages["rated_smooth"].target
    standard, log_jacobian = draw_weights(so_far, fields.smooth, target, precision, reports, patches, data.vectors)
    for name, rows in (("own_smooth", slice(rated)), ("u_smooth", slice(rated, None))):
        numpyro.sample(name, Delta(standard[rows], log_jacobian[rows, None] / standard.shape[1]))
    weights = fields.smooth * standard
    return weights, _Logits(effects, explained + slope * weights[:rated], habit, rough_variance)


def _rated_rough(
    scores: CellScores, terms: Values, logit: Array, so_far: Array, smooth: Array, messages: Messages, data: Inputs
) -> None:
    """Draw the rough terms. The scores are Gaussian, so they are their own exact message."""
    (rating, site_logit), (own, u, w) = jnp.split(so_far, 2), jnp.split(smooth, 3)
    own_sd, u_sd, w_sd = (jnp.exp(terms[f"{name}_field"][:, 1:2]) for name in ("own", "u", "w"))
    slope, reported = derived.area_slope(terms, data), messages["own_rough"]
    by_reports = Evidence(reported.target - logit - slope * own - w, slope * own_sd, inverse(reported.noise + w_sd**2))
    draw("own_rough", Evidence(scores.mean - rating - own, own_sd, scores.precision), by_reports)
    draw("u_rough", _heard(messages["u_rough"], site_logit + u, u_sd))
