"""Simulation-based calibration, with and without a hierarchy. python analysis/prior_ranks.py [CITIES]"""

import sys

import urban_bayes as ub
from urban_bayes.evaluation.prior_ranks import prior_ranks

if __name__ == "__main__":
    city, _ = ub.simulate_city(1000, areas=80, types=8, rated=3, sites=2400, covariates=3)
    groups = {name: f"group {at % 3}" for at, name in enumerate(city.types)}
    for label, each in (("flat", city), ("hierarchy", city.with_hierarchy(groups))):
        ranks = prior_ranks(each, int(sys.argv[1]) if sys.argv[1:] else 40)
        for prob in (0.5, 0.9):
            ranks[f"inside {prob:.0%}"] = (ranks["rank"] - 0.5).abs() < prob / 2
        print(label, ranks.drop(columns="city").groupby("group").mean().round(3).to_string(), sep="\n", flush=True)
