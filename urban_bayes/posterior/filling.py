"""What the reports would have been in the gaps."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from urban_bayes.errors import require, unknown
from urban_bayes.posterior.dated import moved_chances
from urban_bayes.posterior.estimates import half_width
from urban_bayes.posterior.spans import Span

if TYPE_CHECKING:
    from urban_bayes.posterior.fit import Fit

MOST_ROWS = 50_000_000


def fill_gaps(fit: "Fit", prob: float, types: str | Sequence[str] | None) -> pd.DataFrame:
    """Move each cell's chance of a report by the season and its own drift, for every period that was not observed."""
    training, data, reach = fit.training, fit.training.data, half_width(prob)
    names = [types] if isinstance(types, str) else training.types if types is None else types
    for name in set(names) - set(training.types):
        raise unknown("type", name, training.types)
    unseen = training.calendar.shares() - data["observed_share"].to_numpy()
    pattern, wanted = data["pattern"].to_numpy(), np.isin(training.types, names) & training.reported
    rows = np.sum(unseen > 1e-6, axis=1)[pattern[wanted]].sum()
    require(rows <= MOST_ROWS, f"The gaps hold {rows:,} values, and the limit is {MOST_ROWS:,}. Ask for some types.")
    found = [np.zeros((3, 0), int)]
    for at in np.flatnonzero(wanted):
        area, period = np.nonzero((unseen > 1e-6)[pattern[at]])
        found.append(np.stack([np.full(len(area), at), area, period]))
    kind, area, period = np.hstack(found)
    cells = {name: fit.cells[name].to_numpy()[kind, area] for name in ("chance", "logit", "logit_sd")}
    if (timeline := fit.timeline) is None or not timeline.reported:
        factor, log_sd = (data[name].to_numpy()[kind, period] for name in ("season", "season_log_sd"))
        # The factor is a ratio of chances, and a chance near 1 has less room for it than its odds do.
        moved = moved_chances(cells, np.log(factor) / (1 - cells["chance"] / 2), log_sd**2, np.ones(1))
    else:
        cells = {name: timeline.cells[name].to_numpy()[kind, area] for name in cells}
        shift, *variances = (each[period, kind] for each in timeline.seasons(training.calendar.end)[1:])
        variance, epoch = variances[0] + variances[1], timeline.history.epoch_of(period)
        for each_epoch, days in enumerate(pairwise(timeline.history.days)):
            if (inside := epoch == each_epoch).any():
                drift = [each[kind[inside], area[inside]] for each in timeline.report_shift(Span(*days))]
                shift[inside], variance[inside] = shift[inside] + drift[0], variance[inside] + drift[1]
        moved = moved_chances(cells, shift, variance, timeline.data["slots"].to_numpy()[kind])
    return pd.DataFrame(
        {
            "area_id": training.areas["area_id"].array.take(area),
            "type": pd.array(training.types, "str").take(kind),
            "period": training.calendar.bounds()[period].astype("datetime64[D]").astype("datetime64[s]"),
            "mean": moved["chance"],
            "lower": expit(moved["logit"] - reach * moved["logit_sd"]),
            "upper": expit(moved["logit"] + reach * moved["logit_sd"]),
            "missing": unseen[pattern[kind, area], period],
        }
    )
