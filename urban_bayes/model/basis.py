"""The graph's smoothest eigenvectors, in which propagating noise over the graph is a diagonal scaling."""

from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from urban_bayes.city.adjacency import adjacency
from urban_bayes.model.arrays import AnyArray, pytree

PATCH_SIZE = 2500
DENSE_SIZE = 1200
# Neighbouring patches overlap by this many areas on each side of their border.
OVERLAP = 3


@pytree
class Basis:
    """Smooth vectors over the areas. A field is a weighted sum of them.

    A fixed number of vectors cannot follow a large city's fields, and more of them over the whole city would cost
    areas squared. So a large city is cut into overlapping patches, each with its own eigenvectors. They fade out
    across the overlap as the next patch's fade in, which leaves a field's variance even and its map without seams.

    Attributes
    ----------
    columns, rows
        Each patch's vectors as (area in the patch, weight), and transposed, since a transpose in every step
        costs more than its product.
    members, copies
        With several patches: the area in each place of each patch, and as (copy, area) each area's places.
    roughness : (weight,)
        Each vector's eigenvalue of the graph's Laplacian, over the mean degree.
    """

    columns: tuple[AnyArray, ...]
    rows: tuple[AnyArray, ...]
    members: AnyArray | None
    copies: AnyArray | None
    roughness: AnyArray

    @property
    def areas(self) -> int:
        """The number of areas."""
        return len(self.columns[0]) if self.copies is None else self.copies.shape[1]

    def expand(self, weights: AnyArray) -> AnyArray:
        """Turn weights (field, weight) into fields (field, area), in NumPy or JAX."""
        placed = _by_patch(weights, self.rows)
        return placed if self.copies is None else sum(placed[:, places] for places in self.copies)

    def project(self, fields: AnyArray) -> AnyArray:
        """Project fields (field, area) on the vectors, giving (field, weight), in NumPy or JAX."""
        return _by_patch(self.in_patches(fields), self.columns)

    def project_once(self, fields: np.ndarray) -> np.ndarray:
        """Like `project`, with an area that is in several patches shared out among them."""
        if self.copies is None:
            return self.project(fields)
        spare = len(self.columns[0]) - 1
        return self.project(fields / np.sqrt(np.sum(self.copies != spare, axis=0)))

    def in_patches(self, fields: AnyArray) -> AnyArray:
        """Lay fields out patch after patch."""
        return fields if self.members is None else fields[:, self.members]


def _by_patch(values: AnyArray, matrices: tuple[AnyArray, ...]) -> AnyArray:
    arrays = np if isinstance(values, np.ndarray) else jnp
    parts = arrays.split(values, len(matrices), axis=1)
    return arrays.concatenate([part @ matrix for part, matrix in zip(parts, matrices, strict=True)], axis=1)


@jax.custom_vjp
def to_areas(basis: Basis, weights: Array) -> Array:
    """Like `Basis.expand`, with a gradient that needs no transpose or scatter."""
    return basis.expand(weights)


@jax.custom_vjp
def to_weights(basis: Basis, fields: Array) -> Array:
    """Like `Basis.project`, with such a gradient."""
    return basis.project(fields)


# Each is the other's transpose, and the vectors are data.
to_areas.defvjp(lambda basis, x: (to_areas(basis, x), basis), lambda basis, x: (None, to_weights(basis, x)))
to_weights.defvjp(lambda basis, x: (to_weights(basis, x), basis), lambda basis, x: (None, to_areas(basis, x)))


def graph_basis(links: np.ndarray, centres: np.ndarray, size: int) -> Basis:
    """Find up to `size` eigenvectors for each patch."""
    return _basis(links.astype(np.int64).tobytes(), centres.astype(float).tobytes(), size)


@lru_cache(maxsize=1)  # every window and seed of a city has the same graph
def _basis(link_bytes: bytes, centre_bytes: bytes, size: int) -> Basis:
    links, centres = (np.frombuffer(link_bytes, np.int64).reshape(-1, 2), np.frombuffer(centre_bytes).reshape(-1, 2))
    areas, graph = len(centres), adjacency(links, len(centres))
    cores = _cut(np.arange(areas), centres, -(-areas // PATCH_SIZE))
    size, several = max(1, min(size, min(map(len, cores)) // 3)), len(cores) > 1
    # Each area's share in each patch: 1 deep inside it, and falling to 0 across the overlap.
    shares = sparse.csr_array(
        (np.ones(areas), (np.concatenate(cores), np.repeat(range(len(cores)), list(map(len, cores)))))
    )
    average = sparse.diags_array(1 / (1 + graph.sum(axis=1))) @ (graph + sparse.eye_array(areas))
    for _ in range(OVERLAP * several):
        shares = average @ shares
    shares = sparse.csc_array(shares)
    width = np.diff(shares.indptr).max() + several  # a spare place of zeros pads the copies
    vectors, roughness = np.zeros((len(cores), width, size)), np.zeros((len(cores), size))
    members, copies = np.zeros((len(cores), width), np.int32), np.full((len(cores), areas), width - 1, np.int32)
    seen, degree = np.zeros(areas, int), max(graph.sum() / areas, 1.0)
    for at in range(len(cores)):
        inside, share = (each[shares.indptr[at] : shares.indptr[at + 1]] for each in (shares.indices, shares.data))
        # The Laplacian weighted by the shares, so that the vectors are orthonormal once they are faded.
        root = sparse.diags_array(np.sqrt(share))
        inner, unroot = root @ graph[inside][:, inside] @ root, sparse.diags_array(share**-0.5)
        laplacian = unroot @ (sparse.diags_array(inner.sum(axis=1)) - inner) @ unroot / degree
        # The intercepts hold a whole city's constant vector, but a patch needs its own.
        values, found = _smoothest(laplacian, size + (not several))
        roughness[at], vectors[at, : len(inside)] = np.maximum(values[-size:], 1 / len(inside)), found[:, -size:]
        members[at, : len(inside)], copies[seen[inside], inside] = inside, at * width + np.arange(len(inside))
        seen[inside] += 1
    places, copied = (members.ravel(), copies[: seen.max()]) if several else (None, None)
    return Basis(
        tuple(vectors), tuple(np.ascontiguousarray(each.T) for each in vectors), places, copied, roughness.ravel()
    )


def _cut(members: np.ndarray, centres: np.ndarray, count: int) -> list[np.ndarray]:
    """Cut the areas across their longer side, again and again, into equal parts."""
    if count == 1:
        return [members]
    side = np.argmax(centres[members].std(axis=0))
    ordered = members[np.argsort(centres[members, side], kind="stable")]
    cut = len(members) * (count // 2) // count
    return _cut(ordered[:cut], centres, count // 2) + _cut(ordered[cut:], centres, count - count // 2)


def _smoothest(laplacian: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    size = laplacian.shape[0]
    if size <= DENSE_SIZE:
        return linalg.eigh(laplacian.toarray(), subset_by_index=(0, count - 1))
    start = np.random.default_rng(0).normal(size=size)
    values, vectors = eigsh(laplacian.tocsc(), k=count, sigma=-0.05, v0=start, tol=1e-5)
    order = np.argsort(values)
    return values[order], vectors[:, order]
