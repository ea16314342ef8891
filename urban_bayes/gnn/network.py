"""The paper's network: two graph convolutions for the areas, and a linear layer for the types."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from urban_bayes.city.adjacency import adjacency
from urban_bayes.model.arrays import AnyArray

Weights = dict[str, AnyArray]
SLOTS = 8


class Graph(NamedTuple):
    """D^-1/2 (A + I) D^-1/2. Each row's first entries are dense, which is fast, and the rest are listed."""

    neighbours: AnyArray  # (slot, area)
    weights: AnyArray
    rows: AnyArray
    columns: AnyArray
    values: AnyArray


def convolution_graph(links: np.ndarray, areas: int) -> Graph:
    """Normalise the graph as Kipf and Welling do."""
    looped = adjacency(links, areas) + sparse.eye_array(areas)
    scale = sparse.diags_array(looped.sum(axis=1) ** -0.5)
    matrix = sparse.csr_array(scale @ looped @ scale)
    row = np.repeat(np.arange(areas), np.diff(matrix.indptr))
    slot = np.arange(matrix.nnz) - matrix.indptr[row]
    near = slot < SLOTS
    neighbours, weights = np.tile(np.arange(areas), (SLOTS, 1)), np.zeros((SLOTS, areas))
    neighbours[slot[near], row[near]], weights[slot[near], row[near]] = (matrix.indices[near], matrix.data[near])
    return Graph(neighbours, weights, row[~near], matrix.indices[~near], matrix.data[~near])


@jax.custom_vjp
def convolve(graph: Graph, values: Array) -> Array:
    """Multiply (area, feature) by the normalised adjacency."""

    def one_area(row: tuple[Array, Array]) -> AnyArray:
        neighbours, weights = row
        return sum(
            weights[slot] * jax.lax.dynamic_index_in_dim(values, neighbours[slot], keepdims=False)
            for slot in range(SLOTS)
        )

    total = jax.lax.map(
        one_area,
        (graph.neighbours.T, graph.weights.T),
        batch_size=None if jax.default_backend() == "cpu" else len(values),
    )
    return total.at[graph.rows].add(graph.values[:, None] * values[graph.columns])


convolve.defvjp(
    lambda graph, values: (convolve(graph, values), graph), lambda graph, change: (None, convolve(graph, change))
)


def first_weights(areas: int, types: int, width: int, embedding: int, rng: np.random.Generator) -> Weights:
    """Draw the layers' weights as PyTorch does: Glorot for a convolution, 1/sqrt(inputs) for a linear layer."""

    def uniform(bound: float, *shape: int) -> np.ndarray:
        return (2 * rng.random(shape, np.float32) - 1) * np.float32(bound)

    weights = {"type_layer": uniform(types**-0.5, types, embedding), "type_bias": uniform(types**-0.5, embedding)}
    for name, inputs, outputs in (("first", areas, width), ("second", width, embedding)):
        weights[name] = uniform(np.sqrt(6 / (inputs + outputs)), inputs, outputs)
        weights |= {
            f"{name}_{part}": np.full(outputs, value, np.float32)
            for part, value in (("bias", 0), ("scale", 1), ("shift", 0))
        }
    return weights


def predicted_ratings(weights: Weights, graph: Graph) -> Array:
    """Return each (type, area)'s dot product of embeddings.

    With one-hot features the first convolution is just A W. As in the released code, the second has no
    activation.
    """
    hidden = jax.nn.leaky_relu(convolve(graph, weights["first"]) + weights["first_bias"])
    mean, scale = _batch_norm(hidden, weights["first_scale"])
    # The first batch norm is folded into the next layer, which spares passes over areas x width.
    mixed = hidden @ (scale[:, None] * weights["second"]) + (weights["first_shift"] - mean * scale) @ weights["second"]
    output = convolve(graph, mixed) + weights["second_bias"]
    mean, scale = _batch_norm(output, weights["second_scale"])
    embedding = (output - mean) * scale + weights["second_shift"]
    return (weights["type_layer"] + weights["type_bias"]) @ embedding.T


def _batch_norm(values: Array, gain: Array) -> tuple[Array, Array]:
    share = jnp.full(len(values), 1 / len(values))
    mean = share @ values
    return mean, gain * jax.lax.rsqrt(share @ (values - mean) ** 2 + 1e-5)
