"""Answers about time. The cities have the shape of the shared fit's, so nothing compiles again."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import urban_bayes as ub
from urban_bayes.city.calendar import Calendar
from urban_bayes.city.epochs import count_epochs
from urban_bayes.evaluation.predictions import held_out
from urban_bayes.evaluation.recovery import change_recovery, coverage, rating_correlation

START, END = "2022-01-03", "2023-02-13"


@pytest.fixture(scope="module")
def moving(fit):
    city, truth = ub.simulate_city(7, drift=0.5, seasons=0.6, app=0.5)
    train, test = city.split(END)
    return train, test, truth, ub.run_svi(train)


def test_the_present_is_nearer_the_truth_than_the_windows_mean(moving):
    *_, truth, fit = moving
    truth = replace(truth, ratings=truth.ratings_on(END))
    now, average = (rating_correlation(each, truth)["rated"] for each in (fit, fit.at((START, END))))
    assert now > average + 0.02
    assert coverage(fit, truth).drop("coefficients").between(0.8, 0.97).all()
    assert change_recovery(fit, truth, "2022-03-01", END).filter(like="change").between(0.8, 0.98).all()
    pd.testing.assert_frame_equal(fit.ratings(at=END), fit.ratings())
    np.testing.assert_allclose(fit.at((START, END)).cells["rating"], fit.timeline.cells["rating"], atol=1e-5)


def test_a_still_city_hardly_changes(fit):
    change = fit.change()
    assert (change["lower"] * change["upper"] > 0).mean() < 0.02
    assert change["mean"].abs().max() < 0.1


@given(st.lists(st.integers(0, 600), min_size=3, max_size=3))
def test_changes_are_differences_of_ratings_and_add_up(moving, days):
    fit, (first, second, third) = moving[-1], pd.Timestamp(START) + pd.to_timedelta(sorted(days), "D")
    whole = fit.change(first, third)
    np.testing.assert_allclose(whole["mean"], fit.ratings(at=third)["mean"] - fit.ratings(at=first)["mean"], atol=1e-4)
    assert (whole["sd"] <= fit.change(first, second)["sd"] + fit.change(second, third)["sd"] + 1e-3).all()
    assert ((whole["p_worse"] - 0.5) * whole["mean"] <= 0).all()


def test_forecasts_widen_and_follow_the_seasons(moving):
    _, test, _, fit = moving
    dates = [END, "2023-05-01", "2024-02-01"]
    assert (np.diff([fit.ratings(at=each)["sd"] for each in dates], axis=0) > 0).all()
    assert (np.diff([fit.at(each).cells["logit_sd"].mean() for each in dates]) > 0).all()
    found = test.by_period.hits.sum(axis=1) / test.by_period.trials.sum(axis=1)
    forecast, average = (fit.reports(at=each).groupby("type")["mean"].mean() for each in ((test.start, test.end), None))
    assert np.abs(np.log(forecast / found)).mean() < 0.6 * np.abs(np.log(average / found)).mean()


def test_a_long_spans_chance_is_the_mean_of_its_weeks(moving):
    fit, weeks = moving[-1], pd.date_range("2022-01-06", "2022-07-04", freq="7D")
    nearly_all, half, *each = (
        fit.reports(at=at).groupby("type")["mean"].mean()
        for at in ((START, "2023-02-12"), (START, "2022-07-04"), *weeks)
    )
    np.testing.assert_allclose(half, np.mean(each, axis=0), rtol=0.02)
    np.testing.assert_allclose(nearly_all, fit.reports().groupby("type")["mean"].mean(), rtol=0.03)


@pytest.mark.slow
def test_an_effect_needs_data_before_the_date(moving):
    train, turn = moving[0], "2022-07-25"
    rodent, rows = train.types.index("Rodent"), train.inspections
    early = (rows["type"] == rodent) & (rows["day"] < train.calendar.start + 203) & (rows["area"] < 30)
    fit = ub.run_svi(replace(train, inspections=rows[~early].reset_index(drop=True)))
    assert ub.intervention_effect(fit, "Rodent", train.areas["area_id"][:30], turn)["measure"].tolist() == ["reports"]


def test_compare_scores_the_forecast(moving):
    _, test, _, fit = moving
    rows = held_out(fit, test).merge(fit.ratings(at=(test.start, test.end)), on=["area_id", "type"])
    np.testing.assert_allclose(rows["mean_x"], rows["mean_y"], atol=1e-4)
    single = replace(fit.at((START, END)), timeline=None)
    scores = ub.headline(ub.compare({"drift": fit, "single": single}, test, baselines=(), bootstrap=0))
    assert (scores.loc["drift"] < scores.loc["single"])[["rating_rmse", "report_rmse"]].all()


def test_decisions_and_draws_take_a_date(moving):
    fit = moving[-1]
    then, ratings = ub.priorities(fit, "Rodent", at=START), fit.ratings(at=START).query("type == 'Rodent'")
    np.testing.assert_allclose(then.sort_values("area_id")["mean"], ratings["mean"], atol=1e-5)
    assert not then["area_id"].equals(ub.priorities(fit, "Rodent")["area_id"])
    assert ub.shortlist(fit, "Rodent", at=START).areas["area_id"].tolist() == then["area_id"][:20].tolist()
    assert not ub.under_reporting(fit, at=START).equals(ub.under_reporting(fit))
    # The whole city may move, so its mean grows less sure too.
    spread = [fit.at(each).rating_draws("Rodent").mean(axis=1).std() for each in (END, "2024-06-01")]
    assert spread[1] > 1.5 * spread[0]


def test_trajectories_hold_the_inspections_and_a_saved_fit_answers_alike(moving, tmp_path):
    train, *_, fit = moving
    rows = fit.trajectories("Rodent", units="inspector")
    visits = train.inspections[train.inspections["type"] == train.types.index("Rodent")]
    assert (rows["score"] * rows["inspections"]).sum() == pytest.approx(visits["rating"].sum(), rel=1e-5)
    assert rows.groupby("area_id").agg({"start": "min", "end": "max"}).drop_duplicates().to_numpy().tolist() == [
        [train.start, train.end]
    ]
    fit.save(tmp_path / "fit.nc")
    opened, areas = ub.load_fit(tmp_path / "fit.nc"), train.areas["area_id"][:40]
    for answer in (
        lambda each: each.change(),
        lambda each: each.reports(at="2023-06-01"),
        lambda each: each.trajectories(areas=areas),
        lambda each: ub.intervention_effect(each, "Rodent", areas, "2022-07-25"),
    ):
        pd.testing.assert_frame_equal(answer(opened), answer(fit), atol=1e-5)
    for figure in (ub.plots.change_map(opened, "Noise"), ub.plots.trajectory(opened, "Rodent", areas[0])):
        figure.savefig(tmp_path / "plot.png")


@pytest.mark.slow
def test_an_update_agrees_with_a_fresh_fit(moving):
    train, *_, fresh = moving
    update = ub.run_svi(train, start_from=ub.run_svi(train.window(end="2023-01-23")))
    assert update.converged
    assert update.history["step"].iloc[-1] < fresh.history["step"].iloc[-1] / 3
    for ours, theirs in ((update.ratings(), fresh.ratings()), (update.coefficients(), fresh.coefficients())):
        assert ((ours["mean"] - theirs["mean"]) / theirs["sd"]).abs().max() < 0.2


@pytest.mark.slow
def test_an_update_takes_in_a_new_type():
    city, _ = ub.simulate_city(8, types=24, drift=0.3)
    rows = city.reports.assign(date=city.reports["day"].to_numpy().astype("datetime64[D]"))
    rows = rows.assign(type=np.array(city.types)[rows["type"]], area_id=city.areas["area_id"].to_numpy()[rows["area"]])
    rows = rows[["date", "type", "area_id"]].query("type != 'Graffiti' or date >= '2023-06-05'")
    earlier, city = (
        ub.build_city(city.areas, rows, start=START, end=end, find_gaps=False) for end in ("2023-06-05", city.end)
    )
    assert len(city.types) == len(earlier.types) + 1
    fresh, update = ub.run_svi(city), ub.run_svi(city, start_from=ub.run_svi(earlier))
    assert update.history["step"].iloc[-1] < fresh.history["step"].iloc[-1] / 3
    assert float((abs(update.cells["rating"] - fresh.cells["rating"]) / fresh.cells["rating_sd"]).quantile(0.99)) < 0.2


def test_a_fit_without_inspections_moves_with_its_reports(reports_only_fit):
    with pytest.warns(ub.DataWarning):
        then, now = (reports_only_fit.ratings(at=each)["mean"] for each in (START, END))
    np.testing.assert_allclose(reports_only_fit.change()["mean"], now - then, atol=0.02)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.ratings(at="2031-01-01"), "too far outside this fit's window, 2022-01-03 to 2023-02-13"),
        (lambda fit: fit.change("2012-01-01"), "too far outside"),
        (lambda fit: fit.reports(at=(END, START)), "wrong order"),
        (lambda fit: fit.change(END, START), "earlier date to a later"),
        (lambda fit: fit.ratings(at="soon"), "soon"),
        (lambda fit: fit.trajectories(areas="99999"), "99999"),
        (lambda fit: ub.intervention_effect(fit, "Rodent", ["00001"], "2023-02-01"), "a whole epoch on each side"),
        (lambda fit: ub.intervention_effect(fit, "Rodent", fit.training.areas["area_id"], "2022-07-25"), "10 others"),
        (lambda fit: ub.run_svi(ub.simulate_city(1)[0], start_from=fit), "another city"),
    ],
)
def test_a_bad_question_is_named(fit, ask, message):
    with pytest.raises(ub.InputError, match=message):
        ask(fit)


def test_epochs_follow_the_window():
    found = [count_epochs(Calendar(4, 4 + days, "week"), "auto", 1000) for days in (63, 182, 546, 1826, 2922)]
    assert found == [1, 6, 6, 10, 8]
    with pytest.raises(ub.InputError, match="too short"):
        count_epochs(Calendar(4, 186, "week"), "year", 1000)
    with pytest.raises(ub.InputError, match="longer epoch"):
        count_epochs(Calendar(4, 3000, "week"), "month", 5_000_000)
