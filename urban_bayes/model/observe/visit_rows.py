"""One type's visits, laid out for its family's likelihood."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from urban_bayes.model.arrays import AnyArray, padded, padded_size, pytree, static
from urban_bayes.model.families.base import Visits
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import State


@pytree
class VisitRows:
    """Rows of visits, sorted by site.

    Attributes
    ----------
    kind
        The type's position among the rated ones.
    at : (row,)
        Its position among all the city's visits.
    site, score, count : (row,)
    effect, weight : (slot, row)
        The effects that move its score.
    area, copies : (site,)
        Its area, and how many sites it stands for.
    """

    kind: int = static()
    at: AnyArray
    site: AnyArray
    score: AnyArray
    count: AnyArray
    effect: AnyArray
    weight: AnyArray
    area: AnyArray
    copies: AnyArray
    epoch: AnyArray = None  # (row,), where a model with drift is not collapsed

    @classmethod
    def of(cls, fit: RoughFit, kind: int, collapse: bool) -> "VisitRows":
        """Lay a type's visits out one by one or, to `collapse` them, with those that are alike merged."""
        rows, entries = fit.visits[fit.visits["kind"] == kind], fit.counts.design.entries
        entries = entries[entries["visit"].isin(rows.index)]
        slot, row = entries.groupby("visit").cumcount().to_numpy(), rows.index.get_indexer(entries["visit"])
        effect, weight = (np.zeros((slot.max(initial=-1) + 1, len(rows)), each) for each in (int, float))
        effect[slot, row], weight[slot, row] = entries["effect"], entries["weight"]
        site, score, area = pd.factorize(rows["site"])[0], rows["score"].to_numpy(), rows["area"].to_numpy()
        firsts = np.flatnonzero(np.diff(site, prepend=-1))
        if not collapse:
            return cls(
                kind,
                rows.index.to_numpy(),
                site,
                score,
                np.ones(len(rows)),
                effect,
                weight,
                area[firsts],
                np.ones(len(firsts)),
                rows["epoch"].to_numpy(),
            )
        # A hash of each visit, and their sum for each site, finds those that are alike.
        alike = pd.util.hash_pandas_object(
            pd.DataFrame(np.vstack([area, score, effect, weight]).T), index=False
        ).to_numpy()
        _, chosen, copies = np.unique(np.add.reduceat(alike, firsts), return_index=True, return_counts=True)
        chosen, copies = np.sort(chosen), copies[np.argsort(chosen)]
        kept = pd.Series(np.flatnonzero(np.isin(site, chosen)))
        merged = kept.groupby([site[kept], alike[kept]]).agg(["first", "size"])
        at, sites = merged["first"].to_numpy(), padded_size(len(chosen), 512)
        return cls(
            kind,
            padded(rows.index.to_numpy()[at]),
            padded(np.searchsorted(chosen, site[at]), spare=sites - 1),
            padded(score[at], spare=score[0]),
            *map(
                padded,
                (merged["size"].to_numpy(float), effect[:, at], weight[:, at], area[firsts][chosen], 1.0 * copies),
            ),
        )

    def visits(self, state: State, rating: Array, score: Array) -> Visits:
        """Return the rows with these scores, and with their effects at this draw and these ratings of the type."""
        offset = fading = jnp.zeros(len(self.site))
        if len(self.effect):
            offset = jnp.sum(self.weight * state.visit_effects[self.effect], axis=0) - state.visit_reference[self.kind]
            fading = jnp.minimum(jnp.sum((self.weight == 1) * state.visit_fading[self.effect], axis=0), 1)
            offset -= fading * (rating[self.area] - state.terms["mu"][self.kind])[self.site]
        if state.visit_drift is not None:
            offset += (1 - fading) * state.visit_drift[self.epoch, self.kind, self.area[self.site]]
        return Visits(self.site, score, self.count, offset, fading)

    def log_likelihood(self, state: State, rating: Array, score: Array) -> Array:
        """Return the log probability of the scores in each area, given every (rated type, area)'s rating."""
        noise = state.between[self.kind, 0], state.within[self.kind, 0]
        sites = state.families[self.kind].site_log_prob(
            rating[self.kind][self.area], self.visits(state, rating[self.kind], score), *noise
        )
        return jax.ops.segment_sum(self.copies * sites, self.area, rating.shape[1])

    def sample(self, key: Array, state: State) -> Array:
        """Draw the rows' scores."""
        noise = state.between[self.kind, 0], state.within[self.kind, 0]
        return state.families[self.kind].sample(
            key, state.rating[self.kind][self.area], self.visits(state, state.rating[self.kind], self.score), *noise
        )
