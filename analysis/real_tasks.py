"""The posterior and its rivals on real records. python analysis/real_tasks.py DIR [--tasks ...] [--models ...]

The GAM needs Rscript with mgcv.
"""

import argparse
import subprocess
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from tasks.definitions import TASKS, Fold, batch_sizes

import urban_bayes as ub


def from_library(fit: Callable[[ub.City], ub.Estimates]) -> Callable[[Fold], pd.Series]:
    return lambda fold: fit(fold.city()).ratings(units="inspector").set_index("area_id")["mean"]


def weighted_mean(half_lives: float) -> Callable[[Fold], pd.Series]:
    """Each area's mean score, with weights that halve so many times over the window."""

    def predict(fold: Fold) -> pd.Series:
        (start, end), visits = fold.window, fold.visits
        weights = 0.5 ** (half_lives * (end - visits["date"]) / (end - start))
        sums = pd.DataFrame({"total": weights * visits["rating"], "weight": weights}).groupby(visits["area_id"]).sum()
        return sums["total"] / sums["weight"]

    return predict


def prompted(visits: pd.DataFrame, reports: pd.DataFrame) -> np.ndarray:
    """Mark the visits with a report within 30 m in the three weeks before."""
    metres = 111_000 * np.array([np.cos(np.radians(visits["lat"].mean())), 1])
    ours, theirs = (KDTree(each[["lon", "lat"]].to_numpy() * metres) for each in (visits, reports))
    pairs = ours.sparse_distance_matrix(theirs, 30, output_type="ndarray")
    days = (visits["date"].to_numpy()[pairs["i"]] - reports["date"].to_numpy()[pairs["j"]]) / np.timedelta64(1, "D")
    return 1 * np.isin(np.arange(len(visits)), pairs["i"][(days > 0) & (days < 21)])


def gam(fold: Fold) -> pd.Series:
    """mgcv, given all that the posterior has: covariates, reports, a spatial smooth, areas and the visits' effects."""
    centres, visits = fold.areas.to_crs(fold.areas.estimate_utm_crs()).centroid, fold.visits
    areas = fold.areas[fold.covariates].fillna(fold.areas[fold.covariates].mean())
    areas = areas.assign(area_id=fold.areas["area_id"], east=centres.x / 1000, north=centres.y / 1000)
    terms = [
        *fold.covariates,
        *fold.adjust,
        "s(area, bs='re')",
        f"s(east, north, bs='gp', m=c(2, 3), k={min(100, len(areas) // 3)})",
    ]
    routine = {name: visits[name].mode()[0] for name in fold.adjust}
    if fold.reports is not None:
        counts = fold.reports["area_id"].value_counts().reindex(areas["area_id"], fill_value=0)
        areas["reports"], terms = np.log(counts.to_numpy() + 0.5), [*terms, "reports"]
    if "kind" in fold.adjust:
        visits = visits.assign(
            batch=np.log(batch_sizes(visits)).where(visits["kind"] == "Initial", 0),
            prompted=prompted(visits, fold.reports),
        )
        routine, terms = routine | {"batch": np.log(60), "prompted": 0}, [*terms, "s(batch, k=4)", "prompted"]
    with tempfile.TemporaryDirectory() as folder:
        visits.merge(areas).to_csv(Path(folder, "visits.csv"))
        areas.assign(**routine).to_csv(Path(folder, "areas.csv"))
        script = Path(__file__).parent / "tasks/gam.R"
        subprocess.run(["Rscript", script, folder, "rating ~ " + " + ".join(terms)], check=True, capture_output=True)
        return pd.Series(np.loadtxt(Path(folder, "ratings.txt")), areas["area_id"])


MODELS = {
    "posterior": from_library(ub.run_svi),
    "ratings only": from_library(lambda city: ub.run_svi(city, variant="ratings_only")),
    "GAM": gam,
    "kriging": from_library(lambda city: ub.fit_baseline(city, "kriging")),
    "GNN": from_library(ub.fit_gnn),
    "area mean": weighted_mean(0),
    "recent mean": weighted_mean(6),
}


def correlation(folds: list[Fold], model: Callable[[Fold], pd.Series]) -> float:
    """Folds of areas are pooled, and windows are averaged. An area with no prediction gets the average one."""
    pairs = []
    for fold in folds:
        predicted = model(fold)
        pairs.append(
            pd.DataFrame(
                {"truth": fold.truth, "predicted": predicted.reindex(fold.truth.index).fillna(predicted.mean())}
            )
        )
    same_window = len({fold.window for fold in folds}) == 1
    return float(
        np.mean([each["truth"].corr(each["predicted"]) for each in ([pd.concat(pairs)] if same_window else pairs)])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    args = parser.parse_args()
    warnings.simplefilter("ignore", ub.DataWarning)
    for task in args.tasks:
        folds = TASKS[task](args.data)
        print(task, {name: round(correlation(folds, MODELS[name]), 3) for name in args.models}, flush=True)
