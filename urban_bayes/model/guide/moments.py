"""Rough estimates by least squares and moments, in NumPy, from which a fit starts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from urban_bayes.model.basis import Basis
from urban_bayes.model.fields import spectrum
from urban_bayes.model.guide.messages import TINY


class Regression(NamedTuple):
    """Some fields, each regressed on a design, with what is left split into smooth and rough."""

    effects: np.ndarray  # (field, term)
    precision: np.ndarray  # (field, term, term), allowing for the smooth part
    fitted: np.ndarray  # (field, area), with the smooth part
    residual: np.ndarray  # (field, area), without it
    weight: np.ndarray  # (field, area)
    log_field: np.ndarray  # (field, 3)
    log_field_precision: np.ndarray
    smooth_target: np.ndarray  # (field, weight)


def ridge(design: np.ndarray, target: np.ndarray, weight: np.ndarray, penalty: float) -> np.ndarray:
    """Regress each row of `target` on a design (term, area) whose first term, the intercept, is free."""
    pairs = (design[:, None] * design).reshape(-1, design.shape[1])
    gram = (weight @ pairs.T).reshape(len(weight), len(design), len(design))
    penalties = np.diag([TINY] + [penalty] * (len(design) - 1))
    return np.linalg.solve(gram + penalties, ((weight * target) @ design.T)[..., None])[..., 0]


def working_logits(centre: np.ndarray, hits: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Gaussian (target, precision) that mimics binomial counts in cells near a logit."""
    near = expit(centre)
    strength = 1 / (0.3 * near * (1 - near) + 1e-9)
    rate = np.clip((hits + strength * near) / (trials + strength), 1e-7, 1 - 1e-7)
    precision = trials * rate * (1 - rate) + 1e-9
    return logit(rate) + np.clip((hits - trials * rate) / precision, -20, 20), precision


def logit_cells(
    design: np.ndarray, hits: np.ndarray, trials: np.ndarray, offset: np.ndarray | float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return `working_logits`, less the offset, around a logistic regression on the design."""
    overall = (hits.sum(axis=1, keepdims=True) + 0.5) / (trials.sum(axis=1, keepdims=True) + 10)
    centre = logit(overall) + offset
    for _ in range(2):
        target, precision = working_logits(centre, hits, trials)
        effects = ridge(design, target - offset, 1 / (1 / precision + 0.2), 10.0)
        centre = np.clip(offset + effects @ design, -14, 14)
    target, precision = working_logits(centre, hits, trials)
    return target - offset, precision


def regress(design: np.ndarray, target: np.ndarray, precision: np.ndarray, basis: Basis, prior: float) -> Regression:
    """Fit fields seen as `target` with a `precision`, leaning on an SD of `prior` where the data are few."""
    noise = 1 / (precision + 1e-9)
    weight = 1 / (noise + 2 * prior**2)
    effects = ridge(design, target, weight, 10.0)
    residual = target - effects @ design

    information = np.sum(weight**2, axis=1, keepdims=True) / 2 + 2 / prior**4 / 16
    excess = np.sum(weight**2 * (residual**2 - noise), axis=1, keepdims=True) / 2 + 4 / prior**2 / 16
    variance = np.clip(excess / information, (prior / 3) ** 2, 9) / 2

    weight = 1 / (noise + variance)
    seen = weight.mean(axis=1, keepdims=True) + TINY**2
    reach = 6.0
    smooth_variance = variance * spectrum(basis, np.array([[reach]])) ** 2
    share = smooth_variance * seen / (1 + smooth_variance * seen)
    # Damped steps, since the areas that have data may bunch together.
    weights, step = np.zeros_like(share), seen / np.maximum(weight.max(axis=1, keepdims=True), seen)
    for _ in range(6):
        left = basis.project(weight * (residual - basis.expand(weights))) / seen
        weights += step * (share * (left + weights) - weights)

    design_weights = basis.project(design)
    # An area in several patches must count once, or the field would absorb more than the design has.
    once = basis.project_once(design)
    absorbed = np.einsum("aw,fw,bw->fab", once, share, once, optimize=True)
    smooth_count = np.sum(share**2, axis=1, keepdims=True)
    rough_count = np.sum((variance * weight) ** 2, axis=1, keepdims=True)
    return Regression(
        effects=effects,
        precision=seen[..., None] * (design @ design.T - absorbed) + TINY * np.eye(len(design)),
        fitted=effects @ design + basis.expand(weights),
        residual=residual,
        weight=weight,
        log_field=np.log(np.hstack([np.sqrt(variance), np.sqrt(variance), np.full_like(variance, reach)])),
        log_field_precision=np.hstack([smooth_count, rough_count, smooth_count / 6]) + 0.05,
        smooth_target=effects @ design_weights + weights / (share + 1e-6),
    )


def shared_patterns(rows: np.ndarray, count: int) -> np.ndarray:
    """Return the leading right singular vectors of (field, area), with unit variance over areas.

    A pattern that is really one type's own starts at zero, where the fit would take hundreds of steps to put it.
    """
    rows = rows / np.maximum(rows.std(axis=1, keepdims=True), 1)
    left = np.linalg.eigh(rows @ rows.T)[1][:, ::-1][:, :count]
    shared = 1 / np.sum(left**4, axis=0) > min(4, len(rows) / 3)
    patterns = left.T @ rows
    return shared[:, None] * patterns / (patterns.std(axis=1, keepdims=True) + 1e-9)


def visit_effects(
    design: sparse.csr_array, target: np.ndarray, weight: np.ndarray, area: np.ndarray, areas: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress visits on their design (visit, effect), with an intercept and a random effect for each area.

    Return the effects, their precisions, and each area's fitted value.
    """
    design = sparse.hstack([design, np.ones((len(target), 1))], format="csr")
    weighted = design * weight[:, None]
    by_area = sparse.csr_array((np.ones(len(area)), (area, np.arange(len(area)))), (areas, len(area))) @ weighted
    # The areas' effects, with an SD of about 0.4, are integrated out.
    variance, pull = 1 / (np.bincount(area, weight, areas) + 6), np.bincount(area, weight * target, areas)
    gram = (design.T @ weighted - by_area.T @ (by_area * variance[:, None])).toarray()
    effects = np.linalg.solve(gram + np.eye(len(gram)), weighted.T @ target - by_area.T @ (variance * pull))
    return effects[:-1], np.diag(gram)[:-1], effects[-1] + variance * (pull - by_area @ effects)
