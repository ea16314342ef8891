"""SVI's coefficients against those of NUTS, on small simulated cities. python analysis/against_nuts.py"""

import argparse

import urban_bayes as ub

SMALL = {"areas": 80, "types": 5, "rated": 3, "sites": 2400, "covariates": 3}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[1000, 1001])
    for seed in parser.parse_args().seeds:
        city, _ = ub.simulate_city(seed, **SMALL)
        reference = ub.run_nuts(city)
        svi, nuts = ub.run_svi(city).coefficients(), reference.coefficients()
        ratio, shift = svi["sd"] / nuts["sd"], ((svi["mean"] - nuts["mean"]) / nuts["sd"]).abs()
        print(
            f"seed {seed}: SD ratio median {ratio.median():.2f} ({ratio.min():.2f} to {ratio.max():.2f}), "
            f"largest shift {shift.max():.2f} SDs"
        )
        print(f"  NUTS: {reference.graded[0].detail}", flush=True)
