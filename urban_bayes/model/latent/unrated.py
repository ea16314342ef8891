"""The ratings of types that nobody inspects, from their reports and the rated types' coefficients."""

import jax.numpy as jnp
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.model.arrays import pytree
from urban_bayes.model.basis import to_areas
from urban_bayes.model.component import Component
from urban_bayes.model.distributions import beta_logit, concentrations
from urban_bayes.model.fields import centred, field_sds, standard_normal
from urban_bayes.model.state import State, area_slope


@pytree
class UnratedRatings(Component):
    """Each part of such a type's logit is slope x rating + habit, and the data fix only that sum.

    So the sum is fitted, and the rating's part is drawn here from its Gaussian conditional under the sum's own
    prior. The slope, and how a field's variance divides between condition and habit, are those of a new type
    from the rated types' population. A guide across that ridge would be falsely sure.
    """

    def predict(self, state: State) -> None:
        at, priors, count = state.layout.unrated_at, state.term_priors, state.sizes.covariates

        def new_type(name: str) -> Array:
            prior = Normal(state.pooled[name], priors[name].spread).expand((len(at), len(state.pooled[name])))
            return numpyro.sample(f"unrated_{name}", prior.to_event(2))

        terms = {name: new_type(name) for name in ("alpha", "slope_gap", "report_share", "own_field", "habit_field")}
        slope = area_slope(terms, jnp.max(state.layout.sited))
        own, habit = (field_sds(terms[name], state.basis) for name in ("own_field", "habit_field"))

        # The features' effects: their distance from the prior mean, which holds the pooled and the groups' habits.
        expected = jnp.concatenate([state.pooled["beta"], state.pooled["type_embedding"]])
        spread = jnp.concatenate(
            [jnp.broadcast_to(priors[name].spread, priors[name].size) for name in ("beta", "type_embedding")]
        )
        whole, mean, sd = (
            jnp.delete(each[at], jnp.array([0, count + 1]), axis=1, assume_unique_indices=True)
            for each in (state.report_effects, *state.report_effect_prior)
        )
        gap = whole - mean - (slope - state.pooled_slope) * expected
        gain = slope * spread**2 / jnp.maximum(sd**2, 1.1 * (slope * spread) ** 2)
        effects = expected + gain * gap
        if effects.size:
            effects += spread * jnp.sqrt(1 - gain * slope) * standard_normal("unrated_effects", effects.shape)

        def split(total: Array, total_sd: Array, own_sd: Array, habit_sd: Array) -> tuple[Array, Array, Array]:
            """Return the mean and SD of the rating's part of a field, and its slope on the whole."""
            over = 1 / ((slope * own_sd) ** 2 + habit_sd**2)
            gain = slope * own_sd**2 * over
            return gain * total, total_sd * own_sd * habit_sd * over, gain

        mean, sd, _ = split(state.habit_weights[at], state.habit_field.smooth[at], own.smooth, habit.smooth)
        smooth = to_areas(state.basis, mean + sd * standard_normal("unrated_smooth", mean.shape))
        smooth += effects @ jnp.vstack([state.covariates, state.embedding])

        # The rough habit was integrated out of the reports' likelihood, and is Beta given them.
        rough, hits = state.habit_field.rough[at], state.slot_hits[at]
        yes, no = concentrations(state.area_logit[at], rough)
        logit, variance = beta_logit(yes + hits, no + state.slot_trials[at] - hits)
        mean, sd, gain = split(logit - beta_logit(yes, no)[0], rough, own.rough, habit.rough)
        # Centred apart: as one sum, XLA works in place and leaves the logarithms above unvectorised.
        state.unrated_rating, state.unrated_variance = centred(smooth) + centred(mean), sd**2 + gain**2 * variance
        state.unrated_effects = effects[:, :count]
