"""From dated reports and scores to the Gaussian `Walks` that they are like."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from urban_bayes.city.history import YEAR, History
from urban_bayes.model.basis import Basis
from urban_bayes.model.fields import spectrum
from urban_bayes.model.time.smoother import Smoother
from urban_bayes.model.time.walks import Pattern, Walks, walk_curves

# Smooth drift has this many curves over time and eigenvectors, or fewer of both past MANY_FIELDS.
CURVES, VECTORS, MANY_FIELDS = 3, 48, 16
# The covariates' share of its variance.
COVARIATE_SHARE = 0.2
HARMONICS = 3
# A drift that all types share can be told from their own only among this many types' worth of reports.
FEWEST_SHARING = 2.5


class EpochScores(NamedTuple):
    """What the scores say of each (epoch, rated type, area) on the latent scale.

    Each had so many `visits`, which make up a `share` of the area's mean score.
    """

    target: np.ndarray
    precision: np.ndarray
    share: np.ndarray
    visits: np.ndarray


def drift_maps(basis: Basis, covariates: np.ndarray, reach: float) -> np.ndarray:
    """Return the maps along which areas drift together: the covariates, and then the smoothest eigenvectors."""
    chosen = np.argsort(basis.roughness, kind="stable")[:VECTORS]
    weights = np.zeros((len(chosen), len(basis.roughness)))
    weights[np.arange(len(chosen)), chosen] = spectrum(basis, np.array([[reach]]))[0, chosen]
    vectors = basis.expand(weights)
    vectors -= vectors.mean(axis=1, keepdims=True)
    vectors *= np.sqrt((1 - COVARIATE_SHARE) / np.mean(np.sum(vectors**2, axis=0) + 1e-12))
    return np.vstack([covariates * np.sqrt(COVARIATE_SHARE / max(len(covariates), 1)), vectors]).astype(np.float32)


def _step(days: np.ndarray) -> np.float32:
    return np.float32((days[-1] - days[0]) / (len(days) - 1) / YEAR)


def _smooth_pattern(history: History, maps: np.ndarray, fields: int) -> Pattern:
    many = fields > MANY_FIELDS
    curves = walk_curves(len(history.hits), float(_step(history.days)), CURVES - many)
    return Pattern(curves.astype(np.float32), maps[: max(VECTORS // 2 + 6, len(maps) // 2)] if many else maps)


def epoch_scores(visits: pd.DataFrame, mean: np.ndarray, room: np.ndarray, epochs: int) -> EpochScores:
    """Pool each epoch's scores, given each cell's `mean`. A site keeps its level, so a revisit says most of change.

    Each visit has a `target` with a `weight`, its precision, and the variance `between` its type's sites. `room` is a
    factor on each cell's precision.
    """
    names, shape = ("epoch", "kind", "area", "site", "target", "weight", "between"), (epochs, *mean.shape)
    epoch, kind, area, site, target, weight, between = (visits[name].to_numpy() for name in names)
    at = np.ravel_multi_index((epoch, kind, area), shape)

    def by_epoch(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(at, values, np.prod(shape)).reshape(shape)

    # The precision of one site's visits is diag(weight) - share x weight weight'.
    gap, at_site = target - mean[kind, area], np.bincount(site, weight)[site]
    share, pair = between / (1 + between * at_site), site.astype(np.int64) * epochs + epoch
    pair = np.cumsum(np.diff(pair, prepend=-1) > 0) - 1  # the visits are sorted by site and date
    pull = by_epoch(weight * (gap - share * np.bincount(site, weight * gap)[site]))
    precision = by_epoch(weight * (1 - share * np.bincount(pair, weight)[pair]))
    of_level = by_epoch(weight * (1 - share * at_site))
    in_mean = of_level / (of_level.sum(axis=0) + 1e-12)
    pull -= in_mean * pull.sum(axis=0)
    # The epochs are then taken as independent, with precisions scaled to say as much of their differences.
    total = precision.sum(axis=0)
    exact, diagonal = (total - np.sum(each**2, axis=0) / (each.sum(axis=0) + 1e-12) for each in (of_level, precision))
    precision *= np.clip(exact / (diagonal + 1e-9), 1, 2) * room
    target = mean + (precision > 0) * pull / (precision + 1e-12)
    target, precision, in_mean = (each.astype(np.float32) for each in (target, precision, in_mean))
    return EpochScores(target, precision, in_mean, by_epoch(None).astype(np.int32))


def telling_of(events: np.ndarray) -> np.ndarray:
    """Return `Walks.telling` for so many events."""
    return (1 - 1 / np.maximum(events, 1)).astype(np.float32)


def cell_means(target: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return the weighted mean over the epochs."""
    return np.sum(precision * target, axis=0) / (precision.sum(axis=0) + 1e-12)


def score_walks(history: History, scores: EpochScores, maps: np.ndarray) -> Walks:
    """Return the rated types' walks around each area's mean score. Their patterns are city-wide and smooth."""
    epochs, step = len(history.hits), _step(history.days)
    everywhere = Pattern(walk_curves(epochs, float(step), epochs).astype(np.float32), np.ones_like(maps[:1]))
    target = (scores.target - cell_means(*scores[:2])) * (scores.precision > 0)
    patterns = everywhere, _smooth_pattern(history, maps, target.shape[1])
    return Walks(target, scores.precision, patterns, step, np.ones_like(target[0]))


