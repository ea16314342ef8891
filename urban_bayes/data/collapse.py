"""Events to counts. No parameter varies by period, so the counts hold all that the rows do."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from urban_bayes.data.sites import match_reports
from urban_bayes.model.counts import Counts

if TYPE_CHECKING:
    from urban_bayes.data.city import City


def distinct(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys, faster than `numpy.unique` does by hashing."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def collapse(city: "City", inspections: bool = True, reports: bool = True) -> Counts:
    """Count a city's reports by area and by site, and pool its scores by site.

    A partial period counts as a whole trial if it has a report, and otherwise for its share.
    """
    hits, trials = area_reports(city) if reports else np.zeros((2, len(city.types), len(city.areas)))
    visits = city.inspections[: None if inspections else 0]
    scale = city.rating_scale()
    score = (visits["rating"] - scale["mean"].to_numpy()[visits["type"]]) / scale["sd"].to_numpy()[
        visits["type"]
    ]
    numbers, site = np.unique(visits["site"], return_inverse=True)
    visits = visits.assign(site=site, score=score, period=city.calendar.index(visits["day"].to_numpy()))

    by_site = visits.groupby("site")
    sites = by_site.agg(
        type=("type", "first"), area=("area", "first"), visits=("score", "size"), score=("score", "mean")
    )
    sites = sites.assign(squares=by_site["score"].var(ddof=0) * sites["visits"]).reset_index(drop=True)
    spells = visits.groupby(["site", "period"], as_index=False)["score"].mean()
    last = spells["site"] != spells["site"].shift(-1)
    spells["end"] = np.where(last, len(city.calendar), spells["period"].shift(-1)).astype(int)
    spell_hits, spell_trials = _spell_reports(city, spells, numbers)
    fed = (trials > 0)[sites["type"], sites["area"]][spells["site"]]
    elapsed = np.append(0, np.cumsum(city.calendar.shares()))
    spells = spells[["site", "period", "score"]].assign(
        periods=elapsed[spells["end"]] - elapsed[spells["period"]],
        hits=spell_hits * fed,
        trials=spell_trials * fed,
    )
    if city.site_reports_only:
        trials[city.inspections["type"], city.inspections["area"]] = 0
        hits = np.minimum(hits, trials)
    return Counts(
        city.design(), np.vstack([city.edges, city.bridges]), city.centres, hits, trials, sites, spells
    )


def area_reports(city: "City") -> tuple[np.ndarray, np.ndarray]:
    """Return the periods with a report and the periods observed, for each (type, area)."""
    shares, shape = city.calendar.shares(*city.feed), city.reports_observed.shape
    reports = city.reports
    cell = reports["type"].to_numpy(np.int64) * shape[1] + reports["area"].to_numpy()
    cell, period = np.divmod(
        distinct(cell * len(shares) + city.calendar.index(reports["day"].to_numpy())), len(shares)
    )
    hits = np.bincount(cell, minlength=np.prod(shape)).reshape(shape).astype(float)
    trials = shares.sum() + np.bincount(cell, 1 - shares[period], hits.size).reshape(shape)
    # A type that has no report at all has no feed, which is not the same as a city without complaints.
    return hits, np.maximum(trials, hits) * city.reports_observed * hits.any(axis=1, keepdims=True)


def _spell_reports(city: "City", spells: pd.DataFrame, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = city.calendar.shares(*city.feed)
    elapsed = np.append(0, np.cumsum(shares))
    trials = elapsed[spells["end"]] - elapsed[spells["period"]]
    if spells.empty:
        return np.zeros(0), trials
    site = match_reports(city.reports, city.inspections, city.site_shapes, city.match_distances)
    matched = site >= 0
    period = city.calendar.index(city.reports["day"].to_numpy()[matched])
    keys = distinct(np.searchsorted(numbers, site[matched]) * len(shares) + period)
    site, period = np.divmod(keys, len(shares))
    spell = (
        np.searchsorted((spells["site"] * len(shares) + spells["period"]).to_numpy(), keys, side="right") - 1
    )
    # A rating is carried forwards only, so reports before a site's first inspection belong to its area alone.
    carried = (spell >= 0) & (spells["site"].to_numpy()[spell] == site)
    spell, period = spell[carried], period[carried]
    return np.bincount(spell, minlength=len(spells)), trials + np.bincount(
        spell, 1 - shares[period], len(spells)
    )
