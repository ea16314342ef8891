"""Do the 90% intervals hold the truth? python analysis/calibration.py [--cities 10] [--first-seed 1000]"""

import argparse

import pandas as pd

import urban_bayes as ub
from urban_bayes.evaluation.recovery import coverage, rating_correlation

SCENARIOS = {
    "graph smoothness, continuous scores": {},
    "distance smoothness": {"smoothness": "distance", "reach": 5.0},
    "three grades": {"grades": True},
}
# Richer areas are in better condition and report no more readily, and one score says little about a site.
CONFOUNDED = {"theta": {"income": 0.0}, "beta": {"income": 0.4}, "noise": 1.0}


def calibration(seeds: range) -> pd.DataFrame:
    rows = []
    for at, (name, scenario) in enumerate(SCENARIOS.items()):
        for seed in seeds:
            city, truth = ub.simulate_city(seed + 100 * at, **scenario)
            fit, counts = ub.run_svi(city), ub.fit_baseline(city, "report_frequency")
            ranking = {
                f"unrated r, {label}": rating_correlation(each, truth)["unrated"]
                for label, each in (("posterior", fit), ("counts", counts))
            }
            rows.append({"scenario": name, **coverage(fit, truth), **ranking, "converged": fit.converged})
    table = pd.DataFrame(rows)
    return pd.concat([table, table.assign(scenario="all")]).groupby("scenario", sort=False).mean()


def confounding(seeds: range) -> pd.DataFrame:
    rows = []
    for seed in seeds:
        city, _ = ub.simulate_city(seed, **CONFOUNDED)
        for form in ("level", "score"):
            income = ub.run_svi(city, site_covariate=form).coefficients().query("term == 'income' and type != 'pooled'")
            holds = (income["lower"] <= 0) & (income["upper"] >= 0)
            rows.append(
                {
                    "reports respond to": form,
                    "holds 0": holds.mean(),
                    "mean": income["mean"].mean(),
                    "sd": income["sd"].mean(),
                }
            )
    return pd.DataFrame(rows).groupby("reports respond to").mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cities", type=int, default=10, help="for each scenario")
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    print(calibration(range(args.first_seed, args.first_seed + args.cities)).round(3).to_string(), flush=True)
    print(confounding(range(args.first_seed, args.first_seed + 3 * args.cities)).round(3).to_string())
