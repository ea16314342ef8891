"""The posterior against the GNN and kriging on simulated cities. python analysis/rivals.py [--cities 3]"""

import argparse

import pandas as pd

import urban_bayes as ub
from urban_bayes.evaluation.recovery import rating_correlation

ONE_SURVEY = {"areas": 800, "types": 1, "rated": 1, "sites": 80, "inspected": 0.1, "repeats": 0.0}
STRONG = {"signal": 1.0, "between": 0.3, "noise": 0.3, "smooth": 0.92, "reach": 10.0, "smoothness": "distance"}
SCENARIOS = {
    "default": {},
    "three grades": {"grades": True},
    "weak signal": {"signal": 0.2},
    "40 types, sparse inspections": {"areas": 400, "types": 40, "rated": 4, "sites": 1600, "inspected": 0.4},
    "one type, long range, one survey in a tenth": ONE_SURVEY | STRONG,
    "the same, reports nearly useless": ONE_SURVEY | STRONG | {"alpha": -0.1},
}


def correlations(city: ub.City, truth: object, gnn: bool) -> pd.DataFrame:
    models = {"posterior": ub.run_svi(city, epoch="none"), "kriging": ub.fit_baseline(city, "kriging")}
    if gnn:
        models |= {
            "posterior, half": ub.run_svi(city.subsample(0.5), epoch="none"),
            "GNN": ub.fit_gnn(city),
            "GNN, area intercepts": ub.fit_gnn(city, area_intercepts=True),
            "GNN, reports only": ub.fit_gnn(city, variant="reports_only"),
        }
    return pd.DataFrame({name: rating_correlation(model, truth) for name, model in models.items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cities", type=int, default=3, help="for each scenario, and three times as many of one type")
    parser.add_argument("--first-seed", type=int, default=1000)
    args = parser.parse_args()
    for name, scenario in SCENARIOS.items():
        seeds = range(args.first_seed, args.first_seed + args.cities * (3 if scenario.get("types") == 1 else 1))
        tables = pd.concat(
            [correlations(*ub.simulate_city(seed, **scenario), scenario.get("types") != 1) for seed in seeds]
        )
        lead = (tables["posterior"] - tables["kriging"]).loc[["rated"]]
        print(f"\n{name}: correlation with the true ratings. Lead over kriging, city by city: {lead.round(3).tolist()}")
        print(tables.groupby(level=0, sort=False).mean().dropna(how="all").round(3).to_string(), flush=True)
