"""Vectors that are pooled over types, drawn together with their pooled vector and with a full covariance."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.guide.block import Guide, log_standard_normal
from urban_bayes.model.guide.linalg import inverse_root, log_diagonal, times
from urban_bayes.model.guide.messages import Evidence, Start


class JointMessage(NamedTuple):
    """One message for each type's vector.

    Its precision is R R', where R = exp(log_precision / 2) (I + the strict lower triangle of `coupling`).
    """

    target: AnyArray  # (type, term)
    log_precision: AnyArray  # (type, term)
    coupling: AnyArray  # (type, term, term)


def start_joint(target: np.ndarray, precision: np.ndarray, least: AnyArray) -> Start:
    """Start a `JointMessage` from estimates and their precision matrices."""
    root = np.linalg.cholesky(precision + 0.01 * np.eye(target.shape[1]))
    scale = np.einsum("kii->ki", root)
    message = JointMessage(target, 2 * np.log(scale), root / scale[..., None])
    return Start(message, JointMessage(np.clip(1 / scale, least, 1), 0.6, 0.15))


def draw_pooled(
    guide: Guide,
    sd: Array,
    spread: Array,
    message: JointMessage,
    on_pooled: Evidence = Evidence(),  # noqa: B008
) -> tuple[Array, Array, Array]:
    """Draw pooled ~ Normal(0, sd) with the types' vectors integrated out, then each ~ Normal(pooled, spread).

    Return both, and their log density. `spread` is (term,) or (type, term).
    """
    types, size = message.target.shape
    eye, spread = jnp.eye(size), jnp.broadcast_to(spread, (types, size))
    noise = guide.noise((types + 1, size))
    # In units of the prior's SDs, so that the matrices stay well conditioned in float32.
    root = (spread * jnp.exp(message.log_precision / 2))[..., None] * (eye + jnp.tril(message.coupling, -1))
    per_spread = 1 / spread
    target, ratio = message.target * per_spread, sd * per_spread
    of_type = inverse_root(eye + root @ root.mT)
    # How far each type's vector moves from the pooled one towards its target.
    gain = eye - of_type.mT @ of_type

    precision = eye * (1 + sd**2 * on_pooled.precision) + jnp.sum(ratio[..., None] * gain * ratio[:, None], axis=0)
    of_pool, pull = inverse_root(precision), sd * on_pooled.pull + jnp.sum(ratio * times(gain, target), axis=0)
    pooled = times(of_pool.T, times(of_pool, pull) + noise[0])
    own = times(gain, target - ratio * pooled) + times(of_type.mT, noise[1:])

    log_jacobian = log_diagonal(of_pool) + log_diagonal(of_type) + jnp.log(sd).sum() + jnp.log(spread).sum()
    return sd * pooled, sd * pooled + spread * own, log_standard_normal(noise) - log_jacobian
