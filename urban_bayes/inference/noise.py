"""Standard normal noise, drawn by NumPy and handed to the guide.

JAX's generator would be compiled into each program, and into every kernel that uses a draw. NumPy's costs no
compilation, is faster on a CPU, and runs while a GPU works.
"""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Delta, Independent, Normal
from numpyro.distributions.distribution import ExpandedDistribution
from numpyro.distributions.util import sum_rightmost
from numpyro.primitives import Messenger

from urban_bayes.model.terms import Sizes

STEPS, DRAWS = range(2)


def standard_normals(seed: int, use: int, index: int, shape: tuple[int, int]) -> np.ndarray:
    """Return a fit's `index`th block of noise for its `STEPS` or its `DRAWS`."""
    return np.random.Generator(np.random.SFC64([seed, use, index])).standard_normal(shape, np.float32)


def noise_size(sizes: Sizes) -> int:
    """Return a little more than the number of standard normals in one draw from the guide."""
    fields, terms = sizes.dimensions + 2 * sizes.rated, 2 * (sizes.covariates + sizes.dimensions) + 20
    return (
        fields * (sizes.areas + sizes.weights)
        + sizes.types * sizes.weights
        + (sizes.types + sizes.rated + sizes.groups + 5) * terms
    )


class OneStream(Messenger):
    """Give each Normal site a slice of one noise vector.

    Its log density is then that of the noise less the log of its scale. Said so, its gradient is a fraction of
    the work that it takes to standardise the value again.
    """

    def __init__(self, fn: Any, noise: Array) -> None:
        self.noise, self.used = noise, 0
        super().__init__(fn)

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample":
            return
        base, shape = msg["fn"], msg["fn"].shape()
        while isinstance(base, Independent | ExpandedDistribution):
            base = base.base_dist
        if isinstance(base, Normal):
            first, self.used = self.used, self.used + math.prod(shape)
            noise = self.noise[first : self.used].reshape(shape)
            event = msg["fn"].event_dim
            log_density = sum_rightmost(-jnp.log(base.scale) - (noise**2 + math.log(2 * math.pi)) / 2, event)
            msg["fn"] = base = Delta(base.loc + base.scale * noise, log_density, event)
        msg["value"] = base.v
