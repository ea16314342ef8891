"""The guide's first messages, and the size of a natural step for each."""

from collections import OrderedDict
from typing import NamedTuple

import jax
import numpy as np
from scipy.special import logit

from urban_bayes.inference import moments
from urban_bayes.inference.guide import Messages
from urban_bayes.inference.messages import JointMessage, Message
from urban_bayes.inference.moments import TINY, Regression
from urban_bayes.inference.patchy import Patches, patches_of
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.terms import Sizes, rated_terms, scale_medians, sizes_of
from urban_bayes.settings import ModelSettings


class Start(NamedTuple):
    """The optimiser moves the messages by multiples of `steps`, which are near their posterior SDs."""

    messages: Messages
    steps: Messages
    patches: Patches | None = None


class _Scores(NamedTuple):
    mean: np.ndarray
    precision: np.ndarray
    variance: np.ndarray
    reliability: np.ndarray
    repeats: np.ndarray


class _Sites(NamedTuple):
    alpha: np.ndarray
    alpha_precision: np.ndarray
    target: np.ndarray  # the logit of each cell's average site
    precision: np.ndarray
    fit: Regression


def warm_start(data: Inputs, settings: ModelSettings) -> Start:
    """Start from an SVD of the empirical logits, and regressions on its leading patterns."""
    sizes, priors = sizes_of(data, settings), settings.priors
    known = np.vstack([np.ones(sizes.areas), data.covariates])
    scores = _scores(data)
    embedding = _embedding(known, scores, data, sizes)
    design = np.vstack([known, embedding])
    cells = moments.logit_cells(design, data.hits, data.trials)
    area = moments.regress(design, *cells, data, priors.habit_scale)
    start = Start({}, {})

    medians = np.log(np.concatenate(list(scale_medians(sizes, priors).values())))
    _add(start, "log_scales", medians, np.full_like(medians, 10.0), least=0.5)
    diagonal = np.einsum("kii->ki", area.precision)
    _add(start, "b", area.effects[:, :1], diagonal[:, :1], least=0.05)
    _add_smooth(start, "w", area.smooth_target, area.weight, np.exp(2 * area.log_field[:, 1:2]))
    heard = np.einsum("ka,kd->da", area.weight, area.effects[:, len(known) :] ** 2) + 0.05

    for group, rows in (("rated", slice(sizes.rated)), ("unrated", slice(sizes.rated, None))):
        if len(diagonal[rows]):
            _add(start, f"{group}_effects", area.effects[rows, 1:], diagonal[rows, 1:], least=0.02)
    if sizes.groups:
        trust = 1 / (1 / diagonal[:, 1:] + priors.theta_spread**2)
        deviation, evidence = (area.effects[:, 1:] - area.effects[:, 1:].mean(axis=0), data.ancestry.T**2 @ trust)
        depth = np.maximum(data.ancestry.sum(axis=1, keepdims=True), 1)
        _add(start, "group_effects", data.ancestry.T @ (trust * deviation / depth) / evidence, evidence, least=0.05)
    if sizes.types > sizes.rated:
        rest = slice(sizes.rated, None)
        _add(start, "sum_field", area.log_field[rest], area.log_field_precision[rest], least=0.3)
    if sizes.rated:
        rating = moments.regress(design, scores.mean, scores.precision, data, priors.rating_scale)
        heard += np.einsum("ka,kd->da", rating.weight, rating.effects[:, len(known) :] ** 2)
        rated = Regression(*(each[: sizes.rated] for each in area))
        _add(start, "own_rough", cells[0][: sizes.rated], cells[1][: sizes.rated] + TINY**2, most=3.0)
        sites = _sites(rating, scores, data, settings)
        _add(start, "u_rough", sites.target, sites.precision + TINY**2, most=3.0)
        _add_terms(start, rating, rated, sites, scores, data, settings)
        start = _add_rated_smooth(start, rating, sites, scores, data)

    _add(start, "embedding_rough", embedding, heard, most=3.0)
    weights, rough = moments.project(data.vectors, embedding), np.full((sizes.dimensions, 1), 0.3)
    _add_smooth(start, "embedding", weights, 1 / (1 / heard + rough), rough)
    return start


def _add(start: Start, name: str, target: np.ndarray, precision: np.ndarray, least: float = 0, most: float = 1) -> None:
    start.messages[name] = Message(target, np.log(precision))
    start.steps[name] = Message(np.clip(precision**-0.5, least, most), np.full_like(precision, 0.6))


