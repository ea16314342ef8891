"""Slow tests against known truth, NUTS and rivals. The scripts in analysis/ give the figures themselves."""

import sys

import numpy as np
import pandas as pd
import pytest

import urban_bayes as ub
from urban_bayes.evaluation.holes import score_filling
from urban_bayes.evaluation.prior_ranks import prior_ranks
from urban_bayes.evaluation.recovery import beside_truth, coverage, rating_correlation, silenced, uninspected_bias
from urban_bayes.evaluation.refits import left_out_density
from urban_bayes.settings import ModelSettings

pytestmark = pytest.mark.slow


def test_intervals_hold_the_truth():
    scenarios = [{}, {"smoothness": "distance", "reach": 5.0}, {"grades": True}]
    cities = (ub.simulate_city(3000 + at, **scenarios[at % 3]) for at in range(24))
    covered = pd.DataFrame([coverage(ub.run_svi(city), truth) for city, truth in cities]).mean()
    assert covered.between(0.85, 0.95).all(), covered


def test_better_conditions_do_not_pass_for_an_income_effect():
    cities = (
        ub.simulate_city(3100 + at, theta={"income": 0.0}, beta={"income": 0.4}, noise=1.0)[0] for at in range(20)
    )
    rows = pd.concat([ub.run_svi(city).coefficients() for city in cities]).query(
        "term == 'income' and type != 'pooled'"
    )
    # Twenty cities put a standard error of about 0.05 on a rate of 0.9.
    assert ((rows["lower"] < 0) & (rows["upper"] > 0)).mean() >= 0.8
    assert abs(rows["mean"].mean()) < 0.04


def test_svi_agrees_with_nuts():
    city, _ = ub.simulate_city(3200, areas=80, types=5, rated=3, sites=2400, covariates=3)
    reference = ub.run_nuts(city)
    svi, nuts = (fit := ub.run_svi(city)).coefficients(), reference.coefficients()
    assert reference.converged
    assert "r_hat" in reference.summary()
    assert 0.85 <= (svi["sd"] / nuts["sd"]).median() <= 1.15
    assert ((svi["mean"] - nuts["mean"]) / nuts["sd"]).abs().max() <= 0.5
    svi, nuts = fit.ratings(), reference.ratings()
    assert 0.9 <= (svi["sd"] / nuts["sd"]).median() <= 1.1
    assert np.sqrt((((svi["mean"] - nuts["mean"]) / nuts["sd"]) ** 2).mean()) <= 0.2


@pytest.mark.filterwarnings("ignore")
def test_loo_agrees_with_refits():
    city, _ = ub.simulate_city(3200, areas=80, types=5, rated=3, sites=2400, covariates=3)
    data = ub.run_svi(city, selection=False, epoch="none").to_arviz(prior=False)
    estimates = sys.modules["arviz"].loo(data, pointwise=True)
    estimates = (estimates.elpd_i if hasattr(estimates, "elpd_i") else estimates.loo_i).to_series()[::25]
    settings = ModelSettings(selection=False, epoch="none")
    refits = [left_out_density(city, *unit.split(": "), settings) for unit in estimates.index]
    np.testing.assert_allclose(estimates, refits, atol=0.3)


@pytest.mark.parametrize("hierarchy", [False, True])
def test_the_ranks_of_cities_drawn_from_the_prior_are_about_uniform(hierarchy):
    city, _ = ub.simulate_city(3700, areas=80, types=8, rated=3, sites=2400, covariates=3)
    groups = {name: f"group {at % 3}" for at, name in enumerate(city.types)}
    ranks = prior_ranks(city.with_hierarchy(groups if hierarchy else None), 24, seed=1)
    # A city's ranks go together, so 24 cities leave a standard error of up to 0.03 on these.
    assert ranks["rank"].between(0.05, 0.95).groupby(ranks["group"]).mean().between(0.82, 0.97).all()
    assert ranks.groupby("group")["rank"].mean().between(0.42, 0.58).all()


@pytest.mark.parametrize(
    "trouble", [{"pass_fail": True}, {"inspectors": 0.6}, {"prompted": 0.5}, {"shared_habit": 0.6}]
)
def test_intervals_hold_under_the_troubles_of_real_records(trouble):
    covered = []
    for city, truth in (ub.simulate_city(3800 + at, **trouble) for at in range(6)):
        fit = ub.run_svi(city)
        rows = beside_truth(fit, truth).query("rated")
        covered.append(
            [rows["value"].between(rows["lower"], rows["upper"]).mean(), coverage(fit, truth)["coefficients"]]
        )
    ratings, coefficients = np.mean(covered, axis=0)
    assert 0.85 <= ratings <= 0.95
    assert coefficients >= 0.78  # six cities leave a standard error of about 0.04