def expected_hits(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return the hits if nothing but the whole city moved: a logit for each area, plus one for each epoch."""
    odds = [np.ones((1, *hits.shape[1:]), np.float32), np.ones((*hits.shape[:2], 1), np.float32)]
    totals = [(hits.sum(axis, np.float32, keepdims=True), trials.sum(axis, keepdims=True)) for axis in (0, 2)]
    for turn in (0, 1, 0, 1, 0, 1, 0):
        both, (found, tried) = odds[0] * odds[1], totals[turn]
        expected = np.sum(trials * both / (1 + both), axis=2 * turn, keepdims=True)
        # The ratio of the odds that were found to those that were expected.
        odds[turn] *= found / (expected + 1e-9) * (tried - expected + 0.1) / (tried - found + 0.1)
    both = odds[0] * odds[1]
    return trials * both / (1 + both)


def report_walks(history: History, maps: np.ndarray) -> Walks:
    """Return how the logit of a report moves against the city's, for each type and then for all of them together.

    Given an area's total, the dates of its reports say nothing of its level. So they add to the evidence of the
    totals, and count nothing twice.
    """
    trials = history.trials
    expected = expected_hits(history.hits, trials)
    precision = expected * np.maximum(1 - expected / (trials + 1e-9), 0.02)
    precision *= precision > 1e-4
    target = (history.hits - expected).astype(np.float32) * (precision > 0) / (precision + 1e-9)
    # However many reports a type has, it is only one witness of what all types share.
    weight = precision / (1 + 0.05 * precision)
    by_type, totals = weight.sum(axis=(0, 2), dtype=float), history.hits.sum(axis=0)
    shared = weight.sum(axis=1, keepdims=True) * bool(by_type.sum() ** 2 >= FEWEST_SHARING * by_type @ by_type)
    common = np.sum(weight * target, axis=1, keepdims=True) * (shared > 0) / (shared + 1e-9)
    return Walks(
        np.concatenate([target, common], axis=1),
        np.concatenate([precision, shared], axis=1),
        (_smooth_pattern(history, maps, len(by_type)),),
        _step(history.days),
        telling_of(np.vstack([totals, totals.sum(axis=0)])),
    )


def without_shared(walks: Walks, speeds: np.ndarray) -> Walks:
    """Take the drift that all types share, at these speeds (1, speed), out of each type's `report_walks`."""
    target = walks.target.copy()
    target[:, :-1] -= Smoother(walks.only(slice(-1, None)), speeds).paths()
    return replace(walks, target=target)


def log_ratio(drift: np.ndarray) -> np.ndarray:
    """Return the log of the ratio that a drift in `report_walks` stands for, since those are linear in the reports."""
    return np.log(np.maximum(1 + drift, np.exp(np.minimum(drift, 0)) / 2))


def rated_moves(walks: Walks, speeds: np.ndarray, rated_at: np.ndarray) -> np.ndarray:
    """Estimate the rated types' own drift in reports, and the shared one, as (2, epoch, rated type, area)."""
    fields = np.append(rated_at, -1)
    paths = Smoother(walks.only(fields), speeds[fields]).paths()
    paths = log_ratio(paths - paths.mean(axis=0))
    return np.stack(np.broadcast_arrays(paths[:, :-1], paths[:, -1:]))


def typical_chance(history: History) -> np.ndarray:
    """Return, for each type, the chance of a report in a slot of the area that its typical report comes from."""
    totals, trials = history.hits.sum(axis=0, dtype=float), history.trials.sum(axis=0)
    typical = np.sum(totals * np.maximum(totals - 1, 0) / (trials + 1e-9), axis=1) / (totals.sum(axis=1) + 1)
    return typical.clip(1e-4, 0.9)


def season_walks(history: History, later: int = 0) -> Walks:
    """Return how each type's logit moves in the whole city, by period and for some `later` ones."""
    typical = typical_chance(history)[:, None]
    chance, mean = np.minimum(typical * history.factor, 0.95), history.expected * history.factor
    precision = mean * (1 - chance) * (mean > 1e-6)
    target = (logit(chance) - logit(typical) + (history.found - mean) / (precision + 1e-9)) * (precision > 0)
    years = season_middles(history, later) / YEAR
    order = np.repeat(np.arange(1, HARMONICS + 1), 2)
    curves = np.cos(2 * np.pi * np.outer(years, order) + np.pi / 2 * (np.arange(len(order)) % 2)) / order**1.5
    target, precision = (np.pad(each.T, ((0, later), (0, 0)))[..., None] for each in (target, precision))
    return Walks(
        target, precision, (Pattern(curves, np.ones((1, 1))),), float(_step(history.periods)), np.ones_like(target[0])
    )


def season_middles(history: History, later: int = 0) -> np.ndarray:
    """Return the day in the middle of each period, and of some later ones."""
    periods, length = history.periods, np.median(np.diff(history.periods))
    return np.append((periods[1:] + periods[:-1]) / 2, periods[-1] + length * (np.arange(later) + 0.5))


def moved_logit(period_logit: np.ndarray, shift: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return the logit of a report in a whole period, once that of each of its slots has moved."""
    slot = logit(-np.expm1(np.log(expit(-period_logit)) / slots)) + shift
    return np.log(np.expm1(np.minimum(slots * np.logaddexp(0, slot), 15)))
