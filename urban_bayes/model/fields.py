"""Fields over the areas: a part that is smooth on the graph, and a rough part that is each area's own."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.basis import Basis


class Field(NamedTuple):
    """The prior SDs of some fields: (field, weight) for the smooth parts and (field, 1) for the rough."""

    smooth: Array
    rough: Array


def spectrum(basis: Basis, reach: AnyArray) -> AnyArray:
    """Return the SD of each eigenvector's weight in a smooth field of unit variance.

    White noise propagated by (I - rho A)^-3/4 is scaled by (1 - rho eigenvalue)^-3/4 along each eigenvector
    of A. That power makes it the graph's version of an exponential kernel. With rho = reach^2 / (1 + reach^2),
    neighbours stay alike for about `reach` steps.

    Shapes: reach (field, 1) -> (field, weight), in NumPy or JAX.
    """
    rsqrt = (lambda values: values**-0.5) if isinstance(reach, np.ndarray) else jax.lax.rsqrt
    root = rsqrt(1 + reach**2 * basis.roughness)
    gain = root**2 * rsqrt(root)
    return gain * rsqrt((gain**2).sum(axis=-1, keepdims=True) / basis.areas)


def field_sds(logs: Array, basis: Basis) -> Field:
    """Read fields' SDs from (field, 3): the logs of their smooth SD, rough SD and reach."""
    smooth, rough, reach = jnp.split(jnp.exp(logs), 3, axis=1)
    return Field(smooth * spectrum(basis, reach), rough)


def standard_normal(name: str, shape: tuple[int, ...]) -> Array:
    """Sample a site of independent standard normals."""
    return numpyro.sample(name, Normal().expand(shape).to_event(len(shape)))


def centred(fields: Array) -> Array:
    """Take each field's mean over the areas away."""
    return fields - fields.mean(axis=-1, keepdims=True)
