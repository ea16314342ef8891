"""The URBAN paper's tables 1 to 8, and the numbers behind its figures."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from urban_bayes.city.hierarchy import Edges
from urban_bayes.city.overview import type_overview
from urban_bayes.decisions.clusters import area_clusters, type_clusters
from urban_bayes.evaluation import metrics
from urban_bayes.evaluation.compare import AVERAGE
from urban_bayes.evaluation.targets import targets_of
from urban_bayes.posterior.groups import quantile_groups
from urban_bayes.simulate.semi_synthetic import floored_ratings
from urban_bayes.studies.paper import METHODS, VARIANTS, Reproduction
from urban_bayes.studies.running import mean_intervals
from urban_bayes.studies.trial import COEFFICIENT

MAIN_METRICS = ("report_correlation", "report_rmse", "rating_correlation", "rating_rmse")


def sparse_scores(found: Reproduction, data: str) -> pd.DataFrame:
    """Return the thinned type's rating correlation, by `method`, `variant` and number of `ratings`."""
    rows = found.rows(data=data, experiment="sparse", metric="rating_correlation")
    thinned = [(found.study.trials[at].subsample or {})["types"][0] for at in rows["trial"]]
    return mean_intervals(
        rows[rows["type"].to_numpy() == np.array(thinned, object)], ["type", "method", "variant", "ratings"]
    )


def rated_scores(found: Reproduction, data: str) -> pd.DataFrame:
    """Return the main trials' scores by type, with rating metrics for the rated types alone."""
    rows = found.rows(data=data, experiment="main")
    rated = found.rows(data=data, experiment="main", variant="ratings_only", metric="rating_correlation").dropna(
        subset="value"
    )["type"]
    return rows[(rows["type"] != AVERAGE) & (rows["type"].isin(rated) | rows["metric"].str.startswith("report"))]


def tables(found: Reproduction) -> dict[str, pd.DataFrame]:
    """Return tables 1 to 8, and the figures' numbers. One that needs real inspections is empty without them."""

    def coefficients(experiment: str) -> pd.DataFrame:
        rows = found.rows(data="real", experiment=experiment, variant="full", type="pooled")
        return _averaged(rows.assign(term=rows["metric"].str.removeprefix(COEFFICIENT)), ["method", "term"])

    rated = pd.concat([rated_scores(found, data) for data in ("semi-synthetic", "real")])
    rated = rated[~rated["metric"].str.contains("coefficient")]
    # Reports-only cannot rate a type without reports, so no variant is averaged over such a type.
    rated = rated[rated["type"].isin(np.array(found.city.types)[found.city.by_period.hits.any(axis=1)])]
    clusters = _clusters(found)
    return {
        "table1_univariate_coefficients": coefficients("univariate"),
        "table2_data": type_overview(found.city),
        "table3_results": _averaged(rated[rated["metric"].isin(MAIN_METRICS)], ["data", "metric", "method", "variant"]),
        "table4_unrated_types": _by_frequency(found),
        "table5_real_metrics": _averaged(
            rated[(rated["data"] == "real") & ~rated["metric"].str.startswith("report")],
            ["metric", "method", "variant"],
        ),
        "table6_multivariate_coefficients": coefficients("main"),
        "table7_area_clusters": clusters[0],
        "table8_type_clusters": clusters[1],
        "figure2b_sparse_semi_synthetic": sparse_scores(found, "semi-synthetic"),
        "figure2c_coefficients": recovered(found),
        "figure2c_recovery": recovery(recovered(found)),
        "figure3b_sparse_real": sparse_scores(found, "real"),
        "figure6_spatial_clustering": clusters[2],
        "figure7_type_clustering": type_clustering(clusters[1], found.city.hierarchy),
    }


def recovered(found: Reproduction) -> pd.DataFrame:
    """Return each semi-synthetic coefficient's `estimate` beside its `truth`."""
    rows = found.rows(data="semi-synthetic", experiment="main", variant="full")
    parts = rows["metric"].str.extract("^(true )?coefficient: (.*)")
    rows = rows.assign(term=parts[1], what=np.where(parts[0].isna(), "estimate", "truth")).dropna(subset="term")
    table = rows.pivot_table("value", ["method", "replicate", "type", "term"], "what").reindex(
        columns=["estimate", "truth"]
    )
    return table.dropna().reset_index()


