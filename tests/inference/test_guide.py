"""The guide's Gaussian algebra against dense linear algebra."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from urban_bayes.inference import device
from urban_bayes.inference.optimiser import clipped_adam
from urban_bayes.model.basis import Basis
from urban_bayes.model.guide.block import Guide, log_standard_normal
from urban_bayes.model.guide.linalg import inverse_root
from urban_bayes.model.guide.messages import Evidence
from urban_bayes.model.guide.patchy import Coverage
from urban_bayes.model.guide.pooled import JointMessage, draw_pooled


def moments_of(draw, size):
    """Return the mean, covariance and log Jacobian of a draw that is linear in its noise."""
    values, logs = jax.jit(jax.vmap(draw))(np.vstack([np.zeros(size), np.eye(size)]))
    root = np.asarray(values[1:] - values[0]).T
    np.testing.assert_allclose(logs[0] - log_standard_normal(np.zeros(size)), -np.linalg.slogdet(root)[1], atol=1e-3)
    return values[0], root @ root.T


def test_pooled_and_type_terms_are_their_exact_posterior():
    rng, types, size = np.random.default_rng(0), 3, 4
    sd, spread = rng.uniform(0.3, 1, size), rng.uniform(0.3, 1, (types, size))
    message = JointMessage(*rng.normal(size=(2, types, size)), rng.normal(0, 0.5, (types, size, size)))

    def draw(noise):
        pooled, own, log_density = draw_pooled(Guide({}, noise), sd, spread, message)
        return jnp.append(pooled, own), log_density

    covariance = np.kron(np.ones((4, 4)), np.diag(sd**2)) + np.diag(np.append(np.zeros(size), spread**2))
    heard = np.zeros((16, 16))
    for at in range(types):
        root = np.exp(message.log_precision[at] / 2)[:, None] * (np.eye(size) + np.tril(message.coupling[at], -1))
        heard[4 * at + 4 : 4 * at + 8, 4 * at + 4 : 4 * at + 8] = root @ root.T
    exact = np.linalg.inv(np.linalg.inv(covariance) + heard)
    mean = exact @ heard @ np.append(np.zeros(4), message.target)
    for ours, theirs in zip(moments_of(draw, 16), (mean, exact), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_broad_weights_are_exact_where_half_the_areas_are_unseen():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(30, 8)))[0]
    vectors, seen, sd = (
        Basis((basis,), (basis.T,), None, None, np.ones(8)),
        np.arange(30) < 15,
        rng.uniform(0.5, 2, (1, 8)),
    )
    values, zeros = rng.normal(size=(1, 30)), np.zeros((1, 8))
    coverage = Coverage.of(values, 4.0 * seen[None], vectors)

    def draw(noise):
        drawn = coverage.draw(Guide({}, noise), vectors, 0 * values, sd, zeros, np.full((1, 2), 2.0), Evidence())
        return drawn.value[0], drawn.log_density

    design = basis[seen] * sd
    exact = np.linalg.inv(np.eye(8) + 4 * design.T @ design)
    for ours, theirs in zip(moments_of(draw, 8), (exact @ (4 * design.T @ values[0, seen]), exact), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_the_inverse_roots_derivative():
    roots = np.random.default_rng(0).normal(size=(3, 4, 4)).astype("float32")
    check_grads(jax.jit(lambda root: inverse_root(jnp.eye(4) + root @ root.mT)), (roots,), 1, atol=0.01, rtol=0.01)


def test_one_huge_gradient_does_not_freeze_the_optimiser():
    optimiser = clipped_adam(50)

    def step(carry, spike):
        position, state = carry
        change, state = optimiser.update(position - 10 + spike, state)
        return (position + change, state), None

    for at in (0, 10):
        first = jnp.zeros(1), optimiser.init(np.zeros(1))
        assert jax.lax.scan(step, first, 1e12 * (np.arange(200) == at))[0][0] == pytest.approx(10, abs=0.2)


def test_a_compiler_option_that_jax_no_longer_knows_is_dropped(monkeypatch):
    known = device._known_options()
    monkeypatch.setitem(device.CPU_OPTIONS, "xla_no_such_option", True)
    monkeypatch.setattr(device, "_known_options", device._known_options.__wrapped__)
    assert device.Compiled(lambda x: x + 1)(1) == 2
    assert set(device._known_options()) == set(known) - {"xla_no_such_option"}
