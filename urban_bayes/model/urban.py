"""The generative model, composed of its components. ``docs/model.md`` gives the equations and the priors."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro

from urban_bayes.city.counts import Counts
from urban_bayes.model.arrays import pytree
from urban_bayes.model.basis import Basis
from urban_bayes.model.component import Component
from urban_bayes.model.extension import Extension
from urban_bayes.model.fields import standard_normal
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.latent.census import Census, is_census
from urban_bayes.model.latent.covariates import Covariates
from urban_bayes.model.latent.drift import RatingDrift, VisitTiming
from urban_bayes.model.latent.embeddings import Embeddings
from urban_bayes.model.latent.habits import Habits
from urban_bayes.model.latent.pooling import Pooling
from urban_bayes.model.latent.ratings import ExplainedRatings, RoughRatings, SmoothRatings
from urban_bayes.model.latent.reporting import Coefficients, ReportEffects
from urban_bayes.model.latent.scales import Scales
from urban_bayes.model.latent.unrated import UnratedRatings
from urban_bayes.model.observe.area_reports import AreaReports
from urban_bayes.model.observe.report_dates import ReportDates
from urban_bayes.model.observe.scores import Scores
from urban_bayes.model.observe.selection import Selection, choosing
from urban_bayes.model.observe.site_reports import SiteReports
from urban_bayes.model.observe.visit_effects import VisitEffects
from urban_bayes.model.state import Layout, State, layout_of
from urban_bayes.settings import ModelSettings


def compose(
    counts: Counts,
    basis: Basis,
    settings: ModelSettings,
    extend: Sequence[Any] = (),
    *,
    collapsed: bool = True,
    observed: bool = True,
    penalty: np.ndarray | None = None,
    embedding: np.ndarray | None = None,
) -> tuple["Model", RoughFit]:
    """Choose the components that a city's data call for, in the order in which they are drawn.

    The embeddings start from an earlier fit's `embedding` if it has their shape.
    """
    layout = layout_of(counts, basis, settings)
    fit, sizes = RoughFit(counts, layout), layout.sizes
    if embedding is not None and embedding.shape == (sizes.dimensions, sizes.areas):
        fit.embedding = embedding.astype(float)
    rated, reported = sizes.rated > 0, bool(counts.reported.any())
    scores = Scores.of(fit, collapsed, observed) if rated else None
    selected = rated and settings.selection and choosing(fit).any()
    history = counts.history
    dates = ReportDates.of(fit, history, collapsed, observed) if history and reported else None
    parts = [
        Scales(),
        Covariates.of(counts),  # X, with its margins of error
        sizes.dimensions and Embeddings.of(fit),  # e: noise propagated over the graph
        len(counts.design.effects) and VisitEffects.of(fit),  # the inspector, and why a visit was made
        rated and Pooling(),  # each rated type's terms ~ Normal(pooled, spread)
        rated and reported and Coefficients(),  # alpha and theta
        rated and ExplainedRatings(penalty),  # rating = mu + X beta + e t ...
        dates,  # when reports came ~ Multinomial(season + each area's drift)
        rated and history and RatingDrift.of(fit, history, dates.moves if dates else None, collapsed),  # rating + drift
        scores,  # score ~ family(level + the visit's effects), level ~ Normal(rating, between)
        reported and ReportEffects(counts.ancestry),  # area logit = b + slope rating + X theta + exposure + e ...
        *map(Extension, extend),
        rated and SmoothRatings.of(fit),  # ... + the rating's own smooth field
        reported and Habits(),  # ... + the type's own habit
        reported and AreaReports.of(counts, observed),  # periods with a report ~ BetaBinomial(area logit)
        selected and Selection.of(fit, observed),  # inspected ~ Bernoulli(rating, reports, features, a field)
        rated and RoughRatings(),  # ... + the rating's rough part
        rated and history and collapsed and VisitTiming(),  # the drift at the times of the visits
        scores and layout.sited.any() and SiteReports.of(fit, scores.summaries, collapsed, observed),  # c + alpha level
        rated and is_census(fit).any() and Census(is_census(fit)[:, None]),  # the mean of the sites, if all are seen
        0 < sizes.rated < sizes.types and UnratedRatings(),  # rating, given its sum with the habit
    ]
    fit.components = tuple(each for each in parts if isinstance(each, Component))
    return Model(layout, fit.components), fit


@pytree
class Model:
    """A city's components. Calling it runs the NumPyro model."""

    layout: Layout
    components: tuple[Component, ...]

    def __call__(self) -> State:
        """Sample everything, and record every type's `rating`."""
        state = self.run(predict=True)
        rating, variance = state.z_ratings()
        if state.sizes.rated < state.sizes.types:
            rating += jnp.sqrt(variance) * standard_normal("unrated_rough", rating.shape)
        numpyro.deterministic("rating", rating)
        return state

    def run(self, predict: bool, before: Callable[[Component, State], None] = lambda *_: None) -> State:
        """Sample the latent sites, score the data, and perhaps sample what no data depend on."""
        state = State(self.layout, self.components)
        for component in self.components:
            before(component, state)
            component.sample(state)
        for component in sorted(self.components, key=lambda each: isinstance(each, ReportDates | Extension)):
            component.observe(state)
        for component in self.components if predict else ():
            component.predict(state)
        return state

    def find(self, kind: type[Any]) -> Any:
        """Return its component of a class, or None."""
        return next((each for each in self.components if isinstance(each, kind)), None)
