"""The collapsed likelihoods against the rows that they stand for."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import toy
from numpyro import handlers
from scipy import integrate, special, stats

import urban_bayes as ub
from urban_bayes.city import collapse
from urban_bayes.city.adjacency import adjacency
from urban_bayes.city.scales import Scale
from urban_bayes.model.basis import graph_basis
from urban_bayes.model.distributions import ReportPeriods, SitePeriods
from urban_bayes.model.families.base import Visits
from urban_bayes.model.families.choice import family_of
from urban_bayes.model.fields import spectrum
from urban_bayes.model.observe import site_rows
from urban_bayes.model.observe.dispersion import SiteSlope, within_area_slope
from urban_bayes.model.observe.site_reports import SiteReports
from urban_bayes.model.urban import compose
from urban_bayes.posterior.fitting import prepare
from urban_bayes.settings import ModelSettings

TYPES, RATED = ["Noise", "Potholes", "Rats"], ["Potholes", "Rats"]


def raw_rows():
    """The toy events, with the week, the area and the z-score worked out apart from the library."""
    tables = []
    for rows in toy.events():
        area = (rows["lon"] - toy.WEST) // toy.STEP + 3 * ((rows["lat"] - toy.SOUTH) // toy.STEP)
        tables.append(rows.assign(week=(rows["date"] - toy.START).dt.days // 7, area=area.astype(int)))
    return tables[0], tables[1].assign(z=tables[1].groupby("type")["rating"].transform(stats.zscore))


def run(city, settings, collapsed):
    """Draw from the prior, and return the observed sites' log densities and some of the state."""
    problem = prepare(city, settings)
    model = compose(problem.counts, problem.basis, settings, collapsed=collapsed)[0]

    @jax.jit
    def draw(model):
        with handlers.trace() as trace, handlers.seed(rng_seed=3):
            state = model.run(predict=False)
        observed = {name: site for name, site in trace.items() if site.get("is_observed")}
        logs = {
            name: jnp.sum(site["fn"].log_prob(site["value"]) * (1 if site["scale"] is None else site["scale"]))
            for name, site in observed.items()
        }
        names = ("rating", "between", "within", "terms", "site_habit", "area_logit", "habit_field")
        centre = model.find(SiteReports)._shrinkage(state, state.summaries)[0]
        return logs, {name: getattr(state, name) for name in names} | {"centre": centre}

    logs, state = jax.device_get(draw(model))
    return logs, SimpleNamespace(**state)


@pytest.fixture(scope="module", params=[("level", True), ("score", False)])
def drawn(request, tiny):
    with pytest.MonkeyPatch.context() as patch:  # the rows know nothing of the weight for overdispersion
        patch.setattr(site_rows, "within_area_slope", lambda _: SiteSlope(0, 1, 1))
        patch.setattr(collapse, "slot_reports", lambda _, hits, __: (hits, np.ones(3, int)))
        city = replace(tiny, families=dict.fromkeys(RATED, "normal"))
        return request.param[0], *run(city, ModelSettings(site_covariate=request.param[0]), request.param[1])


def test_inspections(drawn):
    (_, logs, state), total = drawn, 0.0
    for (name, _, area), visits in raw_rows()[1].groupby(["type", "site_id", "area"]):
        kind = RATED.index(name)
        covariance = float(state.between[kind, 0]) ** 2 + float(state.within[kind, 0]) ** 2 * np.eye(len(visits))
        total += stats.multivariate_normal.logpdf(
            visits["z"], np.full(len(visits), state.rating[kind, area]), covariance
        )
    assert logs["scores"] == pytest.approx(total, rel=1e-4)


def test_reports_at_sites(drawn, tiny):
    form, logs, state = drawn
    (reports, inspections), terms, groups = raw_rows(), state.terms, {}
    for (name, site, area), visits in inspections.groupby(["type", "site_id", "area"]):
        kind, heard = RATED.index(name), set(reports["week"][(reports["type"] == name) & (reports["site_id"] == site)])
        centre, between, within = state.centre[kind, area], state.between[kind, 0] ** 2, state.within[kind, 0] ** 2
        for week in range(visits["week"].min() + (form == "level"), 8):
            latest = visits["week"][visits["week"] <= week].max()
            level, group = visits["z"][visits["week"] == latest].mean(), (name, site, latest)
            if form == "level":
                level = centre + (visits["z"].mean() - centre) * between / (between + within / len(visits))
                group = (name, area, len(visits), round(level, 5))
            logit = terms["c"][kind, 0] + terms["alpha"][kind, 0] * level + terms["theta"][kind] @ tiny.design()[area]
            groups.setdefault(group, (logit + state.site_habit[kind, area], []))[1].append(week in heard)
    total = sum(stats.binom.logpmf(sum(weeks), len(weeks), special.expit(logit)) for logit, weeks in groups.values())
    assert logs["site_reports"] == pytest.approx(total, rel=1e-4)


@pytest.mark.slow
def test_merging_alike_visits_changes_nothing():
    city = ub.simulate_city(
        1, areas=12, types=1, rated=1, sites=300, weeks=300, grades=True, inspectors=0.3, covariates=0
    )[0]
    (merged, _), (apart, _) = (run(city, ModelSettings(epoch="none"), collapsed) for collapsed in (True, False))
    assert merged["scores"] == pytest.approx(apart["scores"], rel=1e-5)


