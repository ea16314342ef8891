"""The ArviZ workflow, on whichever line is installed."""

import sys
import warnings

import numpy as np
import pytest
import xarray as xr

import urban_bayes as ub


@pytest.fixture(scope="module")
def data(fit):
    return fit.to_arviz()


@pytest.fixture
def az(data):
    return sys.modules["arviz"]


def test_the_groups(data, fit):
    assert data["posterior"]["theta"].dims == ("chain", "draw", "type", "covariate")
    np.testing.assert_allclose(data["posterior"]["rating"].mean(("chain", "draw")), fit.cells["rating"], atol=0.06)
    assert data["prior"]["rating"].shape[2:] == (10, 200)
    assert float(data["prior"]["pooled_theta"].std()) == pytest.approx(ub.Priors.theta_sd, rel=0.1)
    for name in ("report_periods", "mean_score"):
        replicates, observed = data["posterior_predictive"][name], data["observed_data"][name]
        assert float(xr.corr(replicates.mean(("chain", "draw")), observed)) > 0.85
        before, after = (each.std("draw", skipna=False).mean() for each in (data["prior_predictive"][name], replicates))
        assert before > after


def test_the_summary_puts_each_value_under_its_label(data, az, fit):
    ours = fit.coefficients().set_index(["type", "term"]).loc[("Rodent", "income"), ["mean", "lower", "upper"]]
    np.testing.assert_allclose(
        fit.summary().loc["theta[Rodent, income]", ["mean", "lower", "upper"]], ours.astype(float), atol=0.02
    )
    for names in (["pooled_theta", "beta", "theta"], ["alpha", "theta", "mu", "beta"]):
        means = az.summary(data, var_names=names, kind="stats", round_to="none")["mean"]
        for name, dim in (("theta", "type"), ("beta", "rated_type")):
            for (kind, covariate), mean in (
                fit.posterior[name].mean(("chain", "draw")).transpose(dim, ...).to_series().items()
            ):
                assert means[f"{name}[{kind}, {covariate}]"] == pytest.approx(mean, abs=1e-5)


def test_loo_compare_and_power_scaling(data, az, halves):
    other = ub.run_svi(halves[0].with_covariates([]), variant="ratings_only", basis_size=2, epoch="none").to_arviz(
        prior=False
    )
    with warnings.catch_warnings(action="ignore"):
        assert float((az.loo(data, pointwise=True).pareto_k > 0.7).mean()) < 0.02
        assert az.compare({"plain": other, "full": data}).index[0] == "full"
        if hasattr(az, "psense"):
            shift = az.psense(data, group="prior", var_names=["pooled_alpha"])["pooled_alpha"]
        else:
            shift = az.psens(data, component="prior", var_names=["pooled_alpha", "alpha"])["pooled_alpha"]
    assert 0 < float(shift) < 0.2


@pytest.mark.slow
def test_the_prior_of_counts_can_be_drawn():
    city, _ = ub.simulate_city(1, areas=30, types=1, rated=1, sites=300, counts=True, weeks=8)
    assert np.isfinite(ub.run_svi(city).to_arviz()["prior"]["rating"]).all()
