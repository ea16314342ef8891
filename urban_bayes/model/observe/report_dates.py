"""When reports came: the seasons of the whole city, and each area's drift against it."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro

from urban_bayes.city.history import History
from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.component import Component
from urban_bayes.model.distributions import Allocation
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Start
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.latent.walking import Walking
from urban_bayes.model.state import State
from urban_bayes.model.time.evidence import rated_moves, report_walks, season_walks, without_shared
from urban_bayes.model.time.speeds import SpeedPrior, first_speeds
from urban_bayes.model.time.walks import Filter

SEASON_SCALE = 0.2
# A fit learns the speeds from this many spans of the window, and from a sample of areas with this many values.
SEASON_SPANS, MOST_VALUES, FEWEST_AREAS = 26, 120_000, 150


class Dated(NamedTuple):
    """For a model that is not collapsed: the hits, or None to draw them, and the trials behind them."""

    period_hits: AnyArray | None  # (type, period)
    period_trials: AnyArray
    epoch_hits: AnyArray | None  # (type, area, epoch)
    epoch_trials: AnyArray
    in_epoch: AnyArray  # (period, epoch)


@pytree
class ReportDates(Component):
    """Given their totals, reports fall in the periods and the epochs as a multinomial.

    The whole city's logit follows a yearly cycle, a walk and passing swings. None of that says anything of any
    rating, so an app that doubles the reports changes none. Each area's logit drifts from the city's by a field
    that all types share, plus one of the type's own.

    Attributes
    ----------
    moves : (2, epoch, rated type, area)
        A fit's estimate of the rated types' own drift, and of the shared one, for `RatingDrift`.
    """

    seasons: Walking
    drift: Walking
    moves: AnyArray | None
    dated: Dated | None

    @classmethod
    def of(cls, fit: RoughFit, history: History, collapsed: bool, observed: bool) -> "ReportDates":
        """Take the arrays from a city's history."""
        seasons, prior = season_walks(history), SpeedPrior.of(SEASON_SCALE, 1)
        seasons = seasons.coarsened(SEASON_SPANS) if collapsed else seasons
        in_seasons = Walking.of("season", seasons, prior, first_speeds(seasons, prior), collapsed)

        walks, prior = report_walks(history, fit.drift_maps), SpeedPrior.of(fit.priors.drift_scale, 1)
        shared = first_speeds(walks.only(slice(-1, None)), prior)[0]
        walks, size = without_shared(walks, np.exp(shared)), max(FEWEST_AREAS, MOST_VALUES // walks.target[..., 0].size)
        sample = walks.only(areas=np.sort(np.random.default_rng(0).permutation(fit.sizes.areas)[:size]))
        first = first_speeds(sample, prior)
        drift = Walking.of("report_drift", sample if collapsed else walks, prior, first, collapsed)
        if not collapsed:
            hits = (history.found, history.hits.transpose(1, 2, 0)) if observed else (None, None)
            in_epoch = np.eye(len(history.hits))[history.epoch_of(np.arange(history.found.shape[1]))]
            dated = Dated(hits[0], history.expected, hits[1], history.trials.transpose(1, 2, 0), in_epoch)
            return cls(in_seasons, drift, None, dated)
        return cls(in_seasons, drift, rated_moves(walks, np.exp(first[0]), fit.layout.rated_at), None)

    def sample(self, state: State) -> None:
        paths = []
        for walking in (self.seasons, self.drift):
            speeds, patterns = walking.sample(state)
            if self.dated is None:
                run, left = Filter(walking.walks, speeds, learning=True), walking.walks.target - patterns
                numpyro.factor(walking.name, run.log_ratio(left, run.whiten(run.weight * left)).sum())
            else:
                walk, passing = walking.sample_own(speeds)
                paths.append((patterns + walk, passing))
        state.report_moves = self.moves
        if self.dated is not None:
            state.season, state.report_drift = (jnp.add(*each) for each in paths)
            lasting = paths[1][0]
            state.report_moves = jnp.stack(jnp.broadcast_arrays(lasting[:, state.layout.rated_at], lasting[:, -1:]))

    def observe(self, state: State) -> None:
        if self.dated is None:
            return
        period_hits, period_trials, epoch_hits, epoch_trials, in_epoch = self.dated
        weights = period_trials * jnp.exp(state.season[..., 0].T)
        by_period = numpyro.sample(
            "period_reports", Allocation(state.slot_hits.sum(axis=1), weights).to_event(1), obs=period_hits
        )
        busy = (by_period @ in_epoch + 1e-3) / (period_trials @ in_epoch + 1e-3)
        drift = state.report_drift[:, :-1] + state.report_drift[:, -1:]
        weights = epoch_trials * busy[:, None] * jnp.exp(drift.transpose(1, 2, 0))
        numpyro.sample("epoch_reports", Allocation(state.slot_hits, weights).to_event(2), obs=epoch_hits)

    def guide(self, state: State, guide: Guide) -> None:
        self.seasons.guide(state, guide)
        self.drift.guide(state, guide)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        return self.seasons.start() | self.drift.start()
