"""Many small arrays as one flat vector, so that XLA compiles one kernel for them and not one for each."""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from urban_bayes.model.inputs import AnyArray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Packed:
    """A tree of arrays along the last axis of `vector`."""

    vector: AnyArray
    tree: Any = field(metadata={"static": True})
    shapes: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    def holding(self, vector: AnyArray) -> "Packed":
        """Return the same layout with other values."""
        return replace(self, vector=vector)

    def unpack(self) -> Any:
        """Cut the vector into the tree. Any leading axes go to each of its arrays."""
        ends = np.cumsum([np.prod(shape, dtype=int) for shape in self.shapes])
        parts = self.vector.__array_namespace__().split(self.vector, ends[:-1], axis=-1)
        return self.tree.unflatten(
            part.reshape(part.shape[:-1] + shape) for part, shape in zip(parts, self.shapes, strict=True)
        )


def pack(arrays: Any) -> Packed:
    """Join a tree's arrays, in float32. NumPy's stay on the host, where each JAX call would be compiled."""
    leaves, tree = jax.tree.flatten(arrays)
    vector = leaves[0].__array_namespace__().concatenate([leaf.ravel() for leaf in leaves], dtype=np.float32)
    return Packed(vector, tree, tuple(leaf.shape for leaf in leaves))
