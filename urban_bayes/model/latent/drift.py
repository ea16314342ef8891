"""How the ratings move around their means over the window."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import numpyro

from urban_bayes.city.history import History
from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.component import Component, Term, TermStart
from urban_bayes.model.fields import standard_normal
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Start
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.latent.walking import Walking
from urban_bayes.model.observe.scores import Scores
from urban_bayes.model.state import Layout, State
from urban_bayes.model.time.evidence import score_walks
from urban_bayes.model.time.speeds import SpeedPrior, first_speeds
from urban_bayes.model.time.walks import QUARTER, Filter, Walks

# How a rating moves with the logit of its type's own reports, and with that of all types' together. A rise in every
# type at once is put down to reporting, unless the inspections show otherwise.
GAIN = Term(np.array([-0.3, 0.0]), np.array([0.25, 0.1]), np.array([0.12, 0.08]), 2)


@pytree
class RatingDrift(Component):
    """drift = gain x the reports' drift + a city-wide walk + a smooth one + each area's own.

    In a fit, an area's scores are split into their mean and their differences between epochs. The differences are
    scored here. The mean is scored by `Scores`, at the rating plus the drift at the times of the visits.

    Attributes
    ----------
    share : (epoch, rated type, area)
        Each epoch's share in the area's mean score.
    gain, gain_precision : (rated type, 2)
        The rough estimates.
    """

    walking: Walking
    share: AnyArray
    gain: AnyArray
    gain_precision: AnyArray

    @classmethod
    def of(cls, fit: RoughFit, history: History, moves: np.ndarray | None, collapsed: bool) -> "RatingDrift":
        """Take the arrays from a city's dated scores, and from the `moves` of its reports."""
        walks, prior = (
            replace(score_walks(history, fit.epoch_scores, fit.drift_maps), telling=fit.room[1]),
            SpeedPrior.of(fit.priors.drift_scale, 2),
        )
        moves = np.zeros((2, *walks.target.shape), np.float32) if moves is None else moves
        gain, precision = _first_gain(walks, moves, np.exp(np.tile(prior.mean, (fit.sizes.rated, 1))))
        shrunk = (gain * precision + GAIN.mean / GAIN.sd**2) / (precision + 1 / GAIN.sd**2)
        left = walks.less(np.einsum("kg,gtka->tka", shrunk.astype(np.float32), moves))
        walking = Walking.of("drift", left, prior, first_speeds(left, prior), collapsed)
        return cls(replace(walking, walks=walks), fit.epoch_scores.share, gain, precision)

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        return {"drift_gain": GAIN}

    def sample(self, state: State) -> None:
        speeds, paths = self.walking.sample(state)
        gain = state.terms["drift_gain"]
        state.kept["drift_gain"] = jnp.vstack([gain, state.pooled["drift_gain"]])
        if state.report_moves is not None:
            paths += jnp.sum(gain.T[:, None, :, None] * state.report_moves, axis=0)
        if self.walking.axes is None:
            walk, passing = self.walking.sample_own(speeds)
            state.visit_drift = numpyro.deterministic("rating_drift", paths + walk) + passing
            return
        walks = self.walking.walks
        run, left = Filter(walks, speeds, learning=True), walks.target - paths
        timing = self.share - self.share.mean(axis=0)
        white, timing = run.whiten(jnp.stack([run.weight * left, timing], 1)).swapaxes(0, 1)
        state.drift_log_ratio = run.log_ratio(left, white)
        numpyro.factor("drift", state.drift_log_ratio.sum())
        # Given the differences, how far the drift at the times of the visits is from its mean over the window.
        state.timing_mean = jnp.sum(self.share * paths + timing * white, axis=0)
        state.timing_variance = jnp.sum(timing**2, axis=0) + 1e-8
        state.timing_variance += speeds[:, 1:2] ** 2 * (QUARTER / walks.step) * jnp.sum(self.share**2, axis=0)
        steps = jnp.cumsum(self.share - self.share.mean(axis=0), axis=0)
        state.timing_variance += (1 - walks.telling) * speeds[:, 2:3] ** 2 * walks.step * jnp.sum(steps**2, axis=0)
        state.visit_offset += state.timing_mean

    def guide(self, state: State, guide: Guide) -> None:
        self.walking.guide(state, guide)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        return self.walking.start()

    def start_terms(self, fit: RoughFit) -> dict[tuple[str, ...], TermStart]:
        return {("drift_gain",): TermStart(self.gain, self.gain_precision, 0.05)}


def _first_gain(walks: Walks, moves: np.ndarray, speeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Regress the scores' changes on the reports', within the areas."""
    run, columns = Filter(walks, speeds), np.stack([*moves, walks.target], axis=1)
    white = run.whiten(run.weight[:, None] * columns)
    products = np.einsum("tgka,thka->kgh", run.weight[:, None] * columns, columns)
    products -= np.einsum("tgka,thka->kgh", white, white)
    gram = products[:, :2, :2] + np.eye(2)
    return np.linalg.solve(gram, products[:, :2, 2:] + GAIN.mean[:, None])[..., 0], np.einsum("kgg->kg", gram)


@pytree
class VisitTiming(Component):
    """What is left of the drift at the times of an area's visits. It is drawn last, against the whole rating."""

    def sample(self, state: State) -> None:
        state.timing_error = jnp.sqrt(state.timing_variance) * standard_normal("visit_timing", state.rating.shape)

    def guide(self, state: State, guide: Guide) -> None:
        scores = next(each for each in state.components if isinstance(each, Scores))
        guide.claims["visit_timing"] = scores.evidence(state, guide).about(loading=jnp.sqrt(state.timing_variance))
