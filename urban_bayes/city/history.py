"""A city's reports through time: by epoch for each area, and by period for the whole city."""

from typing import NamedTuple

import numpy as np

YEAR = 365.25


class History(NamedTuple):
    """Slots with a report (see `callers`), with their dates.

    Attributes
    ----------
    periods : (period + 1,)
        The day on which each period starts, and the last one ends.
    epochs : (epoch + 1,)
        The period with which each epoch starts.
    hits : (epoch, type, area)
    watched, pattern : (epoch, pattern) and (type, area)
        The slots observed, for each pattern of gaps, and each cell's pattern.
    found, expected, factor : (type, period)
        See `seasons.Totals`.
    """

    periods: np.ndarray
    epochs: np.ndarray
    hits: np.ndarray
    watched: np.ndarray
    pattern: np.ndarray
    found: np.ndarray
    expected: np.ndarray
    factor: np.ndarray

    @property
    def trials(self) -> np.ndarray:
        """The slots observed in each (epoch, type, area)."""
        return np.maximum(self.watched[:, self.pattern], self.hits, dtype=np.float32)

    @property
    def days(self) -> np.ndarray:
        """The day on which each epoch starts, and the last one ends."""
        return self.periods[self.epochs]

    def epoch_of(self, periods: np.ndarray) -> np.ndarray:
        """Return the epoch of each period."""
        return np.repeat(np.arange(len(self.epochs) - 1), np.diff(self.epochs))[periods]
