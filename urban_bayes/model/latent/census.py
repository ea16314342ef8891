"""Where inspectors see the same sites again and again, an area's condition is the mean of those sites."""

import jax.numpy as jnp
import numpy as np

from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.component import Component
from urban_bayes.model.fields import standard_normal
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.observe.summaries import Summaries
from urban_bayes.model.state import State

# With so few sites seen only once, and so many visits to the typical one, hardly any can have been missed.
MOST_SEEN_ONCE, FEWEST_VISITS = 0.02, 6


def is_census(fit: RoughFit) -> np.ndarray:
    """Mark the rated types with measured scores whose sites have all been seen."""
    visits = fit.sites.groupby("kind")["visits"]
    complete = (visits.agg(lambda each: np.mean(each == 1)) <= MOST_SEEN_ONCE) & (visits.median() >= FEWEST_VISITS)
    return complete.to_numpy(bool) & np.array([family.linear for family in fit.families], bool)


@pytree
class Census(Component):
    """Draw how far the mean level of an area's sites lies from the rating, which is that of new sites."""

    complete: AnyArray  # (rated type, 1)

    def predict(self, state: State) -> None:
        summaries: Summaries = state.summaries
        between, sites = state.between**2, summaries.sites
        reliability = (between / (between + state.within**2 / summaries.visits))[..., None]
        count = jnp.maximum(sites.sum(axis=1), 1)
        mean = jnp.sum(reliability * (summaries.totals - sites * state.rating[:, None]), axis=1) / count
        sd = jnp.sqrt(between * jnp.sum((1 - reliability) * sites, axis=1) + 1e-12) / count
        state.site_mean_gap = self.complete * (mean + sd * standard_normal("site_means", mean.shape))
