"""How a simulated city changes over time. It shares nothing with the model's walks."""

from typing import NamedTuple

import numpy as np

from urban_bayes.simulate import maps
from urban_bayes.simulate.scenario import Scenario

# Paths are straight between knots this many weeks apart, and lose this share of their way at each.
KNOT_WEEKS, FORGETTING = 2, 0.01
# An app is launched, and an improvement made, this far through the window. The improvement is in this share of areas.
LAUNCH, TURN, IMPROVED = 0.55, 2 / 3, 0.15


class Moves(NamedTuple):
    """Paths over the knots, around their means over the window.

    Attributes
    ----------
    rating, habit : (knot, type, area)
    city : (week, type)
        The seasons' part in the logit of a report.
    uptake, improved : (area,)
        What an app adds to that logit from week `launch`, and what is added to every rating from week `turn`.
    """

    rating: np.ndarray
    habit: np.ndarray
    city: np.ndarray
    uptake: np.ndarray
    improved: np.ndarray
    launch: int
    turn: int

    def rating_at(self, weeks: np.ndarray, kind: int) -> np.ndarray:
        """Return what a type's ratings have moved by, as (time, area), so many weeks from the start."""
        return _between_knots(self.rating[:, kind], weeks) + np.outer(weeks >= self.turn, self.improved)

    def reporting(self, kind: int) -> np.ndarray:
        """Return what is added to a type's logits, whatever the condition, as (week, area)."""
        weeks = np.arange(len(self.city)) + 0.5
        by_app = np.outer(weeks >= self.launch, self.uptake)
        return _between_knots(self.habit[:, kind], weeks) + by_app + self.city[:, kind, None]


def _between_knots(path: np.ndarray, weeks: np.ndarray) -> np.ndarray:
    before = np.minimum(weeks // KNOT_WEEKS, len(path) - 2).astype(int)
    share = (weeks / KNOT_WEEKS - before)[:, None]
    return (1 - share) * path[before] + share * path[before + 1]


def moves(plan: Scenario, design: np.ndarray, smooth: maps.Fields, rng: np.random.Generator) -> Moves:
    """Draw how a city moves."""
    types, knots = plan.types, -(-plan.weeks // KNOT_WEEKS) + 1

    def fields(count: int) -> np.ndarray:
        return np.sqrt(plan.smooth) * smooth(count) + np.sqrt(1 - plan.smooth) * rng.normal(size=(count, plan.areas))

    def paths(speed: float, everywhere: float) -> np.ndarray:
        """A fifth of each step's variance is common to all types."""
        path, speeds = np.zeros((knots, types, plan.areas), np.float32), speed * rng.lognormal(0, 0.2, (types, 1))
        for at in range(1, knots) if speed else ():
            step = np.sqrt(0.8) * fields(types) + np.sqrt(0.2) * fields(1) + rng.normal(0, everywhere, (types, 1))
            path[at] = (1 - FORGETTING) * path[at - 1] + speeds * np.sqrt(KNOT_WEEKS / 52) * step
        return path - path.mean(axis=0)

    year = 2 * np.pi * np.arange(plan.weeks)[:, None] / 52.18
    seasons = plan.seasons * np.cos(year + rng.uniform(0, 2 * np.pi, types))
    affluence = design[0] if len(design) else np.zeros(plan.areas)
    uptake = plan.app * (1 + 0.3 * affluence + 0.2 * fields(1)[0])
    improved = plan.improvement * (rng.permutation(plan.areas) < IMPROVED * plan.areas)
    launch, turn = round(LAUNCH * plan.weeks), round(TURN * plan.weeks)
    return Moves(paths(plan.drift, 0.5), paths(plan.drift / 2, 1.0), seasons, uptake, improved, launch, turn)
