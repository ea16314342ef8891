"""The graph's leading eigenvectors, in which propagation is a diagonal scaling."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from urban_bayes.city.adjacency import adjacency

DISTRICT_SIZE = 2500
DENSE_SIZE = 1200


class Basis(NamedTuple):
    """Eigenvectors for each district. Areas are laid out district by district, in slots.

    Attributes
    ----------
    vectors : (district, slot in the district, weight)
        Orthonormal, and zero in the slots that pad a district.
    roughness : (district * weight,)
        One minus each eigenvalue of the normalised adjacency.
    slots : (area,)
        Where each area sits.
    """

    vectors: np.ndarray
    roughness: np.ndarray
    slots: np.ndarray


def graph_basis(links: np.ndarray, centres: np.ndarray, size: int) -> Basis:
    """Find up to `size` eigenvectors for each district.

    A fixed number of vectors cannot follow a large city's fields, and more of them over the whole city
    would cost areas squared. Districts of bounded size keep the resolution and the cost per area.
    """
    return _basis(links.astype(np.int64).tobytes(), centres.astype(float).tobytes(), size)


@lru_cache(maxsize=1)  # every window and seed of a city has the same graph
def _basis(link_bytes: bytes, centre_bytes: bytes, size: int) -> Basis:
    links, centres = (np.frombuffer(link_bytes, np.int64).reshape(-1, 2), np.frombuffer(centre_bytes).reshape(-1, 2))
    graph = adjacency(links, len(centres))
    degree = max(graph.sum() / len(centres), 1.0)
    districts = _districts(np.arange(len(centres)), centres, -(-len(centres) // DISTRICT_SIZE))
    width = max(map(len, districts))
    size = max(1, min(size, min(map(len, districts)) // 3))
    vectors = np.zeros((len(districts), width, size))
    roughness = np.zeros((len(districts), size))
    slots = np.zeros(len(centres), int)
    # The intercepts hold a whole city's constant vector, but a district needs its own.
    skip = int(len(districts) == 1)
    for index, members in enumerate(districts):
        inner = graph[members][:, members]
        values, found = _smoothest((sparse.diags_array(inner.sum(axis=1)) - inner) / degree, size + skip)
        roughness[index] = np.maximum(values[skip:], 1 / len(members))
        vectors[index, : len(members)] = found[:, skip:]
        slots[members] = index * width + np.arange(len(members))
    return Basis(vectors, roughness.ravel(), slots)


def _districts(members: np.ndarray, centres: np.ndarray, count: int) -> list[np.ndarray]:
    """Cut the areas across their longer side, again and again, into equal districts."""
    if count == 1:
        return [members]
    side = np.argmax(centres[members].std(axis=0))
    ordered = members[np.argsort(centres[members, side], kind="stable")]
    cut = len(members) * (count // 2) // count
    return _districts(ordered[:cut], centres, count // 2) + _districts(ordered[cut:], centres, count - count // 2)


def _smoothest(laplacian: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    size = laplacian.shape[0]
    if size <= DENSE_SIZE:
        return linalg.eigh(laplacian.toarray(), subset_by_index=(0, count - 1))
    start = np.random.default_rng(0).normal(size=size)
    values, vectors = eigsh(laplacian.tocsc(), k=count, sigma=-0.05, v0=start, tol=1e-5)
    order = np.argsort(values)
    return values[order], vectors[:, order]
