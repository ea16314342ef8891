"""The model under NumPyro's own tools, and with a component from outside the package."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, init_to_median
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.inspect import get_model_relations
from numpyro.infer.util import log_density

import urban_bayes as ub

DATA = ("scores", "inspected", "site_reports", "area_reports")


@pytest.fixture(scope="module")
def small():
    return ub.simulate_city(3, areas=40, types=3, rated=2, covariates=2, sites=800, weeks=40)


@pytest.mark.parametrize("epoch", ["none", pytest.param("auto", marks=pytest.mark.slow)])
def test_it_can_be_sampled_and_conditioned(small, epoch):
    city, key = small[0], jax.random.key(0)
    model = handlers.condition(ub.numpyro_model(city, observed=False, epoch=epoch), {"pooled_alpha": -2.0})
    drawn = jax.jit(Predictive(model, num_samples=40))(key)
    assert [drawn[name].shape[1:] for name in ("alpha", "theta", "rating", "scores")] == [
        (2,),
        (2, 2),
        (3, 40),
        (len(city.inspections),),
    ]
    assert all(np.isfinite(each).all() for each in drawn.values())
    assert drawn["alpha"].mean() == pytest.approx(-2, abs=0.15)
    assert set(DATA) <= set(drawn)
    if epoch == "auto":
        np.testing.assert_array_equal(drawn["epoch_reports"].sum(axis=-1), drawn["area_reports"])
        assert drawn["rating_drift"].shape[1:] == (9, 2, 40)


@pytest.mark.slow
def test_conditioning_on_the_citys_data_gives_the_observed_model(small):
    observed, unobserved = (ub.numpyro_model(small[0], observed=each) for each in (True, False))

    @jax.jit
    def both():
        sites = handlers.trace(handlers.seed(observed, 0)).get_trace()
        values = {name: site["value"] for name, site in sites.items() if site["type"] == "sample"}
        return [log_density(each, (), {}, values)[0] for each in (observed, unobserved)]

    np.testing.assert_allclose(*both(), rtol=1e-5)


class Festivals(ub.Component):
    """Festivals bring reports of every type, and a survey measures the first type's ratings with unknown noise."""

    def __init__(self, festivals, survey):
        self.festivals, self.survey = festivals, survey

    def sample(self, state):
        state.report_offset += numpyro.sample("festival_effect", dist.Normal(0, 1)) * self.festivals

    def observe(self, state):
        noise = numpyro.sample("survey_noise", dist.HalfNormal(1.0))
        with numpyro.plate("surveyed", len(self.survey)), handlers.scale(scale=1.0):
            numpyro.sample("survey", dist.Normal(state.rating[0], noise), obs=self.survey)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["run_svi", "run_nuts"])
def test_a_users_component_recovers_its_parameters(method):
    city, truth = ub.simulate_city(4, areas=100, types=1, rated=1, covariates=1, sites=1500, habit=0.15, inspected=1)
    rng, festivals = np.random.default_rng(0), np.arange(100) % 2
    survey = truth.ratings["value"].to_numpy() + rng.normal(0, 0.7, 100)
    # Without a festival, the reports of every other week go.
    week = (city.reports["day"] - city.calendar.start) // 7
    thinned = (festivals[city.reports["area"]] == 0) & (week % 2 == 0) & (city.reports["site"] < 0)
    city = replace(city, reports=city.reports[~thinned])
    counts = city.counts()
    gap = np.diff([np.log(rate / (1 - rate)).mean() for rate in (counts.hits[0, at::2] / 78 for at in (0, 1))])[0]
    fit = getattr(ub, method)(city, extend=[Festivals(festivals, survey)], epoch="none")
    assert fit.converged
    assert float(fit.posterior["survey_noise"].mean()) == pytest.approx(0.7, abs=0.12)
    assert float(fit.posterior["festival_effect"].mean()) == pytest.approx(gap, abs=0.15)


def test_any_support_and_a_scaled_likelihood(small):
    def extra(state):
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(3)))
        with handlers.scale(scale=10.0):
            numpyro.sample("votes", dist.Multinomial(10, shares), obs=jnp.array([6, 3, 1]))

    shares = ub.run_svi(small[0].with_covariates([]), variant="ratings_only", epoch="none", extend=[extra]).posterior[
        "shares"
    ][0]
    exact = dist.Dirichlet(np.array([61.0, 31, 11]))
    np.testing.assert_allclose(shares.mean("draw"), exact.mean, atol=0.01)
    np.testing.assert_allclose(shares.std("draw"), exact.variance**0.5, rtol=0.2)


@pytest.mark.parametrize(
    ("extension", "message"),
    [
        (ub.Component, "instances"),
        (lambda _: numpyro.sample("coin", dist.Bernoulli(0.5)), "is discrete"),
        (lambda _: numpyro.param("weight", 1.0), "not fitted"),
        (lambda _: numpyro.sample("alpha", dist.Normal()), "called 'alpha' already"),
    ],
)
def test_a_component_that_cannot_be_fitted_is_named(tiny, extension, message):
    with pytest.raises(ub.InputError, match=message):
        ub.run_svi(tiny, extend=[extension])


@pytest.mark.slow
def test_numpyros_own_inference_runs(small):
    model, key = ub.numpyro_model(small[0], epoch="none"), jax.random.key(0)
    assert "pooled_alpha" in get_model_relations(model)["sample_sample"]["alpha"]
    losses = (
        SVI(model, AutoNormal(model), numpyro.optim.Adam(0.02), Trace_ELBO()).run(key, 1500, progress_bar=False).losses
    )
    assert losses[-100:].mean() < losses[:20].mean() / 2
    mcmc = MCMC(
        NUTS(model, max_tree_depth=7, init_strategy=init_to_median), num_warmup=200, num_samples=100, progress_bar=False
    )
    mcmc.run(key)
    ours = ub.run_svi(small[0], epoch="none").cells["rating"]
    assert np.corrcoef(mcmc.get_samples()["rating"].mean(axis=0).ravel(), ours.to_numpy().ravel())[0, 1] > 0.95