def _add_smooth(start: Start, name: str, target: np.ndarray, weight: np.ndarray, rough: np.ndarray) -> None:
    """Start the messages of smooth weights, from the precision that each cell has after its rough term."""
    seen = weight.mean(axis=1, keepdims=True) + TINY**2
    covered = seen**2 / np.mean((weight + TINY**2) ** 2, axis=1, keepdims=True)
    noise = np.maximum(covered / seen - rough, 0.1 * covered / seen)
    start.messages[f"{name}_smooth"] = Message(target, np.log(covered))
    start.steps[f"{name}_smooth"] = Message(np.minimum(seen**-0.5, 30), np.full_like(seen, 0.5))
    start.messages[f"{name}_noise"], start.steps[f"{name}_noise"] = np.log(noise), np.full_like(noise, 0.5)


def _add_rated_smooth(start: Start, rating: Regression, sites: _Sites, scores: _Scores, data: Inputs) -> Start:
    parts = ((fit.smooth_target, fit.weight, np.exp(2 * fit.log_field[:, 1:2])) for fit in (rating, sites.fit))
    target, weight, rough = map(np.vstack, zip(*parts, strict=True))
    patches = patches_of(np.vstack([scores.mean, sites.target]), weight, data.vectors)
    count, districts, broad, _ = patches.gram.shape
    fine = np.arange(len(data.roughness)) % (len(data.roughness) // districts) >= broad
    _add_smooth(start, "rated", target * fine, weight, rough)
    target, log_precision = start.messages["rated_smooth"]
    start.messages["rated_smooth"] = Message(target, np.repeat(log_precision, 2, axis=1))
    # A broad weight's message is only a small correction.
    step = start.steps["rated_smooth"]
    start.steps["rated_smooth"] = step._replace(target=step.target * np.where(fine, 1.0, 0.3))
    start.messages["rated_noise"][: count // 2] -= np.log(scores.variance)[:, None]
    return start._replace(patches=patches)


def _scores(data: Inputs) -> _Scores:
    """Pool each cell's scores, with the spreads that the repeat visits suggest."""
    seen = data.inspections
    sites = seen.sites.sum(axis=2)
    repeats = sites @ (seen.visits - 1)
    cell_sites = seen.sites.sum(axis=1)
    around_zero = seen.squares.sum(axis=1) + np.sum(seen.totals**2 / np.maximum(seen.sites, 1), axis=(1, 2))
    around_cells = around_zero - np.sum(seen.totals.sum(axis=1) ** 2 / np.maximum(cell_sites, 1), axis=1)
    of_means = (around_cells + 2) / (np.maximum(cell_sites - 1, 0).sum(axis=1) + 5)
    # Visits to one site differ no more than sites do. A start far above nearly exact scores' noise derails the fit.
    within = (seen.repeat_squares + 5 * np.minimum(of_means, 0.4)) / (repeats + 5)
    between = np.maximum(of_means - within * (sites @ (1 / seen.visits)) / sites.sum(axis=1), 0.15 * within)
    weight = (1 / (between[:, None] + within[:, None] / seen.visits))[..., None]
    precision = np.sum(weight * seen.sites, axis=1)
    mean = np.sum(weight * seen.totals, axis=1) / (precision + 1e-9)
    return _Scores(mean, precision, between + within, between / (between + within), repeats)


def _embedding(known: np.ndarray, scores: _Scores, data: Inputs, sizes: Sizes) -> np.ndarray:
    if sizes.types == 1:  # nothing to share
        return np.zeros((1, sizes.areas))
    logits, precision = moments.logit_cells(known, data.hits, data.trials)
    target = np.vstack([logits, scores.mean])
    weight = 1 / (1 / (np.vstack([precision, scores.precision]) + 1e-9) + 0.2)
    residual = target - moments.ridge(known, target, weight, 10.0) @ known
    return moments.shared_patterns(np.sqrt(weight) * residual, sizes.dimensions)


def _add_terms(
    start: Start,
    rating: Regression,
    area: Regression,
    sites: _Sites,
    scores: _Scores,
    data: Inputs,
    settings: ModelSettings,
) -> None:
    sizes, priors = sizes_of(data, settings), settings.priors
    count = sizes.covariates
    own_variance = np.exp(2 * rating.log_field[:, :2]).sum(axis=1)
    both = rating.weight * area.weight
    slope_precision = (both.sum(axis=1) * own_variance**2 + 4)[:, None]
    slope = (np.sum(both * rating.residual * area.residual, axis=1) * own_variance - 1)[:, None] / slope_precision
    alpha, alpha_precision, site = sites.alpha, sites.alpha_precision, sites.fit
    sited = data.sited[:, None] > 0
    from_areas = area.effects[:, 1 : 1 + count] - slope * rating.effects[:, 1 : 1 + count]
    site_count = data.inspections.sites.sum(axis=(1, 2))

    def diagonal(values: np.ndarray) -> np.ndarray:
        return np.reshape(values, (sizes.rated, -1, 1)) * np.eye(values.size // sizes.rated)

    # Each entry is a run of terms: its first term's name, its estimates and its precision matrix.
    known = slice(1, 1 + count)
    runs = {
        "mu": (rating.effects, rating.precision),
        "own_field": (rating.log_field, diagonal(rating.log_field_precision)),
        "log_noise": (np.log(scores.variance)[:, None] / 2, diagonal(site_count / 2)),
        "logit_reliability": (logit(scores.reliability)[:, None], diagonal(scores.repeats / 12 + 0.05)),
        "c": (site.effects[:, :1], site.precision[:, :1, :1]),
        "alpha": (np.where(sited, alpha, slope), diagonal(np.where(sited, alpha_precision, slope_precision))),
        "theta": (
            np.where(sited, site.effects[:, known], from_areas),
            np.where(sited[..., None], site.precision[:, known, known], area.precision[:, known, known]),
        ),
        "u_field": (site.log_field, diagonal(site.log_field_precision)),
        "slope_gap": (sited * (slope - alpha), diagonal(sited * slope_precision + 0.05)),
        "w_field": (area.log_field, diagonal(area.log_field_precision)),
    }
    shapes = jax.eval_shape(lambda: OrderedDict(rated_terms(scale_medians(sizes, priors), sizes, priors)))
    lengths = [term.mean.size for term in shapes.values()]
    first = dict(zip(shapes, np.cumsum([0, *lengths]), strict=False))
    target = np.zeros((sizes.rated, sum(lengths)))
    precision = np.zeros((*target.shape, sum(lengths)))
    least = np.full(sum(lengths), 0.03)
    for name, (estimate, matrix) in runs.items():
        run = slice(first[name], first[name] + estimate.shape[1])
        target[:, run], precision[:, run, run] = estimate, matrix
        if name.endswith(("field", "gap", "reliability", "alpha")):  # the roughest estimates have furthest to go
            least[run] = 0.3 if name.endswith("field") else 0.15
    root = np.linalg.cholesky(precision + 0.01 * np.eye(sum(lengths)))
    scale = np.einsum("kii->ki", root)
    start.messages["terms"] = JointMessage(target, 2 * np.log(scale), root / scale[..., None])
    start.steps["terms"] = JointMessage(np.clip(1 / scale, least, 1), np.array(0.6), np.array(0.15))


def _sites(rating: Regression, scores: _Scores, data: Inputs, settings: ModelSettings) -> _Sites:
    """Estimate alpha within areas, and then the other site terms between them."""
    groups, shape = data.site_reports, rating.fitted.shape
    ratio = (1 / scores.reliability - 1)[groups.cell // shape[1]]
    centre = rating.fitted.ravel()[groups.cell]
    level = centre + (groups.score - centre) / (1 + ratio / groups.visits)

    def by_cell(values: np.ndarray) -> np.ndarray:
        return np.bincount(groups.cell, values.sum(axis=0), rating.fitted.size).reshape(shape)

    hits, trials = by_cell(groups.hits), by_cell(groups.trials)
    mean_level = by_cell(groups.trials * level) / (trials + 1e-9)
    centred = level - mean_level.ravel()[groups.cell]
    rate = (hits / (trials + 1e-9)).ravel()[groups.cell]
    precision = by_cell(rate * (1 - rate) * groups.trials * centred**2).sum(axis=1, keepdims=True) + 4
    alpha = (by_cell(groups.hits * centred).sum(axis=1, keepdims=True) + 4 * settings.priors.alpha_mean) / precision

    known = np.vstack([np.ones(shape[1]), data.covariates])
    target, cell_precision = moments.logit_cells(known, hits, trials, alpha * mean_level)
    site = moments.regress(known, target, cell_precision, data, settings.priors.habit_scale)
    through_level = alpha * mean_level
    site = site._replace(smooth_target=site.smooth_target + moments.project(data.vectors, through_level))
    return _Sites(alpha, precision / 2, target + through_level, cell_precision, site)
