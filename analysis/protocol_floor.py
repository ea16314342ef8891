"""Does a higher score on the semi-synthetic protocol mean better ratings of rare types?

python analysis/protocol_floor.py [CITIES]

In simulated cities the unrated types keep all, a tenth or a hundredth of their reports. Each method is scored
against the protocol's ratings, after a fit to those, and against the true ones, after a fit to the inspections.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logit

import urban_bayes as ub
from urban_bayes.simulate.semi_synthetic import floored_ratings

RATED, KEPT = 5, np.tile([1, 0.1, 0.01], 8)
THETA = {"income": -0.126, "degree": 0.234, "renter": 0.174, "white": -0.072}  # the paper's table 6


def predictions(train: ub.City, test: ub.City) -> dict[str, pd.DataFrame]:
    fit, gnn = ub.run_svi(train), ub.fit_gnn(train)
    return {
        "posterior": fit.ratings(),
        "posterior, floor of the training weeks": floored_ratings(fit, len(train.calendar), train.design()),
        "posterior, floor of the test weeks": floored_ratings(fit, len(test.calendar), train.design()),
        "GNN": gnn.ratings(),
        "GNN with area intercepts": ub.fit_gnn(train, area_intercepts=True).ratings(),
    }


def one_city(seed: int) -> list[dict[str, object]]:
    city, truth = ub.simulate_city(seed, types=RATED + len(KEPT), rated=RATED, weeks=104, sites=10_000)
    kept = pd.Series(KEPT, [name for name in city.types if name not in city.rated_types])
    share = kept.reindex(city.types, fill_value=1).to_numpy()[city.reports["type"]]
    thinned = city.reports[np.random.default_rng(seed).random(len(share)) < share].reset_index(drop=True)
    real = replace(city, reports=thinned).split(city.last_quarter())
    theta = {name: THETA.get(name, 0.0) for name in city.covariates}
    *synthetic, _ = ub.semi_synthetic(*real, seed, theta=theta)

    visits = synthetic[1].inspections
    labels = {"area_id": city.areas["area_id"].to_numpy()[visits["area"]], "type": np.array(city.types)[visits["type"]]}
    by_covariates = pd.Series(city.design() @ list(theta.values()), city.areas["area_id"])
    # Equation 9 at the true chances, with the mean coefficients and no floor: what a perfect fit would give.
    chance = 1 - (1 - truth.reports["value"]) ** truth.reports["type"].map(kept)
    exact = truth.reports.assign(mean=truth.reports["area_id"].map(by_covariates) - logit(chance))
    contests = {
        "protocol": (pd.DataFrame(labels | {"value": visits["rating"]}), predictions(*synthetic) | {"exact": exact}),
        "truth": (truth.ratings, predictions(*real)),
    }
    return [
        {"against": against, "method": method, "kept": kept[name], "r": rows["mean"].corr(rows["value"])}
        for against, (target, tables) in contests.items()
        for method, table in tables.items()
        for name, rows in table[["area_id", "type", "mean"]].merge(target).groupby("type")
        if name in kept
    ]


if __name__ == "__main__":
    warnings.simplefilter("ignore", ub.DataWarning)
    seeds = range(3000, 3000 + int(sys.argv[1] if sys.argv[1:] else 3))
    scores = pd.DataFrame([row for seed in seeds for row in one_city(seed)])
    print(scores.pivot_table("r", "method", ["against", "kept"]).round(2).to_string())
