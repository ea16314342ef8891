"""Where a guide ended, kept so that a fit of more data can go on from there.

What is kept is how far each message moved from its start. A longer city's own start has the new data in it, and the
same correction brings that close to its optimum.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr

from urban_bayes.model.guide.messages import Start

# A fit with less than this share of its parameters carried over takes a fresh fit's steps.
LEAST_CARRIED = 0.9


class Resumed(NamedTuple):
    """The optimiser's position and second moments, and whether they are near enough for short chunks of steps."""

    position: np.ndarray
    squares: np.ndarray
    near: bool


def _places(starts: dict[str, Start]) -> dict[str, tuple[slice, tuple[int, ...]]]:
    """Return each array's place in the flat vectors and its shape, but for those whose axes change with the data."""
    leaves = jax.tree.leaves_with_path({name: each.value for name, each in starts.items()})
    ends = np.cumsum([np.size(leaf) for _, leaf in leaves])
    places = {
        jax.tree_util.keystr(path): (slice(end - np.size(leaf), end), np.shape(leaf))
        for (path, leaf), end in zip(leaves, ends, strict=True)
    }
    return {name: at for name, at in places.items() if "_pattern_" not in name}


def ending(
    starts: dict[str, Start], step: np.ndarray, position: np.ndarray, squares: np.ndarray, embedding: np.ndarray
) -> xr.Dataset:
    """Label the corrections and the second moments. They are relative to the `embedding` that the fit started from."""
    both, arrays = np.array([step * position, squares], np.float32), {}
    for at, (name, (place, shape)) in enumerate(_places(starts).items()):
        dims = "kind", *(f"axis_{at}_{axis}" for axis in range(len(shape)))
        arrays[f"array_{at}"] = dims, both[:, place].reshape(2, *shape), {"name": name}
    return xr.Dataset(arrays | {"embedding": (("dimension", "area"), embedding.astype(np.float32))})


def with_types(earlier: xr.Dataset, axes: Sequence[tuple[Sequence[str], Sequence[str]]]) -> xr.Dataset:
    """Move the arrays' rows from one list of types to another, for each (old, new) pair. A new type's row is 0."""
    moved = {}
    for key, array in earlier.drop_vars("embedding").items():
        for old, new in axes:
            if array.ndim > 1 and array.shape[1] == len(old) and list(old) != list(new):
                rows = array.dims[1]
                moved[key] = array.assign_coords({rows: list(old)}).reindex({rows: list(new)}, fill_value=0)
                break
    return earlier.drop_vars(list(moved)).assign(moved)


def resumed(starts: dict[str, Start], step: np.ndarray, earlier: xr.Dataset) -> Resumed:
    """Carry over the corrections of the arrays that an earlier guide had too, with the same shape."""
    kept = {each.attrs.get("name"): each.to_numpy() for each in earlier.values()}
    both, carried, total = np.zeros((2, len(step)), np.float32), 0, 0
    for name, (place, shape) in _places(starts).items():
        total += place.stop - place.start
        if name in kept and kept[name].shape[1:] == shape:
            both[:, place], carried = kept[name].reshape(2, -1), carried + place.stop - place.start
    position = np.divide(both[0], step, out=np.zeros_like(step), where=step != 0)
    return Resumed(position, both[1], carried >= LEAST_CARRIED * total)
