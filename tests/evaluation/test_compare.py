import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from toy import day

import urban_bayes as ub
from urban_bayes.evaluation import metrics
from urban_bayes.evaluation.kriging import krige
from urban_bayes.evaluation.targets import targets_of

PREDICTED, OBSERVED = np.array([0.0, 1, 2, 3, 4, 5]), np.array([1.0, 0, 4, 2, 3, 8])
ONES, LOW = np.ones((1, 6)), np.arange(6) < 3


def test_each_metric_by_hand():
    overall = stats.pearsonr(PREDICTED, OBSERVED)[0]
    expected = [
        (metrics.correlation(PREDICTED, OBSERVED, ONES), overall),
        (metrics.rmse(PREDICTED, OBSERVED, ONES), np.sqrt(17 / 6)),
        (metrics.top_k(PREDICTED, OBSERVED, 3, ONES), 2 / 3),
        (metrics.top_k(0 * PREDICTED, OBSERVED, 3, ONES), 1 / 2),
        (metrics.correlation_gap(PREDICTED, OBSERVED, LOW, ONES), stats.pearsonr([0, 1, 2], [1, 0, 4])[0] - overall),
        (metrics.calibration_gap(PREDICTED, OBSERVED, LOW, ONES), 2 / 3 - 1 / 2),
        (metrics.representation(LOW, OBSERVED, np.array([2, 1, 1, 1, 1, 1]), ONES), (6 / 4) / (19 / 7)),
        (metrics.crps(PREDICTED, None, OBSERVED, ONES), 9 / 6),
        # Ten bins of two. The errors cancel in all but the last, whose mean error is 2.
        (
            metrics.calibration_error(
                np.arange(20.0), np.arange(20.0) + np.array([1, -1] * 9 + [1, 3]), np.ones((1, 20))
            ),
            0.2,
        ),
    ]
    np.testing.assert_allclose([value[0] for value, _ in expected], [value for _, value in expected])
    assert np.isnan(metrics.correlation(0.1 + 0 * PREDICTED, OBSERVED, ONES))


def test_crps_is_its_integral():
    exact = sum(
        integrate.quad(lambda x: (stats.norm.cdf(x, 1, 2) - (x > 2.5)) ** 2, *ends)[0]
        for ends in ((-30, 2.5), (2.5, 30))
    )
    assert metrics.crps(np.array([1.0]), np.array([2.0]), np.array([2.5]), np.ones((1, 1)))[0] == pytest.approx(exact)


@given(st.integers(0, 1000))
def test_bootstrap_weights_are_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    first, second, counts = *rng.normal(size=(2, 30)), rng.multinomial(30, np.full(30, 1 / 30))
    for metric in (metrics.correlation, metrics.rmse):
        assert metric(first, second, counts[None]) == pytest.approx(
            metric(first.repeat(counts), second.repeat(counts), np.ones((1, 30)))
        )


def test_carried_ratings_are_weighted_by_their_days():
    visits = pd.DataFrame(
        {
            "date": [day(0), day(17), day(21)],
            "site_id": list("aab"),
            "rating": [1, 3, 8],
            "type": "Rats",
            "area_id": "01",
        }
    )
    train, test = ub.build_city(toy.grid(), None, visits, end=day(28)).split(day(14))
    assert targets_of(test).rating[0, 0] == 5.5
    assert targets_of(test, "carried", train).rating[0, 0] == pytest.approx((3 * 1 + 11 * 3 + 7 * 8) / 21)


def test_kriging_matches_scikit_learn():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(0)
    centres, sites = rng.uniform(0, 10, (200, 2)), np.arange(200) < 120
    values = np.linalg.cholesky(kernels.Matern(3, nu=0.5)(centres) + 0.3 * np.eye(200)) @ rng.normal(size=200)
    model = GaussianProcessRegressor(
        1.0 * kernels.Matern(nu=0.5) + kernels.WhiteKernel() + kernels.ConstantKernel(10, "fixed"), normalize_y=True
    )
    np.testing.assert_allclose(
        krige(centres, values, 1.0 * sites, []).mean[120:],
        model.fit(centres[:120], values[:120]).predict(centres[120:]),
        atol=0.02,
    )


