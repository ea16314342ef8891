"""Each type's own habit of reporting: whatever moves an area's reports besides its condition and its features."""

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.basis import to_weights
from urban_bayes.model.component import Component, Term, TermStart, field_term
from urban_bayes.model.fields import field_sds, standard_normal
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Evidence, Start, seen_at, start_at, start_smooth
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State


@pytree
class Habits(Component):
    """A smooth field for each type. The rough part is integrated out of the reports' likelihood.

    For an unrated type the data fix only the sum of the habit and the rating's own field, so this is that sum.
    """

    def scales(self, layout: Layout) -> dict[str, AnyArray]:
        priors = layout.settings.priors
        return {"unrated_field": [priors.habit_scale, priors.habit_scale, priors.reach], "unrated_field_spread": 0.35}

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        return {"habit_field": field_term(layout.settings.priors.habit_scale, layout, scales)}

    def sample(self, state: State) -> None:
        sizes = state.sizes
        logs = state.terms["habit_field"] if sizes.rated else jnp.zeros((0, 3))
        if sizes.types > sizes.rated:
            prior = Normal(jnp.log(state.scales["unrated_field"]), state.scales["unrated_field_spread"])
            logs = state.by_type(
                logs, numpyro.sample("sum_field", prior.expand((sizes.types - sizes.rated, 3)).to_event(2))
            )
        state.habit_field = field_sds(logs, state.basis)
        state.habit_weights = state.habit_field.smooth * standard_normal("habit_smooth", state.habit_field.smooth.shape)

    def _explained(self, state: State, rows: AnyArray = slice(None)) -> Array:
        """Return the weights of some types' logits so far."""
        own = state.rating - state.explained_rating if state.sizes.rated else state.rating
        weights = jnp.hstack([state.report_effects, state.own_slopes()])[rows] @ to_weights(
            state.basis, jnp.vstack([state.features, own])
        )
        if jnp.ndim(state.report_offset):
            weights += to_weights(
                state.basis, jnp.broadcast_to(state.report_offset, (state.sizes.types, state.sizes.areas))[rows]
            )
        return weights

    def guide(self, state: State, guide: Guide) -> None:
        def smooth(*_: Array) -> Evidence:
            message, variance = guide.messages["habit_smooth"], state.habit_field.rough**2
            if state.sizes.rated:
                variance += state.own_slopes() ** 2 @ state.rating_field.rough**2
            return seen_at(message.target, message.precision(variance)).about(
                self._explained(state), state.habit_field.smooth
            )

        guide.claims["habit_smooth"] = smooth

    def smooth_evidence(self, state: State, guide: Guide) -> Evidence:
        at, field = state.layout.rated_at, field_sds(state.terms["habit_field"], state.basis)
        message = type(guide.messages["habit_smooth"])(*(each[at] for each in guide.messages["habit_smooth"]))
        precision = message.precision(field.rough**2 + (state.area_slope * state.rating_field.rough) ** 2)
        return (
            seen_at(message.target, precision)
            .through(field.smooth**2)
            .about(self._explained(state, at), state.area_slope)
        )

    def start(self, fit: RoughFit) -> dict[str, Start]:
        reports, at = fit.reports, fit.layout.unrated_at
        starts = {
            "habit_smooth": start_smooth(reports.smooth_target, reports.weight, np.exp(2 * reports.log_field[:, 1:2]))
        }
        if len(at):
            starts["sum_field"] = start_at(reports.log_field[at], reports.log_field_precision[at], least=0.3)
        return starts

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        return {("habit_field",): TermStart(fit.rated_reports.log_field, fit.rated_reports.log_field_precision, 0.3)}
