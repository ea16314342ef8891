"""Slow tests of drift against known truth, and against NUTS on the model that integrates nothing out."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS, init_to_median

import urban_bayes as ub
from urban_bayes.evaluation.recovery import change_recovery, coverage, rating_correlation

pytestmark = pytest.mark.slow
YEAR = pd.Timedelta(weeks=52)


def test_intervals_hold_the_present_and_the_change():
    rows = []
    for city, truth in (ub.simulate_city(4000 + at, drift=0.4) for at in range(6)):
        fit = ub.run_svi(city)
        lead = rating_correlation(fit, truth) - rating_correlation(ub.run_svi(city, epoch="none"), truth)
        found = coverage(fit, truth), change_recovery(fit, truth, city.end - YEAR, city.end), lead.add_prefix("lead, ")
        rows.append(pd.concat(found))
    found = pd.DataFrame(rows).mean()
    assert found[["rated, inspected", "unrated", "change, rated", "change, unrated"]].between(0.85, 0.95).all(), found
    assert found["lead, rated"] > 0.01


def test_an_app_does_not_read_as_worse_conditions():
    city, _ = ub.simulate_city(4100, app=1.0)
    fit = ub.run_svi(city)
    change = fit.change().merge(city.areas[["area_id", "income"]])
    assert (change["lower"] * change["upper"] > 0).mean() < 0.02
    assert change.groupby(change["income"] > change["income"].median())["mean"].mean().abs().max() < 0.05
    odds = [
        ub.under_reporting(fit, at=each).sort_values("area_id")["odds"].to_numpy() for each in (city.start, city.end)
    ]
    assert np.corrcoef(np.log(odds[1] / odds[0]), np.log(city.areas["income"]))[0, 1] > 0.5


def test_an_improvement_is_found_and_a_return_to_the_mean_is_not():
    planted, chosen = [], []
    for at in range(6):
        city, truth = ub.simulate_city(4200 + at, drift=0.3, improvement=0.4)
        fit, plain = ub.run_svi(city), ub.run_svi(ub.simulate_city(4200 + at, drift=0.3)[0])
        for kind in city.rated_types:
            found = ub.intervention_effect(fit, kind, truth.improved, truth.improved_on, units="inspector")
            planted.append(found.iloc[0])
            before = plain.trajectories(kind).loc[lambda rows, truth=truth: rows["end"] <= truth.improved_on]
            totals = (
                before.assign(total=before["score"] * before["inspections"])
                .groupby("area_id")[["total", "inspections"]]
                .sum()
            )
            worst = (totals["total"] / totals["inspections"]).nsmallest(30).index
            chosen.append(ub.intervention_effect(plain, kind, worst, truth.improved_on).iloc[0])
    for rows, truth, error in ((pd.DataFrame(planted), 4.0, 0.7), (pd.DataFrame(chosen), 0.0, 0.07)):
        assert rows["mean"].mean() == pytest.approx(truth, abs=error)
        assert ((rows["lower"] < truth) & (rows["upper"] > truth)).mean() >= 0.75  # 18 leave a standard error of 0.07


def test_the_collapsed_fit_agrees_with_nuts_on_every_walk():
    city, _ = ub.simulate_city(4300, areas=40, types=1, rated=1, covariates=1, sites=500, drift=0.6, weeks=65)
    settings = {"variant": "ratings_only", "selection": False}
    mcmc = MCMC(
        NUTS(ub.numpyro_model(city, **settings), max_tree_depth=7, init_strategy=init_to_median),
        num_warmup=300,
        num_samples=500,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    draws, ours = mcmc.get_samples(), ub.run_svi(city, **settings).trajectories()
    paths = np.asarray(draws["rating"][:, None] + draws["rating_drift"])[:, :, 0].transpose(0, 2, 1).reshape(500, -1)
    assert np.sqrt(np.mean(((ours["mean"] - paths.mean(axis=0)) / paths.std(axis=0)) ** 2)) < 0.25
    assert 0.85 < np.median(ours["sd"] / paths.std(axis=0)) < 1.2
