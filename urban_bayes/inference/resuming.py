"""Where a guide ended, kept so that a fit of more data can go on from there.

What is kept is how far each message moved from its start. A longer city's own start has the new data in it, and the
same correction brings that close to its optimum.
"""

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


def _places(starts: dict[str, Start]) -> dict[str, slice]:
    """Return each message's place in the flat vectors, but for those whose axes change with the data."""
    sizes = {name: sum(map(np.size, jax.tree.leaves(starts[name].value))) for name in sorted(starts)}
    ends = np.cumsum(list(sizes.values()))
    places = {name: slice(end - size, end) for (name, size), end in zip(sizes.items(), ends, strict=True)}
    return {name: at for name, at in places.items() if "_pattern_" not in name}


def ending(
    starts: dict[str, Start], step: np.ndarray, position: np.ndarray, squares: np.ndarray, embedding: np.ndarray
) -> xr.Dataset:
    """Label the corrections by message. They are relative to the `embedding` that the fit started from."""
    both = np.array([step * position, squares], np.float32)
    messages = {
        f"message_{at}": (("kind", f"value_{at}"), both[:, place], {"name": name})
        for at, (name, place) in enumerate(_places(starts).items())
    }
    return xr.Dataset(messages | {"embedding": (("dimension", "area"), embedding.astype(np.float32))})


def resumed(starts: dict[str, Start], step: np.ndarray, earlier: xr.Dataset) -> Resumed:
    """Carry over the corrections of the messages that an earlier guide had too, with the same size."""
    kept = {each.attrs.get("name"): each.to_numpy() for each in earlier.values()}
    both, carried, places = np.zeros((2, len(step)), np.float32), 0, _places(starts)
    for name, place in places.items():
        if name in kept and kept[name].shape == both[:, place].shape:
            both[:, place], carried = kept[name], carried + place.stop - place.start
    total = sum(each.stop - each.start for each in places.values())
    return Resumed(
        np.divide(both[0], step, out=np.zeros_like(step), where=step != 0), both[1], carried >= LEAST_CARRIED * total
    )
