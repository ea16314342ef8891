import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import urban_bayes as ub
from urban_bayes.decisions.fairness import error_rates
from urban_bayes.posterior.groups import mean_distance


def test_priorities_add_up_and_skip_the_uninhabited(fit):
    table = ub.priorities(fit, k=15)
    np.testing.assert_allclose(table.groupby("type")["p_worst"].sum(), 15)
    assert set(fit.training.areas["area_id"]) - set(table["area_id"]) == {"00072"}
    assert table.query("type == 'Rodent'")["p_worst"].is_monotonic_decreasing
    with pytest.raises(ub.InputError, match="k must be from 1 to 198"):
        ub.priorities(fit, k=500)


def test_a_threshold_in_the_inspectors_units(fit):
    row = fit.ratings(units="inspector").query("type == 'Rodent'").iloc[0]
    chance = ub.priorities(fit, "Rodent", threshold=row["lower"]).set_index("area_id")["p_threshold"]
    assert chance[row["area_id"]] == pytest.approx(0.05, abs=1e-4)
    with pytest.raises(ub.InputError, match="no units"):
        ub.priorities(fit, "Noise", threshold=60)


def test_the_list_beats_report_counts_and_says_whom_it_serves(fit, simulated):
    areas, passed_over, serves = ub.shortlist(fit, "Rodent", 20)
    worst = set(simulated[1].ratings.query("type == 'Rodent'").nsmallest(20, "value")["area_id"])
    by_reports = {*areas["area_id"][areas["on_reports_list"]], *passed_over["area_id"]}
    assert len(by_reports) == 20
    assert len(worst & set(areas["area_id"])) > len(worst & by_reports)
    city = fit.training.areas
    means = [
        np.average(rows["income"], weights=rows["population"])
        for rows in (city[city["area_id"].isin(areas["area_id"])], city)
    ]
    assert serves.set_index(["list", "covariate"])["ratio"]["posterior", "income"] == pytest.approx(means[0] / means[1])
    assert serves["ratio"].between(serves["lower"], serves["upper"]).all()


def test_inspect_next_prefers_uncertain_areas_near_the_line(fit):
    chosen, ranked = ub.inspect_next(fit, "Rodent", 10, 20), ub.priorities(fit, "Rodent", 20)
    assert chosen["area_id"].is_unique
    assert chosen["value"].is_monotonic_decreasing
    assert chosen["sd"].mean() > ranked["sd"].median()
    assert chosen.merge(ranked, on="area_id")["p_worst"].between(0.1, 0.9).all()


def test_under_reporting_follows_the_true_coefficients(fit, simulated):
    true = simulated[1].coefficients.query("type == 'pooled' and term != 'rating'")["value"]
    table = ub.under_reporting(fit).set_index("area_id").reindex(fit.training.areas["area_id"])
    assert (
        np.log(table["demographic_odds"])
        .reset_index(drop=True)
        .corr(fit.training.areas["area_id"].map(dict(zip(table.index, fit.training.design() @ true, strict=True))))
        > 0.9
    )
    assert np.log(table["odds"]).mean() == pytest.approx(0, abs=0.02)
    assert ((table["upper"] < 1) == (table["p_under"] > 0.95)).all()


def test_odds_ratios_in_natural_units(fit):
    ratios, logs = (table.set_index(["type", "term"]) for table in (ub.odds_ratios(fit), fit.coefficients()))
    areas = fit.training.areas
    assert ratios["per_unit"]["Rodent", "income"] == pytest.approx(
        2 ** (logs["mean"]["Rodent", "income"] / np.log(areas["income"]).std(ddof=0))
    )
    assert ratios["per_unit"]["Rodent", "renter"] == pytest.approx(
        np.exp(0.1 * logs["mean"]["Rodent", "renter"] / areas["renter"].std(ddof=0))
    )
    assert ratios["unit"]["Rodent"].tolist()[:4] == ["+1", "doubling", "doubling", "+0.1"]


def test_clusters(fit):
    clusters = ub.area_clusters(fit)
    assert clusters.neighbours_alike > clusters.by_chance + 0.1
    assert clusters.demographics.set_index("measure").loc["rating"][:4].is_monotonic_increasing
    assert ub.type_clusters(fit, 4)["cluster"].nunique() == 4


@given(*[st.lists(st.floats(-5, 5), min_size=1, max_size=20)] * 2)
def test_the_mean_distance_is_that_of_all_pairs(first, second):
    assert mean_distance(np.array(first), np.array(second)) == pytest.approx(
        np.abs(np.subtract.outer(first, second)).mean(), abs=1e-9
    )


def test_explanation_loss_is_the_sum_over_pairs(fit):
    ids = fit.training.areas["area_id"]
    audit = ub.fairness_audit(fit, {"first": ids[:30], "last": ids[100:]}, ["Rodent"])
    attributions = (
        fit.training.design() * fit.posterior["beta"].sel(rated_type="Rodent").mean(("chain", "draw")).to_numpy()
    )
    assert audit["explanation_loss"][0] == pytest.approx(
        np.abs(attributions[:30, None] - attributions[100:]).sum(axis=2).mean(), rel=1e-3
    )


def test_error_rates_by_hand():
    listed, worst = np.array([1, 1, 0, 0, 0, 0, 1]) > 0, np.array([[1, 0, 0, 1, 1, 0, 1]]) > 0
    positive, negative = error_rates(listed, worst, np.array([np.arange(7) < 3, np.arange(7) >= 3]))
    np.testing.assert_allclose([positive[0], negative[0]], [[1 / 2, 0], [0, 2 / 3]])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ({"a": ["00001"], "b": []}, "'b' is empty"),
        ({"a": ["00001"], "b": ["00072"]}, "'b' is empty"),
        ({"a": ["x"], "b": []}, "'x'"),
        ("race", "covariate 'race'"),
    ],
)
def test_bad_groups(fit, groups, message):
    with pytest.raises(ub.InputError, match=message):
        ub.fairness_audit(fit, groups)
