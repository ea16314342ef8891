"""Gaussian messages, the pieces that the guide is made of.

A message stands in for the likelihood: "the data put this quantity at `target`, give or take `noise`". The
guide draws each variable from its prior times its messages, less whatever the variables drawn before it
already explain. So each draw moves against the earlier ones, by the fraction that the prior allows.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpyro
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular
from numpyro.distributions import Delta, Normal

from urban_bayes.model.inputs import AnyArray
from urban_bayes.model.reciprocals import inverse, inverse_root
from urban_bayes.model.terms import Term


class Message(NamedTuple):
    """One message for each variable of a site."""

    target: AnyArray
    log_precision: AnyArray

    @property
    def noise(self) -> Array:
        """The message's variance."""
        return jnp.exp(-self.log_precision)


class JointMessage(NamedTuple):
    """One message for each rated type's terms together.

    Its precision is R R', where R = exp(log_precision / 2) (I + the strict lower triangle of `coupling`).
    """

    target: AnyArray  # (type, term)
    log_precision: AnyArray  # (type, term)
    coupling: AnyArray  # (type, term, term)


class Evidence(NamedTuple):
    """A residual that is `loading` times a variable, plus noise with this precision."""

    residual: Array
    loading: Array | float
    precision: Array


def draw(name: str, *evidence: Evidence, mean: AnyArray = 0.0, sd: AnyArray = 1.0, event: int = 0) -> Array:
    """Sample a site from its Normal(mean, sd) prior times the evidence."""
    scale = inverse_root(inverse(sd) ** 2 + sum(each.loading**2 * each.precision for each in evidence))
    pull = sum(each.loading * each.precision * (each.residual - each.loading * mean) for each in evidence)
    return numpyro.sample(name, Normal(mean + pull * scale**2, scale).to_event(event))


def draw_terms(prior: Term, message: JointMessage, noise: Array) -> Array:
    """Sample the pooled terms with the types' integrated out, and then each type's given them.

    `noise` is standard normal, with one row for the pooled terms and one for each type.
    """
    eye = jnp.eye(len(prior.mean))
    # In units of the spread, so that the matrices stay well conditioned in float32.
    root = (prior.spread * jnp.exp(message.log_precision / 2))[..., None] * (eye + jnp.tril(message.coupling, -1))
    target = (message.target - prior.mean) * inverse(prior.spread)
    of_type = jnp.linalg.cholesky(eye + root @ root.mT, symmetrize_input=False)
    undone = solve_triangular(of_type, jnp.broadcast_to(eye, of_type.shape), lower=True)
    trust = eye - undone.mT @ undone

    of_pool = jnp.linalg.cholesky(
        jnp.diag((prior.spread * inverse(prior.sd)) ** 2) + trust.sum(axis=0), symmetrize_input=False
    )
    pooled = cho_solve((of_pool, True), jnp.einsum("kij,kj->i", trust, target) + of_pool @ noise[0])
    terms = pooled + jnp.einsum("kij,kj->ki", trust, target - pooled) + jnp.einsum("kji,kj->ki", undone, noise[1:])

    def emit(name: str, value: Array, factor: Array) -> Array:
        log_jacobian = jnp.log(jnp.sum(factor * eye, axis=-1)).sum(axis=-1) - jnp.log(prior.spread).sum()
        return numpyro.sample(name, Delta(prior.mean + prior.spread * value, log_jacobian, event_dim=1))

    emit("pooled", pooled, of_pool)
    return emit("terms", terms, of_type)
