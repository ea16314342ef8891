"""A fit of pass/fail scores by inspectors who differ."""

import base64
import json
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

import urban_bayes as ub


@pytest.fixture(scope="module")
def graded():
    city, truth = ub.simulate_city(
        5, areas=90, types=1, rated=1, covariates=1, sites=1500, inspected=0.25, pass_fail=True, inspectors=0.6
    )
    return city, truth, ub.run_svi(city)


def test_estimates_intervals_and_draws_stay_on_the_scale(graded):
    _, truth, fit = graded
    rows, grades = fit.ratings(0.999, units="inspector").merge(truth.ratings), fit.grades()
    assert (
        (rows["lower"] > 0) & (rows["lower"] < rows["mean"]) & (rows["mean"] < rows["upper"]) & (rows["upper"] < 1)
    ).all()
    assert abs((rows["mean"] - rows["score"])[rows["inspected"]].mean()) < 0.03
    np.testing.assert_allclose(grades.query("grade == 1")["mean"], rows["mean"], atol=1e-4)
    np.testing.assert_allclose(grades.groupby("area_id")["mean"].sum(), 1, atol=1e-4)
    assert fit.rating_draws("Rodent").max() < fit.training.scales["Rodent"].z(1)
    below = ub.priorities(fit, "Rodent", threshold=0.7).merge(fit.ratings(0.8, units="inspector"), on="area_id")
    assert (below["p_threshold"][below["upper"] < 0.7] > 0.85).all() and (
        below["p_threshold"][below["lower"] > 0.7] < 0.15
    ).all()


def test_kriging_gives_its_table_on_the_scale_too(graded):
    rows = ub.fit_baseline(graded[0], "kriging").ratings(units="inspector")
    assert ((rows["lower"] >= 0) & (rows["lower"] < rows["upper"]) & (rows["upper"] <= 1)).all()


def test_the_page_has_the_tables_intervals(graded, tmp_path):
    fit = graded[2]
    ub.write_report(fit, tmp_path / "report.html")
    text = re.search('id="data"[^>]*>(.*?)</script>', (tmp_path / "report.html").read_text(encoding="utf-8"), re.S)[1]
    for end in ("lower", "upper"):
        packed = json.loads(text)["types"][0]["layers"][end]
        values = packed["step"] * np.frombuffer(base64.b64decode(packed["bytes"]), "<i2")
        np.testing.assert_allclose(values, fit.ratings()[end], atol=1e-3)


def test_an_area_far_from_any_inspection_says_so(graded):
    city, _, fit = graded
    rows, graph = fit.ratings().set_index("area_id"), city.graph
    near = {
        far
        for area in rows.index[rows["inspections"] > 0]
        for one in (area, *graph[area])
        for far in (one, *graph[one])
    }
    assert set(rows.index[rows["basis"] == "far from inspections"]) == set(rows.index) - near


def test_the_inspectors_effects_are_found_saved_and_kept_off_the_page(graded, tmp_path):
    city, truth, fit = graded
    effects, visits = fit.visit_effects(), city.inspections
    # Each inspector has a territory, so set the log odds of their passes against those that their areas deserve.
    visits = visits.assign(deserved=truth.ratings["score"].to_numpy()[visits["area"]])
    odds = logit(visits.groupby("adjust_0")[["rating", "deserved"]].mean())
    assert np.corrcoef(effects["mean"], odds["rating"] - odds["deserved"])[0, 1] > 0.85
    assert np.average(effects["mean"], weights=effects["visits"]) == pytest.approx(0, abs=1e-3)
    assert {"grades.csv", "visit_effects.csv"} <= {path.name for path in ub.write_outputs(fit, tmp_path)}
    assert ub.load_fit(tmp_path / "fit.nc").visit_effects().equals(effects)
    assert "<td>inspector</td><td>all 12</td>" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_checks_catch_a_wrong_family_and_vague_coefficients(graded):
    city, _, fit = graded
    rare = replace(
        city,
        inspections=city.inspections.assign(
            rating=-np.random.default_rng(0).negative_binomial(0.2, 0.02, len(city.inspections))
        ),
    )
    grades = (
        ub.run_svi(replace(rare, families={"Rodent": "normal"}, reports=rare.reports[::400]))
        .checks()
        .set_index("check")["grade"]
    )
    assert set(fit.checks().set_index("check")["grade"][["own scores", "score distribution", "prior"]]) == {"pass"}
    assert (grades["score distribution"] != "pass", grades["prior"]) == (True, "review")


def test_the_check_of_own_scores_fails_when_ratings_ignore_them(graded):
    from urban_bayes.inference.draws import Posterior
    from urban_bayes.posterior.score_checks import score_checks

    city, _, fit = graded
    mean = {name: fit.cells[name].to_numpy() for name in ("rating", "link", "between", "within", "share")}
    mean["timing"] = 0 * mean["link"]
    flipped = mean | {"rating": -mean["rating"] - 0.5}
    effects = {name: np.zeros((1, 12)) for name in ("visit_effect", "visit_fading")}
    assert score_checks(fit.training, city.counts(), Posterior(effects, flipped, {}, None))[0].grade == "fail"
