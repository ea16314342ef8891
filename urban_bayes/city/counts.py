"""A city collapsed to the counts that every likelihood needs."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Counts:
    """Sufficient statistics of a city. Areas, types and sites are positions, and scores are z-scores.

    Attributes
    ----------
    covariates : (area, covariate)
    links : (link, 2)
        The area graph, with one extra link for each island or component so that it is connected.
    centres : (area, 2)
        In metres.
    hits, trials : (type, area)
        Periods with a report, and periods observed.
    sites
        One row for each inspected site: `type`, `area`, `visits`, its mean `score`, and `squares`, the sum
        of squares of its scores around that mean.
    spells
        One row for each period in which a site was inspected: `site`, `period`, `score`, the `periods`
        until its next inspection, and its `hits` and `trials` in them. `opening_hits` and `opening_trials` are the
        part of those in the period of the site's very first inspection.
    ancestry : (type, group)
        How much of each type belongs to each group of the hierarchy.
    """

    covariates: np.ndarray
    links: np.ndarray
    centres: np.ndarray
    hits: np.ndarray
    trials: np.ndarray
    sites: pd.DataFrame
    spells: pd.DataFrame
    ancestry: np.ndarray

    @property
    def rated(self) -> np.ndarray:
        """Whether each type has inspections."""
        return np.bincount(self.sites["type"], minlength=len(self.hits)) > 0

    @property
    def reported(self) -> np.ndarray:
        """Whether each type has a feed of reports."""
        return self.trials.sum(axis=1) > 0

    def only_types(self, kept: np.ndarray) -> "Counts":
        """Return the counts of some types, which include all the rated ones."""
        sites = self.sites.assign(type=(np.cumsum(kept) - 1)[self.sites["type"]])
        ancestry = self.ancestry[kept][:, np.count_nonzero(self.ancestry[kept], axis=0) >= 2]
        return replace(self, hits=self.hits[kept], trials=self.trials[kept], sites=sites, ancestry=ancestry)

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
