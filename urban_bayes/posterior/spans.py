"""Dates and spans of dates, as weights on a fit's epochs."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import Calendar, iso, to_day
from urban_bayes.city.history import YEAR
from urban_bayes.errors import require

# A date, or a pair of them: the first day of a span, and the day after its last.
When = Any
# How far before the window a date may be, in days. After it, the limit is this many years or the window's length.
MOST_BEFORE, MOST_YEARS_AFTER = 92, 2
POINTS = 240


class Span(NamedTuple):
    """From one day until another. If they are the same, it is the instant at which that day starts."""

    start: int
    end: int

    def points(self) -> np.ndarray:
        """Return days that are spread evenly over it."""
        count = POINTS if self.end > self.start else 1
        return self.start + (self.end - self.start) * (np.arange(count) + 0.5) / count

    def __str__(self) -> str:
        return iso(self.start) if self.start == self.end else f"{iso(self.start)} to {iso(self.end)}"


def span_of(at: When, calendar: Calendar) -> Span:
    """Read a date or a pair of dates, and refuse one that is far outside a fit's window."""
    dates = list(at) if isinstance(at, tuple | list | np.ndarray | pd.Index) else [at, at]
    require(len(dates) == 2, f"Give one date, or a pair of them for the average in between, and not {len(dates)}.")
    span = Span(*map(to_day, dates))
    require(span.start <= span.end, f"The dates {iso(span.start)} and {iso(span.end)} are in the wrong order.")
    first = calendar.start - MOST_BEFORE
    last = calendar.end + max(int(MOST_YEARS_AFTER * YEAR) + 1, calendar.end - calendar.start)
    require(
        first <= span.start and span.end <= last,
        f"{span} is too far outside this fit's window, {calendar}. It answers for {iso(first)} to {iso(last)}.",
    )
    return span


class Contrast(NamedTuple):
    """One span's mean less another's.

    Attributes
    ----------
    later, earlier : (epoch,)
        Each span's weights. A path runs straight between the epochs' middles, and level beyond them.
    unseen
        The variance that a walk of speed 1 adds to the difference around that path. It grows past the window.
    """

    later: np.ndarray
    earlier: np.ndarray
    unseen: float

    @classmethod
    def of(cls, days: np.ndarray, later: Span, earlier: Span | None = None) -> "Contrast":
        """Compare two spans, given the days that bound the epochs. The earlier is by default the whole window."""
        middles = (days[1:] + days[:-1]) / 2

        def points(span: Span | None) -> np.ndarray:
            # The fit's own rating is the mean over the epochs.
            return middles if span is None or span == (days[0], days[-1]) else span.points()

        first, second = points(later), points(earlier)
        weights = [
            np.array([np.interp(each, middles, unit).mean() for unit in np.eye(len(middles))])
            for each in (first, second)
        ]
        signs = np.append(np.full(len(first), 1 / len(first)), np.full(len(second), -1 / len(second)))
        unseen = _walk_variance(np.append(first, second), signs) - _walk_variance(middles, weights[0] - weights[1])
        return cls(weights[0], weights[1], max(unseen, 0.0))

    @property
    def weights(self) -> np.ndarray:
        """The difference's weights, as (epoch, 1, 1)."""
        return (self.later - self.earlier)[:, None, None]


def _walk_variance(days: np.ndarray, weights: np.ndarray) -> float:
    """Return the variance of a sum of a Brownian motion's values, for weights that add up to 0."""
    return float(-weights @ np.abs(days[:, None] - days) @ weights / 2 / YEAR)
