"""A small partial-convolution network on the graph of areas and periods: a rival way to fill gaps.

A partial convolution averages only the observed neighbours, and marks a cell as observed once it has one, so
each layer reaches one step further into a hole.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from urban_bayes.inference.device import compiled
from urban_bayes.model.distributions import bernoulli_rows

# Each layer looks at the cell, its neighbours, and the periods this far before and after.
DILATIONS = (1, 2, 4, 8, 1)
WIDTH = 12
ADAM = optax.scale_by_adam()


def fill_by_convolution(
    reported: np.ndarray,
    observed: np.ndarray,
    neighbours: np.ndarray,
    holes: np.ndarray,
    steps: int = 600,
    seed: int = 0,
) -> np.ndarray:
    """Train on holes cut in the observed data, and return each (type, area, period)'s chance of a report.

    Shapes: `reported` (type, area, period), `observed` (area, period), `neighbours` (area, area), and `holes`
    (hole, area, period), which mark what to hide in training. The types are the channels.
    """
    rng, types = np.random.default_rng(seed), len(reported)
    values = (reported.transpose(1, 2, 0) * observed[..., None]).astype(np.float32)
    by_area = (values.sum(axis=1) + 0.1) / (observed.sum(axis=1)[:, None] + 1)
    sizes = [2 * types, *[WIDTH] * len(DILATIONS)]
    weights: dict[str, Any] = {
        "layers": [rng.normal(0, np.sqrt(0.5 / size), (4, size, WIDTH)).astype(np.float32) for size in sizes[:-1]],
        "biases": np.zeros((len(DILATIONS), WIDTH), np.float32),
        "output": np.zeros((WIDTH, types), np.float32),
        "skip": np.full(types, 0.5, np.float32),
        "intercept": 0.5 * np.log(by_area.mean(axis=0)),
    }
    adam, data = (
        ADAM.init(weights),
        jax.device_put((values, observed.astype(np.float32), neighbours.astype(np.float32))),
    )
    for step in range(steps):
        weights, adam = _step(
            weights, adam, np.float32(0.01 * (1 - step / steps)), holes[step % len(holes)].astype(np.float32), *data
        )
    return np.asarray(_predict(weights, *data)).transpose(2, 0, 1)


def _logits(weights: dict[str, Any], values: Array, mask: Array, neighbours: Array) -> Array:
    mask = mask[..., None]
    # Each area's own observed rate, which a few layers could not gather from a whole year.
    overall = jnp.sum(values * mask, axis=(0, 1)) / mask.sum() + 1e-5
    rate = jnp.log(
        (jnp.sum(values * mask, axis=1, keepdims=True) + 0.5) / (mask.sum(axis=1, keepdims=True) + 0.5 / overall)
    )
    hidden = jnp.concatenate([values, jnp.broadcast_to(rate - jnp.log(overall), values.shape)], axis=-1)
    for layer, bias, dilation in zip(weights["layers"], weights["biases"], DILATIONS, strict=True):
        taps = jnp.einsum("apc,tcw->tapw", hidden * mask, layer)
        seen = _gathered([mask] * 4, neighbours, dilation)
        hidden, mask = (
            jax.nn.leaky_relu(_gathered(taps, neighbours, dilation) * 4 / jnp.maximum(seen, 0.1) + bias),
            (seen > 0) * 1.0,
        )
    return (hidden * mask) @ weights["output"] + weights["skip"] * rate + weights["intercept"]


def _gathered(taps: Any, neighbours: Array, dilation: int) -> Array:
    before = jnp.pad(taps[2], ((0, 0), (dilation, 0), (0, 0)))[:, :-dilation]
    after = jnp.pad(taps[3], ((0, 0), (0, dilation), (0, 0)))[:, dilation:]
    around = jnp.tensordot(neighbours, taps[1], 1) / jnp.maximum(neighbours.sum(axis=1), 1)[:, None, None]
    return taps[0] + around + before + after


@compiled()
def _step(
    weights: Any, adam: Any, rate: Array, hole: Array, values: Array, observed: Array, neighbours: Array
) -> tuple[Any, Any]:
    def loss(weights: Any) -> Array:
        scored = (hole * observed)[..., None]
        return -bernoulli_rows(
            _logits(weights, values, observed * (1 - hole), neighbours), values * scored, scored
        ).sum()

    update, adam = ADAM.update(jax.grad(loss)(weights), adam)
    return jax.tree.map(lambda weight, change: weight - rate * change, weights, update), adam


@compiled()
def _predict(weights: Any, values: Array, observed: Array, neighbours: Array) -> Array:
    return jax.nn.sigmoid(_logits(weights, values, observed, neighbours))
