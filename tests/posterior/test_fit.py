import subprocess
import sys
from dataclasses import replace

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import toy
from scipy.special import logit

import urban_bayes as ub
from urban_bayes.posterior import checks
from urban_bayes.posterior.matching import matching_distance


def test_the_three_tables(fit):
    assert list(fit.coefficients().columns[:6]) == ["type", "term", "mean", "sd", "lower", "upper"]
    assert set(fit.coefficients()["type"]) == {"pooled", "Rodent", "Street condition", "Food establishment"}
    for table in (fit.ratings, fit.reports):
        wide, narrow = table(0.9), table(0.5)
        assert (list(wide.columns[:6]), len(wide)) == (["area_id", "type", "mean", "sd", "lower", "upper"], 2000)
        assert ((wide["lower"] < narrow["lower"]) & (narrow["upper"] < wide["upper"])).all()
        assert wide["mean"].between(wide["lower"], wide["upper"]).all()
    with pytest.raises(ub.InputError, match="between 0 and 1"):
        fit.ratings(90)


def test_the_inspectors_units_and_direction(fit, simulated):
    scores = fit.ratings(units="inspector").merge(simulated[1].ratings)
    assert len(scores) == 600
    assert abs((scores["mean"] - scores["score"])[scores["inspected"]].mean()) < 0.3
    data = fit.training.data
    flipped = replace(fit, training=replace(fit.training, data=data.assign(lower_is_better=~data["lower_is_better"])))
    np.testing.assert_allclose(flipped.ratings(units="inspector")["lower"], -scores["upper"])


def test_draws_of_a_map_have_the_tables_moments_and_shared_errors(fit):
    draws, rows = fit.rating_draws("Noise", 4000), fit.ratings().query("type == 'Noise'")
    np.testing.assert_allclose(draws.mean(axis=0), rows["mean"], atol=0.05)
    np.testing.assert_allclose(draws.std(axis=0), rows["sd"], rtol=0.06)
    first, second = fit.training.data["links"].to_numpy().T
    assert np.corrcoef(draws.T)[first, second].mean() > 0.1


def test_a_saved_fit_opens_in_a_new_process(hostile_fit, tmp_path):
    hostile_fit.save(path := tmp_path / "fit.nc")
    code = "import sys, urban_bayes as ub; print(ub.load_fit(sys.argv[1]).ratings()['upper'].sum())"
    printed = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True, check=True).stdout
    assert float(printed) == hostile_fit.ratings()["upper"].sum()
    opened = ub.load_fit(path)
    for table in ("ratings", "reports", "coefficients", "checks", "fill_gaps"):
        pd.testing.assert_frame_equal(getattr(opened, table)(), getattr(hostile_fit, table)())
    np.testing.assert_array_equal(*(each.rating_draws("Park maintenance", 5) for each in (opened, hostile_fit)))
    assert opened.settings == hostile_fit.settings


def test_an_interrupted_save_and_a_later_version(fit, tmp_path, monkeypatch):
    fit.save(path := tmp_path / "fit.nc")
    before = path.read_bytes()

    def interrupted(target, _):
        target.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr(type(path), "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit.save(path)
    monkeypatch.undo()
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
    with h5netcdf.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ub.InputError, match="version 99"):
        ub.load_fit(path)
    path.write_bytes(before[:5000])
    with pytest.raises(ub.InputError, match="damaged"):
        ub.load_fit(path)


def test_gaps_are_filled_near_the_truth(hostile_fit, simulated):
    assert hostile_fit.fill_gaps().shape[0] == 50 * 10 * 32
    filled = hostile_fit.fill_gaps(types="Street condition").merge(simulated[1].reports)
    assert filled["period"].min() == pd.Timestamp("2022-07-04")
    assert filled["mean"].sum() == pytest.approx(filled["value"].sum(), rel=0.15)
    assert filled["value"].between(filled["lower"], filled["upper"]).mean() > 0.8


def test_each_check_passes_on_the_model_and_fails_on_what_it_looks_for(fit, halves):
    assert set(fit.checks()["grade"]) == {"pass"}
    counts, training = halves[0].counts(), fit.training
    flat = logit(counts.hits.sum(axis=1, keepdims=True) / counts.trials.sum(axis=1, keepdims=True)) + 0 * counts.hits
    smooth = checks.Smooth(0 * flat, flat, np.full((10, 1), 0.3))
    halved = replace(counts, slot_hits=counts.hits * (counts.centres[:, 0] > 0))
    assert checks.spatial_residuals(training, halved, smooth).grade == "fail"
    hollow = replace(counts, slot_hits=counts.hits * (np.arange(200) % 2))
    assert checks.predictive_fit(training, hollow, smooth)[0].grade == "fail"
    assert checks.saturation(training, replace(counts, slot_hits=counts.trials)).grade == "fail"
    assert [checks.nuts_convergence(r_hat, 500, 0).grade for r_hat in (1.0, 1.05, 1.5, np.nan)] == [
        "pass",
        "review",
        "fail",
        "fail",
    ]


@pytest.mark.parametrize(("far_off", "grade"), [(0, "pass"), (8, "fail")])
def test_a_coefficient_that_hangs_on_the_matching_distance(far_off, grade):
    """Bad sites are reported at their door, and good ones from 50 m away."""
    rng = np.random.default_rng(0)
    sites = pd.DataFrame([toy.centre(at, 10) for at in range(100)]).assign(
        date=toy.START, type="Rats", rating=np.arange(100) % 2
    )
    near, far = (
        sites.loc[sites.index.repeat(3 - 2 * sites["rating"])],
        sites.loc[sites.index.repeat(far_off * sites["rating"])],
    )
    reports = pd.concat([near, far.assign(lat=far["lat"] + 50 * toy.METRE)]).drop(columns="rating")
    city = ub.build_city(
        toy.grid(10), reports.assign(date=[toy.day(each) for each in rng.integers(200, size=len(reports))]), sites
    )
    coefficients = pd.DataFrame({"type": ["Rats"], "term": "rating", "sd": 0.05, "basis": "sites"})
    assert matching_distance(city, city.counts(), coefficients).grade == grade


def test_draws_of_two_types_are_joint_and_share_no_noise_of_their_own(fit):
    first, second = (fit.rating_draws(name, 2000) for name in ("Noise", "Graffiti"))
    kept = [
        fit.cells["errors"].sel(type=name).to_numpy()
        * np.sqrt(1 - fit.cells["own_share"].sel(type=name).to_numpy())
        / 28
        for name in ("Noise", "Graffiti")
    ]
    correlation = np.mean([np.corrcoef(first[:, at], second[:, at])[0, 1] for at in range(200)])
    assert correlation == pytest.approx(np.mean(kept[0] * kept[1]), abs=0.03)
