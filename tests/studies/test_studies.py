import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import distributed
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import special, stats

import urban_bayes as ub
from urban_bayes import studies
from urban_bayes.simulate.semi_synthetic import floored_ratings
from urban_bayes.studies import running, tables

MODELS = {"mean": {"method": "area_mean"}, "counts": {"method": "report_frequency"}}


def test_three_years_have_the_papers_13_windows():
    city = ub.build_city(toy.grid(), None, toy.events()[1], start="2022-01-01", end="2025-01-01")
    trials = studies.rolling_windows(city)
    assert (len(trials), len({trial.seed for trial in trials})) == (13, 13)
    assert (trials[-1].start, trials[-1].split["date"], trials[-1].end) == ("2023-01-01", "2024-07-01", "2025-01-01")


def test_designs_hold_out_what_they_say(tiny):
    folds = [trial.cities(tiny)[1] for trial in studies.held_out_areas(tiny, 3)]
    assert sum(len(fold.inspections) for fold in folds) == len(tiny.inspections)
    assert [trial.cities(tiny)[0].rated_types for trial in studies.held_out_types(tiny)] == [("Rats",), ("Potholes",)]
    (thin,) = studies.subsampled(studies.by_date(tiny), [5], ["Rats"])
    assert thin.cities(tiny)[0].inspections["type"].value_counts()[2] == 5


def test_a_study_resumes_keeps_failures_apart_and_is_never_stale(tiny, tmp_path, monkeypatch):
    trials = studies.with_models(studies.held_out_areas(tiny, 3), MODELS)
    ran, run = [], running.run_trial
    monkeypatch.setattr(running, "run_trial", lambda city, trial: ran.append(trial) or run(city, trial))
    studies.run_study(tiny, trials[:2], tmp_path)
    with pytest.warns(ub.DataWarning, match="1 of 7 trials failed"):
        found = studies.run_study(tiny, [*trials, replace(trials[0], split={"areas": ["nowhere"]})], tmp_path)
    assert (len(ran), found.failures["trial"].tolist(), found.scores["trial"].nunique()) == (7, [6], 6)
    assert found.fit(0).settings["method"] == "area_mean"

    values = found.scores.query("model == 'mean' and metric == 'rating_rmse' and type == 'average'")["value"]
    row = found.summary().query("model == 'mean' and metric == 'rating_rmse' and type == 'average'").iloc[0]
    assert (row["lower"], row["upper"]) == pytest.approx(stats.t.interval(0.95, 2, values.mean(), values.sem()))
    studies.run_study(
        replace(tiny, inspections=tiny.inspections.assign(rating=-tiny.inspections["rating"])), trials[:1], tmp_path
    )
    studies.run_study(tiny, [replace(trials[0], seed=5)], tmp_path)
    assert len(ran) == 9


def test_a_search_finds_the_better_setting(halves, gnn, tmp_path):
    found = studies.run_study(
        halves[0], studies.search(halves[0], {"learning_rate": [1e-7, 0.01], "steps": [100]}, "gnn"), tmp_path
    )
    assert found.best() == found.best("rating_rmse") == {"learning_rate": 0.01, "steps": 100}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_gets_the_local_results_and_survives_losing_a_worker(tiny, tmp_path):
    trials = studies.with_models(studies.held_out_areas(tiny, 3), MODELS)
    trials += studies.with_models(studies.by_date(tiny), {"gnn": {"method": "gnn", "steps": 40}})
    marker = tmp_path / "killed"

    class KillOnce(distributed.WorkerPlugin):
        """End the first worker that starts a trial."""

        def transition(self, key, start, finish, **_):
            if finish == "executing" and "trial" in key:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        client.register_plugin(KillOnce())
        remote = studies.run_study(tiny, trials, tmp_path / "remote", client=cluster.scheduler_address)
    assert marker.exists()
    pd.testing.assert_frame_equal(remote.scores, studies.run_study(tiny, trials, tmp_path / "local").scores)


def test_semi_synthetic_ratings_invert_equation_9(halves):
    train, test, coefficients = ub.semi_synthetic(*halves, rated=["Noise"], ratings=500)
    kind, visits = train.types.index("Noise"), train.inspections
    true = coefficients["value"].to_numpy()
    logits = special.logit(np.clip(train.by_period.hits[kind], 1, 57) / 58)[visits["area"]]
    intercept = logits - true[0] * stats.zscore(visits["rating"]) - train.design()[visits["area"]] @ true[1:]
    assert (np.ptp(intercept) < 1e-9, len(visits), len(test.inspections)) == (True, 500, 2000)


def test_recovery_and_type_clustering_sum_their_tables_up():
    truth = np.array([-1.0, -0.8, -1.3, 0.1, 0.3, -0.2])
    found = {"method": "svi", "term": ["rating"] * 3 + ["income"] * 3, "truth": truth}
    summary = tables.recovery(pd.DataFrame(found | {"estimate": [*truth[:3] + 0.2, *-truth[3:]]}))
    np.testing.assert_allclose(summary[["correlation", "rmse"]], [[1, 0.2], [-1, 2 * np.sqrt(0.14 / 3)]])

    types = pd.DataFrame({"method": "svi", "type": list("abcd"), "frequency": [1, 2, 4, 8], "pc1": [3, 2, 1, 0]})
    hierarchy = tuple((f"type: {name}", group) for name, group in zip("abcd", "xxyy", strict=True))
    same, mixed = (
        tables.type_clustering(types.assign(cluster=each), hierarchy).iloc[0] for each in ([1, 1, 0, 0], [0, 1, 0, 1])
    )
    assert (same["pc1_with_frequency"], same["like_the_hierarchy"]) == pytest.approx((1, 1))
    assert mixed["like_the_hierarchy"] <= 0


def test_the_floor_leaves_only_the_covariates_of_a_rare_type(fit, halves):
    design = halves[0].design()
    rare = replace(fit, cells=fit.cells.assign(chance=fit.cells["chance"] / 1000))
    alpha, *theta = fit.coefficients().query("type == 'pooled'")["mean"]
    found = floored_ratings(rare, 26, design).query("type == 'Noise'")["mean"]
    np.testing.assert_allclose(found, (special.logit(1 / 26) - design @ theta) / alpha, rtol=1e-5)


@pytest.mark.slow
def test_the_quick_reproduction_writes_every_table_and_figure(tmp_path):
    subprocess.run(
        [sys.executable, Path(__file__).parents[2] / "analysis/reproduce.py", "--quick", "--out", tmp_path], check=True
    )
    assert pd.read_csv(tmp_path / "failures.csv").empty
    assert [len(pd.read_csv(path)) > 0 for path in tmp_path.glob("table*.csv")] == [True] * 8
    assert len(list(tmp_path.glob("figure*.png"))) == 6