@pytest.fixture(scope="module")
def comparison(fit, gnn, halves):
    return ub.compare({"svi": fit, "gnn": gnn}, halves[1]).set_index(["model", "metric", "type"]).sort_index()


def test_scores_match_plain_pandas(comparison, fit, halves):
    train, test = halves
    kind = train.types.index("Rodent")
    known, later = (city.inspections[city.inspections["type"] == kind] for city in halves)
    observed = (later.groupby("area")["rating"].mean() - known["rating"].mean()) / known["rating"].std(ddof=0)
    predicted = fit.ratings().query("type == 'Rodent'")["mean"].reset_index(drop=True)[observed.index]
    assert comparison["value"]["svi", "rating_correlation", "Rodent"] == pytest.approx(predicted.corr(observed))
    assert comparison["value"]["city_mean", "rating_rmse", "Rodent"] == pytest.approx(np.sqrt(np.mean(observed**2)))
    assert 0.82 < comparison["value"]["svi", "coverage", "average"] < 0.97
    assert comparison.loc["svi", "report_rmse", "average"]["types"] == len(test.types)


def test_undefined_metrics_are_missing_and_differences_have_intervals(comparison):
    constant, worse = (
        comparison.loc["city_mean", "rating_correlation", "average"],
        comparison.loc["city_mean", "rating_rmse", "average"],
    )
    assert np.isnan(constant["value"])
    assert (constant["types"], worse["types"]) == (0, 3)
    assert 0 < worse["lower"] < worse["difference"] < worse["upper"]
    assert np.isnan(comparison["value"]["report_frequency", "rating_rmse", "average"])


def test_anyones_predictions_from_a_file(fit, halves, tmp_path):
    fit.ratings().sample(frac=1, random_state=0).to_csv(tmp_path / "theirs.csv", sep=";", decimal=",", index=False)
    table = ub.compare({"svi": fit, "theirs": tmp_path / "theirs.csv"}, halves[1], baselines=())
    assert table.query("model == 'theirs' and metric == 'rating_rmse'")["difference"].abs().max() < 1e-9
    with pytest.raises(ub.InputError, match="not in this city: 'nowhere'"):
        ub.compare({"theirs": fit.ratings().assign(area_id="nowhere")}, halves[1])


def test_unfair_comparisons_are_refused(fit, simulated, halves):
    with pytest.raises(ub.InputError, match="trained on inspections that it would be scored on"):
        ub.compare({"svi": fit}, simulated[0])
    with pytest.raises(ub.InputError, match="different city"):
        ub.compare({"svi": fit}, ub.simulate_city(1)[0].window("2023-03-01"))
    train, test = halves[0].split(areas=halves[0].areas["area_id"][:60])
    assert len(ub.compare({"mean": ub.fit_baseline(train, "area_mean")}, test))


def test_the_gnn_against_the_posterior(fit, gnn):
    coefficients, maps, outside = ub.agreement(fit, gnn)
    np.testing.assert_allclose(coefficients["gnn"], gnn.coefficients()["mean"])
    ours, theirs = (each.ratings().query("type == 'Rodent'") for each in (fit, gnn))
    assert maps.set_index("type")["correlation"]["Rodent"] == pytest.approx(ours["mean"].corr(theirs["mean"]))
    assert set(outside.query("type == 'Rodent'")["area_id"]) == set(
        ours["area_id"][~theirs["mean"].between(ours["lower"], ours["upper"])]
    )


@pytest.mark.parametrize("units", [lambda z: 70 + 10 * z, lambda z: z.rank(), lambda z: z.rank(pct=True)])
def test_predictions_that_are_not_z_scores_are_refused(gnn, halves, units):
    table = gnn.ratings().assign(mean=lambda rows: units(rows["mean"]))
    with pytest.raises(ub.InputError, match="does not hold z-scores"):
        ub.compare({"mine": table}, halves[1], train=halves[0])
