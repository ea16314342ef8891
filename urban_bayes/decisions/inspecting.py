"""Where more inspections would most improve a list of the worst areas."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from urban_bayes.decisions.priorities import checked_k
from urban_bayes.errors import require
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.spans import When


def inspect_next(
    fit: Fit, type: str, budget: int, k: int | None = None, *, sites: int = 5, at: When = None
) -> pd.DataFrame:
    """Choose the areas where new inspections are worth the most to the choice of the worst k.

    An inspection helps where it could move an area across the line between the list and the rest: where the
    rating is near that line, and uncertain. Areas are chosen one by one, and each choice lowers the value of
    the areas whose errors it shares.

    Parameters
    ----------
    budget
        How many areas to visit.
    sites
        How many new sites are inspected in each.
    at
        The date that the list is for, as for `ratings`.

    Returns
    -------
    DataFrame
        `area_id`, `name`, `type`, the rating's `mean` and `sd`, the `inspections` so far, and the `value`: the
        expected fall, in SDs of a score, in the total rating of the listed areas.
    """
    k, kind, training, fit = checked_k(fit, k), fit.training.position(type), fit.training, fit.at(at)
    inhabited = training.inhabited
    require(
        1 <= budget <= inhabited.sum() and sites >= 1,
        f"budget must be from 1 to {inhabited.sum():,} areas, and sites at least 1.",
    )
    mean, sd = (fit.cells[key].to_numpy()[kind, inhabited].astype(float) for key in ("rating", "rating_sd"))
    shared, variance = fit.shared_errors(type)[:, inhabited].astype(float), sd**2
    noise = fit.noise_variances().iloc[kind].fillna({"between": 0.5, "within": 0.5, "passing": 0.0})
    error = noise["passing"] + (noise["between"] + noise["within"]) / sites
    distance = np.abs(mean - np.sort(mean)[k - 1 : k + 1].mean())
    chosen: list[int] = []
    values = []
    for _ in range(budget):
        move = variance / np.sqrt(variance + error)  # the SD of the change in an area's mean
        value = move * np.exp(-((distance / move) ** 2) / 2) / np.sqrt(2 * np.pi) - distance * ndtr(-distance / move)
        value[chosen] = -np.inf
        best = int(np.argmax(value))
        chosen.append(best)
        values.append(max(value[best], 0.0))
        along, total = shared[:, best].copy(), variance[best] + error
        covariance = along @ shared
        variance = variance - covariance**2 / total
        shared -= np.outer(along, covariance) / (total + np.sqrt(total * max(total - along @ along, 0)))
    areas = pd.DataFrame(training.areas.loc[inhabited, ["area_id", "name"]])
    visits = training.data["inspections"].to_numpy()[kind, inhabited]
    return (
        areas.assign(type=type, mean=mean, sd=sd, inspections=visits)
        .iloc[chosen]
        .assign(value=values)
        .reset_index(drop=True)
    )
