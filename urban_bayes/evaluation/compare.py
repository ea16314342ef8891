"""One comparison of every model, on data that none of them has seen."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.errors import ConvergenceWarning, DataWarning, require, unknown
from urban_bayes.evaluation import metrics
from urban_bayes.evaluation.baselines import BASELINES, QUICK, fit_baseline
from urban_bayes.evaluation.predictions import Prediction, check_fair, from_estimates, from_table, score_scale
from urban_bayes.evaluation.targets import Scoring, targets_of
from urban_bayes.io.tables import Source
from urban_bayes.posterior.estimates import Estimates, half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.training import Training, population_weights, variant_counts

AVERAGE = "average"
TOP_K = (5, 10, 20, 50)
TERCILES = ("low", "middle", "high")
HEADLINE = ("rating_correlation", "rating_rmse", "coverage", "crps", "top_20", "report_correlation", "report_rmse")
GROUP_WORDS = {"income": "income", "race": "white"}
# For each (metric, type): its value, and then its value in each bootstrap replicate.
Scores = dict[tuple[str, str], np.ndarray]


class _Setting(NamedTuple):
    """What every model is scored against."""

    types: Sequence[str]
    rating: np.ndarray
    frequency: np.ndarray
    groups: dict[str, np.ndarray]
    population: np.ndarray
    weights: np.ndarray
    prob: float
    budget: int


def compare(
    models: Mapping[str, Estimates | Source],
    test: City,
    *,
    train: City | None = None,
    baselines: Sequence[str] | str = QUICK,
    scoring: Scoring = "inspections",
    groups: Mapping[str, str] | None = None,
    reference: str | None = None,
    prob: float = 0.9,
    budget: int = 100,
    bootstrap: int = 200,
    seed: int = 0,
) -> pd.DataFrame:
    """Score models on a test city. ``docs/comparing.md`` defines each metric.

    Parameters
    ----------
    models
        By name: results of `run_svi`, `run_nuts`, `fit_gnn` or `fit_baseline`, or anyone's predictions as a
        table or a file with `area_id`, `type` and `mean`, a z-scored rating where higher is better.
    test
        The second city from `City.split`.
    train
        The first. It is needed only for carried ratings, or to give tables of predictions their baselines.
    baselines
        Names for `fit_baseline`, or "all". By default, those that take no time to fit.
    scoring
        The "inspections" made in the test city, or the paper's ratings "carried" until a site's next one.
    groups
        The covariates whose terciles are compared, by label. By default "income" and "race" are the first
        covariates with "income" and "white" in their names.
    reference
        The model that differences are taken from. By default the first.
    prob
        The probability in predictive intervals, and in the intervals on differences.
    budget
        How many of the worst areas the representation ratio covers, up to a quarter of them.
    bootstrap, seed
        How many times the areas are resampled.

    Returns
    -------
    DataFrame
        `model`, `metric`, `type` and `value`, first for the "average" over types and then for each one.
        `types` is how many an average covers. `difference` is the model less the reference, on the types
        that both cover, with its interval from `lower` to `upper`. An undefined metric is NaN.
    """
    require(isinstance(models, Mapping) and models, 'Give the models by name, as in {"svi": fit, "gnn": gnn}.')
    require(isinstance(test, City), "The test data must be a City, such as the second one from city.split.")
    require(0 <= bootstrap <= 10_000 and budget >= 1, "bootstrap must be from 0 to 10,000, and budget at least 1.")
    half_width(prob)
    training = _shared_training(models, test, train)
    names = list(BASELINES) if baselines == "all" else [baselines] if isinstance(baselines, str) else baselines
    rivals = {name: fit_baseline(training, name) for name in names if name not in models} if training else {}
    targets, scale = targets_of(test, scoring, train), score_scale(training, test)
    require(
        np.isfinite(targets.rating).any() or np.isfinite(targets.frequency).any(), "The test city has nothing to score."
    )
    predictions = {
        name: from_estimates(model, test, scale, targets)
        if isinstance(model, Estimates)
        else from_table(name, model, test)
        for name, model in {**models, **rivals}.items()
    }
    reference = next(iter(models)) if reference is None else reference
    if reference not in predictions:
        raise unknown("reference model", reference, predictions)

    rating = (targets.rating - scale[["mean"]].to_numpy()) / scale[["sd"]].to_numpy()
    areas = len(test.areas)
    resampled = np.random.default_rng(seed).multinomial(areas, np.full(areas, 1 / areas), bootstrap)
    setting = _Setting(
        test.types,
        _where_all_predict(rating, {name: each.rating for name, each in predictions.items()}),
        _where_all_predict(targets.frequency, {name: each.chance for name, each in predictions.items()}),
        {label: test.areas[name].to_numpy() for label, name in group_columns(test.covariates, groups).items()},
        population_weights(test.areas),
        np.vstack([np.ones(areas), resampled]),
        prob,
        min(budget, max(1, areas // 4)),
    )
    scores = {name: dict(_scores(each, setting)) for name, each in predictions.items()}
    return _table(scores, reference, prob)


def headline(comparison: pd.DataFrame, metric_names: Sequence[str] = HEADLINE) -> pd.DataFrame:
    """Return the main averages of `compare`, with a row for each model."""
    averages = comparison[comparison["type"] == AVERAGE].pivot(index="model", columns="metric", values="value")
    return averages.reindex(index=comparison["model"].unique(), columns=list(metric_names)).dropna(axis=1, how="all")


def on_common_types(comparison: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Like `headline`, with each metric over only the types that all its models have, and how many those are."""
    rows = comparison[(comparison["type"] != AVERAGE) & comparison["metric"].isin(HEADLINE)].dropna(subset="value")
    rows = rows[
        rows.groupby(["metric", "type"])["model"].transform("size")
        == rows.groupby("metric")["model"].transform("nunique")
    ]
    values = rows.pivot_table("value", "model", "metric").reindex(
        index=comparison["model"].unique(), columns=list(HEADLINE)
    )
    return values.dropna(axis=1, how="all"), rows.groupby("metric")["type"].nunique()


