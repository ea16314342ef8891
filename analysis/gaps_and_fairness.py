"""Gap filling, the hierarchy and the fairness trade-off. DATA holds the folders chicago and boston."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy

import urban_bayes as ub
from urban_bayes.evaluation.holes import score_filling
from urban_bayes.evaluation.recovery import beside_truth, silenced

MODELS = Path(__file__).parents[1] / "models"


def load(name: str, data: Path) -> ub.City:
    return ub.load_city(MODELS / f"{name}.toml", data / name)


def silent(_: Path) -> pd.DataFrame:
    """Silence a quarter of each simulated city, and declare nothing."""
    rows = []
    for seed in range(1000, 1010):
        city, truth = ub.simulate_city(seed)
        hushed, ids = silenced(city, 0.25, seed)
        fit = ub.run_svi(hushed)
        rates = fit.reports().merge(truth.reports)
        rates = rates[rates["area_id"].isin(ids)].groupby("type")[["mean", "value"]].sum()
        cells = beside_truth(fit, truth)
        cells = cells[cells["area_id"].isin(ids)]
        covered = cells["value"].between(cells["lower"], cells["upper"]).groupby(cells["rated"]).mean()
        rows.append(
            {
                "gaps in the complete city": len(city.gaps),
                "silent areas found": np.mean(fit.training.missing.min(axis=0)[city.areas["area_id"].isin(ids)] > 0.99),
                "predicted over true rate": rates["mean"].sum() / rates["value"].sum(),
                "median error of a type's rate": (rates["mean"] / rates["value"] - 1).abs().median(),
                "coverage, rated": covered[True],
                "coverage, unrated": covered[False],
            }
        )
    return pd.DataFrame(rows).agg(["mean", "min", "max"]).T


def filling(data: Path) -> pd.DataFrame:
    cities = {"Chicago, 2013": load("chicago", data).window("2012-12-31", "2013-12-30"), "Boston": load("boston", data)}
    return (
        pd.DataFrame(
            {
                (name, seed): score_filling(city, seed=seed, variant="reports_only")
                for name, city in cities.items()
                for seed in (1000, 1001)
            }
        )
        * 1000
    )


def hierarchy(data: Path) -> pd.DataFrame:
    """Log loss on the last quarter of Boston's year, by how many training reports a type has."""
    train, test = load("boston", data).split("2015-10-01")
    hits, trials, counts = (
        test.by_period.hits,
        test.by_period.trials,
        np.bincount(train.reports["type"], minlength=len(train.types)),
    )
    losses = {}
    for name, city in (("flat", train.with_hierarchy(None)), ("hierarchy", train)):
        for seed in range(2):
            chance = (
                ub.run_svi(city, seed=seed).cells["chance"].reindex(type=list(train.types)).to_numpy().astype(float)
            )
            losses[name, seed] = -(xlogy(hits, chance) + xlogy(trials - hits, 1 - chance)).sum(axis=1)
    table = (
        pd.DataFrame(losses)
        .T.groupby(level=0)
        .mean()
        .T.assign(reports=hits.sum(axis=1), types=1)[(counts > 0) & trials.any(axis=1)]
    )
    table["gain"] = table["flat"] - table["hierarchy"]
    by_size = table.groupby(pd.cut(counts[table.index], [0, 20, 100, 500, np.inf]))
    totals = by_size.sum()
    return totals.assign(error=by_size["gain"].std() * np.sqrt(totals["types"]))


def fairness(_: Path) -> pd.DataFrame:
    tables = [
        ub.fairness_tradeoff(*ub.simulate_city(seed)[0].split("2023-01-02"), "income") for seed in range(1000, 1003)
    ]
    return pd.concat(tables).groupby("penalty").mean()


if __name__ == "__main__":
    parts = {each.__name__: each for each in (silent, filling, hierarchy, fairness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ub.DataWarning)
    for part in args.parts:
        print(f"{part}\n{parts[part](args.data).round(3).to_string()}\n", flush=True)
