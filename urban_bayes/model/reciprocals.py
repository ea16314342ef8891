"""Reciprocals whose derivatives only multiply.

XLA gives a kernel of its own to each division whose result is used twice, and the usual derivative of one division
has two more. Those kernels are small, so they cost little to run and much to compile.
"""

import jax
from jax import Array

from urban_bayes.model.inputs import AnyArray


@jax.custom_jvp
def inverse(value: AnyArray) -> Array:
    """Return 1 / value."""
    return 1 / value


@jax.custom_jvp
def inverse_root(value: AnyArray) -> Array:
    """Return 1 / sqrt(value)."""
    return jax.lax.rsqrt(value)


inverse.defjvps(lambda change, result, _: -(result**2) * change)
inverse_root.defjvps(lambda change, result, _: -0.5 * result**3 * change)
