"""The guide's Gaussian algebra against dense linear algebra."""

import jax
import numpy as np
from numpyro import handlers

from urban_bayes.inference.messages import Evidence, JointMessage, draw_terms
from urban_bayes.inference.patchy import draw_weights, patches_of
from urban_bayes.model.inputs import Vectors
from urban_bayes.model.terms import Term


def moments_of(draw, size):
    """Return the mean, covariance and log Jacobian of a draw that is linear in its noise."""
    values, logs = jax.jit(jax.vmap(draw))(np.vstack([np.zeros(size), np.eye(size)]))
    root = np.asarray(values[1:] - values[0]).T
    np.testing.assert_allclose(logs[0], -np.linalg.slogdet(root)[1], atol=1e-3)
    return values[0], root @ root.T


def test_pooled_and_type_terms_are_their_exact_posterior():
    rng, types, size = np.random.default_rng(0), 3, 4
    prior = Term(rng.normal(size=size), *rng.uniform(0.3, 1, (2, size)))
    message = JointMessage(*rng.normal(size=(2, types, size)), rng.normal(0, 0.5, (types, size, size)))

    def draw(noise):
        trace = handlers.trace(handlers.seed(draw_terms, 0)).get_trace(prior, message, noise.reshape(-1, size))
        values = jax.numpy.concatenate([trace[name]["value"].ravel() for name in ("pooled", "terms")])
        return values, sum(site["fn"].log_density.sum() for site in trace.values())

    covariance = np.kron(np.ones((4, 4)), np.diag(prior.sd**2)) + np.kron(
        np.diag([0, 1, 1, 1]), np.diag(prior.spread**2)
    )
    heard = np.zeros((16, 16))
    for at in range(types):
        root = np.exp(message.log_precision[at] / 2)[:, None] * (np.eye(size) + np.tril(message.coupling[at], -1))
        heard[4 * at + 4 : 4 * at + 8, 4 * at + 4 : 4 * at + 8] = root @ root.T
    exact = np.linalg.inv(np.linalg.inv(covariance) + heard)
    mean = exact @ (
        np.linalg.solve(covariance, np.tile(prior.mean, 4)) + heard @ np.append(np.zeros(4), message.target)
    )
    for ours, theirs in zip(moments_of(draw, 16), (mean, exact), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_broad_weights_are_exact_where_half_the_areas_are_unseen():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(30, 8)))[0]
    vectors, seen, sd = Vectors((basis,), (basis.T,)), np.arange(30) < 15, rng.uniform(0.5, 2, (1, 8))
    values, zeros = rng.normal(size=(1, 30)), np.zeros((1, 8))
    patches = patches_of(values, 4.0 * seen[None], vectors)

    def draw(noise):
        drawn = handlers.substitute(draw_weights, {"patchy_noise": noise[None]})
        weights, log_jacobian = drawn(
            0 * values, sd, zeros, np.full((1, 2), 2.0), Evidence(zeros, zeros, zeros), patches, vectors
        )
        return weights[0], log_jacobian[0]

    design = basis[seen] * sd
    exact = np.linalg.inv(np.eye(8) + 4 * design.T @ design)
    for ours, theirs in zip(moments_of(draw, 8), (exact @ (4 * design.T @ values[0, seen]), exact), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