def test_areas_that_inspectors_pass_over_for_their_good_repute():
    fits = [
        (ub.run_svi(city), truth)
        for city, truth in (ub.simulate_city(3900 + at, repute=0.9, inspected=0.4) for at in range(6))
    ]
    assert np.mean([coverage(*each)["rated, uninspected"] for each in fits]) >= 0.75
    assert abs(np.mean([uninspected_bias(*each) for each in fits])) < 0.4
    assert all(fit.checks().set_index("check")["grade"]["selection"] == "review" for fit, _ in fits)


def test_one_address_does_not_lead_the_list_and_a_busy_type_is_ranked():
    city, truth = ub.simulate_city(3950, exposure=1.0, busy=True, repeat_caller=True)
    fit, name = ub.run_svi(city), truth.ratings["type"].iloc[-1]
    rows = beside_truth(fit, truth).query("type == @name")
    assert rows["mean"].corr(rows["value"]) > 0.3
    assert rows.loc[rows["value"].idxmax(), "area_id"] not in set(ub.shortlist(fit, name).areas["area_id"])
    assert float(fit.posterior["pooled_exposure"].mean()) == pytest.approx(1, abs=0.25)


def test_it_keeps_up_with_kriging_on_one_long_range_survey():
    survey = {"areas": 800, "types": 1, "rated": 1, "sites": 80, "inspected": 0.1, "repeats": 0.0, "signal": 1.0}
    survey |= {"between": 0.3, "noise": 0.3, "smooth": 0.92, "reach": 10.0, "smoothness": "distance"}
    leads = []
    for city, truth in (ub.simulate_city(3300 + at, **survey) for at in range(4)):
        ours, theirs = (
            rating_correlation(model, truth)["rated"] for model in (ub.run_svi(city), ub.fit_baseline(city, "kriging"))
        )
        leads.append(ours - theirs)
    assert np.mean(leads) > -0.02


def test_the_ratings_only_variant_uses_no_reports(halves, simulated):
    fit = ub.run_svi(halves[0], variant="ratings_only")
    assert fit.training.types == list(halves[0].rated_types)
    assert fit.reports().empty
    assert fit.coefficients().empty
    assert rating_correlation(fit, simulated[1])["rated"] > 0.75


def test_a_city_of_several_districts():
    city, truth = ub.simulate_city(3600, areas=5200, types=4, rated=2, sites=30_000, weeks=40)
    fit = ub.run_svi(city)
    assert (fit.converged, rating_correlation(fit, truth)["rated"] > 0.7) == (True, True)
    assert coverage(fit, truth)[["rated, inspected", "rated, uninspected"]].between(0.85, 0.95).all()


def test_one_rated_type_among_many():
    city, truth = ub.simulate_city(3400, rated=1, sites=2000)
    assert rating_correlation(ub.run_svi(city), truth)["unrated"] > 0.3


def test_a_silent_quarter_is_filled_in():
    rates, cells = [], []
    for city, truth in (ub.simulate_city(3500 + at) for at in range(5)):
        hushed, ids = silenced(city, 0.25)
        fit = ub.run_svi(hushed)
        rates.append(fit.reports().merge(truth.reports).query("area_id in @ids")[["mean", "value"]].sum())
        cells.append(beside_truth(fit, truth).loc[lambda rows, ids=ids: rows["area_id"].isin(ids)])
    assert all(0.7 < each["mean"] / each["value"] < 1.3 for each in rates)
    rows = pd.concat(cells)
    assert 0.85 <= rows["value"].between(rows["lower"], rows["upper"]).mean() <= 0.95


def test_every_way_of_filling_beats_the_city_mean(simulated):
    losses = score_filling(simulated[0], steps=150)
    assert (losses.idxmin(), losses.idxmax()) == ("posterior", "city mean")


def test_the_penalty_lowers_explanation_loss(halves):
    table = ub.fairness_tradeoff(*halves, "income", [0, 1])
    assert table["explanation_loss"][1] < 0.3 * table["explanation_loss"][0]


def test_univariate_and_multivariate_effects(halves, fit):
    table = ub.covariate_effects(halves[0]).set_index(["model", "type", "term"])["mean"]
    np.testing.assert_allclose(table["multivariate"], fit.coefficients()["mean"])
    # Renting goes against income, which raises reporting, so alone it looks like a cause of silence.
    assert table["univariate", "pooled", "renter"] < table["multivariate", "pooled", "renter"] - 0.05
