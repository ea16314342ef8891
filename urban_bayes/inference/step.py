"""Chunks of Adam steps on the ELBO, in one compiled scan with the data as arguments."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from urban_bayes.inference.densities import guide_draw, log_density, model_at
from urban_bayes.inference.device import compiled
from urban_bayes.inference.packing import Packed, pack
from urban_bayes.inference.patchy import Patches
from urban_bayes.inference.start import Start
from urban_bayes.model.inputs import Inputs
from urban_bayes.settings import ModelSettings

CHUNK = 50
ADAM = optax.scale_by_adam(b1=0.8, b2=0.97)


class Carry(NamedTuple):
    """The optimiser's state."""

    messages: Packed
    adam: Any


class Chunk(NamedTuple):
    """The mean of the packed messages over a chunk, and the share of its steps whose gradient was not finite."""

    mean: Array
    lost: Array


def first_state(start: Start) -> tuple[Carry, np.ndarray]:
    """Return the optimiser's first state, and each entry's natural step."""
    messages = pack(start.messages)
    steps = pack(jax.tree.map(lambda step, each: np.broadcast_to(step, each.shape), start.steps, start.messages))
    zeros = np.zeros_like(messages.vector)
    return Carry(messages, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)), steps.vector


@compiled("settings")
def run_chunk(
    carry: Carry, noise: Array, rates: Array, patches: Patches | None, data: Inputs, settings: ModelSettings
) -> tuple[Carry, Chunk]:
    """Take `CHUNK` steps.

    Each row of `noise` serves two steps, the second mirrored, which cancels most of its effect on the means.
    The loss itself is never computed here: its logarithms would take a quarter of each step.
    """

    @jax.jit  # one flat program is differentiated faster than hundreds of small ones
    def loss(messages: Packed, index: Array) -> Array:
        values, log_guide = guide_draw(messages, (1 - 2 * (index % 2)) * noise[index // 2], patches, data, settings)
        return log_guide - log_density(model_at(values, data, settings)[1])

    def step(state: tuple[Carry, Chunk], index: Array) -> tuple[tuple[Carry, Chunk], None]:
        (messages, adam), (mean, lost) = state
        gradient = jax.grad(loss)(messages, index).vector
        # One wild draw from a scale's tail must not end the fit.
        update, adam = ADAM.update(jnp.clip(jnp.nan_to_num(gradient), -1e6, 1e6), adam)
        vector = messages.vector - rates * update
        chunk = Chunk(mean + vector / CHUNK, lost + ~jnp.isfinite(gradient).all() / CHUNK)
        return (Carry(messages.holding(vector), adam), chunk), None

    return jax.lax.scan(step, (carry, Chunk(jnp.zeros_like(rates), jnp.zeros(()))), jnp.arange(CHUNK))[0]
