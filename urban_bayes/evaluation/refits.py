"""Leave-one-out by brute force, as an oracle for ArviZ's estimate."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from urban_bayes.city.city import City
from urban_bayes.posterior.fitting import fit_problem, prepare
from urban_bayes.settings import ModelSettings, SviSettings


def left_out_density(city: City, type: str, area_id: str, settings: ModelSettings) -> float:
    """Refit without one area's normal scores of one type, and return their log density under that fit.

    The z-scores are the whole city's, as they are in the log likelihood that `to_arviz` gives. The settings must have
    no drift.
    """
    kind, area = city.types.index(type), city.areas["area_id"].tolist().index(area_id)
    held = (city.inspections["type"] == kind) & (city.inspections["area"] == area)
    rest = replace(city, inspections=city.inspections[~held].reset_index(drop=True))
    fit = fit_problem(prepare(rest, settings), SviSettings(), seed=0)
    scale, whole, visits = rest.rating_scale().loc[type], city.rating_scale().loc[type], city.inspections[held]
    scores = (visits["rating"].to_numpy() - scale["mean"]) / scale["sd"]
    same_site = visits["site"].to_numpy()[:, None] == visits["site"].to_numpy()
    between, within = (
        fit.posterior[name].sel(rated_type=type).to_numpy().ravel()[::10] for name in ("between", "within")
    )
    mean, sd = (float(fit.cells[name].sel(type=type, area=area_id)) for name in ("rating", "rating_sd"))
    logs = [
        multivariate_normal.logpdf(
            scores, np.full(len(scores), mean), sd**2 + one**2 * same_site + other**2 * np.eye(len(scores))
        )
        for one, other in zip(between, within, strict=True)
    ]
    return float(logsumexp(logs) - np.log(len(logs)) + len(scores) * np.log(whole["sd"] / scale["sd"]))
