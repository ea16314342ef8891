"""Events to counts over the whole window. `history` has their dates."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.callers import distinct, slot_reports
from urban_bayes.city.counts import Counts
from urban_bayes.city.gaps import Exposure, exposure
from urban_bayes.city.hierarchy import ancestry
from urban_bayes.city.seasons import Seasons, period_totals
from urban_bayes.city.sites import match_reports
from urban_bayes.city.visits import visit_design

if TYPE_CHECKING:
    from urban_bayes.city.city import City


def collapse(city: "City", inspections: bool = True, reports: bool = True) -> Counts:
    """Count a city's reports by area and by site, and pool its scores by site.

    A partial period counts as a whole trial if it has a report, and otherwise for its share.
    """
    found = city.by_period
    # With no report of a type at all, a fit cannot tell a quiet city from a feed that has not started.
    hits, trials = found.hits * reports, found.trials * found.hits.any(axis=1, keepdims=True) * reports
    visits = city.inspections[: None if inspections else 0]
    if too_few := city.barely_rated():
        visits = visits[~visits["type"].isin(too_few)]
    scale = city.rating_scale()
    score = (visits["rating"] - scale["mean"].to_numpy()[visits["type"]]) / scale["sd"].to_numpy()[visits["type"]]
    numbers, site = np.unique(visits["site"], return_inverse=True)
    visits = visits.assign(site=site, score=score, period=city.calendar.index(visits["day"].to_numpy()))

    visits = visits.sort_values(["site", "period"], ignore_index=True)
    matched = (
        match_reports(city.reports, city.inspections, city.site_shapes, city.match_distances)
        if len(visits)
        else np.full(len(city.reports), -1)
    )
    report_sites = np.where(np.isin(matched, numbers), np.searchsorted(numbers, matched), -1)

    by_site = visits.groupby("site")
    sites = by_site.agg(
        type=("type", "first"), area=("area", "first"), visits=("score", "size"), score=("score", "mean")
    )
    sites = sites.assign(squares=by_site["score"].var(ddof=0) * sites["visits"]).reset_index(drop=True)
    spells = visits.groupby(["site", "period"], as_index=False)["score"].mean()
    spell = np.cumsum(visits[["site", "period"]].diff().ne(0).any(axis=1)) - 1
    last = spells["site"] != spells["site"].shift(-1)
    spells["end"] = np.where(last, len(city.calendar), spells["period"].shift(-1)).astype(int)
    cell = sites["type"].to_numpy()[spells["site"]], sites["area"].to_numpy()[spells["site"]]
    reported = _spell_reports(city, spells, report_sites, found.seen.pattern[cell], found)
    fed = trials[cell] > 0
    elapsed = np.append(0, np.cumsum(city.calendar.shares()))
    carried = elapsed[spells["end"]] - elapsed[spells["period"]]
    spells = spells[["site", "period", "score"]].assign(
        periods=carried, **{name: each * fed for name, each in reported.items()}
    )
    if city.site_reports_only:
        trials[city.inspections["type"], city.inspections["area"]] = 0
        hits = np.minimum(hits, trials)
    slot_hits, slots = slot_reports(city, hits, trials)
    covariates, covariate_sd = city.uncertain_design()
    return Counts(
        covariates=covariates,
        covariate_sd=covariate_sd,
        exposure=city.log_exposure(),
        links=city.links,
        centres=city.centres,
        hits=hits,
        trials=trials,
        slot_hits=slot_hits,
        slots=slots,
        surveyed=city.inspections_observed,
        scales=tuple(city.scales().values()) if inspections else (),
        visits=visits[["site", "score"]].assign(spell=spell),
        design=visit_design(city, visits, report_sites if reports else np.full_like(report_sites, -1)),
        sites=sites,
        spells=spells,
        ancestry=ancestry(city.hierarchy, city.types),
    )


class Reported(NamedTuple):
    """A city's reports by period: what was observed, how busy each period was, and the (type, area) counts."""

    seen: Exposure
    seasons: Seasons
    hits: np.ndarray
    trials: np.ndarray


def report_periods(city: "City") -> tuple[np.ndarray, np.ndarray]:
    """Return each distinct (cell, period) with a report. A cell is a position in (type, area)."""
    reports, periods = city.reports, len(city.calendar)
    cell = reports["type"].to_numpy(np.int64) * len(city.areas) + reports["area"].to_numpy()
    return np.divmod(distinct(cell * periods + city.calendar.index(reports["day"].to_numpy())), periods)


def area_reports(city: "City") -> Reported:
    """Count the periods with a report and the periods observed.

    Where there are gaps, an observed period counts for as much as it is busy, so that an area seen only in
    summer is not taken for one with more to report.
    """
    shape, (cell, period) = city.reports_observed.shape, report_periods(city)
    seen = exposure(city.gaps, city.calendar, shape)
    hits = np.bincount(cell, minlength=np.prod(shape)).reshape(shape).astype(float)
    observed = city.reports_observed
    season = Seasons(np.ones((shape[0], len(city.calendar))), np.zeros((shape[0], len(city.calendar))))
    gapped = np.bincount(seen.types, (seen.shares < city.calendar.shares() - 1e-9).any(axis=1))[:, None] > 0
    if gapped.any() and len(cell):
        season = Seasons(
            *(
                np.where(gapped, new, old)
                for new, old in zip(period_totals(cell, period, seen, observed)[2:], season, strict=True)
            )
        )
    factor = season.factor[seen.types]
    rest = (factor * (1 - seen.shares))[seen.pattern.ravel()[cell], period]
    trials = np.sum(factor * seen.shares, axis=1)[seen.pattern] + np.bincount(cell, rest, hits.size).reshape(shape)
    return Reported(seen, season, hits, np.maximum(trials, hits) * observed)


def _spell_reports(
    city: "City", spells: pd.DataFrame, site: np.ndarray, pattern: np.ndarray, found: Reported
) -> dict[str, np.ndarray]:
    if spells.empty:
        return dict.fromkeys(("hits", "trials", "opening_hits", "opening_trials"), np.zeros(0))
    shares, factor, periods = found.seen.shares, found.seasons.factor[found.seen.types], len(city.calendar)
    elapsed = np.pad(np.cumsum(factor * shares, axis=1), ((0, 0), (1, 0)))
    trials = elapsed[pattern, spells["end"]] - elapsed[pattern, spells["period"]]
    matched = site >= 0
    period = city.calendar.index(city.reports["day"].to_numpy()[matched])
    keys = distinct(site[matched] * periods + period)
    site, period = np.divmod(keys, periods)
    spell = np.searchsorted((spells["site"] * periods + spells["period"]).to_numpy(), keys, side="right") - 1
    # A rating is carried forwards only, so reports in periods before a site's first inspection are its area's alone.
    carried = (spell >= 0) & (spells["site"].to_numpy()[spell] == site)
    spell, period = spell[carried], period[carried]
    hits = np.bincount(spell, minlength=len(spells))
    rest = np.bincount(spell, (factor * (1 - shares))[pattern[spell], period], len(spells))
    first, opening = spells["period"].to_numpy(), (spells["site"] != spells["site"].shift()).to_numpy()
    opening_hits = np.bincount(spell, period == first[spell], len(spells)) * opening
    opening_trials = factor[pattern, first] * np.maximum(shares[pattern, first], opening_hits) * opening
    return {
        "hits": hits,
        "trials": np.maximum(trials + rest, hits),
        "opening_hits": opening_hits,
        "opening_trials": opening_trials,
    }
