"""A quick fit by least squares and moments, in NumPy, from which every component takes its start."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.counts import Counts
from urban_bayes.model.families.base import Family
from urban_bayes.model.families.choice import family_of
from urban_bayes.model.guide import moments
from urban_bayes.model.guide.moments import Regression
from urban_bayes.model.state import Layout
from urban_bayes.model.time.evidence import EpochScores, drift_maps, epoch_scores, telling_of

# A guess at the latent variance between sites, where scores are not measurements.
SITE_VARIANCE = 0.3


class Adjusted(NamedTuple):
    """The visits with their own effects roughly taken out.

    Attributes
    ----------
    effects, effect_precision : (effect,)
    shift : (visit,)
        What those effects add to each z-score.
    target, weight : (visit,)
        The Gaussian observation of the latent scale, effects aside, that each score is like, and its precision.
    expected : (visit,)
        The z-score at which that was worked out.
    """

    effects: np.ndarray
    effect_precision: np.ndarray
    shift: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    expected: np.ndarray


class CellScores(NamedTuple):
    """What the scores say of each (rated type, area)'s rating, and each type's noise on the latent scale."""

    mean: np.ndarray
    precision: np.ndarray
    variance: np.ndarray
    reliability: np.ndarray
    repeats: np.ndarray


class RoughFit:
    """Estimates that are worked out when first asked for. `components` is set once the model is composed."""

    components: tuple[Any, ...]

    def __init__(self, counts: Counts, layout: Layout) -> None:
        self.counts, self.layout, self.sizes, self.priors = counts, layout, layout.sizes, layout.settings.priors
        self.families: list[Family] = [family_of(scale) for scale in counts.scales]
        self.trials = counts.slot_trials
        self.known = np.vstack([np.ones(self.sizes.areas), counts.covariates.T, counts.exposure])
        # The sites and their visits, with `kind` for the position among the rated types.
        self.sites = counts.sites.assign(kind=np.searchsorted(layout.rated_at, counts.sites["type"]))
        site = counts.visits["site"].to_numpy()
        self.visits = counts.visits.assign(**{name: self.sites[name].to_numpy()[site] for name in ("kind", "area")})
        self.visits["epoch"] = 0
        if counts.history is not None:
            self.visits["epoch"] = counts.history.epoch_of(counts.spells["period"].to_numpy()[counts.visits["spell"]])

    @cached_property
    def adjusted(self) -> Adjusted:
        """Fit the visits' effects by iterated weighted least squares."""
        effects, score = self.counts.design.effects, self.visits["score"].to_numpy()
        none = np.zeros(len(effects))
        found = Adjusted(none, none.copy(), np.zeros(len(score)), score.copy(), np.ones(len(score)), score.copy())
        for kind, family in enumerate(self.families):
            own = np.flatnonzero(effects["type"] == self.layout.rated_at[kind])
            if family.linear and not len(own):
                continue
            rows = np.flatnonzero(self.visits["kind"] == kind)
            design, area = self.counts.design.matrix(len(score))[rows][:, own], self.visits["area"].to_numpy()[rows]
            latent = np.zeros(len(rows))
            for _ in range(1 if family.linear else 5):
                mean, slope, variance = family.linearised(latent)
                target, weight = latent + (score[rows] - mean) / slope, slope**2 / variance
                values, precision, fitted = moments.visit_effects(design, target, weight, area, self.sizes.areas)
                latent = latent + np.clip(fitted[area] + design @ values - latent, -1, 1)
            offset = design @ values - effects["reference"].to_numpy()[own] @ values
            found.effects[own], found.effect_precision[own] = values, precision
            found.target[rows], found.weight[rows], found.expected[rows] = target - offset, weight, mean
            found.shift[rows] = offset if family.linear else slope.mean() * (offset - offset.mean())
        return found

    @cached_property
    def site_scores(self) -> pd.DataFrame:
        """The `sites`, with the `score` and `squares` of their adjusted z-scores."""
        if not len(self.counts.design.effects):
            return self.sites
        scores = (self.visits["score"] - self.adjusted.shift).groupby(self.visits["site"])
        return self.sites.assign(score=scores.mean(), squares=scores.var(ddof=0) * self.sites["visits"])

    def by_cell(self, rows: pd.DataFrame, values: Any) -> np.ndarray:
        """Sum a value over the rows of each (rated type, area)."""
        cell = rows["kind"].to_numpy() * self.sizes.areas + rows["area"].to_numpy()
        return np.bincount(cell, values, self.sizes.rated * self.sizes.areas).reshape(-1, self.sizes.areas)

    @cached_property
    def z_noise(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each type's variance of z-scores between sites and between visits to one, and its number of repeat visits."""
        sites = self.site_scores
        kind, count = sites["kind"].to_numpy(), self.by_cell(sites, None)
        means = self.by_cell(sites, sites["score"]) / np.maximum(count, 1)
        squares = np.bincount(kind, (sites["score"] - means[kind, sites["area"]]) ** 2)
        of_means, repeats = (
            (squares + 2) / (np.maximum(count - 1, 0).sum(axis=1) + 5),
            np.bincount(kind, sites["visits"] - 1),
        )
        # Visits to one site differ no more than sites do. A start far above nearly exact scores' noise derails the fit.
        within = (np.bincount(kind, sites["squares"]) + 5 * np.minimum(of_means, 0.4)) / (repeats + 5)
        between = of_means - within * np.bincount(kind, 1 / sites["visits"]) / np.bincount(kind)
        return np.maximum(between, 0.15 * within), within, repeats

    @cached_property
    def scores(self) -> CellScores:
        """Pool each cell's scores."""
        if not self.families:
            return CellScores(*np.zeros((2, 0, self.sizes.areas)), *np.zeros((3, 0)))
        (between, within, repeats), linear = self.z_noise, np.array([family.linear for family in self.families])
        between, within = np.where(linear, between, SITE_VARIANCE), np.where(linear, within, 1 - SITE_VARIANCE)
        site, kind = self.visits["site"], self.sites["kind"].to_numpy()
        total = np.bincount(site, self.adjusted.weight)
        target = np.bincount(site, self.adjusted.weight * self.adjusted.target) / total
        weight = 1 / (between[kind] + np.where(linear[kind], within[kind], 0.85) / total)
        precision = self.by_cell(self.sites, weight)
        mean = self.by_cell(self.sites, weight * target) / (precision + 1e-9)
        return CellScores(mean, precision, between + within, between / (between + within), repeats)

    @cached_property
    def epoch_scores(self) -> EpochScores:
        """Pool each cell's scores by epoch."""
        (between, within, _), linear = self.z_noise, np.array([family.linear for family in self.families])
        kind, history = self.visits["kind"].to_numpy(), self.counts.history
        # Grades' and counts' weights already hold their whole noise, so only its split is needed.
        total = np.where(linear, 1, between + within)
        visits = self.visits.assign(
            target=self.adjusted.target,
            weight=self.adjusted.weight * (total / within)[kind],
            between=(between / total)[kind],
        )
        return epoch_scores(visits, self.scores.mean, self.room[0], 1 if history is None else len(history.hits))

    @cached_property
    def room(self) -> tuple[np.ndarray, np.ndarray]:
        """How much room each cell's scores have to differ, given their mean, over what was expected, and how `telling`.

        If all of an area's visits passed, their dates say nothing.
        """
        count = self.by_cell(self.visits, None)
        found, expected = (self.by_cell(self.visits, each) for each in (self.visits["score"], self.adjusted.expected))
        room, telling = np.ones((2, *count.shape), np.float32)
        for kind, scale in enumerate(self.counts.scales):
            grade = (np.diff(scale.grades).min() if scale.grades else 1) / scale.sd
            for end in () if scale.linear else scale.z(np.array([scale.lowest, scale.highest])):
                if np.isfinite(end):
                    distance = np.abs(found[kind] - count[kind] * end)
                    room[kind] *= distance / (np.abs(expected[kind] - count[kind] * end) + 1e-9)
                    telling[kind] *= telling_of(distance / grade)
            if scale.family == "binary":
                room[kind] *= count[kind] / np.maximum(count[kind] - 1, 1)
        return room * (room > 1e-6), telling

    @cached_property
    def embedding(self) -> np.ndarray:
        """The leading patterns in what the covariates leave of the reports and the scores."""
        if not self.sizes.dimensions:
            return np.zeros((0, self.sizes.areas))
        logits, precision = moments.logit_cells(self.known, self.counts.slot_hits, self.trials)
        target = np.vstack([logits, self.scores.mean])
        weight = 1 / (1 / (np.vstack([precision, self.scores.precision]) + 1e-9) + 0.2)
        residual = target - moments.ridge(self.known, target, weight, 10.0) @ self.known
        patterns = moments.shared_patterns(np.sqrt(weight) * residual, self.sizes.dimensions)
        return patterns - moments.ridge(self.known, patterns, np.ones_like(patterns), 1e-3) @ self.known

    @cached_property
    def drift_maps(self) -> np.ndarray:
        """The maps along which areas drift together."""
        return drift_maps(self.layout.basis, self.counts.covariates.T, self.priors.reach)

    @cached_property
    def features(self) -> np.ndarray:
        """Like `State.features`."""
        return np.vstack([self.known, self.embedding])

    @cached_property
    def report_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gaussian observation of its logit that each (type, area)'s reports are like, and its precision."""
        return moments.logit_cells(self.features, self.counts.slot_hits, self.trials)

    @cached_property
    def reports(self) -> Regression:
        """Every type's area logits on the features."""
        return moments.regress(self.features, *self.report_cells, self.layout.basis, self.priors.habit_scale)

    @cached_property
    def rated_reports(self) -> Regression:
        """The rated types' rows of `reports`."""
        return Regression(*(each[self.layout.rated_at] for each in self.reports))

    @cached_property
    def ratings(self) -> Regression:
        """The rated types' ratings on the features, the exposure aside."""
        features = np.delete(self.features, len(self.known) - 1, axis=0)
        return moments.regress(features, *self.scores[:2], self.layout.basis, self.priors.rating_scale)

    @cached_property
    def area_slope(self) -> tuple[np.ndarray, np.ndarray]:
        """The slope of the area logits on the ratings, and its precision, each (rated type, 1)."""
        variance = np.exp(2 * self.ratings.log_field[:, :2]).sum(axis=1, keepdims=True)
        weight = self.ratings.weight * self.rated_reports.weight
        precision = weight.sum(axis=1, keepdims=True) * variance**2 + 4
        products = np.sum(weight * self.ratings.residual * self.rated_reports.residual, axis=1, keepdims=True)
        return (products * variance - 1) / precision, precision
