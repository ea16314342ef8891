"""How one type's reports vary between sites of the same area, without the model."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class SiteSlope(NamedTuple):
    """The log rate ratio for one unit of score, its precision, and the variance over the binomial's."""

    slope: float
    precision: float
    dispersion: float


def within_area_slope(rows: pd.DataFrame) -> SiteSlope:
    """Regress `hits` on `score` with a free rate for each `area`, by conditional Poisson likelihood."""
    rows = rows[rows["trials"] > 1e-6]
    area = rows["area"].to_numpy()
    score, hits, trials = (rows[name].to_numpy(float) for name in ("score", "hits", "trials"))
    area_hits = np.bincount(area, hits)[area]
    slope = 0.0
    for _ in range(5):
        weight = trials * np.exp(slope * score)
        share = weight / np.bincount(area, weight)[area]
        expected = area_hits * share
        centred = score - np.bincount(area, share * score)[area]
        precision = expected @ centred**2 + 1
        slope += float(np.clip(((hits - expected) @ centred - slope) / precision, -1, 1))
    variance = expected * (1 - share) * np.clip(1 - expected / trials, 0.05, 1)
    # Ten hits' worth of binomial variance keeps the ratio steady where there are few.
    dispersion = (np.sum((hits - expected) ** 2) + 10) / (variance.sum() + 10)
    return SiteSlope(slope, float(precision), max(1.0, float(dispersion)))
