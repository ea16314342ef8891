"""How a fit's ratings and reports move over time.

A fit integrates the walks out, and keeps their evidence and their speeds. Given those, the change between any dates
is Gaussian, and is worked out here when it is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from urban_bayes.city.history import History
from urban_bayes.model.families.base import NODES, WEIGHTS
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.latent.drift import GAIN
from urban_bayes.model.time import evidence
from urban_bayes.model.time.smoother import Smoother, Sum
from urban_bayes.model.time.walks import walk_curves
from urban_bayes.posterior.spans import Contrast, Span

RATED = ("epoch", "rated_type", "area")
HISTORY = History(
    *[("period_bound",), ("epoch_bound",), ("epoch", "type", "area"), ("epoch", "gap_pattern"), ("type", "area")],  # type: ignore[arg-type]
    *[("type", "period")] * 3,
)


class Shift(NamedTuple):
    """How far each (type, area)'s rating moves, on the latent scale.

    It is mean + carried x the error of the window's mean rating + an independent error + one that areas share.
    `draw(type, size)` draws that last one, as (draw, area).
    """

    mean: np.ndarray
    carried: np.ndarray
    own_variance: np.ndarray
    shared_variance: np.ndarray
    draw: Callable[[int, int], np.ndarray]


def timeline_data(fit: RoughFit, history: History, draws: dict[str, Any]) -> xr.Dataset:
    """Gather what a fit keeps about time."""
    variables: dict[str, Any] = dict(zip(History._fields, zip(HISTORY, history, strict=True), strict=True))
    variables |= {"maps": (("map", "area"), fit.drift_maps), "slots": ("type", fit.counts.slots)}
    variables["rated"] = ("type", fit.counts.rated)
    for name in ("season", "report_drift", "drift"):
        if f"{name}_speeds" in draws:
            speeds = np.sqrt(np.mean(np.square(draws[f"{name}_speeds"], dtype=float), axis=0))
            variables[f"{name}_speeds"] = ((f"{name}_field", f"{name}_speed"), speeds)
    if fit.sizes.rated:
        variables |= {name: (RATED, each) for name, each in fit.epoch_scores._asdict().items()}
        scores = (fit.visits["score"] - fit.adjusted.shift).to_numpy()
        at = np.ravel_multi_index(fit.visits[["epoch", "kind", "area"]].to_numpy().T, fit.epoch_scores.visits.shape)
        totals = np.bincount(at, scores, fit.epoch_scores.visits.size).reshape(fit.epoch_scores.visits.shape)
        variables["score"] = (RATED, (totals / np.maximum(fit.epoch_scores.visits, 1)).astype(np.float32))
        gain = draws["drift_gain"].astype(float)
        new_type = np.outer(np.arange(fit.sizes.rated + 1) == fit.sizes.rated, GAIN.spread**2)
        variables["gain"] = (("drift_field", "mover"), gain.mean(axis=0))
        variables["gain_variance"] = (("drift_field", "mover"), gain.var(axis=0) + new_type)
    return xr.Dataset(variables)


@dataclass(frozen=True, eq=False, repr=False)
class Timeline:
    """The `data` about time, and the `cells` of the mean over the window. ``docs/formats.md`` lists them."""

    data: xr.Dataset
    cells: xr.Dataset

    @cached_property
    def history(self) -> History:
        """The reports' dates."""
        return History(*(self.data[name].to_numpy() for name in History._fields))

    @property
    def reported(self) -> bool:
        """Whether there are any reports."""
        return "season_speeds" in self.data

    @cached_property
    def scores(self) -> evidence.EpochScores:
        """The rated types' scores by epoch."""
        return evidence.EpochScores(*(self.data[name].to_numpy() for name in evidence.EpochScores._fields))

    @cached_property
    def _reports(self) -> Smoother:
        """Each type's own drift, and then the shared one."""
        walks, speeds = evidence.report_walks(self.history, self.data["maps"].to_numpy()), self._speeds("report_drift")
        return Smoother(evidence.without_shared(walks, speeds[-2:-1]), speeds[:-1])

    @cached_property
    def _ratings(self) -> Smoother:
        """What the reports leave of each rated type's drift, and then of a type that has no scores."""
        walks, speeds = (
            evidence.score_walks(self.history, self.scores, self.data["maps"].to_numpy()),
            self._speeds("drift"),
        )
        if self.reported:
            moves = evidence.rated_moves(self._reports.walks, self._reports.speeds, np.flatnonzero(self.data["rated"]))
            walks = walks.less(np.einsum("kg,gtka->tka", self.data["gain"].to_numpy()[:-1].astype(np.float32), moves))
        target, precision = (np.pad(each, ((0, 0), (0, 1), (0, 0))) for each in (walks.target, walks.precision))
        speeds[-1, 3] = 1e-6  # an unrated type's rating is against the city's mean of the same date
        return Smoother(replace(walks, target=target, precision=precision, telling=np.ones_like(target[0])), speeds)

    def _speeds(self, name: str) -> np.ndarray:
        return self.data[f"{name}_speeds"].to_numpy().copy()

    def rating_shift(self, later: Span, earlier: Span | None = None) -> Shift:
        """Return how the ratings move between two spans, or to one from their mean over the window."""
        contrast, rated = Contrast.of(self.history.days, later, earlier), self.data["rated"].to_numpy()
        moved = self._report_change(contrast) if self.reported else None
        if not rated.any():
            assert moved is not None
            return self._by_reports_alone(moved)
        smoother, field = self._ratings, np.where(rated, np.cumsum(rated) - 1, -1)
        # What the rest of the model knows of an area's mean also says something of its change.
        average = np.full_like(contrast.weights, 1 / len(contrast.weights))
        white, white_average = (smoother.filter.whiten(each.astype(np.float32)) for each in (contrast.weights, average))
        carried = np.sum(white * white_average, axis=0) / np.sum(white_average**2, axis=0)
        carried *= smoother.walks.precision.any(axis=0)
        found = _with_unseen(smoother, smoother.total(contrast.weights - carried * average), contrast)
        # A passing swing in the scores may be the inspectors', or it may be real.
        passing = smoother.filter.passing * np.sum(contrast.weights**2)
        mean, own_variance = found.mean[field], (found.own_variance + passing)[field]
        mean[rated] += carried[:-1] * (self.cells["latent"].to_numpy() - evidence.cell_means(*self.scores[:2]))
        if moved is not None:
            gain, variance = (self.data[name].to_numpy()[field].T[..., None] for name in ("gain", "gain_variance"))
            own, shared = moved.mean[:-1], moved.mean[-1]
            mean += gain[0] * own + gain[1] * shared
            own_variance += variance[0] * own**2 + variance[1] * shared**2
            mean[~rated] -= mean[~rated].mean(axis=1, keepdims=True)

        def draw(at: int, size: int) -> np.ndarray:
            return smoother.shared_errors(found, field[at], size, np.random.default_rng(at))

        return Shift(mean, carried[field], own_variance, found.shared_variance[field], draw)

    def _report_change(self, contrast: Contrast) -> Sum:
        """Return the change in the log of each type's own drift in reports, and then of the shared one."""
        smoother, average = self._reports, 1 / len(contrast.later)
        found = _with_unseen(smoother, smoother.total(contrast.weights), contrast)
        first = (
            0 * found.mean
            if np.allclose(contrast.earlier, average)
            else smoother.total(contrast.earlier[:, None, None] - average).mean
        )
        ends = evidence.log_ratio(np.array([first, first + found.mean]))
        slope = np.exp(-2 * np.maximum(ends.mean(axis=0), 0))
        variance = found.own_variance + found.shared_variance + 1e-12
        share = np.log1p(slope * variance) / variance
        return Sum(ends[1] - ends[0], share * found.own_variance, share * found.shared_variance, found.loadings)

    def _by_reports_alone(self, moved: Sum) -> Shift:
        def draw(at: int, size: int) -> np.ndarray:
            own, shared = (
                self._reports.shared_errors(moved, each, size, np.random.default_rng(each + 1)) for each in (at, -1)
            )
            return own + shared

        mean, own_variance, shared_variance = (each[:-1] + each[-1] for each in moved[:3])
        return Shift(mean.mean(axis=1, keepdims=True) - mean, np.zeros_like(mean), own_variance, shared_variance, draw)

    def report_shift(self, span: Span) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and variance of how each (type, area)'s logit moves against its city's.

        It is from the mean over the times at which the area was observed, which is what its total speaks of.
        """
        smoother, contrast = self._reports, Contrast.of(self.history.days, span)
        seen = smoother.walks.precision + 1e-9
        found = smoother.total(contrast.later[:, None, None] - seen / seen.sum(axis=0))
        mean, own, shared = (each[:-1] + each[-1] for each in _with_unseen(smoother, found, contrast)[:3])
        ratio = evidence.log_ratio(mean)
        variance = np.log1p((own + shared) / np.exp(2 * np.maximum(ratio, 0)))
        return ratio - variance / 2, variance

    def seasons(self, end: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the middle of each period up to a day, and (period, type) how the city's logit moves in it.

        That is a mean, the variance of its lasting part, and that of its passing swing.
        """
        periods = self.history.periods
        later = max(0, int(np.ceil((end - periods[-1]) / np.median(np.diff(periods)))))
        walks = evidence.season_walks(self.history, later)
        smoother = Smoother(walks, self._speeds("season")[:-1])
        path, passing = smoother.paths(), smoother.filter.passing
        share = passing * smoother.filter.weight
        mean, lasting = (
            (path + share * (walks.target - path))[..., 0],
            ((1 - share) ** 2 * smoother.path_variances())[..., 0],
        )
        passing = ((1 - share) * passing)[..., 0]
        # An area's chance is its mean over the periods observed, so the seasons must leave that mean as it is.
        typical, watched = evidence.typical_chance(self.history), self.history.expected.T + 1e-12
        for _ in range(4):
            logits = logit(typical) + mean + np.multiply.outer(NODES, np.sqrt(lasting + passing))
            chance = np.average(np.tensordot(WEIGHTS, expit(logits), 1)[: len(watched)], 0, watched)
            mean += logit(typical) - logit(chance)
        return evidence.season_middles(self.history, later), mean, lasting, passing


def _with_unseen(smoother: Smoother, found: Sum, contrast: Contrast) -> Sum:
    """Add how far the walks may stray between the epochs' middles, and beyond the last."""
    weights, walks = contrast.weights.ravel(), smoother.walks
    # A pattern has only the slowest curves, and the faster ones keep their prior.
    whole = np.sum((weights @ walk_curves(len(weights), float(walks.step), len(weights))) ** 2)
    faster = np.array([0, *(max(whole - np.sum((weights @ each.curves) ** 2), 0) for each in walks.patterns)])
    variances = ((contrast.unseen + faster) * smoother.speeds[:, 2:] ** 2).astype(found.mean.dtype)
    return found._replace(
        own_variance=found.own_variance + variances[:, :1],
        shared_variance=found.shared_variance + variances[:, 1:].sum(axis=1, keepdims=True),
    )