SCALES = {
    "binary": (Scale("binary", 0.9, 0.3, 0, 1, (0, 1), (0.1, 0.9)), [[1], [0, 1, 1], [0, 0], [1] * 12]),
    "ordinal": (Scale("ordinal", 1.2, 0.8, 0, 2, (0, 1, 2), (0.2, 0.4, 0.4)), [[0], [2, 1, 2], [0, 2], [1] * 8]),
    "count": (Scale("count", -3, 4, -np.inf, 0), [[0], [-2, -5, 0], [-40], [-9] * 8]),
}


@pytest.mark.parametrize("name", SCALES)
def test_quadrature_against_a_fine_grid(name):
    (scale, sites), between, within, rating, offset = SCALES[name], 0.6, 0.8, 0.3, -0.2
    family, level = family_of(scale), np.linspace(-6, 6, 4001)

    def chance(score):
        if name == "count":
            return stats.nbinom.pmf(
                -score, within**-2, 1 / (1 + within**2 * 3 * np.exp(-level - offset - between**2 / 2))
            )
        edges = np.r_[-np.inf, family.cutpoints, np.inf][score : score + 2, None]
        return np.diff(stats.logistic.cdf(edges, level + offset, within / 1.7), axis=0)[0]

    prior = stats.norm.pdf(level, rating, between) * (level[1] - level[0])
    exact = [np.log(prior @ np.prod([chance(each) for each in site], axis=0)) for site in sites]
    site, score = np.repeat(range(4), list(map(len, sites))), scale.z(np.concatenate(sites))
    visits = Visits(site, score, np.ones(len(site)), np.full(len(site), offset))
    found = jax.jit(lambda family, visits: family.site_log_prob(jnp.full(4, rating), visits, between, within))(
        family, visits
    )
    np.testing.assert_allclose(found, exact, atol=0.03)


@pytest.mark.parametrize("scale", [*(each[0] for each in SCALES.values()), Scale("student", 0, 1, -np.inf, np.inf)])
def test_a_familys_draws_have_its_moments(scale):
    size = 40_000
    visits = Visits(np.arange(size), None, np.ones(size), np.zeros(size))

    @jax.jit
    def both(family):
        return family.sample(jax.random.key(0), jnp.full(size, 0.3), visits, 0.6, 0.5), family.moments(
            jnp.array([0.3]), 0.6, 0.5
        )

    scores, (mean, between, within) = jax.device_get(both(family_of(scale)))
    assert scores.mean() == pytest.approx(mean[0], abs=0.015)
    assert scores.var() == pytest.approx(between[0] + within[0], rel=0.1)


def test_heavy_tails_are_a_multivariate_t():
    scores, covariance = np.array([0.5, -1.0, 6.0]), 0.36 + 0.64 * np.eye(3)
    visits = Visits(np.zeros(3, int), scores, np.ones(3), np.zeros(3))
    found = jax.jit(family_of(Scale("student", 0, 1, -9, 9)).site_log_prob)(jnp.array([0.3]), visits, 0.6, 0.8)
    assert found[0] == pytest.approx(stats.multivariate_t.logpdf(scores, np.full(3, 0.3), covariance / 2, 4), abs=1e-3)


def test_both_report_distributions_have_a_gradient_in_their_trials():
    def exact(trials):
        ways = special.gammaln(trials + 1) - special.gammaln(trials - 2)
        return 2 * ways - trials * np.log(2) + special.betaln(8 + 3, 8 + trials - 3)

    ours = jax.jit(
        jax.grad(lambda trials: SitePeriods(0.0, trials).log_prob(3) + ReportPeriods(0.0, 0.5, trials).log_prob(3))
    )
    assert ours(10.0) == pytest.approx((exact(10.001) - exact(9.999)) / 0.002, rel=0.01)


def test_reports_in_areas(drawn):
    _, logs, state = drawn
    reports, total = raw_rows()[0], 0.0
    for (kind, area), logit in np.ndenumerate(state.area_logit.astype(float)):
        heard = set(reports["week"][(reports["type"] == TYPES[kind]) & (reports["area"] == area)])
        chance, rough = special.expit(logit), float(state.habit_field.rough[kind, 0])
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
        return ReportPeriods(logit, rough, 78.0).log_prob(jnp.float32(hits))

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
    gains = basis.rows[0] @ np.linalg.solve(np.eye(200) - 0.9 * step, basis.columns[0])
    sds = spectrum(basis, np.array([[3.0]]))[0]
    np.testing.assert_allclose(gains / gains[0, 0], np.diag((sds / sds[0]) ** (4 / 3)), atol=1e-4)


def test_a_large_citys_fields_have_no_seams():
    grid = np.arange(72 * 73).reshape(72, 73)
    links = np.vstack([np.column_stack([each[:-1].ravel(), each[1:].ravel()]) for each in (grid, grid.T)])
    centres = np.column_stack(np.divmod(grid.ravel(), 73))
    basis = graph_basis(links, centres, 16)
    fields = basis.expand(np.diag(spectrum(basis, np.array([[6.0]]))[0]))  # their covariance is fields' fields
    first, second = fields[:, links[:, 0]], fields[:, links[:, 1]]
    correlation = np.sum(first * second, axis=0) / np.linalg.norm(first, axis=0) / np.linalg.norm(second, axis=0)
    assert (len(basis.rows), correlation.min() > 0.8) == (3, True)
    np.testing.assert_allclose(basis.project(fields[:1]) @ np.ones(48), fields[0] @ basis.expand(np.ones((1, 48)))[0])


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
