"""Any model's predictions, on the test city's types and areas and in one set of units."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.errors import InputError, listing, require
from urban_bayes.evaluation.targets import Targets, targets_of
from urban_bayes.io.sources import Source
from urban_bayes.io.tables import Column, read_table
from urban_bayes.io.values import clean_ids, fold, parse_numbers, positions, quoted, relabel
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.spans import Span
from urban_bayes.posterior.training import Training


class Prediction(NamedTuple):
    """Arrays of (type, area), NaN where the model says nothing. `sd` is that of the observed mean rating."""

    rating: np.ndarray
    sd: np.ndarray
    chance: np.ndarray
    ranks_only: bool


def check_fair(name: str, training: Training, test: City) -> None:
    """Refuse a model of another city, or one that has seen some of the test data."""
    require(
        training.has_map(test.areas)
        and training.simulated == test.simulated
        and set(training.types) <= set(test.types),
        f"{name!r} was fitted to a different city ({training.name!r}) from the test data "
        f"({test.name!r}): their areas or types differ.",
    )
    require(
        training.calendar.period == test.calendar.period,
        f"{name!r} was fitted to {training.calendar.period}s, and the test city has {test.calendar.period}s.",
    )
    if max(training.calendar.start, test.calendar.start) >= min(training.calendar.end, test.calendar.end):
        return
    kinds = [test.types.index(each) for each in training.types]
    for what, rows in (("inspections", test.inspections), ("reports", test.reports)):
        seen = np.zeros_like(test.reports_observed)
        seen[kinds] = training.data[f"{what}_observed"]
        inside = (
            rows["day"].between(training.calendar.start, training.calendar.end - 1) & seen[rows["type"], rows["area"]]
        )
        require(
            not inside.any(),
            f"{name!r} was trained on {what} that it would be scored on: it saw {training.calendar}, and the test city "
            f"is {test.calendar}. Fit it to the first city from city.split, and score it on the second.",
        )


def score_scale(training: Training | None, test: City) -> pd.DataFrame:
    """Return the training data's z-score constants, or the test city's for a type that they do not rate."""
    own = test.rating_scale().replace({"sd": {0.0: 1.0}})
    if training is None:
        return own
    return (
        training.data[["rating_mean", "rating_sd"]]
        .to_pandas()
        .set_axis(["mean", "sd"], axis=1)
        .reindex(own.index)
        .fillna(own)
    )


def held_out(model: Estimates, test: City) -> pd.DataFrame:
    """Return the predicted `mean` and `sd` beside the `observed` mean score, wherever a test city has one."""
    check_fair("The model", model.training, test)
    targets, scale = targets_of(test), score_scale(model.training, test)
    prediction = from_estimates(model, test, scale, targets)
    observed = (targets.rating - scale[["mean"]].to_numpy()) / scale[["sd"]].to_numpy()
    kind, area = np.nonzero(np.isfinite(observed) & np.isfinite(prediction.rating))
    require(len(kind), "The test city has no inspections of the types that the model rates.")
    columns = {"mean": prediction.rating, "sd": prediction.sd, "observed": observed}
    labels = {"area_id": test.areas["area_id"].to_numpy()[area], "type": np.array(test.types)[kind]}
    return pd.DataFrame(labels | {name: values[kind, area] for name, values in columns.items()})


def from_estimates(model: Estimates, test: City, scale: pd.DataFrame, targets: Targets) -> Prediction:
    """Put a result's ratings in the units of `scale`, whatever constants it was itself fitted with.

    A posterior with drift gives its ratings for the dates of the test's inspections, and its reports for its window.
    """
    window = Span(test.calendar.start, test.calendar.end)
    days = test.inspections["day"].to_numpy()
    visited = Span(int(days.min()), int(days.max()) + 1) if len(days) else window
    chance = model.during(window, reports=True).cells["chance"].reindex(type=list(test.types)).to_numpy()
    model = model.during(visited, ratings=True)
    types, data = list(test.types), model.training.data
    cells = model.cells.reindex(type=types)
    own = data[["rating_mean", "rating_sd"]].where(data["inspections"].any("area")).to_pandas().reindex(types)
    stretch = (own["rating_sd"] / scale["sd"]).fillna(1.0).to_numpy()[:, None]
    shift = ((own["rating_mean"] - scale["mean"]) / scale["sd"]).fillna(0.0).to_numpy()[:, None]
    sd = np.full(targets.rating.shape, np.nan)
    if model.has_intervals:
        between, within, passing = model.noise_variances().reindex(types).to_numpy().T[..., None]
        if "between" in cells:  # grades and counts vary more in some areas than in others
            local = cells[["between", "within"]].reindex(rated_type=types)
            between, within = (
                np.where(np.isnan(local[key]), each, local[key])
                for key, each in (("between", between), ("within", within))
            )
        errors = passing + between * targets.between + within * targets.within
        sd = stretch * np.sqrt(cells["rating_sd"].to_numpy() ** 2 + errors)
    reported = np.isin(types, np.array(model.training.types)[model.training.reported])[:, None]
    informed = reported | own["rating_sd"].notna().to_numpy()[:, None]
    rating = np.where(informed, shift + stretch * cells["rating"].to_numpy().astype(float), np.nan)
    return Prediction(rating, sd, np.where(reported, chance.astype(float), np.nan), not model.training.rated.any())


def from_table(name: str, source: Source, test: City) -> Prediction:
    """Read `area_id`, `type`, the z-scored rating as `mean` and, if it is there, the `chance` of a report."""
    columns = {key: Column(key, required=key != "chance") for key in ("area_id", "type", "mean", "chance")}
    try:
        rows, _, commas, origins, _ = read_table(source, columns)
    except InputError as error:
        raise InputError(f"In the predictions {name!r}: {error}") from None
    rows, where = rows.dropna(how="all"), f"the predictions {name!r}"
    require(not any(origin.cut for origin in origins), f"The file of {where} ends inside its last value.")
    area = positions(clean_ids(rows["area_id"], where), test.areas["area_id"])
    # This library's own CSV files guard a type such as "=1" with an apostrophe.
    kind = positions(
        relabel(rows["type"], lambda label: fold(label).lstrip("'")),
        pd.Series([fold(each).lstrip("'") for each in test.types]),
    )
    require(len(rows), f"There are no rows in {where}.")
    require(
        (area >= 0).all(), f"Some areas in {where} are not in this city: {quoted(rows['area_id'][area < 0].unique())}."
    )
    require(
        (kind >= 0).all(),
        f"Some types in {where} are not in this city: "
        f"{listing(rows['type'][kind < 0].unique())}. It has {listing(test.types)}.",
    )
    twice = rows[pd.DataFrame({"kind": kind, "area": area}).duplicated().to_numpy()]
    require(twice.empty, f"Some areas are listed twice for one type in {where}: {listing(twice['area_id'])}.")
    rating, sd, chance = np.full((3, *test.reports_observed.shape), np.nan)
    for key, values in (("mean", rating), ("chance", chance)):
        if key in rows:
            values[kind, area] = parse_numbers(rows[key], f"column {key!r} of {where}", None, commas)
    require(np.isfinite(rating).any(), f"Column 'mean' of {where} holds no numbers.")
    _check_z_scores(rating, test.types, where)
    require(not ((chance < 0) | (chance > 1)).any(), f"Column 'chance' of {where} must lie from 0 to 1.")
    return Prediction(rating, sd, chance, False)


def _check_z_scores(ratings: np.ndarray, types: Sequence[str], where: str) -> None:
    """Refuse ratings that are plainly in an inspector's units, ranks or rates."""
    for name, values in zip(types, ratings, strict=True):
        values = values[np.isfinite(values)]
        if not len(values):
            continue
        # Z-scores fall on both sides of 0, unless they hardly vary or are of very few areas.
        one_sided = len(values) >= 15 and values.min() >= 0 and np.ptp(values) > 0.1 and values.mean() > 0.1
        require(
            abs(values.mean()) <= 3 and values.std() <= 4 and not one_sided,
            f"Column 'mean' of {where} does not hold z-scores: for {name!r} it runs from {values.min():.3g} to "
            f"{values.max():.3g}. Subtract the mean of the training scores, and divide by their SD.",
        )
