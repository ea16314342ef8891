"""The log likelihood for leave-one-out cross-validation.

The unit is all of one type's scores in one area or, in a fit without inspections, its reports there. Each unit has
a rough term of its own, which would make the importance weights too uneven to use. So that term is integrated out.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.city.counts import Counts
from urban_bayes.model.distributions import ReportPeriods, concentrations
from urban_bayes.model.guide.messages import Evidence
from urban_bayes.model.observe.scores import Scores
from urban_bayes.model.state import State

MOST_UNITS = 10_000


def units_of(counts: Counts) -> np.ndarray:
    """Return the units' positions in (rated type, area), or in (type, area). Too many are thinned at random."""
    observed = counts.cell_sums(counts.sites, None)[counts.rated] if counts.rated.any() else counts.trials
    units = np.flatnonzero(observed)
    return np.sort(np.random.default_rng(0).permutation(units)[:MOST_UNITS])


def log_likelihood(state: State, units: Array) -> Array:
    """Return each unit's log probability, given all the other data and every term but its own rough one."""
    if not state.sizes.rated:
        logit, trials, hits = (each.ravel()[units] for each in (state.area_logit, state.slot_trials, state.slot_hits))
        return ReportPeriods(logit, state.habit_field.rough[units // state.sizes.areas, 0], trials).log_prob(hits)
    scores = next(each for each in state.components if isinstance(each, Scores))
    # The rough term's prior, times what the area's reports say of it, as a Gaussian around the drawn value.
    precision = state.rating_field.rough**-2
    other = Evidence(-precision * (state.rating - state.smooth_rating), precision)
    if hasattr(state, "area_logit"):
        at = state.layout.rated_at
        rough, trials = state.habit_field.rough[at], state.slot_trials[at]
        pull = jax.grad(lambda logit: ReportPeriods(logit, rough, trials).log_prob(state.slot_hits[at]).sum())(
            state.area_logit[at]
        )
        yes, no = concentrations(state.area_logit[at], rough)
        information = trials * yes * no / (yes + no) ** 2
        other = other.plus(Evidence(pull, information / (1 + information * rough**2)).about(loading=state.area_slope))
    other = other.through(state.timing_variance).about(state.timing_error)
    # Laplace's method, which is exact for normal scores.
    value, slopes = jax.vjp(lambda rating: scores.log_likelihood(state, rating), state.rating)
    curvature = scores.summaries.pooled(state.between**2, state.within**2)[1]
    if not all(family.linear for family in state.families):
        _, between, within = state.score_moments
        noise = between[:, None] + within[:, None] / scores.summaries.visits[:, None]
        curvature = between / state.between**2 * jnp.sum(scores.summaries.sites / (noise + 1e-9), axis=1)
    both = other.plus(Evidence(slopes(jnp.ones_like(value))[0], curvature))
    gain = both.pull**2 / both.precision - other.pull**2 / other.precision - jnp.log(both.precision / other.precision)
    return (value + gain / 2 + state.drift_log_ratio).ravel()[units]
