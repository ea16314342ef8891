"""The URBAN paper's experiments on any city, and its tables 1 to 8."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.data.city import City
from urban_bayes.data.overview import type_overview
from urban_bayes.decisions.clusters import area_clusters, type_clusters
from urban_bayes.evaluation.compare import AVERAGE, compare
from urban_bayes.evaluation.metrics import quantile_groups
from urban_bayes.files import PathLike
from urban_bayes.results.estimates import Estimates
from urban_bayes.simulate.semi_synthetic import floored_ratings, rated_positions
from urban_bayes.studies import designs
from urban_bayes.studies.running import StudyResult, mean_intervals, run_study
from urban_bayes.studies.trial import COEFFICIENT, Trial

METHODS = ("svi", "gnn")
VARIANTS = ("full", "ratings_only", "reports_only")
# The paper's own settings for its full model on subsampled ratings.
SPARSE_GNN = {
    "semi-synthetic": {"rating_weight": 10.0},
    "real": {"rating_weight": 10.0, "theta_penalty": 0.1, "alpha_penalty": 0.1, "coefficient_gradient": 0.6},
}
MAIN_METRICS = ("report_correlation", "report_rmse", "rating_correlation", "rating_rmse")


@dataclass(frozen=True)
class Protocol:
    """How much of the paper's protocol to run. The defaults are all of it.

    Attributes
    ----------
    windows, step_months
        The most rolling windows, and the months between them. A city shorter than two years is split once.
    trials, sparse_trials, sizes
        The semi-synthetic data sets, those of them that are subsampled, and the ratings that are kept.
    theta
        The semi-synthetic coefficients' means, as for `semi_synthetic`.
    """

    windows: int = 13
    step_months: int = 1
    trials: int = 20
    sparse_trials: int = 5
    sizes: tuple[int, ...] = (100, 500, 1000, 10_000, 100_000)
    theta: Mapping[str, float] | None = None


QUICK = Protocol(windows=1, trials=1, sparse_trials=1, sizes=(100,))


class Reproduction(NamedTuple):
    """A city, and its study. The trials are labelled by `data`, `experiment`, `method` and `variant`."""

    city: City
    study: StudyResult

    def rows(self, **wanted: Any) -> pd.DataFrame:
        """Return the scores whose columns have these values."""
        scores = self.study.scores
        return scores[
            np.all(
                [scores[name].isin(value if isinstance(value, tuple) else [value]) for name, value in wanted.items()],
                axis=0,
            )
        ]

    def first(self, method: str, variant: str = "full") -> tuple[Trial, Estimates] | None:
        """Return the first main trial of a model that finished, on real ratings if there are any."""
        found = self.rows(experiment="main", method=method, variant=variant).sort_values(["data", "trial"])["trial"]
        return (self.study.trials[found.iloc[0]], self.study.fit(found.iloc[0])) if len(found) else None


def reproduce(
    city: City,
    store: PathLike,
    protocol: Protocol | None = None,
    settings: Mapping[str, Any] | None = None,
    **running: Any,
) -> Reproduction:
    """Run the experiments. `settings` go to `run_svi`, and other keywords to `run_study`."""
    return Reproduction(
        city, run_study(city, paper_trials(city, protocol or Protocol(), settings or {}), store, **running)
    )


def paper_trials(city: City, protocol: Protocol, settings: Mapping[str, Any]) -> list[Trial]:
    """List the trials. A city without inspections gets only the semi-synthetic ones."""
    long_enough = pd.date_range(city.start, city.end, freq="MS").size > 24
    windows = (
        designs.rolling_windows(city, step_months=protocol.step_months)[: protocol.windows]
        if long_enough
        else designs.by_date(city)
    )
    train = windows[0].cities(city)[0]
    rated = [city.types[at] for at in rated_positions(train, None)]
    synthetic = designs.repeated(windows[:1], protocol.trials, rated=rated, theta=protocol.theta)
    real = windows if city.rated_types else []

    def models(trials: Sequence[Trial], data: str, experiment: str, variants: Sequence[str]) -> list[Trial]:
        def keywords(method: str, variant: str) -> dict[str, Any]:
            own = (
                settings if method == "svi" else SPARSE_GNN[data] if (experiment, variant) == ("sparse", "full") else {}
            )
            return {**own, "variant": variant}

        labels = {"data": data, "experiment": experiment, "ratings": np.nan}
        return [
            replace(
                trial,
                labels=labels | trial.labels | {"method": method, "variant": variant},
                method=method,
                settings=keywords(method, variant),
            )
            for method in METHODS
            for variant in variants
            for trial in trials
        ]

    trials = []
    for data, base, count in (("semi-synthetic", synthetic, protocol.sparse_trials), ("real", real, len(real))):
        trials += models(base, data, "main", VARIANTS)
        if base:
            # As in the paper, one type is thinned and the others keep their ratings. It is the most reported.
            inspections = base[0].cities(city)[0].inspections["type"]
            kind = max(inspections.unique(), key=train.by_period.hits.sum(axis=1).__getitem__)
            sizes = [size for size in protocol.sizes if size < np.sum(inspections == kind)]
            trials += models(designs.subsampled(base[:count], sizes, [city.types[kind]]), data, "sparse", VARIANTS[:2])
    alone = [replace(trial, covariates=(name,)) for name in city.covariates for trial in real]
    return trials + models(alone, "real", "univariate", VARIANTS[:1])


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
        "figure3b_sparse_real": sparse_scores(found, "real"),
        "figure6_spatial_clustering": clusters[2],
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
    scores = compare({"floor": predicted}, test, bootstrap=0).query("metric == 'rating_correlation'")
    return scores[["type", "value"]].assign(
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
