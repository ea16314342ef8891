"""How much of the pattern in a type's scores lasts, and how much belongs to when they were taken.

Inspectors work in territories and are moved between them, so nearby scores from the same months share an
error that more visits do not average away. It shows as a covariance that is higher within each half of the
window than across the halves.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from urban_bayes.city.adjacency import adjacency
from urban_bayes.city.counts import Counts

LEAST_SHARE = 0.25
# An area's weight stops growing at about this many scores, so that a downtown does not decide alone.
ENOUGH_SCORES = 10


def lasting_shares(counts: Counts) -> np.ndarray:
    """Return each rated type's lasting share of the variance between areas. It is 1 unless the data say not."""
    areas = counts.hits.shape[1]
    nearby = adjacency(counts.links, areas) + sparse.eye_array(areas)
    return np.array([_share(spells, nearby) for _, spells in counts.spell_reports().groupby("type")])


def _share(spells: pd.DataFrame, nearby: sparse.csr_array) -> float:
    late = (spells["period"] > spells["period"].median()).to_numpy()
    area, areas = spells["area"].to_numpy(), nearby.shape[0]
    site = spells["site"].to_numpy() - spells["site"].min()
    weight = 1 / (np.bincount(area)[area] + ENOUGH_SCORES)

    def pair_sums(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum, for each area, the products with other sites nearby: in the same half, and in the other."""
        halves = [values * weight * ~late, values * weight * late]

        def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            own_site = np.bincount(area, first * np.bincount(site, second)[site], areas)
            return np.bincount(area, first, areas) * (nearby @ np.bincount(area, second, areas)) - own_site

        return np.add(*map(products, halves, halves)), products(*halves) + products(*halves[::-1])

    pairs = [each.sum() for each in pair_sums(np.ones(len(area)))]
    if min(pairs) < 1:
        return 1.0
    centred = spells["score"] - spells["score"].groupby(late).transform("mean")
    same, across = (sums / count for sums, count in zip(pair_sums(centred.to_numpy()), pairs, strict=True))
    excess, error = (same - across).sum(), np.sqrt(2 * np.sum((same - across) ** 2))
    if excess <= 2 * error:
        return 1.0
    passing = pairs[0] / sum(pairs) * (excess - error**2 / excess)
    return float(max(LEAST_SHARE, 1 - passing / (passing + max(across.sum(), 0))))
