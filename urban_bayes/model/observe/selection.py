"""Which areas get inspected."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro import handlers
from numpyro.distributions import Bernoulli
from scipy.special import expit

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.basis import to_areas, to_weights
from urban_bayes.model.component import Component, Term, TermStart
from urban_bayes.model.fields import centred, spectrum, standard_normal
from urban_bayes.model.guide import moments
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Evidence, Start, seen_at, start_nearly_fixed, start_smooth
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State

# A type needs this many areas with inspections, and as many without, to show how they were chosen.
FEWEST_AREAS = 10
# The weight on the reports that needs no repute to explain it, and the rating's weight for each unit beyond that.
ORDINARY, REPUTE = 1.5, 4.0


def choosing(fit: RoughFit) -> np.ndarray:
    """Mark the (rated type, area) cells in which having or lacking inspections says something."""
    surveyed, inspected = fit.counts.surveyed[fit.layout.rated_at], fit.scores.precision > 0
    fewest = np.minimum(np.sum(surveyed & inspected, axis=1), np.sum(surveyed & ~inspected, axis=1))
    return surveyed & (fewest >= FEWEST_AREAS)[:, None]


def _log_rates(hits: AnyArray, trials: AnyArray) -> AnyArray:
    """Return the log of each area's rate of reports, less its type's mean, or 0 where it has no feed."""
    arrays, seen = (np if isinstance(hits, np.ndarray) else jnp), trials > 0
    logs = seen * arrays.log((hits + 0.5) / (trials - hits + 0.5))
    return logs - seen * logs.sum(axis=1, keepdims=True) / arrays.maximum(seen.sum(axis=1, keepdims=True), 1)


def rating_weight(state: State) -> Array:
    """Return (rated type, 1): how the logit of being inspected follows the rating.

    The data show clearly whether visits follow the reports, and only faintly whether they follow the condition
    beyond that. So the prior ties the two. An area with twice as much in it has twice the reports and twice the odds
    of a visit, which gives the reports a weight of about 1. Well past that, inspectors are taken to go by an area's
    repute, which its condition is part of.
    """
    excess = jax.nn.softplus(8 * (state.terms["selection_effects"][:, -1:] - ORDINARY)) / 8
    return state.terms["selection_rating"] - REPUTE * excess


@pytree
class Selection(Component):
    """An area is inspected with a logit that follows its rating, its reports, its features and a smooth field.

    The field and the features stand for every other reason, such as a sweep of one district, so that those are not
    taken for a sign of the condition.

    Attributes
    ----------
    inspected : (rated type, area)
        Or None to draw it. The visits themselves stay where they are.
    counted
        The cells that count: see `choosing`.
    rates
        The observed `_log_rates`, which the guide reads before the reports are scored.
    """

    inspected: AnyArray | None
    counted: AnyArray
    rates: AnyArray

    @classmethod
    def of(cls, fit: RoughFit, observed: bool) -> "Selection":
        """Take the arrays from a city's counts."""
        at = fit.layout.rated_at
        rates = _log_rates(fit.counts.slot_hits[at], fit.trials[at])
        return cls(1.0 * (fit.scores.precision > 0) if observed else None, choosing(fit), rates)

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        count = layout.sizes.covariates
        # An intercept, the covariates, the exposure and the reports.
        sd = np.r_[1.5, np.full(count, 0.3), 0.7, 0.7]
        return {
            "selection_effects": Term(0.0, sd, sd, count + 3),
            "selection_rating": Term(0.0, 0.15, 0.15),
            "selection_field": Term(np.log([0.7, layout.settings.priors.reach]), 0.7, 0.5, 2),
        }

    def _sd(self, state: State) -> Array:
        scale, reach = jnp.split(jnp.exp(state.terms["selection_field"]), 2, axis=1)
        return scale * spectrum(state.basis, reach)

    def _logit(self, state: State, rates: Array) -> Array:
        """Return the logit without its smooth field."""
        effects, known = state.terms["selection_effects"], state.features[: state.sizes.covariates + 2]
        own = centred(state.rating - state.terms["beta"] @ state.covariates)
        return effects[:, :-1] @ known + effects[:, -1:] * rates + rating_weight(state) * own

    def sample(self, state: State) -> None:
        sd = self._sd(state)
        state.selection_field = to_areas(state.basis, sd * standard_normal("selection_smooth", sd.shape))

    def observe(self, state: State) -> None:
        at, rates = state.layout.rated_at, self.rates
        if hasattr(state, "slot_hits"):
            rates = _log_rates(jnp.asarray(state.slot_hits)[at], state.slot_trials[at])
        with (
            numpyro.plate("rated_type", len(at), dim=-2),
            numpyro.plate("area", state.sizes.areas, dim=-1),
            handlers.mask(mask=self.counted),
        ):
            numpyro.sample(
                "inspected", Bernoulli(logits=self._logit(state, rates) + state.selection_field), obs=self.inspected
            )

    def _on_weights(self, state: State, guide: Guide) -> Evidence:
        message = guide.messages["selection_smooth"]
        return seen_at(message.target, message.precision(0.0)).about(
            to_weights(state.basis, self._logit(state, self.rates))
        )

    def guide(self, state: State, guide: Guide) -> None:
        guide.claims["selection_smooth"] = self._on_weights(state, guide).about(loading=self._sd(state))

    def smooth_evidence(self, state: State, guide: Guide) -> Evidence:
        return self._on_weights(state, guide).through(self._sd(state) ** 2).about(loading=rating_weight(state))

    def rough_evidence(self, state: State, guide: Guide) -> Evidence:
        so_far = self._logit(state, self.rates) + state.selection_field
        return guide.messages["inspected"].evidence.about(so_far, rating_weight(state))

    def _rough_fit(self, fit: RoughFit) -> tuple[np.ndarray, np.ndarray, list[moments.Regression]]:
        """Return the Gaussian that each cell is like, its precision, and each type's regression."""
        inspected, found = fit.scores.precision > 0, []
        latent = np.zeros(inspected.shape)
        for _ in range(3):
            chance = expit(latent).clip(0.03, 0.97)
            precision = chance * (1 - chance)
            target = latent + (inspected - chance) / precision
            found = [
                moments.regress(
                    np.vstack([fit.known, rates]), row[None], (weight * counted)[None], fit.layout.basis, 0.7
                )
                for rates, row, weight, counted in zip(self.rates, target, precision, self.counted, strict=True)
            ]
            latent = np.vstack([each.fitted for each in found]).clip(-4, 4)
        return target, precision * self.counted, found

    def start(self, fit: RoughFit) -> dict[str, Start]:
        target, precision, found = self._rough_fit(fit)
        smooth_target = np.vstack([each.smooth_target for each in found])
        return {
            "selection_smooth": start_smooth(smooth_target, precision, np.zeros((len(found), 1))),
            "inspected": start_nearly_fixed(target, precision),
        }

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        found = moments.Regression(*map(np.concatenate, zip(*self._rough_fit(fit)[2], strict=True)))
        informed = self.counted.sum(axis=1, keepdims=True)
        return {
            ("selection_effects",): TermStart(found.effects, found.precision, 0.1),
            ("selection_rating",): TermStart(0.0, informed / 200, 0.5),
            ("selection_field",): TermStart(found.log_field[:, ::2], found.log_field_precision[:, ::2], 0.3),
        }
