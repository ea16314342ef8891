"""A city collapsed to the counts that every likelihood needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from urban_bayes.city.history import History
from urban_bayes.city.scales import Scale

# With fewer periods with a report at its sites, a type's coefficients come from its areas.
FEWEST_SITE_HITS = 20


class VisitDesign(NamedTuple):
    """The effects that move visits' scores.

    Attributes
    ----------
    effects
        One row for each: its `type`, `column` and `level`, its number of `visits`, its share in the `reference`
        visit that a rating speaks of, and whether it is `pooled` with its column's others under a learned scale.
    entries
        A `visit`'s score moves by `weight` times an `effect`.
    """

    effects: pd.DataFrame
    entries: pd.DataFrame

    @classmethod
    def of(cls, effects: Sequence[tuple[Any, ...]] = (), entries: Sequence[pd.DataFrame] = ()) -> "VisitDesign":
        """Build one from rows of effects and parts of the entries."""
        kinds = {"type": int, "column": str, "level": str, "visits": int, "reference": float, "pooled": bool}
        none = pd.DataFrame({"visit": [0], "effect": [0], "weight": [0.0]})[:0]
        return cls(pd.DataFrame(effects, columns=list(kinds)).astype(kinds), pd.concat([none, *entries]))

    def matrix(self, visits: int) -> sparse.csr_array:
        """Return the weights as (visit, effect)."""
        at = self.entries["visit"].to_numpy(), self.entries["effect"].to_numpy()
        return sparse.csr_array((self.entries["weight"].to_numpy(), at), shape=(visits, len(self.effects)))


@dataclass(frozen=True)
class Counts:
    """Sufficient statistics of a city. Areas, types and sites are positions, and scores are z-scores.

    Attributes
    ----------
    covariates, covariate_sd : (area, covariate)
        As z-scores, and the SD of each one's error.
    exposure : (area,)
        The log of what an area has to report on, less its mean. It is all zeros if that is unknown.
    links : (link, 2)
        The area graph, with one extra link for each island or component so that it is connected.
    centres : (area, 2)
        In metres.
    hits, trials : (type, area)
        Periods with a report, and periods observed.
    slot_hits : (type, area)
        The same as `hits`, with each period cut into the type's number of `slots`, and without repeat callers.
    surveyed : (type, area)
        Whether any inspections that it had are here.
    scales
        Each rated type's, in order.
    visits
        One row for each inspection, sorted by site: its `site`, its `spell` and its `score`.
    design
        What else moves those scores.
    sites
        One row for each inspected site: `type`, `area`, `visits`, its mean `score`, and `squares`, the sum
        of squares of its scores around that mean.
    spells
        One row for each period in which a site was inspected: `site`, `period`, `score`, the `periods`
        until its next inspection, and its `hits` and `trials` in them. `opening_hits` and `opening_trials` are the
        part of those in the period of the site's very first inspection.
    ancestry : (type, group)
        How much of each type belongs to each group of the hierarchy.
    history
        The reports' dates, for a model in which things move.
    """

    covariates: np.ndarray
    links: np.ndarray
    centres: np.ndarray
    hits: np.ndarray
    trials: np.ndarray
    sites: pd.DataFrame
    spells: pd.DataFrame
    ancestry: np.ndarray
    visits: pd.DataFrame
    scales: tuple[Scale, ...]
    design: VisitDesign
    covariate_sd: np.ndarray
    exposure: np.ndarray
    slot_hits: np.ndarray
    slots: np.ndarray
    surveyed: np.ndarray
    history: History | None = None

    @property
    def rated(self) -> np.ndarray:
        """Whether each type has inspections."""
        return np.bincount(self.sites["type"], minlength=len(self.hits)) > 0

    @property
    def reported(self) -> np.ndarray:
        """Whether each type has a feed of reports."""
        return self.trials.sum(axis=1) > 0

    @property
    def slot_trials(self) -> np.ndarray:
        """The slots that were observed in each (type, area)."""
        return self.trials * self.slots[:, None]

    def sited(self) -> np.ndarray:
        """Say for each type whether enough of its reports were matched to sites to learn from."""
        sites = self.site_reports()
        return np.bincount(sites["type"], sites["hits"], len(self.hits)) >= FEWEST_SITE_HITS

    def only_types(self, kept: np.ndarray) -> "Counts":
        """Return the counts of some types, which include all the rated ones."""
        sites = self.sites.assign(type=(np.cumsum(kept) - 1)[self.sites["type"]])
        ancestry = self.ancestry[kept][:, np.count_nonzero(self.ancestry[kept], axis=0) >= 2]
        effects = self.design.effects.assign(type=(np.cumsum(kept) - 1)[self.design.effects["type"]])
        by_type = {name: getattr(self, name)[kept] for name in ("hits", "trials", "slot_hits", "slots", "surveyed")}
        return replace(self, sites=sites, ancestry=ancestry, design=self.design._replace(effects=effects), **by_type)

    def site_reports(self) -> pd.DataFrame:
        """Return `sites` with each one's `hits` and `trials` after the period of its first inspection.

        A report in that period may be what brought the inspector, which would pass for an effect of the rating.
        """
        spells, size = self.spells, len(self.sites)
        hits, trials = (
            np.bincount(spells["site"], spells[name] - spells[f"opening_{name}"], size) for name in ("hits", "trials")
        )
        return self.sites.assign(hits=hits, trials=np.maximum(trials, hits))

    def spell_reports(self) -> pd.DataFrame:
        """Return `spells` with each one's `type` and `area`."""
        site = self.spells["site"].to_numpy()
        return self.spells.assign(type=self.sites["type"].to_numpy()[site], area=self.sites["area"].to_numpy()[site])

    def cell_sums(self, rows: pd.DataFrame, values: np.ndarray | pd.Series) -> np.ndarray:
        """Sum a value over the rows of each (type, area)."""
        cell = rows["type"].to_numpy(np.int64) * self.hits.shape[1] + rows["area"].to_numpy(np.int64)
        return np.bincount(cell, values, self.hits.size).reshape(self.hits.shape)
