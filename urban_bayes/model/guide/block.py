"""What a component's block of the guide works with."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.guide.messages import Drawn, Evidence

# Or a function that is called with the site's prior mean and SD, once the model reaches it.
Claim = Evidence | Drawn | Callable[[Array, Array], Evidence | Drawn]


class Guide:
    """One draw from the guide, as it is being made.

    A Normal site is drawn from its prior times the `Message` of its own name, unless a block claims it otherwise.

    Attributes
    ----------
    messages
        The learned messages, by name.
    log_density
        Of what has been drawn so far.
    claims
        How to draw each site.
    shifts
        By term, how much of its message the earlier draws explain.
    """

    def __init__(self, messages: dict[str, Any], noise: Array | None) -> None:
        self.messages, self._noise, self.used = messages, noise, 0
        self.log_density: AnyArray = 0.0
        self.claims: dict[str, Claim] = {}
        self.shifts: dict[str, AnyArray] = defaultdict(float)

    def noise(self, shape: tuple[int, ...]) -> Array:
        """Return the next standard normals. Without a stream they are zeros, which only counts how many are needed."""
        first, self.used = self.used, self.used + math.prod(shape)
        return jnp.zeros(shape) if self._noise is None else self._noise[first : self.used].reshape(shape)


def log_standard_normal(noise: Array) -> Array:
    """Return the log density of some noise."""
    return -(jnp.sum(noise**2) + noise.size * math.log(2 * math.pi)) / 2
