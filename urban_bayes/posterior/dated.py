"""A fit's cells on a date, from their means over the window and its `Timeline`."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from urban_bayes.city.scales import Scale
from urban_bayes.model.families.base import NODES, WEIGHTS
from urban_bayes.model.time.evidence import moved_logit
from urban_bayes.posterior.maps import MOST_FACTORS, STEPS, shared_factors
from urban_bayes.posterior.spans import Span
from urban_bayes.posterior.timeline import Shift, Timeline
from urban_bayes.posterior.training import Training

# A long span's periods are sorted by how busy they are, and averaged in this many groups.
SEASON_GROUPS = 6


def _replaced(cells: xr.Dataset, arrays: dict[str, np.ndarray]) -> xr.Dataset:
    return cells.assign({name: (cells[name].dims, each.astype(cells[name].dtype)) for name, each in arrays.items()})


def _score_moments(scale: Scale, link: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and SD of a rating that is Normal on its family's link scale."""
    values = scale.from_link(link.astype(float) + sd * NODES[:, None])
    mean = WEIGHTS @ values
    return mean, np.sqrt(WEIGHTS @ (values - mean) ** 2) + 1e-12


def ratings_in(timeline: Timeline, training: Training, span: Span, draws: bool) -> xr.Dataset:
    """Return the cells with the ratings of a span and, for `draws`, their joint errors too."""
    cells, shift = timeline.cells, timeline.rating_shift(span)
    names = ("rating", "rating_sd", "own_share", "link", "link_sd", "share", "share_sd")
    new = {name: cells[name].to_numpy().astype(float) for name in names if name in cells}
    mean, sd, unit = cells["rating"].to_numpy(), cells["rating_sd"].to_numpy(), link_units(timeline, training)
    before = _link_sds(cells, training)
    carried = (1 + shift.carried) * before
    own = carried**2 * new["own_share"] + unit**2 * shift.own_variance
    after = np.sqrt(carried**2 + unit**2 * (shift.own_variance + shift.shared_variance))
    new |= {"rating": mean + unit * shift.mean, "rating_sd": after.copy(), "own_share": own / (after**2 + 1e-30)}
    first_grade = 0
    for kind, (name, scale) in enumerate(training.scales.items()):
        at, link = training.position(name), cells["link"].to_numpy()[kind]
        new["link"][kind], new["link_sd"][kind] = link + unit[at] * shift.mean[at], after[at]
        if not scale.linear:
            old, moved = _score_moments(scale, link, before[at]), _score_moments(scale, new["link"][kind], after[at])
            # The change is added on the link scale, so that the mean stays on the score's.
            on_link = scale.to_link(mean[at]) + scale.to_link(moved[0]) - scale.to_link(old[0])
            new["rating"][at], new["rating_sd"][at] = scale.from_link(on_link), sd[at] * moved[1] / old[1]
        if scale.grades:
            rows, first_grade = slice(first_grade, first_grade + len(scale.grades)), first_grade + len(scale.grades)
            new["share"][rows] = _shares_with_mean(new["share"][rows], scale, new["rating"][at])
            new["share_sd"][rows] *= new["rating_sd"][at] / sd[at]
    if draws:
        new["errors"] = _errors(cells, shift, carried * np.sqrt(1 - cells["own_share"].to_numpy()), unit)
    return _replaced(cells, new)


def _link_sds(cells: xr.Dataset, training: Training) -> np.ndarray:
    """Return each (type, area)'s SD on the scale where its rating is Normal."""
    sd = cells["rating_sd"].to_numpy().astype(float)
    for kind, (name, scale) in enumerate(training.scales.items()):
        if not scale.linear:
            sd[training.position(name)] = cells["link_sd"][kind]
    return sd


def link_units(timeline: Timeline, training: Training) -> np.ndarray:
    """Return what one unit of the latent scale is worth, for each (type, area), where its rating is Normal."""
    cells = timeline.cells
    unit = cells["unit"].to_numpy()[:, None] * np.ones(cells["rating"].shape)
    if training.rated.any():
        unit[training.rated] = cells["link_sd"] / cells["latent_sd"]
    return unit


