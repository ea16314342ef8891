"""The collapsed likelihoods against the rows that they stand for."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import toy
from numpyro import handlers
from scipy import integrate, special, stats

from urban_bayes.city.adjacency import adjacency
from urban_bayes.fitting import prepare
from urban_bayes.model import derived, inputs
from urban_bayes.model.basis import graph_basis
from urban_bayes.model.fields import spectrum
from urban_bayes.model.lasting import lasting_shares
from urban_bayes.model.likelihoods import ReportPeriods, cell_scores
from urban_bayes.model.site_slope import SiteSlope, within_area_slope
from urban_bayes.model.urban import urban
from urban_bayes.settings import ModelSettings

ORDER = ["Potholes", "Rats", "Noise"]  # the model puts rated types first


def raw_rows():
    """The toy events, with the week, the area and the z-score worked out apart from the library."""
    tables = []
    for rows in toy.events():
        area = (rows["lon"] - toy.WEST) // toy.STEP + 3 * ((rows["lat"] - toy.SOUTH) // toy.STEP)
        tables.append(rows.assign(week=(rows["date"] - toy.START).dt.days // 7, area=area.astype(int)))
    return tables[0], tables[1].assign(z=tables[1].groupby("type")["rating"].transform(stats.zscore))


@pytest.fixture(scope="module", params=["level", "score"])
def drawn(request, tiny):
    settings = ModelSettings(site_covariate=request.param)
    with pytest.MonkeyPatch.context() as patch:  # the rows know nothing of the weight for overdispersion
        patch.setattr(inputs, "within_area_slope", lambda _: SiteSlope(0, 1, 1))
        data = prepare(tiny, settings).inputs

    @jax.jit
    def draw(data):
        with handlers.trace() as trace:
            state = handlers.seed(urban, 3)(data, settings)
        logs = {
            name: site["fn"].log_prob(site["value"]).sum() for name, site in trace.items() if site.get("is_observed")
        }
        sds = derived.noise_sds(state.terms)
        return state, logs, sds, derived.site_levels(cell_scores(data.inspections, *sds), state.terms, data)[0]

    return request.param, *jax.device_get(draw(data))


def test_inspections(drawn):
    _, state, logs, (between, within), _ = drawn
    total = 0.0
    for (name, _, area), visits in raw_rows()[1].groupby(["type", "site_id", "area"]):
        kind = ORDER.index(name)
        covariance = float(between[kind]) ** 2 + float(within[kind]) ** 2 * np.eye(len(visits))
        total += stats.multivariate_normal.logpdf(
            visits["z"], np.full(len(visits), state.rating[kind, area]), covariance
        )
    assert logs["mean_score"] + logs["score_spread"] == pytest.approx(total, rel=1e-4)


def test_reports_at_sites(drawn, tiny):
    form, state, logs, (between, within), centre = drawn
    (reports, inspections), terms, total = raw_rows(), state.terms, 0.0
    for (name, site, area), visits in inspections.groupby(["type", "site_id", "area"]):
        kind, heard = ORDER.index(name), set(reports["week"][(reports["type"] == name) & (reports["site_id"] == site)])
        trust = between[kind] ** 2 / (between[kind] ** 2 + within[kind] ** 2 / len(visits))
        for week in range(visits["week"].min() + (form == "level"), 8):
            last = visits["z"][visits["week"] == visits["week"][visits["week"] <= week].max()].mean()
            level = centre[kind, area] + trust * (visits["z"].mean() - centre[kind, area]) if form == "level" else last
            logit = (
                terms["c"][kind, 0]
                + terms["alpha"][kind, 0] * level
                + terms["theta"][kind] @ tiny.design()[area]
                + state.u[kind, area]
            )
            total += stats.bernoulli.logpmf(week in heard, special.expit(logit))
    assert logs["site_reports"] == pytest.approx(total, rel=1e-4)


def test_reports_in_areas(drawn):
    _, state, logs, _, _ = drawn
    reports, total = raw_rows()[0], 0.0
    for (kind, area), logit in np.ndenumerate(state.logit.astype(float)):
        heard = set(reports["week"][(reports["type"] == ORDER[kind]) & (reports["area"] == area)])
        chance, rough = special.expit(logit), float(state.field.rough[kind, 0])
        yes, no = 1 / (rough**2 * (1 - chance)), 1 / (rough**2 * chance)
        for week in range(8):  # each week given those before it, as draws from an urn
            total += np.log((yes if week in heard else no) / (yes + no))
            yes, no = yes + (week in heard), no + (week not in heard)
        total += np.log(special.comb(8, len(heard)))
    assert logs["area_reports"] == pytest.approx(total, rel=1e-4)


@pytest.mark.parametrize(
    ("logit", "rough", "hits"), [(-11, 0.05, 0), (-9, 0.4, 2), (-2, 0.3, 20), (0.5, 1.5, 70), (4, 0.8, 78)]
)
def test_the_beta_binomial_and_its_gradient_hold_in_float32(logit, rough, hits):
    def exact(logit, rough):
        return stats.betabinom.logpmf(hits, 78, (1 + np.exp(logit)) / rough**2, (1 + np.exp(-logit)) / rough**2)

    def ours(logit, rough):
        return ReportPeriods(logit, rough, 78.0, np.log(special.comb(78, hits))).log_prob(jnp.float32(hits))

    value, gradient = jax.value_and_grad(ours, (0, 1))(jnp.float32(logit), jnp.float32(rough))
    slopes = [(exact(logit + a, rough + b) - exact(logit - a, rough - b)) / 2e-3 for a, b in 1e-3 * np.eye(2)]
    assert value == pytest.approx(exact(logit, rough), abs=2e-3)
    np.testing.assert_allclose(gradient, slopes, rtol=0.01, atol=0.01)


def test_the_rough_sd_is_that_of_the_logit():
    yes, no = (1 + np.exp(-3)) / 0.3**2, (1 + np.exp(3)) / 0.3**2
    variance = integrate.quad(lambda p: (special.logit(p) + 3) ** 2 * stats.beta.pdf(p, yes, no), 0, 1)[0]
    assert np.sqrt(variance) == pytest.approx(0.3, rel=0.05)


def test_the_basis_diagonalises_propagation(simulated):
    counts = simulated[0].counts()
    basis, graph = graph_basis(counts.links, counts.centres, 20), adjacency(counts.links, 200).toarray()
    step = np.eye(200) - (np.diag(graph.sum(axis=1)) - graph) / graph.sum(axis=1).mean()
    gains = basis.vectors[0].T @ np.linalg.solve(np.eye(200) - 0.9 * step, basis.vectors[0])
    sds = np.asarray(spectrum(basis.roughness, jnp.array([3.0]), 200))[0]
    np.testing.assert_allclose(gains / gains[0, 0], np.diag((sds / sds[0]) ** (4 / 3)), atol=1e-4)


def test_a_large_city_gets_a_basis_for_each_district():
    grid = np.arange(72 * 73).reshape(72, 73)
    links = np.vstack([np.column_stack([each[:-1].ravel(), each[1:].ravel()]) for each in (grid, grid.T)])
    centres = np.column_stack(np.divmod(grid.ravel(), 73))
    basis = graph_basis(links, centres, 16)
    field = np.zeros(3 * 1752)
    field[basis.slots] = np.sin(centres[:, 0] / 15) + np.cos(centres[:, 1] / 20)
    assert basis.vectors.shape == (3, 1752, 16)
    assert np.sum((field.reshape(3, 1, -1) @ basis.vectors) ** 2) > 0.97 * np.sum(field**2)


def test_dispersion_is_one_for_binomial_sites_and_more_for_uneven_ones():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"area": rng.integers(50, size=5000), "score": rng.normal(size=5000), "trials": 50})
    even, uneven = (
        within_area_slope(
            rows.assign(hits=rng.binomial(50, special.expit(-4.5 - 0.5 * rows["score"] + rng.normal(0, sd, 5000))))
        )
        for sd in (0, 0.8)
    )
    assert (even.slope, even.dispersion) == pytest.approx((-0.5, 1), abs=0.08)
    assert uneven.dispersion > 1.5


def test_only_a_pattern_that_changes_between_halves_is_discounted(simulated):
    from dataclasses import replace

    counts = simulated[0].counts()
    spells = counts.spell_reports()
    moving = np.sign(counts.centres[spells["area"], 0] * (spells["period"] - 38.5)) * np.sign(
        counts.centres[spells["area"], 1]
    )
    assert (lasting_shares(counts) > 0.9).all()
    assert (lasting_shares(replace(counts, spells=counts.spells.assign(score=spells["score"] + moving))) < 0.6).all()
