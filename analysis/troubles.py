"""Simulated cities with the troubles of real records. python analysis/troubles.py [--cities 10] [NAME ...]"""

import argparse
import warnings

import pandas as pd

import urban_bayes as ub
from urban_bayes.evaluation.recovery import coverage, rating_correlation, uninspected_bias

BAD_REPUTE = {"repute": 0.9, "inspected": 0.4}
# The keywords of the city, and of the fit.
TROUBLES = {
    "none": ({}, {}),
    "none, selection off": ({}, {"selection": False}),
    "pass or fail": ({"pass_fail": True}, {}),
    "counts": ({"counts": True}, {}),
    "slips": ({"slips": 0.02}, {}),
    "inspectors": ({"inspectors": 0.6}, {}),
    "prompted visits": ({"prompted": 0.5}, {}),
    "shared habit": ({"shared_habit": 0.6}, {}),
    "exposure and a busy type": ({"exposure": 1.0, "busy": True}, {}),
    "margins of error": ({"margins": 0.6}, {}),
    "bad repute": (BAD_REPUTE, {}),
    "bad repute, selection off": (BAD_REPUTE, {"selection": False}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TROUBLES))
    parser.add_argument("--cities", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ub.DataWarning)
    for name in args.names:
        (scenario, settings), rows = TROUBLES[name], []
        for city, truth in (ub.simulate_city(1000 + at, **scenario) for at in range(args.cities)):
            fit = ub.run_svi(city, **settings)
            found = {**coverage(fit, truth), **rating_correlation(fit, truth).add_prefix("r ")}
            rows.append(found | {"bias": uninspected_bias(fit, truth), "converged": fit.converged})
        print(name, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)
