"""Full-batch training of the network."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array
from scipy.special import logit

from urban_bayes.gnn.loss import Rows, area_logits, losses, total_loss
from urban_bayes.gnn.network import Graph, Weights, first_weights, predicted_ratings
from urban_bayes.gnn.settings import GnnSettings
from urban_bayes.inference.device import compiled

CHUNK = 20
# The loss is a mean over millions of rows, so a cell's gradient is far below Adam's usual epsilon.
ADAM = optax.scale_by_adam(b2=0.99, eps=1e-14)


class Trained(NamedTuple):
    """The ratings and area logits (type, area), the coefficients, and the loss after each step."""

    rating: np.ndarray
    logit: np.ndarray
    coefficients: np.ndarray
    losses: np.ndarray


def train(rows: Rows, graph: Graph, settings: GnnSettings, seed: int, report: Callable[[int, int], None]) -> Trained:
    """Run Adam, with a rate that rises briefly and then falls to nothing so that the weights settle."""
    types, areas = rows.hits.shape
    weights = first_weights(
        areas, types, settings.hidden_width(areas), settings.embedding_size, np.random.default_rng(seed)
    )
    weights |= _first_coefficients(rows, settings)
    zeros = jax.tree.map(np.zeros_like, weights)
    state, rows, graph = jax.device_put(((weights, optax.ScaleByAdamState(np.int32(0), zeros, zeros)), rows, graph))
    steps = -(-settings.steps // CHUNK) * CHUNK
    progress = np.arange(steps) / steps
    rates = (settings.learning_rate * np.minimum(1, 0.05 + 20 * progress) * np.minimum(1, 2 * (1 - progress))).astype(
        np.float32
    )
    history = []
    for first in range(0, steps, CHUNK):
        state, values = _run_chunk(state, rates[first : first + CHUNK], rows, graph, settings)
        history.append(np.asarray(values))
        report(first + CHUNK, steps)
    rating, logits = jax.device_get(_outputs(state[0], rows, graph, settings))
    return Trained(rating, logits, np.asarray(state[0]["coefficients"]), np.concatenate(history))


def _first_coefficients(rows: Rows, settings: GnnSettings) -> Weights:
    """Start each intercept at its type's rate, which Adam would take hundreds of steps to reach."""
    types = len(rows.taught)
    by_area = logit((rows.hits.sum(axis=1) + 0.5) / (rows.trials.sum(axis=1) + 10))
    hits, trials = (np.bincount(rows.group_type, each, types) for each in (rows.group_hits, rows.group_trials))
    coefficients = np.zeros((types, 1 + len(rows.design)), np.float32)
    coefficients[:, 0], coefficients[:, 1] = (-0.5, np.where(trials > 0, logit((hits + 0.5) / (trials + 10)), by_area))
    mean = rows.taught @ coefficients[:, 1] / max(rows.taught.sum(), 1)
    offsets = by_area - np.where((rows.taught > 0) | (rows.taught.sum() == 0), coefficients[:, 1], mean)
    return {
        "coefficients": coefficients,
        "offsets": (offsets * (rows.trials.sum(axis=1) > 0))[:, None].astype(np.float32),
    }


@compiled("settings")
def _run_chunk(state: Any, rates: Array, rows: Rows, graph: Graph, settings: GnnSettings) -> tuple[Any, Array]:
    def loss(weights: Weights) -> Array:
        parts = losses(predicted_ratings(weights, graph), weights["coefficients"], weights["offsets"], rows, settings)
        return total_loss(parts, rows, settings)

    def step(state: Any, rate: Array) -> tuple[Any, Array]:
        weights, adam = state
        value, gradient = jax.value_and_grad(loss)(weights)
        update, adam = ADAM.update(gradient, adam)
        return (jax.tree.map(lambda weight, change: weight - rate * change, weights, update), adam), value

    return jax.lax.scan(step, state, rates)


@compiled("settings")
def _outputs(weights: Weights, rows: Rows, graph: Graph, settings: GnnSettings) -> tuple[Array, Array]:
    rating = predicted_ratings(weights, graph)
    return rating, area_logits(rating, weights["coefficients"], weights["offsets"], rows, settings)
