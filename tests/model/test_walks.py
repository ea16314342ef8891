"""The Kalman filter and the smoother against one dense Gaussian."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from urban_bayes.model.time.smoother import Smoother
from urban_bayes.model.time.walks import LEVEL_PRECISION, QUARTER, Filter, Pattern, Walks, walk_curves

EPOCHS, AREAS, STEP = 5, 4, 0.5
SPEEDS = np.array([[1.2, 0.3, 0.4, 0.5, 0.2]])


@pytest.fixture(params=range(3))
def walks(request):
    rng, shape = np.random.default_rng(request.param), (EPOCHS, 1, AREAS)
    precision = rng.gamma(2, size=shape) * (rng.random(shape) < 0.7) * (np.arange(AREAS) > 0)  # one area has no data
    patterns = tuple(Pattern(walk_curves(EPOCHS, STEP, count), rng.normal(size=(5 - count, AREAS))) for count in (4, 2))
    return Walks(rng.normal(size=shape), precision, patterns, STEP, np.ones((1, AREAS)))


def dense(walks, speeds):
    """Return the covariance of all the (epoch, area) values, which of them are seen, and the covariance of those."""
    dispersion, passing, rough, *others = speeds
    walk = 1 / LEVEL_PRECISION + rough**2 * STEP * np.minimum.outer(*[np.arange(EPOCHS)] * 2)
    prior, seen = np.kron(walk, np.eye(AREAS)), walks.precision.ravel() > 0
    for (curves, maps), speed in zip(walks.patterns, others, strict=True):
        prior += speed**2 * np.kron(curves @ curves.T, maps.T @ maps)
    noise = dispersion**2 / walks.precision.ravel()[seen] + passing**2 * QUARTER / STEP
    return prior, seen, prior[seen][:, seen] + np.diag(noise)


def test_the_curves_are_those_of_a_walk_about_its_mean():
    curves, centring = walk_curves(EPOCHS, STEP, EPOCHS), np.eye(EPOCHS) - 1 / EPOCHS
    walk = STEP * np.minimum.outer(*[np.arange(EPOCHS)] * 2)
    np.testing.assert_allclose(curves @ curves.T, centring @ walk @ centring, atol=1e-12)


def test_the_likelihood(walks):
    def log_density(speeds):
        _, seen, covariance = dense(walks, speeds)
        return stats.multivariate_normal.logpdf(walks.target.ravel()[seen], cov=covariance)

    def ours(walks, speeds):
        run = Filter(walks, speeds)
        return run.log_ratio(walks.target, run.whiten(run.weight * walks.target)).sum()

    expected = log_density([*SPEEDS[0, :3], 0, 0]) - log_density([1, 0, 0, 0, 0])
    assert ours(walks, SPEEDS) == pytest.approx(expected)
    assert jax.jit(ours)(walks, jnp.asarray(SPEEDS)) == pytest.approx(expected, abs=1e-3)


def test_the_posterior(walks):
    (prior, seen, covariance), smoother = dense(walks, SPEEDS[0]), Smoother(walks, SPEEDS)
    gain = prior[:, seen] @ np.linalg.inv(covariance)
    mean, posterior = gain @ walks.target.ravel()[seen], prior - gain @ prior[seen]
    np.testing.assert_allclose(smoother.paths().ravel(), mean, atol=1e-3)
    np.testing.assert_allclose(smoother.path_variances().ravel(), np.diag(posterior), rtol=1e-3)

    weights = np.array([-0.5, -0.5, 0, 0.2, 0.8])
    change, found = np.kron(weights, np.eye(AREAS)), smoother.total(weights[:, None, None])
    errors = smoother.shared_errors(found, 0, 100_000, np.random.default_rng(0))
    np.testing.assert_allclose(found.mean[0], change @ mean, atol=1e-3)
    np.testing.assert_allclose(
        (found.own_variance + found.shared_variance)[0], np.diag(change @ posterior @ change.T), rtol=1e-3
    )
    np.testing.assert_allclose(
        np.cov(errors.T) + np.diag(found.own_variance[0]), change @ posterior @ change.T, atol=0.02
    )
