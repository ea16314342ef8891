"""Smooth weights of fields that are seen only where inspectors went.

The eigenvectors are orthogonal over the whole city, and not over the inspected part of it. Drawn one by one,
the weights would be too sure in a district without inspections, and would bias the fields' scales. So the
broadest weights are drawn together, from their exact Gaussian conditional given the finer ones.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import Normal

from urban_bayes.inference.messages import Evidence
from urban_bayes.model.fields import to_weights
from urban_bayes.model.inputs import AnyArray, Vectors
from urban_bayes.model.reciprocals import inverse_root

# The broad weights' Cholesky factors may cost about this many operations in each district.
BUDGET = 1.5e6


class Patches(NamedTuple):
    """Where each field is seen, and what was seen there. These are fixed before the fit."""

    target: AnyArray  # (field, area)
    weight: AnyArray  # (field, area), with a mean of 1
    gram: AnyArray  # (field, district, broad weight, weight): the eigenvectors' products under `weight`


def patches_of(target: np.ndarray, weight: np.ndarray, vectors: Vectors) -> Patches:
    """Describe some fields' coverage."""
    weight = (weight + 1e-12) / (weight + 1e-12).mean(axis=1, keepdims=True)
    broad = min(len(vectors.rows[0]), max(16, int(np.cbrt(2 * BUDGET / len(target)))))
    parts = np.split(weight, len(vectors.rows), axis=1)
    gram = [[(rows[:broad] * each) @ rows.T for each in part] for rows, part in zip(vectors.rows, parts, strict=True)]
    return Patches(target, weight, np.swapaxes(gram, 0, 1))


def draw_weights(
    so_far: Array, sd: Array, target: Array, precision: Array, other: Evidence, patches: Patches, vectors: Vectors
) -> tuple[Array, Array]:
    """Return standardised weights (field, weight), and each field's log Jacobian from the noise.

    Parameters
    ----------
    so_far
        What the earlier draws put at each area.
    sd
        The weights' prior SDs.
    target, precision
        The learned message. A fine weight's target is its own, and a broad one's is a correction to the exact
        mean. The precision is (field, 2): for the broad weights and for the fine.
    other
        Evidence that covers every area.
    """
    count, districts, broad, _ = patches.gram.shape
    projected = to_weights(vectors, jnp.concatenate([so_far, patches.weight * (patches.target - so_far)]))
    noise = numpyro.sample("patchy_noise", Normal().expand(sd.shape).to_event(2), infer={"is_auxiliary": True})

    def cut(values: Array) -> list[Array]:
        return jnp.split(values.reshape(count, districts, -1), [broad], axis=-1)

    (sd_broad, sd_fine), (noise_broad, noise_fine) = cut(sd), cut(noise)
    base_broad, base_fine = cut(1 + other.loading**2 * other.precision)
    pull_broad, pull_fine = cut(other.loading * other.precision * other.residual)
    of_broad, of_fine = precision[:, 0, None, None], precision[:, 1, None, None]

    fine_precision = base_fine + of_fine * sd_fine**2
    scale = inverse_root(fine_precision)
    fine = scale * (scale * (pull_fine + of_fine * sd_fine * cut(target - projected[:count])[1]) + noise_fine)

    among_broad, with_fine = jnp.split(patches.gram, [broad], axis=-1)
    residual = cut(target + projected[count:])[0] - jnp.sum(with_fine * (sd_fine * fine)[..., None, :], axis=-1)
    scaled = jnp.sqrt(of_broad) * sd_broad
    matrix = scaled[..., None] * among_broad * scaled[..., None, :] + base_broad[..., None] * jnp.eye(broad)
    # The jitter keeps float32 rounding from making a nearly singular matrix indefinite.
    root = jnp.linalg.cholesky(matrix * (1 + 1e-5 * jnp.eye(broad)), symmetrize_input=False)
    half = solve_triangular(root, (pull_broad + of_broad * sd_broad * residual)[..., None], lower=True)
    wide = solve_triangular(root, half + noise_broad[..., None], lower=True, trans="T")[..., 0]

    log_jacobian = (
        jnp.log(jnp.sum(root * jnp.eye(broad), axis=-1)).sum(axis=(1, 2)) + jnp.log(fine_precision).sum(axis=(1, 2)) / 2
    )
    return jnp.concatenate([wide, fine], axis=-1).reshape(sd.shape), log_jacobian
