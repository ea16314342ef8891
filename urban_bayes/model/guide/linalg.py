"""The one factorisation that the guide needs."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular


@jax.custom_jvp
def inverse_root(matrices: Array) -> Array:
    """Return the inverse of each matrix's lower Cholesky factor, so that A^-1 = R' R.

    On a CPU they go one by one. jaxlib shares a batch out over its thread pool and waits, so two batches at once
    can hold every thread and hang for ever. The derivative needs only products.
    """
    size = matrices.shape[-1]

    def one(matrix: Array) -> Array:
        return solve_triangular(jnp.linalg.cholesky(matrix, symmetrize_input=False), jnp.eye(size), lower=True)

    flat = matrices.reshape(-1, size, size)
    if len(flat) == 1:
        return one(flat[0]).reshape(matrices.shape)
    return jax.lax.platform_dependent(flat, cpu=lambda each: jax.lax.map(one, each), default=jax.vmap(one)).reshape(
        matrices.shape
    )


@inverse_root.defjvp
def _inverse_root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = inverse_root(*primals)
    lower_half = jnp.tri(root.shape[-1]) - jnp.eye(root.shape[-1]) / 2
    return root, -(lower_half * (root @ tangents[0] @ root.mT)) @ root


def log_diagonal(matrices: Array) -> Array:
    """Return the sum of the logs of the diagonals."""
    return jnp.log(jnp.sum(matrices * jnp.eye(matrices.shape[-1]), axis=-1)).sum()


def times(matrices: Array, vectors: Array) -> Array:
    """Multiply each matrix by its vector, in a way that XLA fuses with what is around it."""
    return jnp.sum(matrices * vectors[..., None, :], axis=-1)
