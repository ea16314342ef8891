import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import stats

import urban_bayes as ub
from urban_bayes.city.adjacency import adjacency
from urban_bayes.evaluation.recovery import rating_correlation
from urban_bayes.gnn.loss import collapsed_rows, losses, total_loss
from urban_bayes.gnn.network import convolution_graph, first_weights, predicted_ratings
from urban_bayes.gnn.settings import GnnSettings


def paper_rows(types):
    """One row for each week of a site with a rating, or of an area without one."""
    reports, inspections = (
        rows.assign(
            week=(rows["date"] - toy.START).dt.days // 7,
            area=((rows["lon"] - toy.WEST) // toy.STEP + 3 * ((rows["lat"] - toy.SOUTH) // toy.STEP)).astype(int),
        )
        for rows in toy.events()
    )
    inspections["z"], rows = inspections.groupby("type")["rating"].transform(stats.zscore), []
    for kind, area, week in np.ndindex(3, 9, 8):
        here, heard = (
            each[(each["type"] == types[kind]) & (each["area"] == area)]
            for each in (inspections, reports[reports["week"] == week])
        )
        if here.empty:
            rows.append((kind, area, 0, 0.0, len(heard) > 0))
        for site, visits in here[here["week"] <= week].groupby("site_id"):
            rows.append(
                (
                    kind,
                    area,
                    1,
                    visits["z"][visits["week"] == visits["week"].max()].mean(),
                    site in set(heard["site_id"]),
                )
            )
    return (np.array(column) for column in zip(*rows, strict=True))


@pytest.mark.parametrize("share", [0.0, 0.6])
def test_the_collapsed_loss_and_its_gradient_are_equation_21(tiny, share):
    settings = GnnSettings(theta_penalty=0.1, alpha_penalty=0.2, rating_weight=3.0, coefficient_gradient=share)
    kind, area, observed, score, reported = paper_rows(tiny.types)
    rows, design, rng = (
        collapsed_rows(tiny.counts(), 8),
        np.column_stack([np.ones(9), tiny.design()]),
        np.random.default_rng(0),
    )

    def by_rows(rating, coefficients):
        own = coefficients.at[0].set(coefficients[1:].mean(axis=0))[kind]  # Noise has no ratings
        own = jnp.where(observed[:, None], own, share * own + (1 - share) * jax.lax.stop_gradient(own))
        predicted = rating[kind, area]
        chance = jax.nn.sigmoid(
            own[:, 0] * jnp.where(observed, score, predicted) + jnp.sum(own[:, 1:] * design[area], axis=1)
        )
        entropy = -jnp.log(jnp.where(reported, chance, 1 - chance))
        total = (1 - observed) @ entropy + 20 * observed @ entropy + 3 * observed @ (predicted - score) ** 2
        total += 1e-6 * 16_000 * (1 - observed) @ predicted**2
        return (
            total / len(kind) + 0.1 * jnp.sum(coefficients[1:, 2:] ** 2) + 0.2 * jax.nn.relu(coefficients[1:, 0]).sum()
        )

    def collapsed(rating, coefficients):
        return total_loss(losses(rating, coefficients, 0.0, rows, settings), rows, settings)

    point = rng.normal(size=(3, 9)), rng.normal(size=(3, 3))
    ours, theirs = (jax.tree.leaves(jax.jit(jax.value_and_grad(each, (0, 1)))(*point)) for each in (collapsed, by_rows))
    for first, second in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-6)


def test_the_network_and_its_gradient_match_a_dense_one():
    rng = np.random.default_rng(0)
    links = np.array([(0, each) for each in range(1, 12)] + [(1, 2), (3, 4)])  # a hub, and an island at 12
    looped = adjacency(links, 13).toarray() + np.eye(13)
    matrix = looped / np.sqrt(np.outer(looped.sum(axis=1), looped.sum(axis=1)))
    weights = jax.tree.map(lambda each: each + rng.normal(0, 0.3, each.shape), first_weights(13, 3, 13, 4, rng))

    def dense(w):
        def norm(values, name):
            return (values - values.mean(axis=0)) / jnp.sqrt(values.var(axis=0) + 1e-5) * w[f"{name}_scale"] + w[
                f"{name}_shift"
            ]

        hidden = norm(jax.nn.leaky_relu(matrix @ jnp.eye(13) @ w["first"] + w["first_bias"]), "first")
        return (jnp.eye(3) @ w["type_layer"] + w["type_bias"]) @ norm(
            matrix @ hidden @ w["second"] + w["second_bias"], "second"
        ).T

    graph = jax.device_put(convolution_graph(links, 13))
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda w, f=f: jnp.sin(f(w)).sum()))(weights)
        for f in (lambda w: predicted_ratings(w, graph), dense)
    )
    jax.tree.map(lambda first, second: np.testing.assert_allclose(first, second, rtol=2e-3, atol=2e-3), ours, theirs)


def test_it_behaves_as_the_paper_reports(gnn, halves, simulated):
    seen = gnn.training.cell_table(
        score=gnn.training.data["score"].to_numpy(), mean=gnn.cells["rating"].to_numpy()
    ).dropna()
    assert seen["mean"].corr(seen["score"]) > 0.95
    full, reports_only = (
        rating_correlation(each, simulated[1])["inspected"]
        for each in (gnn, ub.fit_gnn(halves[0], variant="reports_only"))
    )
    assert full > reports_only + 0.3


def test_its_tables_have_a_mean_only_and_survive_saving(gnn, tmp_path):
    gnn.save(tmp_path / "gnn.nc")
    for name in ("coefficients", "ratings", "reports"):
        table = getattr(ub.load_fit(tmp_path / "gnn.nc"), name)()
        pd.testing.assert_frame_equal(table, getattr(gnn, name)())
        assert table.columns.intersection(["mean", "sd", "lower"]).tolist() == ["mean"]