def recovery(coefficients: pd.DataFrame) -> pd.DataFrame:
    """Sum up `recovered`, for each method's coefficients of the rating and of the covariates."""
    kind, rows = np.where(coefficients["term"] == "rating", "alpha", "theta"), []
    for key, part in coefficients.groupby([coefficients["method"], kind]):
        error = np.sqrt(np.mean((part["estimate"] - part["truth"]) ** 2))
        rows.append((*key, len(part), part["estimate"].corr(part["truth"]) if len(part) > 2 else np.nan, error))
    return pd.DataFrame(rows, columns=["method", "coefficient", "count", "correlation", "rmse"])


def type_clustering(types: pd.DataFrame, hierarchy: Edges) -> pd.DataFrame:
    """Say how closely table 8's first component follows frequency, and its clusters the city's own groups of types.

    The second is the adjusted mutual information with the types' parents: 0 by chance, and 1 for the same groups.
    """
    parents, rows = dict(hierarchy), []
    for method, part in types.groupby("method") if len(types) else ():
        groups = [parents.get(f"type: {name}", name) for name in part["type"]]
        alike = adjusted_mutual_info_score(groups, part["cluster"]) if hierarchy else np.nan
        rows.append((method, len(part), abs(part["pc1"].corr(part["frequency"], method="spearman")), alike))
    return pd.DataFrame(rows, columns=["method", "types", "pc1_with_frequency", "like_the_hierarchy"])


def _averaged(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Average within each replicate, over types or univariate fits, and then over the replicates."""
    return mean_intervals(
        rows.groupby([*keys, "replicate"], as_index=False, sort=False)["value"].mean(), keys
    ).sort_values(keys)


def _by_frequency(found: Reproduction) -> pd.DataFrame:
    rows = found.rows(
        data="semi-synthetic", experiment="main", metric="rating_correlation", variant=("full", "reports_only")
    )
    rows = pd.concat([rows, *map(partial(_with_floor, found), rows.query("variant == 'full'")["trial"].unique())])
    rows = rows[
        ~rows["type"].isin(
            [AVERAGE, *rated_scores(found, "semi-synthetic").query("metric == 'rating_correlation'")["type"]]
        )
    ].dropna(subset="value")
    periods = found.city.by_period
    frequency = pd.Series(periods.hits.sum(axis=1) / np.maximum(periods.trials.sum(axis=1), 1), found.city.types)[
        rows["type"].unique()
    ]
    quintile = pd.Series(quantile_groups(frequency.to_numpy(), 5) + 1 if len(frequency) else [], frequency.index)
    return _averaged(
        rows.assign(frequency_quintile=rows["type"].map(quintile)), ["frequency_quintile", "method", "variant"]
    )


def _with_floor(found: Reproduction, at: int) -> pd.DataFrame:
    """Score a trial's `floored_ratings`."""
    trial = found.study.trials[at]
    test = trial.cities(found.city)[1]
    predicted = floored_ratings(found.study.fit(at), test.by_period.trials, test.design())
    ratings = predicted.pivot(index="type", columns="area_id", values="mean").reindex(
        test.types, columns=test.areas["area_id"]
    )
    values = [
        metrics.correlation(ours[seen], theirs[seen], np.ones((1, seen.sum())))[0] if seen.any() else np.nan
        for ours, theirs in zip(ratings.to_numpy(), targets_of(test).rating, strict=True)
        for seen in [np.isfinite(ours + theirs)]
    ]
    return pd.DataFrame({"type": test.types, "value": values}).assign(
        method=trial.method, variant="full, with the protocol's floor", replicate=trial.replicate
    )


def _clusters(found: Reproduction) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    areas, types, spatial = [pd.DataFrame()], [pd.DataFrame()], []
    for method in METHODS:
        for variant in VARIANTS[:2]:
            if first := found.first(method, variant):
                clusters = area_clusters(first[1])
                spatial.append(
                    {
                        "method": method,
                        "variant": variant,
                        "neighbours_alike": clusters.neighbours_alike,
                        "by_chance": clusters.by_chance,
                    }
                )
                if variant == "full":
                    areas.append(clusters.demographics.assign(method=method))
                    types.append(type_clusters(first[1]).assign(method=method))
    return pd.concat(areas), pd.concat(types), pd.DataFrame(spatial)
