"""Reports at inspected sites: the paper's case 1, which teaches the coefficients."""

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import handlers
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray, pytree, static
from urban_bayes.model.basis import to_areas
from urban_bayes.model.component import Component, Term, TermStart, field_term
from urban_bayes.model.distributions import SitePeriods
from urban_bayes.model.fields import field_sds, standard_normal
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Evidence, Start, start_at
from urban_bayes.model.guide.patchy import Coverage
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.latent.reporting import Coefficients
from urban_bayes.model.observe.site_rows import SiteRows, rough_site_fit
from urban_bayes.model.observe.summaries import Summaries
from urban_bayes.model.state import Layout, State


@pytree
class SiteReports(Component):
    """A period has a report with logit c + alpha x level + theta X + the shared habit + the type's own habit.

    The level is the site's expected one, given the scores and covariates alone. So these reports teach the
    coefficients and never the ratings, which the same reports already inform through their area.
    """

    by_level: bool = static()
    rows: SiteRows
    summaries: Summaries
    coverage: Coverage

    @classmethod
    def of(cls, fit: RoughFit, summaries: Summaries, collapsed: bool, observed: bool) -> "SiteReports":
        """Take the arrays from a city's counts."""
        rough = rough_site_fit(fit)
        coverage = Coverage.of(rough.target, rough.between_areas.weight, fit.layout.basis)
        return cls(
            fit.layout.settings.site_covariate == "level", SiteRows.of(fit, collapsed, observed), summaries, coverage
        )

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        return {"c": Term(-5.0, 2.0, 2.0), "site_field": field_term(layout.settings.priors.habit_scale, layout, scales)}

    def sample(self, state: State) -> None:
        field, shared = field_sds(state.terms["site_field"], state.basis), jnp.zeros(state.sizes.areas)
        if state.sizes.dimensions:
            mimicked = state.habit_overlap @ jnp.vstack([state.covariates, state.layout.exposure])
            shared = numpyro.sample("habit_at_sites", Normal(0.7, 0.4)) * (
                state.shared_habit @ state.embedding + mimicked
            )
        state.site_habit = jnp.broadcast_to(shared, state.rating.shape)
        state.site_habit += to_areas(state.basis, field.smooth * standard_normal("site_smooth", field.smooth.shape))
        state.site_habit += field.rough * standard_normal("site_rough", state.rating.shape)

    def _shrinkage(self, state: State, summaries: Summaries) -> tuple[Array, Array]:
        """Return the z-score (type, area) that sites' scores shrink towards, and their ratio of noise (type, 1)."""
        terms, (between, within) = state.terms, state.score_noise
        linear = np.array([[family.linear] for family in state.families])
        expected = linear * terms["mu"] + state.unit * (terms["beta"] @ state.covariates)
        variance = jnp.sum(
            jnp.hstack([terms["type_embedding"], jnp.exp(terms["own_field"][:, :2])]) ** 2, axis=1, keepdims=True
        )
        mean, precision = summaries.pooled(between, within)
        return mean + (expected - mean) / (1 + precision * variance * state.unit**2), self.by_level * within / between

    def _base(self, state: State) -> Array:
        return state.terms["c"] + state.terms["theta"] @ state.covariates + state.site_habit

    def observe(self, state: State) -> None:
        rows, (centre, ratio) = self.rows.given(state.scores), self._shrinkage(state, state.summaries)
        kind, centre = rows.cell // state.sizes.areas, centre.ravel()[rows.cell]
        level = centre + (rows.score - centre) * rows.visits / (rows.visits + ratio.ravel()[kind])
        logit = self._base(state).ravel()[rows.cell] + (state.terms["alpha"] / state.unit).ravel()[kind] * level
        with handlers.scale(scale=rows.weight[kind]), numpyro.plate_stack("site", logit.shape):
            numpyro.sample("site_reports", SitePeriods(logit, rows.trials), obs=rows.hits)

    def guide(self, state: State, guide: Guide) -> None:
        (visits, sites, totals, *_), (centre, ratio) = self.summaries, self._shrinkage(state, self.summaries)
        gaps = jnp.sum((visits / (visits + ratio))[..., None] * (totals - sites * centre[:, None]), axis=1)
        by_level = state.terms["alpha"] / state.unit * (centre + gaps / jnp.maximum(sites.sum(axis=1), 1))
        field, smooth = field_sds(state.terms["site_field"], state.basis), guide.messages["site_smooth"]
        precision = smooth.precision(field.rough**2)
        guide.claims["site_smooth"] = lambda *_: self.coverage.draw(
            guide, state.basis, self._base(state) + by_level, field.smooth, smooth.target, precision, Evidence()
        )
        rough = guide.messages["site_rough"].evidence
        guide.claims["site_rough"] = lambda *_: rough.about(self._base(state) + by_level, field.rough)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        rough = rough_site_fit(fit)
        starts = {
            "site_smooth": self.coverage.start(rough.between_areas),
            "site_rough": start_at(rough.target, rough.precision, most=3.0),
        }
        return starts | ({"habit_at_sites": start_at(np.array(0.7), 20.0)} if fit.sizes.dimensions else {})

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        rough, sited, (slope, slope_precision) = rough_site_fit(fit), fit.layout.sited > 0, fit.area_slope
        found, at = rough.between_areas, slice(1, None)
        from_areas = Coefficients().start_terms(fit)["theta",]
        return {
            ("c",): TermStart(found.effects[:, :1], found.precision[:, :1, :1]),
            ("alpha",): TermStart(
                np.where(sited, rough.alpha, slope), np.where(sited, rough.alpha_precision, slope_precision), 0.15
            ),
            ("theta",): TermStart(
                np.where(sited, found.effects[:, at], from_areas.estimate),
                np.where(sited[..., None], found.precision[:, at, at], from_areas.precision),
            ),
            ("site_field",): TermStart(found.log_field, found.log_field_precision, 0.3),
            ("slope_gap",): TermStart(sited * (slope - rough.alpha), sited * slope_precision + 0.05, 0.15),
        }