def group_columns(covariates: Sequence[str], groups: Mapping[str, str] | None) -> dict[str, str]:
    """Return the covariate behind each group label."""
    if groups is None:
        found = {label: [name for name in covariates if word in name.lower()] for label, word in GROUP_WORDS.items()}
        return {label: names[0] for label, names in found.items() if names}
    for name in groups.values():
        if name not in covariates:
            raise unknown("covariate", name, covariates)
    return dict(groups)


def _shared_training(models: Mapping[str, Estimates | Source], test: City, train: City | None) -> Training | None:
    """Check every model against the test city, and return the fullest training data, for the baselines."""
    known = {name: model.training for name, model in models.items() if isinstance(model, Estimates)}
    if train is not None:
        known["train"] = variant_counts(train, "full")[1]
    for name, training in known.items():
        check_fair(name, training, test)
    for name, model in models.items():
        if isinstance(model, Fit) and not model.converged:
            warnings.warn(
                f"{name!r} did not converge, so its scores understate the model.", ConvergenceWarning, stacklevel=3
            )
    return max(
        known.values(),
        key=lambda each: (int(each.data["inspections"].sum()), int(each.data["hits"].sum())),
        default=None,
    )


def _where_all_predict(observed: np.ndarray, predictions: dict[str, np.ndarray]) -> np.ndarray:
    """Score every model on the same areas: leave out those that one of them skips, for a type that it covers."""
    for name, predicted in predictions.items():
        skipped = np.isnan(predicted) & np.isfinite(predicted).any(axis=1, keepdims=True) & np.isfinite(observed)
        if skipped.any():
            warnings.warn(
                f"{name!r} has no prediction for {skipped.sum():,} scored cells, so no model is scored there.",
                DataWarning,
                stacklevel=3,
            )
            observed = np.where(skipped, np.nan, observed)
    return observed


def _scores(prediction: Prediction, setting: _Setting) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    for kind, name in enumerate(setting.types):
        for metric, values in (*_rating_scores(prediction, kind, setting), *_report_scores(prediction, kind, setting)):
            yield (metric, name), values


