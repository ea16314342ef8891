"""The rated types' ratings: r = mu + X beta + e t + a smooth field of its own + a rough part."""

from functools import reduce

import jax.numpy as jnp
import numpyro

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.basis import to_areas
from urban_bayes.model.component import Component, Term, TermStart, field_term
from urban_bayes.model.fields import field_sds, standard_normal
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Evidence, Start
from urban_bayes.model.guide.patchy import Coverage
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State


@pytree
class ExplainedRatings(Component):
    """The part that the covariates and the embeddings explain.

    `penalty` is the cost of one unit of each covariate's effect, which `run_svi` may set for fairness.
    """

    penalty: AnyArray | None = None

    def scales(self, layout: Layout) -> dict[str, float]:
        beta, loading = layout.settings.priors.beta_scale, layout.settings.priors.loading_scale
        return {"beta_size": beta, "beta_spread": beta, "loading_size": loading, "loading_spread": loading}

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        relevance = scales.get("relevance", 1.0)
        loading = Term(0.0, scales["loading_size"] * relevance, scales["loading_spread"] * relevance)
        return {
            "mu": Term(0.0, 0.5, 0.4),
            "beta": Term(0.0, scales["beta_size"], scales["beta_spread"], layout.sizes.covariates),
            "type_embedding": loading._replace(size=layout.sizes.dimensions),
        }

    def sample(self, state: State) -> None:
        terms = state.terms
        state.explained_rating = (
            terms["mu"] + terms["beta"] @ state.covariates + terms["type_embedding"] @ state.embedding
        )
        state.rating, state.rating_field = state.explained_rating, field_sds(terms["own_field"], state.basis)

    def observe(self, state: State) -> None:
        if self.penalty is not None:
            numpyro.factor("explanation_penalty", -jnp.sum(jnp.abs(state.terms["beta"]) * self.penalty))

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        return {("mu", "beta", "type_embedding"): TermStart(fit.ratings.effects, fit.ratings.precision)}


@pytree
class SmoothRatings(Component):
    """Each rated type's own smooth field."""

    coverage: Coverage

    @classmethod
    def of(cls, fit: RoughFit) -> "SmoothRatings":
        """Note where each type was inspected."""
        return cls(Coverage.of(fit.scores.mean, fit.ratings.weight, fit.layout.basis))

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        return {"own_field": field_term(layout.settings.priors.rating_scale, layout, scales)}

    def sample(self, state: State) -> None:
        sd = state.rating_field.smooth
        state.rating += to_areas(state.basis, sd * standard_normal("own_smooth", sd.shape))
        state.smooth_rating = state.rating

    def guide(self, state: State, guide: Guide) -> None:
        field, message = state.rating_field, guide.messages["own_smooth"]
        other = reduce(Evidence.plus, (each.smooth_evidence(state, guide) for each in state.components))
        guide.claims["own_smooth"] = self.coverage.draw(
            guide,
            state.basis,
            so_far=state.rating + state.visit_offset,
            sd=field.smooth,
            target=message.target,
            precision=message.precision(field.rough**2, state.between**2 + state.within**2),
            other=other.about(loading=field.smooth),
        )

    def start(self, fit: RoughFit) -> dict[str, Start]:
        return {"own_smooth": self.coverage.start(fit.ratings, fit.scores.variance[:, None])}

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        return {("own_field",): TermStart(fit.ratings.log_field, fit.ratings.log_field_precision, 0.3)}


@pytree
class RoughRatings(Component):
    """The part that is each area's alone. It is drawn last, so that it moves against every smooth field."""

    def sample(self, state: State) -> None:
        state.rating += state.rating_field.rough * standard_normal("own_rough", state.rating.shape)

    def guide(self, state: State, guide: Guide) -> None:
        evidence = reduce(Evidence.plus, (each.rough_evidence(state, guide) for each in state.components))
        guide.claims["own_rough"] = evidence.about(loading=state.rating_field.rough)
