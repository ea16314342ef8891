"""What a test city's inspections and reports say about each (type, area)."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.errors import require, unknown

Scoring = Literal["inspections", "carried"]


class Targets(NamedTuple):
    """Arrays of (type, area), NaN where nothing was seen.

    The error of a mean `rating` has `between` times the variance between sites, and `within` times that
    between visits. Ratings are in the city's own units, with higher better.
    """

    rating: np.ndarray
    between: np.ndarray
    within: np.ndarray
    frequency: np.ndarray


def targets_of(test: City, scoring: Scoring = "inspections", train: City | None = None) -> Targets:
    """Average the inspections made in the test city or, as the paper does, the ratings carried through it."""
    if scoring not in ("inspections", "carried"):
        raise unknown("scoring", scoring, ("inspections", "carried"))
    visits = test.inspections.assign(weight=1.0)
    if scoring == "carried":
        require(train is not None, "Carried ratings start in the training period, so pass train= too.")
        visits = _carried(test, train or test)
    shape = test.inspections_observed.shape
    visits = visits.assign(cell=visits["type"].to_numpy(np.int64) * shape[1] + visits["area"].to_numpy())
    sites = visits.groupby(["cell", "site"], as_index=False)["weight"].sum()

    def total(rows: pd.DataFrame, values: pd.Series) -> np.ndarray:
        sums = np.bincount(rows["cell"], values, np.prod(shape)).reshape(shape)
        return np.where(np.bincount(rows["cell"], minlength=sums.size).reshape(shape) > 0, sums, np.nan)

    weight, hits, trials = total(visits, visits["weight"]), test.by_period.hits, test.by_period.trials
    return Targets(
        total(visits, visits["weight"] * visits["rating"]) / weight,
        total(sites, sites["weight"] ** 2) / weight**2,
        total(visits, visits["weight"] ** 2) / weight**2,
        hits / np.where(trials > 0, trials, np.nan),
    )


def _carried(test: City, train: City) -> pd.DataFrame:
    """Weigh each rating by the test days until its site's next inspection."""
    earlier = train.inspections[train.inspections["day"] < test.calendar.start]
    rows = (
        pd.concat([earlier, test.inspections]).groupby(["site", "day", "type", "area"], as_index=False)["rating"].mean()
    )
    until = rows.groupby("site")["day"].shift(-1).fillna(test.calendar.end)
    rows = rows.assign(weight=until - rows["day"].clip(lower=test.calendar.start))
    return rows[(rows["weight"] > 0) & test.inspections_observed[rows["type"], rows["area"]]]
