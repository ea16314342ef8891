"""SVI against NUTS, and ArviZ's LOO against refits, on small simulated cities. python analysis/against_nuts.py"""

import argparse
import sys
import warnings

import numpy as np

import urban_bayes as ub
from urban_bayes.evaluation.refits import left_out_density
from urban_bayes.settings import ModelSettings

SMALL = {"areas": 80, "types": 5, "rated": 3, "sites": 2400, "covariates": 3}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[1000, 1001])
    warnings.simplefilter("ignore")
    for seed in parser.parse_args().seeds:
        city, _ = ub.simulate_city(seed, **SMALL)
        fit, reference = ub.run_svi(city), ub.run_nuts(city)
        for table in ("coefficients", "ratings"):
            svi, nuts = getattr(fit, table)(), getattr(reference, table)()
            ratio, shift = svi["sd"] / nuts["sd"], ((svi["mean"] - nuts["mean"]) / nuts["sd"]).abs()
            print(
                f"seed {seed}, {table}: SD ratio median {ratio.median():.2f} ({ratio.min():.2f} to {ratio.max():.2f}), "
                f"shift {np.sqrt(np.mean(shift**2)):.2f} SDs, at most {shift.max():.2f}"
            )
        print(f"  NUTS: {reference.graded[0].detail}", flush=True)
    data = ub.run_svi(city, selection=False, epoch="none").to_arviz(prior=False)
    loo = sys.modules["arviz"].loo(data, pointwise=True)
    estimates = (loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i).to_series()[::15]
    still = ModelSettings(selection=False, epoch="none")
    refits = [left_out_density(city, *unit.split(": "), still) for unit in estimates.index]
    print(
        f"LOO: {float((loo.pareto_k > 0.7).mean()):.1%} of units have k over 0.7. {len(refits)} refits differ by "
        f"{np.mean(estimates - refits):.3f} on average, and at most {np.abs(estimates - refits).max():.3f}"
    )
