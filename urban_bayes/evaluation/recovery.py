"""How well a result recovers a simulated city's truth."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.simulate.city import Truth

GROUPS = ("coefficients", "rated, inspected", "rated, uninspected", "unrated")


def silenced(city: City, share: float, seed: int = 0) -> tuple[City, list[str]]:
    """Drop the reports of the areas around a random one, declare nothing, and look for gaps afresh."""
    centre = city.centres[np.random.default_rng(seed).integers(len(city.areas))]
    block = np.argsort(np.linalg.norm(city.centres - centre, axis=1))[: int(share * len(city.areas))]
    hushed = replace(city, reports=city.reports[~city.reports["area"].isin(block)].reset_index(drop=True))
    return hushed.with_gaps(hushed.silences()), city.areas["area_id"][block].tolist()


def beside_truth(result: Estimates, truth: Truth, prob: float = 0.9) -> pd.DataFrame:
    """Return the ratings with the true `value`, and a `group` by what the result knew of each cell."""
    cells = result.ratings(prob).merge(truth.ratings, on=["area_id", "type"])
    scale = result.training.data[["rating_mean", "rating_sd"]].to_pandas().reindex(cells["type"]).set_index(cells.index)
    # A fit to part of the inspections has z-scores of its own.
    value = ((cells["score"] - scale["rating_mean"]) / scale["rating_sd"]).fillna(cells["value"])
    group = np.where(
        ~cells["type"].isin(np.array(result.training.types)[result.training.rated]),
        GROUPS[3],
        np.where(cells["inspections"] > 0, *GROUPS[1:3]),
    )
    return cells.assign(value=value, group=group)


def coverage(fit: Estimates, truth: Truth, prob: float = 0.9) -> pd.Series:
    """Return the share of true values inside their intervals, for each of `GROUPS`."""
    coefficients = fit.coefficients(prob).merge(truth.coefficients, on=["type", "term"]).assign(group=GROUPS[0])
    rows = pd.concat([coefficients, beside_truth(fit, truth, prob)], ignore_index=True)
    return rows["value"].between(rows["lower"], rows["upper"]).groupby(rows["group"]).mean().reindex(GROUPS)


def rating_correlation(result: Estimates, truth: Truth) -> pd.Series:
    """Return the correlation with the true ratings, averaged over types.

    It is given for the "rated" types, for their "inspected" areas alone, and for the "unrated" types.
    """
    cells = (
        result.training.cell_table(mean=result.cells["rating"].to_numpy())
        .merge(truth.ratings, on=["area_id", "type"])
        .dropna(subset="mean")
    )
    parts = {"rated": cells[cells["rated"]], "inspected": cells[cells["inspected"]], "unrated": cells[~cells["rated"]]}
    found = {
        name: [part["mean"].corr(part["value"]) for _, part in rows.groupby("type") if part["mean"].std() > 0]
        for name, rows in parts.items()
    }
    return pd.Series({name: np.mean(values) if values else np.nan for name, values in found.items()})


def uninspected_bias(result: Estimates, truth: Truth) -> float:
    """Return the rated types' mean error in the areas without inspections, in SDs of the areas' true ratings."""
    cells = beside_truth(result, truth)
    errors = (cells["mean"] - cells["value"]) / cells.groupby("type")["value"].transform("std")
    return float(errors[cells["group"] == GROUPS[2]].mean())


def change_recovery(fit: Fit, truth: Truth, start: Any, end: Any, prob: float = 0.9) -> pd.Series:
    """Return the share of true changes inside their intervals, and of intervals that leave out 0."""
    true = truth.ratings_on(end)
    true["value"] -= truth.ratings_on(start)["value"]
    cells = fit.change(start, end, prob).merge(true, on=["area_id", "type"])
    group = np.where(cells["rated"], "rated", "unrated")
    covered, clear = cells["value"].between(cells["lower"], cells["upper"]), cells["lower"] * cells["upper"] > 0
    return pd.concat(
        [covered.groupby(group).mean().add_prefix("change, "), clear.groupby(group).mean().add_prefix("clear, ")]
    )


def district_coverage(fit: Fit, truth: Truth, by: pd.Series, start: Any, prob: float = 0.9) -> pd.Series:
    """Return the share of districts' true ratings, and changes since a date, inside their intervals."""
    people = fit.training.areas.set_index("area_id")["population"]
    cells = truth.ratings.assign(
        district=lambda rows: rows["area_id"].map(by), weight=lambda rows: rows["area_id"].map(people)
    )
    found = {}
    for name, table, earlier in (
        ("rating", fit.aggregate(by, prob=prob), 0),
        ("change", fit.change(start, prob=prob, by=by), truth.ratings_on(start)["value"]),
    ):
        sums = (
            cells.assign(total=(cells["value"] - earlier) * cells["weight"])
            .groupby(["district", "type", "rated"])[["total", "weight"]]
            .sum()
        )
        rows = table.merge((sums["total"] / sums["weight"]).rename("value").reset_index())
        covered = rows["value"].between(rows["lower"], rows["upper"])
        found[name] = covered.groupby(np.where(rows["rated"], "rated", "unrated")).mean()
    return pd.concat(found)


def missing_coverage(found: pd.DataFrame, truth: Truth, by: pd.Series | None = None) -> float:
    """Return the share of a type's true numbers inside the intervals of `missing_reports`, by area or by district."""
    rows = truth.missing.assign(district=lambda rows: rows["area_id"].map({} if by is None else by))
    rows = found.merge(rows.groupby([found.columns[0], "type"], as_index=False)["value"].sum())
    return float(rows["value"].between(rows["lower"], rows["upper"]).mean())


def blocks_of(city: City, side: int) -> pd.Series:
    """Cut a city into side x side districts with as many areas in each, and return each area id's."""
    east, north = (pd.Series(each, city.areas["area_id"]) for each in city.centres.T)
    column = pd.qcut(east, side, labels=False)
    return (side * column + north.groupby(column).transform(pd.qcut, side, labels=False)).astype(str)
