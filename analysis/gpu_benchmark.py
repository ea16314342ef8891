"""A paper-size fit on the GPU against the CPU. PYTHONPATH=. python analysis/gpu_benchmark.py

It needs only JAX, NumPyro, optax, SciPy, pandas and xarray, so it makes its counts directly, on a grid.
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from urban_bayes.city.counts import Counts, VisitDesign
from urban_bayes.city.history import History
from urban_bayes.city.scales import Scale
from urban_bayes.errors import InputError
from urban_bayes.inference.device import computing_on, describe, find_device
from urban_bayes.inference.draws import Posterior
from urban_bayes.inference.svi import Approximation, fit_svi
from urban_bayes.model.basis import graph_basis
from urban_bayes.model.urban import compose
from urban_bayes.settings import ModelSettings, SviSettings

TYPES, RATED, COVARIATES, WEEKS, EPOCHS, SITES_PER_AREA = 139, 5, 6, 78, 6, 174


def grid_counts(side: int, rng: np.random.Generator) -> Counts:
    areas, grid = side**2, np.arange(side**2).reshape(side, side)

    def fields(count: int) -> np.ndarray:
        smooth = gaussian_filter(rng.normal(size=(count, side, side)), (0, 3, 3)).reshape(count, areas)
        return 0.8 * smooth / smooth.std() + 0.6 * rng.normal(size=(count, areas))

    covariates = fields(COVARIATES)
    rating = rng.normal(0, 0.15, (TYPES, 6)) @ fields(6) + 0.35 * fields(TYPES)
    habit = rng.normal(0.1, 0.1, (TYPES, COVARIATES)) @ covariates + 0.4 * fields(TYPES)
    hits = rng.binomial(WEEKS, expit(rng.normal(-2.8, 1, (TYPES, 1)) - 0.7 * rating + habit)).astype(float)
    size = SITES_PER_AREA * areas
    kind, area, visits = (
        np.sort(rng.integers(RATED, size=size)),
        rng.integers(areas, size=size),
        1 + rng.poisson(1, size),
    )
    level = rng.normal(rating[kind, area], 0.6)
    score = rng.normal(level, 0.6 / np.sqrt(visits))
    sites = pd.DataFrame(
        {"type": kind, "area": area, "visits": visits, "score": score, "squares": 0.36 * rng.gamma((visits - 1) / 2, 2)}
    )
    site_hits = rng.binomial(WEEKS // 2, expit(-6 - 0.7 * level + habit[kind, area]))
    spells = pd.DataFrame(
        {
            "site": np.arange(size),
            "period": rng.integers(WEEKS, size=size),
            "score": score,
            "hits": site_hits,
            "trials": WEEKS // 2,
        }
    )
    spells = spells.assign(opening_hits=0, opening_trials=0)
    links = np.vstack([np.column_stack([each[:-1].ravel(), each[1:].ravel()]) for each in (grid, grid.T)])
    centres = np.column_stack(np.divmod(grid.ravel(), side))
    site = np.repeat(np.arange(size), visits)
    by_epoch = rng.multinomial(hits.astype(int), np.full(EPOCHS, 1 / EPOCHS)).transpose(2, 0, 1).astype(np.int32)
    expected = np.repeat(hits.sum(axis=1, keepdims=True) / WEEKS, WEEKS, axis=1)
    history = History(
        periods=7 * np.arange(WEEKS + 1),
        epochs=np.arange(0, WEEKS + 1, WEEKS // EPOCHS),
        hits=by_epoch,
        watched=np.full((EPOCHS, 1), WEEKS // EPOCHS),
        pattern=np.zeros(hits.shape, int),
        found=rng.poisson(expected),
        expected=expected,
        factor=np.ones_like(expected),
    )
    return Counts(
        covariates=covariates.T,
        covariate_sd=0 * covariates.T,
        exposure=np.zeros(areas),
        links=links,
        centres=centres,
        hits=hits,
        trials=np.full_like(hits, WEEKS),
        slot_hits=hits,
        slots=np.ones(TYPES, int),
        surveyed=np.ones(hits.shape, bool),
        scales=(Scale("normal", 0, 1, -np.inf, np.inf),) * RATED,
        visits=pd.DataFrame({"site": site, "spell": site, "score": score[site]}),  # a fit reads only their sums
        design=VisitDesign.of(),
        sites=sites,
        spells=spells,
        history=history,
        ancestry=np.zeros((TYPES, 0)),
    )


def timed_fit(counts: Counts, device: object) -> Posterior:
    for label in ("with compilation", "after compilation"):
        began, model = time.perf_counter(), ModelSettings()
        with computing_on(device):
            basis = graph_basis(counts.links, counts.centres, model.basis_size)
            guide = Approximation(*compose(counts, basis, model), seed=0)
            run, posterior = fit_svi(guide, SviSettings()), guide.draws(guide.default_draws())
        print(
            f"{describe(device)}, {label}: {time.perf_counter() - began:.1f} s, "
            f"{run.history['step'].iloc[-1]} steps, converged {run.converged}",
            flush=True,
        )
    return posterior


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu", choices=("gpu", "cpu"), help="cpu only tries the script out")
    parser.add_argument("--side", type=int, default=48, help="the grid has side x side areas")
    args = parser.parse_args()
    try:
        devices = find_device(args.device), find_device("cpu")
    except InputError as error:
        sys.exit(f"Error: {error}")
    counts = grid_counts(args.side, np.random.default_rng(2000))
    ours, reference = (timed_fit(counts, device) for device in devices)
    shifts = {
        name: (ours.draws[name] - reference.draws[name]).mean(axis=0) / reference.draws[name].std(axis=0)
        for name in ("alpha", "theta")
    }
    shifts["rating"] = (ours.mean["rating"] - reference.mean["rating"]) / reference.sd["rating"]
    for name, shift in shifts.items():
        print(f"{name}: the means differ from the CPU's by at most {np.abs(shift).max():.3f} posterior SDs")
