"""Chunks of Adam steps on the ELBO, in one compiled scan with the data as arguments."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from numpyro.infer import Trace_ELBO

from urban_bayes.inference.device import compiled
from urban_bayes.inference.guide import Messages, guide
from urban_bayes.inference.noise import OneStream, noise_size
from urban_bayes.inference.patchy import Patches
from urban_bayes.inference.start import Start
from urban_bayes.model.inputs import AnyArray, Inputs
from urban_bayes.model.settings import ModelSettings
from urban_bayes.model.terms import sizes_of
from urban_bayes.model.urban import urban

CHUNK = 50
ADAM = optax.scale_by_adam(b1=0.8, b2=0.97)


class Layout(NamedTuple):
    """How one flat vector holds the messages. Adam then compiles once, and not once for each."""

    tree: Any
    shapes: tuple[tuple[int, ...], ...]

    def messages(self, vector: AnyArray) -> Messages:
        """Cut a flat vector into messages."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])
        return self.tree.unflatten(
            part.reshape(shape) for part, shape in zip(jnp.split(vector, ends[:-1]), self.shapes, strict=True)
        )


class Carry(NamedTuple):
    """The optimiser's state."""

    vector: AnyArray
    adam: Any


def flatten(start: Start) -> tuple[Layout, Carry, np.ndarray]:
    """Return the layout, the first state, and each entry's natural step."""
    leaves, tree = jax.tree.flatten(start.messages)
    steps = [np.broadcast_to(step, leaf.shape) for step, leaf in zip(jax.tree.leaves(start.steps), leaves, strict=True)]
    vector, step = (np.concatenate([part.ravel() for part in parts]).astype(np.float32) for parts in (leaves, steps))
    adam = optax.ScaleByAdamState(np.zeros((), np.int32), np.zeros_like(vector), np.zeros_like(vector))
    return Layout(tree, tuple(leaf.shape for leaf in leaves)), Carry(vector, adam), step


def seeded_guide(vector: Array, noise: Array, layout: Layout, patches: Patches | None) -> Any:
    """Return the guide at these messages and this noise, as a function of the model's arguments."""
    return OneStream(partial(guide, layout.messages(vector), patches), noise)


@compiled("layout", "settings")
def run_chunk(
    carry: Carry,
    key: Array,
    rates: Array,
    patches: Patches | None,
    data: Inputs,
    layout: Layout,
    settings: ModelSettings,
) -> tuple[Carry, Array]:
    """Take `CHUNK` steps. Return the new state, and the mean of the vectors on the way.

    The loss itself is never computed here: its logarithms would take a quarter of each step.
    """

    noise = jax.random.normal(key, (CHUNK // 2, noise_size(sizes_of(data, settings))))

    def loss(vector: Array, index: Array) -> Array:
        # Each second step mirrors the noise of the one before, which cancels most of its effect on the means.
        drawn = seeded_guide(vector, (1 - 2 * (index % 2)) * noise[index // 2], layout, patches)
        return Trace_ELBO().loss(key, {}, urban, drawn, data, settings)

    def step(state: tuple[Carry, Array], index: Array) -> tuple[tuple[Carry, Array], None]:
        (vector, adam), total = state
        gradient = jax.grad(loss)(vector, index)
        # One wild draw from a scale's tail must not end the fit.
        update, adam = ADAM.update(jnp.clip(jnp.nan_to_num(gradient), -1e6, 1e6), adam)
        vector = vector - rates * update
        return (Carry(vector, adam), total + vector / CHUNK), None

    return jax.lax.scan(step, (carry, jnp.zeros_like(rates)), jnp.arange(CHUNK))[0]
