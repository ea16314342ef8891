"""A visit's own effects on its score: who made it, its kind, and why it was made."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray, padded, pytree, static
from urban_bayes.model.component import Component
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Start, start_at
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State

# On the latent scale: the median SD among inspectors, and the SD of a kind of visit's distance from the routine one.
POOLED_SCALE, FREE_SD = 0.3, 1.0
# The prior mean of the logit of that share.
FADING = -1.0


@pytree
class VisitEffects(Component):
    """The effects that `city.visits` lays out. Those of a column without a routine level share a learned scale.

    A visit that is not routine may also say less of its area: a follow-up goes to a site that failed, and so fails
    about as often in a good area as in a bad one. Each such kind leaves out a learned share of the rating.

    Attributes
    ----------
    group : (effect,)
        Its column's position among the learned scales, or the number of those if it has none.
    reference : (rated type, effect)
        The visit that a rating speaks of.
    cell, effect, share
        Each effect's share in the mean score of each (rated type, area).
    overall : (rated type, effect)
        The same for the whole city.
    """

    groups: int = static()
    group: AnyArray
    reference: AnyArray
    cell: AnyArray
    effect: AnyArray
    share: AnyArray
    overall: AnyArray
    inspected: AnyArray  # (rated type, area)
    first: AnyArray  # (effect,): the rough estimates

    @classmethod
    def of(cls, fit: RoughFit) -> "VisitEffects":
        """Take the design from a city's counts."""
        (effects, entries), visits, areas = fit.counts.design, fit.visits, fit.sizes.areas
        group = effects[effects["pooled"]].groupby(["type", "column"]).ngroup().reindex(effects.index)
        groups, own = group.nunique(), effects["type"].to_numpy() == fit.layout.rated_at[:, None]
        cell = (visits["kind"] * areas + visits["area"]).to_numpy()
        weight = fit.adjusted.weight / fit.by_cell(visits, fit.adjusted.weight).ravel()[cell]
        at = entries["visit"].to_numpy()
        shares = (
            pd.Series(entries["weight"].to_numpy() * weight[at]).groupby([cell[at], entries["effect"].to_numpy()]).sum()
        )
        cell, effect = (shares.index.get_level_values(level).to_numpy() for level in (0, 1))
        trust = (fit.ratings.weight / fit.ratings.weight.sum(axis=1, keepdims=True)).ravel()
        return cls(
            groups,
            group.fillna(groups).to_numpy(int),
            own * effects["reference"].to_numpy(),
            padded(cell),
            padded(effect),
            padded(shares.to_numpy()),
            own * np.bincount(effect, shares * trust[cell], len(effects)),
            1.0 * (fit.scores.precision > 0),
            fit.adjusted.effects,
        )

    def scales(self, layout: Layout) -> dict[str, np.ndarray]:
        return {"visit_scale": np.full(self.groups, POOLED_SCALE)}

    def sample(self, state: State) -> None:
        sd = jnp.append(state.scales["visit_scale"], FREE_SD)[self.group]
        effects = state.visit_effects = numpyro.sample("visit_effects", Normal(0, sd).to_event(1))
        fading = numpyro.sample("visit_fading", Normal(FADING, 1.5).expand(sd.shape).to_event(1))
        state.visit_fading = (self.group == self.groups) * jax.nn.sigmoid(fading)
        state.visit_reference = self.reference @ effects
        averages = jax.ops.segment_sum(self.reference.sum(axis=0) * effects, self.group, self.groups + 1)
        state.kept["visit_fading"] = state.visit_fading
        state.kept["visit_effect"] = effects - averages[self.group]
        # The guide's messages are about the scores as they were at the start, so it needs only the change since.
        change = effects - self.first
        totals = jax.ops.segment_sum(self.share * change[self.effect], self.cell, self.inspected.size)
        state.visit_offset = totals.reshape(self.inspected.shape) - self.inspected * (self.reference @ change)[:, None]

    def shift_terms(self, state: State, guide: Guide) -> None:
        guide.shifts["mu"] = ((self.overall - self.reference) @ (state.visit_effects - self.first))[:, None]

    def start(self, fit: RoughFit) -> dict[str, Start]:
        precision = fit.adjusted.effect_precision
        return {
            "visit_effects": start_at(self.first, precision, least=0.05),
            "visit_fading": start_at(np.full(len(precision), FADING), precision / 200, least=0.7),
        }
