"""Fields over the areas that are smooth on the graph."""

import jax
import jax.numpy as jnp
from jax import Array

from urban_bayes.model.inputs import AnyArray, Vectors


def weight_sds(roughness: AnyArray, reach: AnyArray, areas: int) -> AnyArray:
    """Return the SD of each eigenvector's weight in a smooth field of unit variance.

    White noise propagated by (I - rho A)^-3/4 is scaled by (1 - rho eigenvalue)^-3/4 along each eigenvector
    of A. That power makes it the graph's version of an exponential kernel. With rho = reach^2 / (1 + reach^2),
    neighbours stay alike for about `reach` steps.

    Shapes: roughness (weight,), reach (field,) -> (field, weight), in NumPy or JAX.
    """
    sqrt = reach.__array_namespace__().sqrt
    root = 1 / sqrt(1 + reach[:, None] ** 2 * roughness)
    gain = root * sqrt(root)
    return gain * sqrt(areas / (gain**2).sum(axis=-1, keepdims=True))


spectrum = jax.custom_jvp(weight_sds, nondiff_argnums=(2,))


@spectrum.defjvp
def _spectrum_jvp(areas: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """Each log gain's slope, less their mean, which keeps the variance at one. The roughness is data."""
    roughness, reach = primals
    sds = spectrum(roughness, reach, areas)
    slope = -1.5 * reach[:, None] * roughness * jax.lax.rsqrt(1 + reach[:, None] ** 2 * roughness) ** 2
    return sds, sds * (slope - jnp.sum(sds**2 * slope, axis=-1, keepdims=True) / areas) * tangents[1][:, None]


def centred(fields: Array, level: Array) -> Array:
    """Take each field's mean away. `level` is the unit vector that is constant over the areas."""
    return fields - (fields @ level)[:, None] * level


@jax.custom_vjp
def product(small: Array, wide: Array) -> Array:
    """Return small @ wide, with a gradient that never transposes anything as large as the result."""
    return small @ wide


product.defvjp(
    lambda small, wide: (small @ wide, (small, wide)), lambda saved, change: (change @ saved[1].T, saved[0].T @ change)
)


def by_district(values: AnyArray, matrices: tuple[AnyArray, ...]) -> AnyArray:
    """Multiply each district's columns by its own matrix, in NumPy or JAX."""
    arrays = values.__array_namespace__()
    parts = arrays.split(values, len(matrices), axis=1)
    return arrays.concatenate([part @ matrix for part, matrix in zip(parts, matrices, strict=True)], axis=1)


@jax.custom_vjp
def to_areas(vectors: Vectors, weights: Array) -> Array:
    """Turn weights (field, weight) into fields (field, area)."""
    return by_district(weights, vectors.rows)


@jax.custom_vjp
def to_weights(vectors: Vectors, fields: Array) -> Array:
    """Project fields (field, area) on the eigenvectors, giving (field, weight)."""
    return by_district(fields, vectors.columns)


# Each is the other's transpose, and the eigenvectors are data.
to_areas.defvjp(lambda vectors, x: (to_areas(vectors, x), vectors), lambda vectors, x: (None, to_weights(vectors, x)))
to_weights.defvjp(lambda vectors, x: (to_weights(vectors, x), vectors), lambda vectors, x: (None, to_areas(vectors, x)))
