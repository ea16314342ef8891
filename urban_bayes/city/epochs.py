"""A window cut into epochs, and a city's reports counted in them."""

from typing import TYPE_CHECKING

import numpy as np

from urban_bayes.city.calendar import Calendar
from urban_bayes.city.callers import filled_slots
from urban_bayes.city.history import YEAR, History
from urban_bayes.city.seasons import period_totals
from urban_bayes.errors import require
from urban_bayes.settings import Epoch

if TYPE_CHECKING:
    from urban_bayes.city.city import City
    from urban_bayes.city.counts import Counts

YEARS_IN = {"month": 1 / 12, "quarter": 1 / 4, "half-year": 1 / 2, "year": 1.0}
# The number of epochs that "auto" aims to stay under, and the fewest in which drift can be told from noise.
USUAL_EPOCHS, FEWEST_EPOCHS = 12, 3
# Limits on the epochs, and on epochs x types x areas. "auto" stays under a tenth of the second, where it can.
MOST_EPOCHS, MOST_VALUES = 120, 100_000_000


def count_epochs(calendar: Calendar, epoch: Epoch, cells: int) -> int:
    """Return how many equal epochs the window is cut into. With one, nothing moves."""
    years = (calendar.end - calendar.start) / YEAR
    counts = {name: min(round(years / length), len(calendar)) for name, length in YEARS_IN.items()}
    if epoch == "none":
        return 1
    if epoch == "auto":
        most = int(np.clip(MOST_VALUES // 10 // cells, FEWEST_EPOCHS, USUAL_EPOCHS))
        count = next((each for each in counts.values() if each <= most), min(counts["year"], 2 * most))
        return max(count, FEWEST_EPOCHS) if counts["month"] >= FEWEST_EPOCHS else 1
    count, most = counts[epoch], min(MOST_EPOCHS, MOST_VALUES // cells)
    require(count >= 2, f"The window {calendar} is too short for epochs of a {epoch}. Choose a shorter epoch.")
    require(count <= most, f"The window has {count} {epoch}s, and this city's limit is {most}. Choose a longer epoch.")
    return count


def history_of(city: "City", counts: "Counts", kept: np.ndarray, epoch: Epoch) -> History | None:
    """Date the reports of the `kept` types, whose `counts` are given. There is no history with a single epoch."""
    calendar, seen, (types, areas) = city.calendar, city.by_period.seen, city.reports_observed.shape
    if (count := count_epochs(calendar, epoch, counts.hits.size)) == 1:
        return None
    epochs = np.linspace(0, len(calendar), count + 1).round().astype(int)
    slots, observed = np.ones(types, int), np.zeros((types, areas), bool)
    slots[kept], observed[kept] = counts.slots, counts.trials > 0
    cell, period = filled_slots(city, slots, observed.sum(axis=1) > 0)
    cell, period = (each[observed.ravel()[cell]] for each in (cell, period))
    at = (np.searchsorted(epochs, np.arange(len(calendar)), side="right") - 1)[period] * observed.size + cell
    hits = np.bincount(at, minlength=count * observed.size).astype(np.int32).reshape(count, types, areas)
    watched = np.add.reduceat(seen.shares * slots[seen.types, None], epochs[:-1], axis=1).T
    return History(
        calendar.bounds().clip(calendar.start, calendar.end),
        epochs,
        hits[:, kept],
        np.pad(watched, ((0, 0), (0, 1))).astype(np.float32),  # a last pattern, for the cells without a feed
        np.where(observed, seen.pattern, len(seen.types))[kept].astype(np.int32),
        *(each[kept] for each in period_totals(cell, period, seen, observed)[:3]),
    )
