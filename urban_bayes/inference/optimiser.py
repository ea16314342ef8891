"""Adam, guarded against wild gradients."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from urban_bayes.model.arrays import AnyArray

ADAM = optax.scale_by_adam(b1=0.8, b2=0.97)
# A gradient may be this many times its running size, plus an allowance. Its units are near posterior SDs.
CLIP, ALLOWANCE = 5.0, 10.0


class Guarded(NamedTuple):
    """Adam's state, and the number of steps so far whose gradient was not finite."""

    adam: Any
    lost: AnyArray


def first_state(position: Any, squares: Any = None, steps: int = 0) -> Guarded:
    """Return the state before the first step, or after some. It is made in NumPy, where nothing needs compiling."""
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), position)
    return Guarded(optax.ScaleByAdamState(np.array(steps, np.int32), zeros, squares or zeros), np.zeros((), np.int32))


def clipped_adam(chunk: int) -> optax.GradientTransformation:
    """Return Adam with a rate that falls after each chunk of steps, and with each gradient clipped to its running size.

    One draw from a scale's tail can give a huge gradient. Unclipped, it would inflate the second moment, and the
    fit would stand still for hundreds of steps while it looked converged.
    """

    def clipped(gradient: Array, squares: Array) -> Array:
        limit = CLIP * jnp.sqrt(squares) + ALLOWANCE
        return jnp.clip(jnp.nan_to_num(gradient), -limit, limit)

    def update(gradients: Any, state: Guarded, params: Any = None) -> tuple[Any, Guarded]:
        finite = jnp.array([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients)]).all()
        rate = jnp.maximum(0.2 / (1 + 0.35 * (state.adam.count // chunk)), 0.03)
        steps, adam = ADAM.update(jax.tree.map(clipped, gradients, state.adam.nu), state.adam)
        return jax.tree.map(lambda step: -rate * step, steps), Guarded(adam, state.lost + ~finite)

    return optax.GradientTransformation(first_state, update)  # type: ignore[arg-type]
