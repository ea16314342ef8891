"""Counts laid out as the arrays that the model reads.

Rated types come first, areas sit in their district's slots, and the ragged axes are padded, so that
windows of one city share their shapes and one compiled step.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from urban_bayes.city.counts import Counts
from urban_bayes.model.basis import Basis
from urban_bayes.model.lasting import lasting_shares
from urban_bayes.model.site_slope import within_area_slope
from urban_bayes.settings import ModelSettings

# NumPy while the inputs are built, JAX once they are on the device.
AnyArray = Any
# With fewer periods with a report at its sites, a type's coefficients come from its areas.
FEWEST_SITE_HITS = 20
BLOCK = 8


class Vectors(NamedTuple):
    """Each district's eigenvectors, both ways round, since a transpose in every step costs more than its product."""

    columns: tuple[AnyArray, ...]  # (area in the district, weight)
    rows: tuple[AnyArray, ...]


class Inspections(NamedTuple):
    """Sites' mean scores, summed over the sites that had the same number of visits."""

    visits: AnyArray  # (number of visits,)
    sites: AnyArray  # (rated type, number of visits, area)
    totals: AnyArray  # (rated type, number of visits, area)
    squares: AnyArray  # (rated type, number of visits), around each area's mean, which float32 could not subtract
    repeat_squares: AnyArray  # (rated type,), around each site's own mean


class SiteReports(NamedTuple):
    """Groups of sites with the same number of visits and score, in blocks that each belong to one cell.

    A step then gathers and scatters once for each block, and the rest is dense arithmetic.
    """

    cell: AnyArray  # (block,): position in (rated type, area)
    visits: AnyArray  # (group, block), like the rest
    score: AnyArray
    hits: AnyArray
    trials: AnyArray


class Inputs(NamedTuple):
    """Everything that the model conditions on."""

    covariates: AnyArray  # (covariate, area)
    vectors: Vectors
    roughness: AnyArray  # (weight,)
    hits: AnyArray  # (type, area)
    trials: AnyArray
    log_ways: AnyArray
    inspections: Inspections
    site_reports: SiteReports
    sited: AnyArray  # (rated type,): 1 where reports at sites teach the coefficients
    lasting: AnyArray  # (rated type,): the share of the pattern in its scores that lasts
    ancestry: AnyArray  # (type, group)
    penalty: AnyArray  # (covariate,): the cost of one unit of its effect on a rating


def type_order(counts: Counts) -> np.ndarray:
    """Return the types' positions in the model's order."""
    return np.argsort(~counts.rated, kind="stable")


def sited_types(counts: Counts) -> np.ndarray:
    """Say for each type whether enough of its reports were matched to sites to learn from."""
    sites = counts.site_reports()
    return np.bincount(sites["type"], sites["hits"], len(counts.hits)) >= FEWEST_SITE_HITS


def model_inputs(counts: Counts, basis: Basis, settings: ModelSettings) -> Inputs:
    """Lay the counts out for the model."""
    order, rated = type_order(counts), int(counts.rated.sum())
    position = np.argsort(order)
    width = basis.vectors.shape[0] * basis.vectors.shape[1]

    def in_slots(values: np.ndarray) -> np.ndarray:
        placed = np.zeros((max(len(values), 1), width))  # a zero row stands in for no covariates
        placed[: len(values), basis.slots] = values
        return placed

    def in_model_order(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(type=position[rows["type"]], area=basis.slots[rows["area"]])

    sites = in_model_order(counts.site_reports())
    visits = np.unique(sites["visits"])
    visits = np.append(visits, np.full(padded_size(len(visits), 12) - len(visits), visits.max(initial=1)))
    by_level = settings.site_covariate == "level"
    # A score that is taken at face value is as reliable as endless visits would make it.
    rows = sites if by_level else in_model_order(counts.spell_reports()).assign(visits=np.inf)
    sited = sited_types(counts)[order][:rated]
    hits, trials = in_slots(counts.hits[order]), in_slots(counts.trials[order])
    return Inputs(
        covariates=in_slots(counts.covariates.T),
        vectors=Vectors(tuple(basis.vectors), tuple(np.ascontiguousarray(each.T) for each in basis.vectors)),
        roughness=basis.roughness,
        hits=hits,
        trials=trials,
        log_ways=gammaln(trials + 1) - gammaln(hits + 1) - gammaln(trials - hits + 1),
        inspections=_inspections(sites, visits, rated, width),
        site_reports=_site_reports(rows[sited[rows["type"]]], width),
        sited=sited.astype(float),
        lasting=lasting_shares(counts),
        ancestry=counts.ancestry[order],
        penalty=np.zeros(max(counts.covariates.shape[1], 1)),
    )


def padded_size(size: int, least: int) -> int:
    """Round up a ladder whose rungs are far apart while padding is cheap."""
    ladder = least * np.append([1, 4], np.outer(16 * 2 ** np.arange(24), [1, 1.5]))
    return int(ladder[np.searchsorted(ladder, size)])


def _inspections(sites: pd.DataFrame, visits: np.ndarray, rated: int, width: int) -> Inspections:
    kind = sites["type"].to_numpy() * len(visits) + np.searchsorted(visits, sites["visits"])
    cell, score = kind * width + sites["area"].to_numpy(), sites["score"].to_numpy()
    shape = (rated, len(visits), width)
    count, totals = (np.bincount(cell, each, np.prod(shape)).astype(float) for each in (None, score))
    squares = np.bincount(kind, (score - totals[cell] / count[cell]) ** 2, rated * len(visits)).astype(float)
    return Inspections(
        visits=visits.astype(float),
        sites=count.reshape(shape),
        totals=totals.reshape(shape),
        squares=squares.reshape(shape[:2]),
        repeat_squares=np.bincount(sites["type"], sites["squares"], rated).astype(float),
    )


def _site_reports(rows: pd.DataFrame, width: int) -> SiteReports:
    # Sites differ in ways that their scores miss, so their periods are worth less than independent ones.
    dispersion = {kind: within_area_slope(part).dispersion for kind, part in rows.groupby("type")}
    groups = rows.groupby(["type", "area", "visits", "score"], as_index=False)[["hits", "trials"]].sum()
    weight = 1 / groups["type"].map(dispersion).astype(float)
    cell = (groups["type"] * width + groups["area"]).to_numpy(int)
    place = groups.groupby(cell).cumcount().to_numpy() % BLOCK
    block = np.cumsum(place == 0) - 1
    blocks = padded_size(np.sum(place == 0), 512)

    def in_blocks(values: pd.Series, spare: float = 0.0) -> np.ndarray:
        placed = np.full((BLOCK, blocks), spare)
        placed[place, block] = values
        return placed

    return SiteReports(
        cell=np.pad(cell[place == 0], (0, blocks - np.sum(place == 0))),
        visits=in_blocks(groups["visits"], 1.0),
        score=in_blocks(groups["score"]),
        hits=in_blocks(groups["hits"] * weight),
        trials=in_blocks(groups["trials"] * weight),
    )
