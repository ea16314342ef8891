"""Files that version 0.1.0 (commit 8b355be) wrote, of a small simulated city, with the tables that it gave."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import urban_bayes as ub

FOLDER = Path(__file__).parent / "released"


@pytest.mark.parametrize("name", ["fit", "gnn"])
def test_a_result_opens_with_the_same_tables_and_saves_again(name, tmp_path):
    ub.load_fit(FOLDER / f"{name}.nc").save(tmp_path / "again.nc")
    for result in map(ub.load_fit, (FOLDER / f"{name}.nc", tmp_path / "again.nc")):
        for table in ("ratings", "reports", "coefficients"):
            stored = pd.read_csv(FOLDER / f"{name}_{table}.csv", dtype={"area_id": str, "name": str})
            pd.testing.assert_frame_equal(getattr(result, table)(), stored, check_dtype=False, rtol=1e-4, atol=1e-6)


def test_they_go_through_the_documented_calls(tmp_path):
    city, fit, gnn = ub.load_city(FOLDER / "city.nc"), *(ub.load_fit(FOLDER / name) for name in ("fit.nc", "gnn.nc"))
    comparison = ub.compare({"svi": fit, "gnn": gnn}, city.split("2022-06-20")[1])
    assert len(ub.write_outputs(fit, tmp_path, gnn=gnn, comparison=comparison)) == 10
    assert fit.rating_draws("Rodent", 4000).std(axis=0) == pytest.approx(
        fit.cells["rating_sd"].sel(type="Rodent"), rel=0.06
    )
    assert len(ub.inspect_next(fit, "Rodent", 3)) == len(ub.shortlist(fit, "Rodent", 3).areas) == 3
    assert all(map(len, (fit.fill_gaps(), fit.summary(), ub.agreement(fit, gnn), ub.fairness_audit(fit, "income"))))
    assert fit.to_arviz(prior=False)["posterior"]["rating"].shape == (1, 40, 3, 24)
    assert city.counts().slot_hits.sum() == city.by_period.hits.sum()


def test_a_store_gives_its_results(tmp_path):
    store = shutil.copytree(FOLDER / "store", tmp_path / "store")
    trial = ub.studies.Trial(method="area_mean", split={"date": "2022-06-20"})
    result = ub.studies.run_study(ub.load_city(FOLDER / "city.nc"), [trial], store)
    assert (len(list(store.iterdir())), result.fit(0).settings["method"]) == (2, "area_mean")
    assert result.scores["value"][0] == pytest.approx(0.252457, abs=1e-6)


def test_an_old_fit_answers_for_any_date_with_its_single_value():
    fit = ub.load_fit(FOLDER / "fit.nc")
    pd.testing.assert_frame_equal(fit.ratings(at="2022-03-01"), fit.ratings())
    assert fit.trajectories()["mean"].tolist() == fit.ratings()["mean"].tolist()
    assert (fit.change()["mean"] == 0).all() and fit.change()["sd"].isna().all()
