"""Inspected sites' reports, laid out for their likelihood, and a rough fit of them."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from urban_bayes.model.arrays import AnyArray, padded_size, pytree
from urban_bayes.model.guide import moments
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.observe.dispersion import within_area_slope

BLOCK = 8


class Scoring(NamedTuple):
    """How to work the rows' scores out from any visits' scores. Each array is by visit."""

    shift: AnyArray  # what its own effects roughly add
    row: AnyArray  # its row, or the number of rows if it has none
    share: AnyArray  # of that row's visits


@pytree
class SiteRows:
    """A row for each site or, for a fit, for each group of an area's sites with the same visits and score.

    A fit's rows are (group, block), where each block is of one cell. A step then gathers and scatters once for
    each block, and the rest is dense arithmetic.

    Attributes
    ----------
    cell
        The position in (rated type, area).
    weight : (rated type,)
        Sites differ in ways that their scores miss, so their periods are worth less than independent ones.
    """

    cell: AnyArray
    visits: AnyArray
    score: AnyArray
    hits: AnyArray | None
    trials: AnyArray
    weight: AnyArray
    scoring: Scoring | None

    @classmethod
    def of(cls, fit: RoughFit, collapsed: bool, observed: bool) -> "SiteRows":
        """Take the rows from a city's counts."""
        rows, weight = site_table(fit), np.ones(fit.sizes.rated)
        for kind, part in rows.groupby("kind"):
            weight[kind] = 1 / within_area_slope(part).dispersion
        if not collapsed:
            cell, visits, score, hits, trials = (
                rows[name].to_numpy() for name in ("cell", "visits", "score", "hits", "trials")
            )
            return cls(
                cell,
                1.0 * visits,
                score,
                hits if observed else None,
                trials if observed else trials.round(),
                weight,
                _scoring(fit, rows),
            )
        groups = rows.groupby(["cell", "visits", "score"], as_index=False)[["hits", "trials"]].sum()
        place = groups.groupby("cell").cumcount().to_numpy() % BLOCK
        block = np.cumsum(place == 0) - 1
        blocks = padded_size(block[-1] + 1, 512)

        def in_blocks(name: str, spare: float = 0.0) -> np.ndarray:
            placed = np.full((BLOCK, blocks), spare)
            placed[place, block] = groups[name]
            return placed

        cell = in_blocks("cell")[0].astype(int)
        return cls(
            cell, in_blocks("visits", 1.0), in_blocks("score"), in_blocks("hits"), in_blocks("trials"), weight, None
        )

    def given(self, scores: Array | None) -> "SiteRows":
        """Return the rows for these visits' scores, which may have been drawn or conditioned on."""
        if self.scoring is None or scores is None:
            return self
        shift, row, share = self.scoring
        return replace(self, score=jax.ops.segment_sum((scores - shift) * share, row, len(self.cell)))


def _row_of_visit(fit: RoughFit) -> pd.Series:
    return fit.visits["site" if fit.layout.settings.site_covariate == "level" else "spell"]


@lru_cache(maxsize=1)
def site_table(fit: RoughFit) -> pd.DataFrame:
    """Return the sites whose reports teach the coefficients or, in the paper's form, their spells between visits."""
    by_level = fit.layout.settings.site_covariate == "level"
    rows = fit.counts.site_reports() if by_level else fit.counts.spell_reports().assign(visits=1)
    if len(fit.counts.design.effects):
        rows = rows.assign(score=(fit.visits["score"] - fit.adjusted.shift).groupby(_row_of_visit(fit)).mean())
    rows = rows.assign(kind=np.searchsorted(fit.layout.rated_at, rows["type"]))
    return rows.assign(cell=rows["kind"] * fit.sizes.areas + rows["area"])[fit.layout.sited[rows["kind"], 0] > 0]


def _scoring(fit: RoughFit, rows: pd.DataFrame) -> Scoring:
    owner = _row_of_visit(fit).to_numpy()
    row = rows.index.get_indexer(owner)
    return Scoring(fit.adjusted.shift, np.where(row < 0, len(rows), row), 1 / np.bincount(owner)[owner])


class RoughSites(NamedTuple):
    """Alpha from within the areas, and the logit of each cell's average site with its regression between them."""

    alpha: np.ndarray
    alpha_precision: np.ndarray
    target: np.ndarray
    precision: np.ndarray
    between_areas: moments.Regression


@lru_cache(maxsize=1)
def rough_site_fit(fit: RoughFit) -> RoughSites:
    """Estimate the site terms by moments."""
    rows, (between, within, _) = site_table(fit), fit.z_noise
    cell, kind, hits, trials = (rows[name].to_numpy() for name in ("cell", "kind", "hits", "trials"))
    linear = np.array([[family.linear] for family in fit.families])
    unit = np.where(linear, 1, np.concatenate([each.linearised(np.zeros(1))[1] for each in fit.families])[:, None])
    fitted = fit.ratings.fitted
    centre = np.where(linear, fitted, unit * (fitted - fitted.mean(axis=1, keepdims=True))).ravel()[cell]
    ratio = (fit.layout.settings.site_covariate == "level") * (within / between)[kind]
    level = (centre + (rows["score"].to_numpy() - centre) / (1 + ratio / rows["visits"].to_numpy())) / unit[kind, 0]

    cell_hits, cell_trials = fit.by_cell(rows, hits), fit.by_cell(rows, trials)
    mean_level = fit.by_cell(rows, trials * level) / (cell_trials + 1e-9)
    gap, rate = level - mean_level.ravel()[cell], (cell_hits / (cell_trials + 1e-9)).ravel()[cell]
    precision = fit.by_cell(rows, rate * (1 - rate) * trials * gap**2).sum(axis=1, keepdims=True) + 4
    alpha = (fit.by_cell(rows, hits * gap).sum(axis=1, keepdims=True) + 4 * fit.priors.alpha_mean) / precision

    known, by_level = fit.known[:-1], alpha * mean_level
    target, cell_precision = moments.logit_cells(known, cell_hits, cell_trials, by_level)
    found = moments.regress(known, target, cell_precision, fit.layout.basis, fit.priors.habit_scale)
    found = found._replace(smooth_target=found.smooth_target + fit.layout.basis.project(by_level))
    return RoughSites(alpha, precision / 2, target + by_level, cell_precision, found)
