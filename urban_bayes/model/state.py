"""What the components of one draw hand on to each other."""

from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.city.counts import Counts
from urban_bayes.model.arrays import AnyArray, pytree, static
from urban_bayes.model.basis import Basis, to_areas
from urban_bayes.model.distributions import beta_logit, concentrations
from urban_bayes.model.families.base import Moments
from urban_bayes.model.fields import Field, centred
from urban_bayes.settings import ModelSettings

Values = dict[str, Array]


class Sizes(NamedTuple):
    """The length of each axis."""

    areas: int
    types: int
    rated: int
    covariates: int
    dimensions: int


@pytree
class Layout:
    """What every component may know of the city.

    Attributes
    ----------
    rated_at : (rated type,)
        Each rated type's position among all the types.
    unrated_at : (unrated type,)
    order : (type,)
        Each type's position when the rated ones come first.
    sited : (rated type, 1)
        1 where reports at inspected sites teach the coefficients, and 0 where only whole areas do.
    exposure : (1, area)
    """

    sizes: Sizes = static()
    settings: ModelSettings = static()
    basis: Basis
    rated_at: AnyArray
    unrated_at: AnyArray
    order: AnyArray
    sited: AnyArray
    exposure: AnyArray


def layout_of(counts: Counts, basis: Basis, settings: ModelSettings) -> Layout:
    """Read the layout off a city's counts."""
    (types, areas), rated = counts.hits.shape, counts.rated
    dimensions = 0 if types == 1 else min(settings.embedding_size, types // 2)
    sizes = Sizes(areas, types, int(rated.sum()), counts.covariates.shape[1], dimensions)
    order = np.argsort(np.argsort(~rated, kind="stable"))
    sited = 1.0 * counts.sited()[rated, None]
    return Layout(
        sizes, settings, basis, np.flatnonzero(rated), np.flatnonzero(~rated), order, sited, counts.exposure[None]
    )


def area_slope(terms: Values, sited: AnyArray) -> Array:
    """Return the slope of an area's logit on its rating. Without sites, that is what alpha means.

    It is a site's slope, give or take a gap. But real reports can vary many times more between areas than ratings
    do, and a slope of that size would then all but rule out that the two go together. So past a ratio of about 2
    between their SDs, the slope grows with it, and `report_share` is about the correlation that this gives.
    """
    own, habit = (
        jnp.exp(2 * terms[name][..., :2]).sum(axis=-1, keepdims=True) for name in ("own_field", "habit_field")
    )
    ratio = habit / own
    return (
        terms["alpha"] + sited * terms["slope_gap"] + terms["report_share"] * jnp.sqrt(ratio) / (1 + (4 / ratio) ** 2)
    )


class State:
    """One draw of the model, filled in by each component in turn. Types and areas are in the city's order.

    Attributes
    ----------
    covariates : (covariate, area)
        As z-scores.
    rating : (rated type, area)
        Its mean over the window, on the latent scale, which for normal scores is that of their z-scores. A component
        may add to it.
    report_offset : broadcasts to (type, area)
        Added to the logit of a report in an area. A component may add to it.
    area_logit : (type, area)
        That logit, without each area's rough habit. It is known once the reports have been observed.
    scales, pooled, terms
        The learned scales, the pooled terms, and each rated type's terms as (rated type, size), by name.
    sizes
        The number of `areas`, `types`, `rated` types, `covariates` and embedding `dimensions`.
    """

    covariates: Array
    rating: Array
    area_logit: Array
    scales: Values
    pooled: Values
    terms: Values
    term_priors: dict[str, Any]
    embedding_field: Field
    # (dimension, area), and (dimension, covariate + 1): how much each mimics each covariate, and the exposure.
    embedding: Array
    overlap: Array
    overlap_sd: Array  # (dimension, axis)
    overlap_axes: Array  # (axis, covariate + 1): the shared habit's, for an SD of 1
    # The rating's part that the covariates and embeddings explain, and that with its own smooth field too.
    explained_rating: Array
    smooth_rating: Array
    rating_field: Field
    # An area's logit is `report_effects` (type, feature) times the `features`, and more: see `logit_of`.
    report_effects: Array
    report_effect_prior: tuple[Array, Array]
    shared_habit: Array  # (dimension,): the embeddings' part in the habit that all types share
    mimicked: Array  # (type, covariate + 1): the part of each effect that is really a habit's overlap
    habit_field: Field
    habit_weights: Array  # (type, weight)
    site_habit: Array  # (rated type, area)
    # Each rated type's family with its parameters, and its SDs between sites and between visits, (rated type, 1).
    families: list[Any]
    between: Array
    within: Array
    # The observed data or, where the model generates data, the drawn ones. A fit has no use for the scores.
    scores: Array | None
    summaries: Any
    slot_hits: Array
    slot_trials: Array
    selection_field: Array
    visit_fading: Array  # (effect,): the share of its area's rating that such a visit does not show
    visit_reference: Array  # (rated type,): the effects of the visit that a rating speaks of
    # (unrated type, area): the ratings' mean given all but their rough parts, and those parts' variance.
    unrated_rating: Array
    unrated_variance: Array
    unrated_effects: Array
    # Where a model is not collapsed, (period, type, 1) and (epoch, type + 1, area): how the logit of a report moves.
    season: Array
    report_drift: Array

    def __init__(self, layout: Layout, components: tuple[Any, ...]) -> None:
        self.components = components
        self.layout, self.basis, self.sizes, self.priors = layout, layout.basis, layout.sizes, layout.settings.priors
        self.report_offset: AnyArray = 0.0
        self.rating = jnp.zeros((self.sizes.rated, self.sizes.areas))
        self.embedding, self.overlap = jnp.zeros((0, self.sizes.areas)), jnp.zeros((0, self.sizes.covariates + 1))
        self.shared_habit, self.visit_effects, self.scores = jnp.zeros(0), jnp.zeros(0), None
        self.overlap_sd, self.overlap_axes = jnp.zeros((0, 0)), self.overlap
        # The mean of the visits' own effects in each (rated type, area).
        self.visit_offset: AnyArray = 0.0
        self.site_mean_gap: AnyArray = 0.0
        self.speeds: Values = {}
        self.report_moves: AnyArray | None = None  # see `ReportDates.moves`
        self.visit_drift: Array | None = None  # (epoch, rated type, area), where a model is not collapsed
        # For a fit, the drift at the times of each (rated type, area)'s visits is timing_mean + timing_error.
        self.timing_mean: AnyArray = 0.0
        self.timing_error: AnyArray = 0.0
        self.timing_variance: AnyArray = 0.0
        self.drift_log_ratio: AnyArray = 0.0  # what drift adds to the log likelihood of each one's scores
        # What the built-in components, and users' own, want kept of each draw.
        self.kept: Values = {}
        self.extras: Values = {}

    @property
    def features(self) -> Array:
        """(feature, area): a constant, the covariates, the exposure and the embeddings."""
        return jnp.concatenate([jnp.ones((1, self.sizes.areas)), self.covariates, self.layout.exposure, self.embedding])

    @property
    def habit_overlap(self) -> Array:
        """(covariate + 1,): how much the shared habit mimics each covariate, and the exposure."""
        return jnp.sqrt(self.shared_habit**2 @ self.overlap_sd**2 + 1e-12) @ self.overlap_axes

    @cached_property
    def area_slope(self) -> Array:
        """(rated type, 1): the slope of an area's logit on its rating."""
        return area_slope(self.terms, self.layout.sited)

    @cached_property
    def pooled_slope(self) -> Array:
        """The same for a type with the pooled terms."""
        return area_slope(self.pooled, jnp.max(self.layout.sited))

    @cached_property
    def score_moments(self) -> Moments:
        """The moments of a routine visit's z-score in each (rated type, area). Ask once the ratings are complete."""
        rows = zip(self.families, self.rating, self.between[:, 0], self.within[:, 0], strict=True)
        if all(family.linear for family in self.families):
            return self.families[0].moments(self.rating, self.between, self.within)
        return Moments(*map(jnp.stack, zip(*(family.moments(*rest) for family, *rest in rows), strict=True)))

    @cached_property
    def score_noise(self) -> tuple[Array, Array]:
        """The z-scores' variances between sites and between visits to one site, each (rated type, 1)."""
        if all(family.linear for family in self.families):
            return self.between**2, self.within**2
        _, between, within = self.score_moments
        return between.mean(axis=1, keepdims=True) + 1e-8, within.mean(axis=1, keepdims=True) + 1e-8

    @cached_property
    def unit(self) -> Array:
        """(rated type, 1): how many SDs of a score one unit of the latent scale is worth. For normal scores it is 1."""
        if all(family.linear for family in self.families):
            return jnp.ones_like(self.between)
        return jnp.sqrt(self.score_noise[0]) / self.between

    def by_type(self, rated: Array, unrated: Array) -> Array:
        """Join rows for the rated types and for the unrated. A single row stands for each unrated type."""
        unrated = jnp.broadcast_to(unrated, (self.sizes.types - self.sizes.rated, *rated.shape[1:]))
        return jnp.concatenate([rated, unrated])[self.layout.order]

    def own_slopes(self) -> Array:
        """(type, rated type): how each type's logit follows each rated type's own fields."""
        if not self.sizes.rated:
            return jnp.zeros((self.sizes.types, 0))
        return self.by_type(self.area_slope * jnp.eye(self.sizes.rated), jnp.zeros(()))

    def logit_of(self, rows: Any = slice(None)) -> Array:
        """Return some types' area logits from what has been drawn so far: effects x features + slope x own + habit."""
        own = self.rating - self.explained_rating if self.sizes.rated else self.rating
        effects = jnp.concatenate([self.report_effects, self.own_slopes()], axis=1)[rows]
        logit = effects @ jnp.concatenate([self.features, own]) + to_areas(self.basis, self.habit_weights[rows])
        return logit + jnp.broadcast_to(self.report_offset, (self.sizes.types, self.sizes.areas))[rows]

    @cached_property
    def reported_logit(self) -> tuple[Array, Array]:
        """The mean and variance of each cell's logit with its rough habit, given its reports."""
        yes, no = concentrations(self.area_logit, self.habit_field.rough)
        return beta_logit(yes + self.slot_hits, no + self.slot_trials - self.slot_hits)

    def z_ratings(self) -> tuple[Array, Array]:
        """Return every (type, area)'s rating in SDs of a score, as a mean and the variance of an undrawn rough part.

        With no inspections at all it is only minus the logit of a report, for the area's exposure.
        """
        if not self.sizes.rated:
            logit, variance = self.reported_logit
            return centred(
                self.report_effects[:, self.sizes.covariates + 1, None] * self.layout.exposure - logit
            ), variance
        rating = self.score_moments.mean + self.site_mean_gap
        if self.sizes.rated == self.sizes.types:
            return rating, jnp.zeros_like(rating)
        unit = self.unit.mean()
        return self.by_type(rating, unit * self.unrated_rating), self.by_type(
            jnp.zeros_like(rating), unit**2 * self.unrated_variance
        )