def _report_scores(prediction: Prediction, kind: int, setting: _Setting) -> Iterator[tuple[str, np.ndarray]]:
    seen = np.isfinite(setting.frequency[kind])
    if seen.any():
        arguments = (
            prediction.chance[kind, seen],
            setting.frequency[kind, seen],
            setting.weights if seen.all() else setting.weights[:, seen],
        )
        yield "report_correlation", metrics.correlation(*arguments)
        yield "report_rmse", metrics.rmse(*arguments)


def _rating_scores(prediction: Prediction, kind: int, setting: _Setting) -> Iterator[tuple[str, np.ndarray]]:
    seen = np.isfinite(setting.rating[kind])
    predicted, observed, weights = (prediction.rating[kind, seen], setting.rating[kind, seen], setting.weights[:, seen])
    if not seen.any() or np.isnan(predicted).any():
        return
    sd = prediction.sd[kind, seen] if np.isfinite(prediction.sd[kind, seen]).all() else None
    in_units = np.nan if prediction.ranks_only else 1.0
    yield "rating_correlation", metrics.correlation(predicted, observed, weights)
    yield "rating_rmse", in_units * metrics.rmse(predicted, observed, weights)
    if sd is not None:
        yield "coverage", metrics.mean(np.abs(predicted - observed) <= half_width(setting.prob) * sd, weights)
    yield "crps", in_units * metrics.crps(predicted, sd, observed, weights)
    for k in TOP_K:
        yield f"top_{k}", metrics.top_k(predicted, observed, k, weights)
    yield "ece", in_units * metrics.calibration_error(predicted, observed, weights)
    listed = np.isfinite(prediction.rating[kind]) & (setting.population > 0)
    chosen = metrics.among_worst(prediction.rating[kind, listed], setting.budget, setting.weights[:, listed])
    for label, values in setting.groups.items():
        tercile = metrics.quantile_groups(values, 3)[seen]
        for at, level in enumerate(TERCILES):
            yield (
                f"correlation_gap_{label}_{level}",
                metrics.correlation_gap(predicted, observed, tercile == at, weights),
            )
            yield (
                f"ece_gap_{label}_{level}",
                in_units * metrics.calibration_gap(predicted, observed, tercile == at, weights),
            )
        yield (
            f"representation_{label}",
            metrics.representation(chosen, values[listed], setting.population[listed], setting.weights[:, listed]),
        )


def _table(scores: dict[str, Scores], reference: str, prob: float) -> pd.DataFrame:
    keys = list(dict.fromkeys(key for each in scores.values() for key in each))
    missing = np.full_like(next(values for each in scores.values() for values in each.values()), np.nan)
    averages, rows = [], []

    def row(model: str, metric: str, kind: str, own: np.ndarray, gaps: np.ndarray) -> tuple:
        """Average (type, replicate) values and differences over the types where they are defined."""
        own, gaps = own[np.isfinite(own[:, 0])], gaps[np.isfinite(gaps[:, 0])]
        gap = gaps.mean(axis=0) if len(gaps) and model != reference else missing
        replicates = gap[1:][np.isfinite(gap[1:])]
        interval = np.quantile(replicates, [0.5 - prob / 2, 0.5 + prob / 2]) if len(replicates) else (np.nan, np.nan)
        return model, metric, kind, own[:, 0].mean() if len(own) else np.nan, len(own), gap[0], *interval

    for metric in dict.fromkeys(metric for metric, _ in keys):
        kinds = [kind for each, kind in keys if each == metric]
        values = {
            model: np.array([each.get((metric, kind), missing) for kind in kinds]) for model, each in scores.items()
        }
        for model, own in values.items():
            gaps = own - values[reference]
            averages.append(row(model, metric, AVERAGE, own, gaps))
            rows += [row(model, metric, kind, own[at : at + 1], gaps[at : at + 1]) for at, kind in enumerate(kinds)]
    return pd.DataFrame(
        averages + rows, columns=["model", "metric", "type", "value", "types", "difference", "lower", "upper"]
    )
