"""Areas with like ratings across the types, and types with like ratings across the areas."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.cluster import KMeans

from urban_bayes.errors import require
from urban_bayes.posterior.estimates import Estimates


class AreaClusters(NamedTuple):
    """Clusters of the inhabited areas, numbered from the worst on average.

    Attributes
    ----------
    areas
        `area_id`, `name` and `cluster`.
    demographics
        A row for each measure, with its mean in each cluster and the `p_value` of a one-way ANOVA.
    neighbours_alike, by_chance
        The share of neighbouring areas in one cluster, and that share if the clusters were scattered at random.
    """

    areas: pd.DataFrame
    demographics: pd.DataFrame
    neighbours_alike: float
    by_chance: float


def _clusters(points: np.ndarray, count: int, what: str, seed: int) -> np.ndarray:
    """Return k-means labels, ordered by the clusters' means."""
    distinct = len(np.unique(points, axis=0))
    require(1 <= count <= distinct, f"Cannot make {count} clusters from {distinct} distinct {what}.")
    found = KMeans(count, n_init=10, random_state=seed).fit(points)
    return np.argsort(np.argsort(found.cluster_centers_.mean(axis=1)))[found.labels_]


def area_clusters(fit: Estimates, count: int = 4, seed: int = 0) -> AreaClusters:
    """Cluster the areas by k-means on their ratings, as in the paper's figure 6 and table 7."""
    training, inhabited = fit.training, fit.training.inhabited
    ratings = fit.cells["rating"].dropna("type").to_numpy()[:, inhabited].T.astype(float)
    cluster = _clusters(ratings, count, "areas", seed)
    areas = pd.DataFrame(training.areas[inhabited].drop(columns="geometry")).reset_index(drop=True)
    measures = areas.select_dtypes("number").dropna(axis=1).assign(rating=ratings.mean(axis=1))
    demographics = measures.groupby(cluster).mean().T
    testable = 1 < count < len(areas)
    demographics["p_value"] = [
        stats.f_oneway(*(part for _, part in values.groupby(cluster))).pvalue
        if testable and values.nunique() > count and name != "rating"
        else np.nan
        for name, values in measures.items()
    ]
    demographics.loc["areas"] = [*np.bincount(cluster), np.nan]
    everywhere = np.full(len(inhabited), -1)
    everywhere[inhabited] = cluster
    ends = everywhere[training.data["links"].to_numpy()]
    ends = ends[(ends >= 0).all(axis=1)]
    alike, chance = np.mean(ends[:, 0] == ends[:, 1]), np.sum((np.bincount(cluster) / len(cluster)) ** 2)
    return AreaClusters(
        areas[["area_id", "name"]].assign(cluster=cluster),
        demographics.rename_axis("measure").reset_index(),
        float(alike),
        float(chance),
    )


def type_clusters(fit: Estimates, count: int | None = None, seed: int = 0) -> pd.DataFrame:
    """Cluster the types by k-means on their ratings, as in the paper's figure 7 and table 8.

    Returns each `type`'s `cluster`, its `frequency` of reports, and its first two principal components. There are
    8 clusters by default, or one for every three types where that is fewer.
    """
    cells = fit.cells["rating"].dropna("type")
    ratings, data = (
        cells.to_numpy()[:, fit.training.inhabited].astype(float),
        fit.training.data.sel(type=cells["type"]),
    )
    left, values, _ = np.linalg.svd(ratings - ratings.mean(axis=0), full_matrices=False)
    components = np.pad(left * values, ((0, 0), (0, 1)))
    trials = data["trials"].sum("area")
    table = {
        "type": cells["type"].to_numpy(),
        "cluster": _clusters(ratings, int(np.clip(len(ratings) // 3, 1, 8)) if count is None else count, "types", seed),
        "frequency": (data["hits"].sum("area") / trials.where(trials > 0)).to_numpy(),
        "pc1": components[:, 0],
        "pc2": components[:, 1],
    }
    return pd.DataFrame(table).sort_values(["cluster", "frequency"], ascending=[True, False], ignore_index=True)
