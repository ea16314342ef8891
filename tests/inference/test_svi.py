import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest

import urban_bayes as ub
from urban_bayes.evaluation.recovery import coverage, rating_correlation
from urban_bayes.inference import program, svi


def test_it_recovers_the_truth(fit, simulated, halves):
    truth = simulated[1]
    found, counts = (
        rating_correlation(fit, truth),
        rating_correlation(ub.fit_baseline(halves[0], "report_frequency"), truth),
    )
    assert fit.converged
    assert found["rated"] > 0.8
    assert found["unrated"] > counts["unrated"] + 0.1
    assert coverage(fit, truth).between(0.75, 1).all()
    chances = fit.reports().merge(truth.reports)
    assert 0.8 < chances["value"].between(chances["lower"], chances["upper"]).mean() < 0.97


def test_the_same_seed_gives_the_same_fit_and_nothing_is_traced_again(fit, halves, simulated, monkeypatch):
    traced, model = [], program.guided_run
    monkeypatch.setattr(program, "guided_run", lambda *args, **keys: traced.append(1) or model(*args, **keys))
    pd.testing.assert_frame_equal(ub.run_svi(halves[0]).ratings(), fit.ratings(), check_exact=True)
    other = ub.run_svi(halves[0], seed=1).coefficients()
    shift = (other["mean"] - fit.coefficients()["mean"]).abs() / other["sd"]
    assert 0 < shift.max() < 0.4
    ub.run_svi(simulated[0].window("2022-05-23"))  # other dates, in as many epochs
    assert not traced


@pytest.mark.slow
def test_one_type_without_covariates_or_sites_fits_and_traces_its_step_once(monkeypatch):
    traced, model = [], program.guided_run
    monkeypatch.setattr(program, "guided_run", lambda *args, **keys: traced.append(1) or model(*args, **keys))
    city, truth = ub.simulate_city(1, areas=90, types=1, rated=1, covariates=0, sites=600)
    city.reports["site"] = np.int32(-2)
    fit = ub.run_svi(city, epoch="none")
    assert (fit.converged, len(traced)) == (True, 3)  # to count its noise, for the steps and for the draws
    assert fit.coefficients()[["term", "basis"]].drop_duplicates().to_numpy().tolist() == [["rating", "areas"]]
    assert fit.coefficients()["upper"][1] < 0
    assert rating_correlation(fit, truth)["rated"] > 0.6
    assert fit.checks().set_index("check")["grade"]["identification"] == "review"


def test_a_fit_that_stops_early_never_passes_for_a_converged_one(fit, halves, tmp_path):
    with pytest.warns(ub.ConvergenceWarning):
        early = ub.run_svi(halves[0], max_steps=150, tolerance=0.01)
    ub.write_outputs(early, tmp_path)
    opened = ub.load_fit(tmp_path / "fit.nc")
    assert not opened.converged
    assert "NOT CONVERGED" in repr(opened)
    assert "did not converge" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert not pd.read_csv(tmp_path / "ratings.csv")["converged"].any()
    with pytest.warns(ub.ConvergenceWarning):
        opened.summary()


def test_a_fit_whose_gradients_overflow_never_passes_for_a_converged_one(fit, halves, monkeypatch):
    noise = svi.standard_normals
    monkeypatch.setattr(svi, "standard_normals", lambda *arguments: noise(*arguments) * np.nan)
    with pytest.warns(ub.ConvergenceWarning, match="100% of the steps overflowed"):
        assert not ub.run_svi(halves[0]).converged


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_scores_without_noise_are_reproduced(halves, seed):
    train, _, truth = ub.semi_synthetic(*halves, seed)
    thinned = train.subsample(100, types=train.rated_types[:1], seed=seed)
    fit = ub.run_svi(thinned, seed=seed)
    seen = fit.training.data["inspections"] > 0
    assert fit.converged
    assert float(abs(fit.cells["rating"] - fit.training.data["score"]).where(seen).max()) < 0.1
    assert 0.2 < float((fit.posterior["within"] / fit.posterior["between"]).median()) < 5
    found = fit.coefficients().merge(truth)
    assert found["mean"].corr(found["value"]) > 0.95


def test_without_inspections_it_ranks_by_reports_and_says_so(reports_only_fit):
    with pytest.warns(ub.DataWarning, match="only rank areas by their reports"):
        ratings = reports_only_fit.ratings()
    reports = reports_only_fit.reports()
    assert ratings["mean"].groupby(ratings["type"]).corr(reports["mean"], method="spearman").max() < -0.99
    assert "rating" not in set(reports_only_fit.coefficients()["term"])
    with pytest.raises(ub.InputError, match="both inspections and reports"):
        ub.under_reporting(reports_only_fit)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variant": "ful"}, "mean 'full'"),
        ({"max_step": 5}, "mean 'max_steps'"),
        ({"priors": {"theta_sd": 0}}, "theta_sd"),
        ({"explanation_penalty": 1}, "groups"),
    ],
)
def test_bad_settings(tiny, settings, message):
    with pytest.raises(ub.InputError, match=message):
        ub.run_svi(tiny, **settings)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="this machine has a GPU")
def test_asking_for_an_absent_gpu(tiny, fit):
    assert fit.settings["device"] == "cpu"
    with pytest.raises(ub.InputError, match="no GPU"):
        ub.run_svi(tiny, device="gpu")


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("urban_bayes.cli", {"numpy", "jax", "pandas"}),
        ("urban_bayes.inference.svi", {"geopandas", "duckdb", "pydantic", "arviz", "shapely", "sklearn"}),
    ],
)
def test_imports_stay_light(module, absent):
    loaded = subprocess.run(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], capture_output=True, text=True, check=True
    )
    assert not absent & set(loaded.stdout.split())
