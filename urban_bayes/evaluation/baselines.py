"""Simple rivals. Each needs only what a result remembers of its training data."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import shapely
import xarray as xr

from urban_bayes.city.city import City
from urban_bayes.city.graph import in_metres
from urban_bayes.errors import unknown
from urban_bayes.evaluation.kriging import krige
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.points import by_reports, point_estimates
from urban_bayes.posterior.training import Training, variant_counts

QUICK = ("city_mean", "area_mean", "report_frequency")


def fit_baseline(city: City | Training, name: str) -> Estimates:
    """Fit a baseline, whose `ratings` and `reports` tables read like any other model's.

    Parameters
    ----------
    city
        The training city, or the `training` of a result.
    name
        "city_mean": one value for each type.
        "area_mean": each area's mean score and report frequency, or the city's where it has none.
        "report_frequency": minus the share of periods with a report, which only ranks.
        "report_gp": the paper's Gaussian process on report frequencies, for the rated types. It only ranks.
        "kriging": regression kriging of each rated type on location, the covariates and its report logit.
    """
    if name not in BASELINES:
        raise unknown("baseline", name, BASELINES)
    training = city if isinstance(city, Training) else variant_counts(city, "full")[1]
    return BASELINES[name](training)


def _result(
    training: Training, name: str, variant: str, cells: dict[str, np.ndarray], terms: dict | None = None
) -> Estimates:
    if variant == "reports_only":
        data = training.data
        unused = {key: xr.zeros_like(data[key]) for key in ("inspections", "inspections_observed")}
        training = replace(training, data=data.assign(unused))
    return point_estimates(training, {"method": name, "variant": variant}, cells, terms)


def _frequency(training: Training) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's share of periods with a report, and its type's."""
    hits, trials = (training.data[name].to_numpy().astype(float) for name in ("hits", "trials"))
    overall = hits.sum(axis=1, keepdims=True) / np.maximum(trials.sum(axis=1, keepdims=True), 1e-9) + 0 * hits
    return np.divide(hits, trials, out=overall.copy(), where=trials > 0), overall


def _where_rated(training: Training, values: np.ndarray | float) -> np.ndarray:
    return np.where(training.rated[:, None], values, np.full(training.data["hits"].shape, np.nan))


def _city_mean(training: Training) -> Estimates:
    return _result(
        training,
        "city_mean",
        "full",
        {"rating": np.zeros(training.data["hits"].shape), "chance": _frequency(training)[1]},
    )


def _area_mean(training: Training) -> Estimates:
    rating = _where_rated(training, training.data["score"].fillna(0.0).to_numpy())
    return _result(training, "area_mean", "full", {"rating": rating, "chance": _frequency(training)[0]})


def _report_frequency(training: Training) -> Estimates:
    chance = _frequency(training)[0]
    return _result(training, "report_frequency", "reports_only", {"rating": by_reports(chance), "chance": chance})


def _centres(training: Training) -> np.ndarray:
    return shapely.get_coordinates(shapely.centroid(in_metres(training.areas)))


def _report_gp(training: Training) -> Estimates:
    frequency, centres = _frequency(training)[0], _centres(training)
    chance = np.full(frequency.shape, np.nan)
    for kind in np.flatnonzero(training.reported & (training.rated | ~training.rated.any())):
        seen = (training.data["trials"].to_numpy()[kind] > 0).astype(float)
        chance[kind] = krige(centres, frequency[kind], seen, []).mean.clip(0, 1)
    return _result(training, "report_gp", "reports_only", {"rating": by_reports(chance), "chance": chance})


def _kriging(training: Training) -> Estimates:
    data, centres = training.data, _centres(training)
    hits, trials = data["hits"].to_numpy(), data["trials"].to_numpy()
    logits = np.where(trials > 0, np.log((hits + 0.5) / (trials - hits + 0.5)), np.nan)
    mean, sd, noise = *np.full((2, *hits.shape), np.nan), []
    for kind in np.flatnonzero(training.rated):
        trends = [training.design()] if training.covariates else []
        if training.reported[kind]:
            trends.append(
                np.nan_to_num((logits[kind] - np.nanmean(logits[kind])) / (np.nanstd(logits[kind]) + 1e-9))[:, None]
            )
        mean[kind], sd[kind], error = krige(
            centres, data["score"].to_numpy()[kind], data["sites"].to_numpy()[kind], trends
        )
        noise.append(error)
    sds = {"between": noise, "within": np.zeros(len(noise))}
    terms = {name: (("rated_type",), values) for name, values in sds.items()}
    return _result(
        training,
        "kriging",
        "full",
        {"rating": mean, "rating_sd": sd, "chance": np.full(hits.shape, np.nan)},
        terms=terms,
    )


BASELINES: dict[str, Callable[[Training], Estimates]] = {
    "city_mean": _city_mean,
    "area_mean": _area_mean,
    "report_frequency": _report_frequency,
    "report_gp": _report_gp,
    "kriging": _kriging,
}
