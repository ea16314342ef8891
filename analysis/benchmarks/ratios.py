"""run_svi beside slower ways to the same answer, for benchmark.py."""

import sys
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import SVI, Predictive, Trace_ELBO
from numpyro.infer.autoguide import AutoNormal

import urban_bayes as ub
from urban_bayes.evaluation.recovery import coverage, rating_correlation
from urban_bayes.gnn.loss import BATCH_ROWS, collapsed_rows
from urban_bayes.gnn.network import convolution_graph, first_weights, predicted_ratings

SEED, EPOCHS = 2000, 60


def clocked(call: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return jax.block_until_ready(call()), time.perf_counter() - began


def schedule(_: str) -> None:
    """The paper's 60 epochs of row batches, with its dense one-hot input: 20 steps timed, the rest extrapolated."""
    city, _ = ub.simulate_city(SEED, size="paper")
    ours, rng, counts = (clocked(lambda: ub.run_svi(city).ratings())[1], np.random.default_rng(0), city.counts())
    rows, (types, areas) = collapsed_rows(counts, len(city.calendar)), counts.hits.shape
    weights = first_weights(areas, types, areas, 50, rng) | {
        "coefficients": np.zeros((types, 1 + len(rows.design)), np.float32)
    }
    graph, adam = convolution_graph(city.edges, areas), optax.adam(0.01)

    @jax.jit
    def step(weights: Any, state: Any, one_hot: Any, kind: Any, area: Any, score: Any, reported: Any) -> Any:
        def loss(weights: Any) -> Any:
            rating, own = (
                predicted_ratings(weights | {"first": one_hot @ weights["first"]}, graph)[kind, area],
                weights["coefficients"][kind],
            )
            logit = own[:, 0] * score + jnp.sum(own[:, 1:] * jnp.asarray(rows.design).T[area], axis=1)
            return 20 * optax.sigmoid_binary_cross_entropy(logit, reported).mean() + jnp.mean((rating - score) ** 2)

        update, state = adam.update(jax.grad(loss)(weights), state)
        return optax.apply_updates(weights, update), state

    batch = (
        jnp.eye(areas),
        *(rng.integers(size, size=BATCH_ROWS) for size in (types, areas)),
        *rng.random((2, BATCH_ROWS)),
    )
    state, seconds = (weights, adam.init(weights)), []
    for _ in range(21):
        state, taken = clocked(partial(step, *state, *batch))
        seconds.append(taken)
    steps, each = (EPOCHS * (rows.unrated_periods.sum() + rows.periods.sum()) / BATCH_ROWS, np.median(seconds[1:]))
    print(
        f"schedule: {steps:,.0f} steps of {each:.2f} s would take {steps * each / 3600:.1f} h; "
        f"run_svi took {ours:.1f} s: {steps * each / ours:,.0f} times, extrapolated"
    )


def stock(_: str) -> None:
    """AutoNormal and svi.run, until it matches our correlation with the truth or stops improving."""
    city, truth = ub.simulate_city(SEED, size="paper")
    fit, ours = clocked(lambda: ub.run_svi(city))
    target, model = rating_correlation(fit, truth)["rated"], ub.numpyro_model(city)
    print(f"stock: run_svi took {ours:.1f} s for r {target:.4f}, coverage {coverage(fit, truth).round(2).to_dict()}")
    guide, key, best = AutoNormal(model), jax.random.key(0), -1.0
    svi = SVI(model, guide, optax.adam(0.03), Trace_ELBO())
    state, seconds = clocked(lambda: svi.init(key))
    # svi.run, compiled once for all the stages as it would be for one long run.
    stage = jax.jit(lambda state: svi.run(key, 500, progress_bar=False, init_state=state, stable_update=True).state)
    ratings = jax.jit(lambda params: Predictive(model, guide.median(params), batch_ndims=0)(key)["rating"])
    true = truth.ratings.query("rated").pivot(index="type", columns="area_id", values="value")
    for steps in range(500, 10_001, 500):
        state, taken = clocked(partial(stage, state))
        seconds, found = seconds + taken, np.asarray(ratings(svi.get_params(state)))
        score = np.mean([np.corrcoef(found[city.types.index(name)], row)[0, 1] for name, row in true.iterrows()])
        print(f"  {steps} steps, {seconds:.0f} s ({seconds / ours:.1f} times): r {score:.4f}", flush=True)
        if score >= target - 0.002 or score < best + 0.002:
            break
        best = score


def nuts(data: str) -> None:
    """One chain of 400 draws on Chicago's first window: the least that could give 400 effective draws."""
    warnings.simplefilter("ignore")
    city = ub.load_city(Path(__file__).parents[2] / "models/chicago.toml", data).window("2011-10-01", "2013-04-01")
    ours = clocked(lambda: ub.run_svi(city))[1]
    fit, seconds = clocked(lambda: ub.run_nuts(city, chains=1, warmup=150, draws=400))
    effective = effective_sample_size(fit.coefficient_draws()[1][None])
    print(
        f"nuts: {seconds:.0f} s for {effective.min():.0f} effective draws of the worst coefficient and "
        f"{np.median(effective):.0f} of the median; run_svi took {ours:.1f} s: at least {seconds / ours:.0f} times"
    )


{"schedule": schedule, "stock": stock, "nuts": nuts}[sys.argv[1]](sys.argv[2])
