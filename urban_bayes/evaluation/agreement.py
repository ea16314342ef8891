"""A point estimate, such as the GNN's, set beside the posterior."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.errors import require
from urban_bayes.evaluation import metrics
from urban_bayes.posterior.estimates import FAR, Estimates
from urban_bayes.posterior.fit import Fit


class Agreement(NamedTuple):
    """Three tables, where `gnn` is the point estimate and the other columns are the posterior's.

    Attributes
    ----------
    coefficients
        Each coefficient's interval, the `gnn`'s value, and whether that is `inside`.
    maps
        For each type: the `correlation` and `rank_correlation` of the two maps, and the share of areas `outside`.
    outside
        The areas that the `gnn` puts outside the interval, furthest first, with the `distance` in SDs.
    """

    coefficients: pd.DataFrame
    maps: pd.DataFrame
    outside: pd.DataFrame


def check_same_data(fit: Estimates, gnn: Estimates) -> None:
    """Refuse results of different cities or windows."""
    ours, theirs = fit.training, gnn.training
    require(ours.has_map(theirs.areas), f"These results are of different cities: {ours.name!r} and {theirs.name!r}.")
    require(
        ours.calendar == theirs.calendar,
        f"These results are of different windows: {ours.calendar} and {theirs.calendar}.",
    )


def agreement(fit: Fit, gnn: Estimates, prob: float = 0.9) -> Agreement:
    """Compare a posterior with a point estimate that was fitted to the same data.

    The GNN's ratings of an unrated type carry the type's overall frequency as an offset. It is removed here,
    since the posterior's are relative to the city's mean.
    """
    require(isinstance(fit, Fit) and isinstance(gnn, Estimates), "Give the posterior first, and then the GNN's result.")
    check_same_data(fit, gnn)

    def beside(table: pd.DataFrame, other: pd.DataFrame, keys: list[str], how: str) -> pd.DataFrame:
        return table.merge(other[[*keys, "mean"]].rename(columns={"mean": "gnn"}), how, on=keys)

    coefficients = beside(fit.coefficients(prob), gnn.coefficients(), ["type", "term"], "left")
    inside = coefficients["gnn"].between(coefficients["lower"], coefficients["upper"])
    cells = beside(fit.ratings(prob), gnn.ratings(), ["type", "area_id"], "inner")
    cells["gnn"] -= cells.groupby("type")["gnn"].transform("mean") * ~cells["basis"].isin(["inspections", FAR])
    cells["outside"] = ~cells["gnn"].between(cells["lower"], cells["upper"])

    def correlation(pair: pd.DataFrame) -> float:
        return float(metrics.correlation(pair["mean"].to_numpy(), pair["gnn"].to_numpy(), np.ones((1, len(pair))))[0])

    maps = pd.DataFrame(
        [
            (
                kind,
                correlation(part[["mean", "gnn"]]),
                correlation(part[["mean", "gnn"]].rank()),
                part["outside"].mean(),
                part["basis"].iloc[0],
            )
            for kind, part in cells.groupby("type", sort=False)
        ],
        columns=["type", "correlation", "rank_correlation", "outside", "basis"],
    )
    outside = cells[cells.pop("outside")].assign(distance=lambda rows: (rows["gnn"] - rows["mean"]) / rows["sd"])
    outside = outside.sort_values("distance", key=np.abs, ascending=False, ignore_index=True)
    return Agreement(
        coefficients.assign(inside=inside.astype("boolean").mask(coefficients["gnn"].isna())), maps, outside
    )
