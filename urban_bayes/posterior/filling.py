"""What the reports would have been in the gaps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from urban_bayes.errors import require, unknown
from urban_bayes.posterior.estimates import Estimates, half_width

MOST_ROWS = 50_000_000
SUREST = 0.99


def fill_gaps(fit: Estimates, prob: float, types: str | Sequence[str] | None) -> pd.DataFrame:
    """Scale each cell's chance of a report by its type's season, for every period that was not observed."""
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
    factor, log_sd = (data[name].to_numpy()[kind, period] for name in ("season", "season_log_sd"))
    chance, centre, sd = (
        fit.cells[name].to_numpy()[kind, area].astype(float) for name in ("chance", "logit", "logit_sd")
    )

    def in_season(values: np.ndarray) -> np.ndarray:
        # The factor is a ratio of chances, but a chance near 1 has no room for it: there it works on the odds.
        return np.minimum(expit(logit(values) + np.log(factor) / (1 - 0.5 * values)), np.maximum(values, SUREST))

    width = reach * np.hypot(sd, log_sd)
    return pd.DataFrame(
        {
            "area_id": training.areas["area_id"].array.take(area),
            "type": pd.array(training.types, "str").take(kind),
            "period": training.calendar.bounds()[period].astype("datetime64[D]").astype("datetime64[s]"),
            "mean": in_season(chance),
            "lower": in_season(expit(centre - width)),
            "upper": in_season(expit(centre + width)),
            "missing": unseen[pattern[kind, area], period],
        }
    )