def _errors(cells: xr.Dataset, shift: Shift, shared_sd: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Add draws of the drift that areas share to the stored errors, whose SD is `shared_sd`."""
    errors = cells["errors"].to_numpy().copy()
    total = np.sqrt(shared_sd**2 + unit**2 * shift.shared_variance) + 1e-12
    kept, added = (
        each.astype(np.float32) for each in (shared_sd / total, unit * np.sqrt(shift.shared_variance) / total)
    )
    for at, rows in enumerate(errors):
        drawn = shift.draw(at, len(rows))
        drawn *= STEPS * added[at] / (np.sqrt(np.einsum("da,da->a", drawn, drawn) / len(drawn)) + 1e-12)
        rows[:] = np.rint(kept[at] * rows + drawn).clip(-127, 127)
    return errors


def _shares_with_mean(shares: np.ndarray, scale: Scale, rating: np.ndarray) -> np.ndarray:
    """Move the logit of passing each grade by the same amount, until the expected score is the rating."""
    grades = scale.z(np.array(scale.grades))
    above = logit((1 - np.cumsum(shares, axis=0)[:-1]).clip(1e-7, 1 - 1e-7))
    for _ in range(8):
        chance = expit(above)
        gap, slope = rating - grades[0] - np.diff(grades) @ chance, np.diff(grades) @ (chance * (1 - chance))
        above += np.clip(gap / (slope + 1e-12), -1, 1)
    return -np.diff(expit(above), axis=0, prepend=1.0, append=0.0)


def reports_in(timeline: Timeline, span: Span) -> xr.Dataset:
    """Return the cells with the chance of a report in a period of a span."""
    days = timeline.history.days
    if not timeline.reported or span == (days[0], days[-1]):
        return timeline.cells
    fed = timeline.history.hits.any(axis=(0, 2))
    (middles, *seasons), (drift, variance) = (
        timeline.seasons(span.end + 1),
        (each[fed] for each in timeline.report_shift(span)),
    )
    used = np.abs(middles - 0.5 - span.points()[:, None]).argmin(axis=1)
    season, lasting, passing = (each[used][:, fed, None] for each in seasons)
    cells = {name: timeline.cells[name].to_numpy()[fed] for name in ("chance", "chance_sd", "logit", "logit_sd")}
    slots, periods = timeline.data["slots"].to_numpy()[fed, None], len(np.unique(used))
    # The interval is that of a typical period, in which passing swings average out, moved to the mean chance.
    moved = moved_chances(
        cells, drift + season.mean(axis=0), variance + np.mean(lasting + passing / periods, axis=0), slots
    )
    if periods > 1:
        order = np.argsort(season, axis=0)
        season, spread = (
            np.array_split(np.take_along_axis(each, order, 0), SEASON_GROUPS) for each in (season, lasting + passing)
        )
        chances = (
            moved_chances(cells, drift + each.mean(axis=0), variance + each.var(axis=0) + unsure.mean(axis=0), slots)[
                "chance"
            ]
            for each, unsure in zip(season, spread, strict=True)
        )
        chance = reduce(np.add, chances) / SEASON_GROUPS
        moved["logit"] += logit(chance) - logit(moved["chance"])
        moved["chance_sd"] *= chance * (1 - chance) / (moved["chance"] * (1 - moved["chance"]))
        moved["chance"] = chance
    whole = {name: timeline.cells[name].to_numpy().copy() for name in moved}
    for name, values in moved.items():
        whole[name][fed] = values
    return _replaced(timeline.cells, whole)


def moved_chances(
    cells: xr.Dataset | dict[str, np.ndarray], shift: np.ndarray, variance: np.ndarray, slots: np.ndarray
) -> dict[str, np.ndarray]:
    """Return a report's `chance` and `logit`, with their SDs, once a Normal shift is added to each slot's logit."""
    chance, centre, sd = (np.asarray(cells[name], float) for name in ("chance", "logit", "logit_sd"))
    moved, wider = moved_logit(centre, shift, slots), np.sqrt(sd**2 + variance)
    before, after = (expit(at + np.multiply.outer(NODES, width)) for at, width in ((centre, sd), (moved, wider)))
    old, new = (np.tensordot(WEIGHTS, each, 1) for each in (before, after))
    return {
        "logit": moved,
        "logit_sd": wider,
        "chance": expit(logit(chance.clip(1e-12, 1 - 1e-7)) + logit(new) - logit(old.clip(1e-12, 1 - 1e-7))),
        "chance_sd": np.sqrt(np.tensordot(WEIGHTS, (after - new) ** 2, 1)),
    }


def propensity_in(timeline: Timeline, training: Training, slopes: np.ndarray, span: Span) -> xr.Dataset:
    """Return the log odds of reporting in a span: its reports' drift, less what its ratings' drift explains."""
    cells, taught = timeline.cells, training.rated & training.reported
    (moved, variance), shift = timeline.report_shift(span), timeline.rating_shift(span)
    slope = (slopes * cells["unit"].to_numpy()[taught])[:, None]
    habit = moved[taught] - slope * shift.mean[taught]
    variance = variance[taught] + slope**2 * (shift.own_variance + shift.shared_variance)[taught]
    habit, variance = np.vstack([habit.mean(axis=0), habit]), np.vstack([variance.mean(axis=0) / len(habit), variance])
    days = timeline.history.days
    moving = span != (days[0], days[-1])
    new = {
        "propensity": cells["propensity"].to_numpy() + moving * (habit - habit.mean(axis=1, keepdims=True)),
        "propensity_sd": np.sqrt(cells["propensity_sd"].to_numpy() ** 2 + moving * variance),
    }
    return _replaced(cells, new)[list(new)]


class Change(NamedTuple):
    """Each (type, area)'s change in SDs of a score. `errors(type)` gives S and v, where its covariance is S'S + v."""

    mean: np.ndarray
    sd: np.ndarray
    errors: Callable[[int], tuple[np.ndarray, np.ndarray]]


def change_between(timeline: Timeline, training: Training, earlier: Span, later: Span) -> Change:
    """Compare two spans."""
    cells, shift, unit = timeline.cells, timeline.rating_shift(later, earlier), link_units(timeline, training)
    mean, carried = unit * shift.mean, shift.carried * _link_sds(cells, training)
    curved = not all(scale.linear for scale in training.scales.values())
    ends = [ratings_in(timeline, training, each, draws=False) for each in (earlier, later) if curved]
    for kind, (name, scale) in enumerate(training.scales.items()):
        if not scale.linear:  # the score's slope on the link scale, halfway
            at = training.position(name)
            link, link_sd = (np.mean([each[key][kind] for each in ends], axis=0) for key in ("link", "link_sd"))
            up, down = (_score_moments(scale, link + each, link_sd)[0] for each in (0.1, -0.1))
            mean[at] = ends[1]["rating"][at] - ends[0]["rating"][at]
            unit[at], carried[at] = (each[at] * (up - down) / 0.2 for each in (unit, carried))

    def errors(at: int) -> tuple[np.ndarray, np.ndarray]:
        own_share, drawn = cells["own_share"].to_numpy()[at], shift.draw(at, MOST_FACTORS)
        drawn *= unit[at] * np.sqrt(shift.shared_variance[at]) / (np.linalg.norm(drawn, axis=0) + 1e-12)
        shared = carried[at] * shared_factors(cells["errors"].to_numpy()[at], own_share)
        return np.vstack([shared, drawn]), carried[at] ** 2 * own_share + unit[at] ** 2 * shift.own_variance[at]

    return Change(mean, np.sqrt(carried**2 + unit**2 * (shift.own_variance + shift.shared_variance)), errors)
