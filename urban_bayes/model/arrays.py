"""Small helpers for the arrays that components hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# NumPy while a model is built, and JAX once it is on the device.
AnyArray = Any
Class = TypeVar("Class", bound=type)


def static() -> Any:
    """Mark a field of a `pytree` that is no array. Another value of it means another compilation."""
    return field(metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def pytree(cls: Class) -> Class:
    """Make a frozen dataclass whose arrays JAX can pass to a compiled function."""
    return jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))  # type: ignore[return-value]


def padded_size(size: int, least: int) -> int:
    """Round up a ladder whose rungs are far apart while padding is cheap, so that similar cities share their shapes."""
    ladder = least * np.append([1, 4], np.outer(8 * 2 ** np.arange(25), [1, 1.5]))
    return int(ladder[np.searchsorted(ladder, size)])


def padded(values: Any, least: int = 512, spare: float = 0) -> np.ndarray:
    """Pad the last axis to its `padded_size`."""
    values = np.asarray(values)
    widths = [(0, 0)] * (values.ndim - 1) + [(0, padded_size(values.shape[-1], least) - values.shape[-1])]
    return np.pad(values, widths, constant_values=spare)


def split_named(vector: AnyArray, sizes: Mapping[str, int]) -> dict[str, Array]:
    """Cut the last axis into named pieces."""
    return dict(zip(sizes, jnp.split(vector, np.cumsum(list(sizes.values()))[:-1], axis=-1), strict=True))
