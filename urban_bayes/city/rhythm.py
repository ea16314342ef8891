"""Patterns in a feed's dates: a table summed by week or by month, or an office that closes on some weekdays."""

import numpy as np

from urban_bayes.city.calendar import MONDAY
from urban_bayes.io.dates import Period

# The evidence that a pattern needs, and the share of rows that may stray from it.
FEWEST_DATES, FEWEST_ROWS, STRAYS = 3, 15, 0.02
CLOSED = 0.1  # of the busiest weekday's reports


def grain_of(days: np.ndarray) -> Period:
    """Return the span that each date stands for: a month if they share a day of it, a week if they share a weekday.

    >>> grain_of(np.arange(2, 200, 7)), grain_of(np.arange(200))
    ('week', 'day')
    """
    if len(days) < FEWEST_ROWS:
        return "day"
    counts = np.bincount(days - days.min())
    dates, counts = days.min() + np.flatnonzero(counts), counts[counts > 0]
    months = dates.astype("datetime64[D]").astype("datetime64[M]")
    firsts, nexts = (each.astype("datetime64[D]").astype(int) for each in (months, months + np.timedelta64(1, "M")))
    phases: list[tuple[Period, np.ndarray]] = [("month", dates - firsts), ("month", nexts - dates), ("week", dates % 7)]
    for grain, phase in phases:
        usual = phase == np.bincount(phase, counts).argmax()
        if usual.sum() >= FEWEST_DATES and counts[~usual].sum() <= STRAYS * len(days):
            return grain
    return "day"


def open_days(counts: np.ndarray, start: int) -> np.ndarray:
    """Mark the days whose weekday usually has reports, given each day's count from `start` on."""
    weekday = (start + np.arange(len(counts)) - MONDAY) % 7
    totals = np.bincount(weekday, counts, 7)
    # In a sparse or short feed, a weekday can be empty by chance.
    telling = totals.max() >= FEWEST_ROWS and np.count_nonzero(counts) >= FEWEST_DATES and len(counts) >= 14
    return (totals >= CLOSED * totals.max())[weekday] | (not telling)


def on_the_beat(lengths: np.ndarray) -> np.ndarray:
    """Mark the silences that are no longer than several like them in a row, as in a feed that is summed by quarter.

    `lengths` is the number of silent days before each day with reports, and after the last.
    """
    if len(lengths) < 5:
        return np.zeros(len(lengths), bool)
    trios = np.lib.stride_tricks.sliding_window_view(lengths[1:-1], 3)
    slack = np.where(trios.min(axis=1) >= 27, 3, 0)  # months differ by up to three days
    beat = np.where((np.ptp(trios, axis=1) <= slack) & (trios.min(axis=1) >= 6), trios.max(axis=1) + slack, 0)
    # Each silence is compared with the trios that hold it or lie next to it.
    return lengths <= np.lib.stride_tricks.sliding_window_view(np.pad(beat, 4), 5).max(axis=1)
