"""Simulation-based calibration: draw cities from the model's own prior, fit them, and see where the truths fall.

If the fit is right, each truth's rank among its posterior draws is uniform (Talts and others, 2018).
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from numpyro.infer import Predictive

from urban_bayes.city.city import City
from urban_bayes.city.counts import Counts
from urban_bayes.posterior.fitting import fit_problem, numpyro_model, prepare
from urban_bayes.settings import ModelSettings, SviSettings

DISTRICTS = 4


def prior_ranks(city: City, cities: int, seed: int = 0) -> pd.DataFrame:
    """Return each truth's `rank`, from 0 to 1, with its `group` and the number of its `city`.

    The cities stand still, and share this one's map, visits and periods, so selection plays no part. It needs normal
    scores. A draw with too few reports at its sites would be fitted by another model, and is passed over.
    """
    settings = ModelSettings(selection=False, epoch="none")
    problem, predictive = (
        prepare(city, settings),
        Predictive(numpyro_model(city, observed=False, selection=False, epoch="none"), num_samples=1),
    )
    sample, rated, rows = jax.jit(predictive), problem.counts.rated, list[pd.DataFrame]()
    district = pd.qcut(city.centres[:, 0], DISTRICTS, labels=False)
    averages = (district[:, None] == np.arange(DISTRICTS)) / np.bincount(district)
    for key in jax.random.split(jax.random.key(seed), 10 * cities):
        truth = {name: np.asarray(values[0], float) for name, values in sample(key).items()}
        counts = _with_data(problem.counts, truth)
        if (counts.sited() != problem.counts.sited()).any():
            continue
        fit = fit_problem(problem._replace(counts=counts), SviSettings(), seed)
        maps = np.stack([fit.rating_draws(name) for name in city.types], axis=1)
        names = ("alpha", "theta", "pooled_alpha", "pooled_theta")
        below = {
            "coefficients": np.hstack(
                [
                    (fit.posterior[name].to_numpy()[0] < truth[name]).reshape(fit.posterior.sizes["draw"], -1)
                    for name in names
                ]
            ),
            "rated": (maps < truth["rating"])[:, rated],
            "unrated": (maps < truth["rating"])[:, ~rated],
            "district means": maps @ averages < truth["rating"] @ averages,
            "index over types": maps.mean(axis=1) < truth["rating"].mean(axis=0),
        }
        ranks = pd.concat({name: pd.Series(each.mean(axis=0).ravel()) for name, each in below.items()}).droplevel(1)
        rows.append(
            pd.DataFrame(
                {"city": len(rows), "group": ranks.index, "rank": ranks.to_numpy(), "converged": fit.converged}
            )
        )
        if len(rows) == cities:
            break
    return pd.concat(rows, ignore_index=True)


def _with_data(counts: Counts, drawn: dict[str, Any]) -> Counts:
    """Put one draw's scores and reports in place of a city's own."""
    visits, sites = counts.visits.assign(score=drawn["scores"]), counts.site_reports()
    by_site, hits = visits.groupby("site")["score"], np.zeros(len(sites))
    hits[counts.sited()[sites["type"]]] = drawn["site_reports"]
    nothing = dict.fromkeys(("period", "score", "opening_hits", "opening_trials"), 0)
    return replace(
        counts,
        visits=visits,
        sites=counts.sites.assign(score=by_site.mean(), squares=by_site.var(ddof=0) * sites["visits"]),
        spells=pd.DataFrame({"site": sites.index, "hits": hits, "trials": sites["trials"].round(), **nothing}),
        hits=drawn["area_reports"],
        slot_hits=drawn["area_reports"],
        trials=counts.slot_trials.round(),
        slots=np.ones_like(counts.slots),
    )
