"""Days and periods.

Dates are kept as days since 1970-01-01. A window includes its `start` and not its `end`. Weeks start on
Monday, so the window from Thursday 2024-01-04 to Monday 2024-01-15 has two periods, of 4/7 and of 1.
"""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from urban_bayes.errors import InputError, require, unknown
from urban_bayes.io.dates import Period, parse_dates
from urban_bayes.io.limits import MOST_PERIODS, MOST_YEARS

MONDAY = 4  # 1970-01-05
STRAY_GAP, STRAY_SHARE = 366, 0.02


def to_day(date: Any) -> int:
    """Return a date's day number. Text is read like the dates in a file."""
    try:
        parsed = parse_dates(pd.Series([str(date)]), "the date given")
    except InputError:  # its advice is for files
        parsed = pd.Series([pd.NaT])
    require(parsed.notna().all(), f"Cannot read {date!r} as one certain date. Write it like 2023-07-01.")
    return int(to_days(parsed)[0])


def to_days(dates: pd.Series) -> np.ndarray:
    """Return each date's day number."""
    return dates.to_numpy().astype("datetime64[D]").astype(np.int32)


def iso(day: int) -> str:
    """Write a day number as a date."""
    return str(np.datetime64(int(day), "D"))


def main_span(days: np.ndarray) -> tuple[int, int]:
    """Return the first day and the day after the last, without strays such as a placeholder 1900-01-01.

    Strays lie over a year from the other rows, and are at most 2% of them or a single row.
    """
    values = np.arange(days.min(), days.max() + 1)
    counts = np.bincount(days - values[0])
    values, counts = values[counts > 0], counts[counts > 0]
    run = np.cumsum(np.diff(values, prepend=values[0]) > STRAY_GAP)
    sizes = np.bincount(run, counts)
    kept = values[(sizes[run] > max(1, STRAY_SHARE * len(days))) | (sizes[run] == sizes.max())]
    return int(kept[0]), int(kept[-1]) + 1


@dataclass(frozen=True)
class Calendar:
    """A window of days, cut into periods.

    >>> Calendar(to_day("2024-01-04"), to_day("2024-01-15"), "week").shares().round(2).tolist()
    [0.57, 1.0]
    """

    start: int
    end: int
    period: Period

    def __post_init__(self) -> None:
        if self.period not in get_args(Period):
            raise unknown("period", self.period, get_args(Period))
        require(self.start < self.end, f"The window {self} is empty: start must come before end.")
        require(
            self.end - self.start <= MOST_YEARS * 366 and len(self) <= MOST_PERIODS,
            f"The window {self} has {len(self):,} {self.period}s, and the limit is {MOST_PERIODS:,} periods "
            f"or {MOST_YEARS} years. Set start and end, or use a longer period.",
        )

    def __str__(self) -> str:
        return f"{iso(self.start)} to {iso(self.end)}"

    def __len__(self) -> int:
        return int(self.index(np.array(self.end - 1))) + 1

    def index(self, days: np.ndarray) -> np.ndarray:
        """Return each day's period, counted from the window's first."""
        return self._number(days) - self._number(np.array(self.start))

    def bounds(self) -> np.ndarray:
        """Return the first day of each whole period, and of the one after the last."""
        numbers = self._number(np.array(self.start)) + np.arange(len(self) + 1)
        if self.period == "month":
            return numbers.astype("datetime64[M]").astype("datetime64[D]").astype(int)
        return numbers * 7 + MONDAY if self.period == "week" else numbers

    def shares(self, start: int | None = None, end: int | None = None) -> np.ndarray:
        """Return the share of each period that lies in the window, and between two days if given."""
        first = self.start if start is None else max(start, self.start)
        last = self.end if end is None else min(end, self.end)
        bounds = self.bounds()
        return np.diff(np.clip(bounds, first, max(first, last))) / np.diff(bounds)

    def _number(self, days: np.ndarray) -> np.ndarray:
        if self.period == "month":
            return days.astype("datetime64[D]").astype("datetime64[M]").astype(int)
        return (days.astype(int) - MONDAY) // 7 if self.period == "week" else days.astype(int)
