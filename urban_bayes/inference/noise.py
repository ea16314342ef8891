"""One stream of random numbers for a whole draw from the guide."""

import math
from typing import Any

from jax import Array
from numpyro.distributions import Independent, Normal
from numpyro.distributions.distribution import ExpandedDistribution
from numpyro.primitives import Messenger

from urban_bayes.model.terms import Sizes


def noise_size(sizes: Sizes) -> int:
    """Return a little more than the number of standard normals in one draw from the guide."""
    fields, terms = sizes.dimensions + 2 * sizes.rated, 2 * (sizes.covariates + sizes.dimensions) + 20
    return (
        fields * (sizes.areas + sizes.weights)
        + sizes.types * sizes.weights
        + (sizes.types + sizes.rated + sizes.groups + 5) * terms
    )


class OneStream(Messenger):
    """Give each Normal site a slice of one noise vector, which is drawn outside the compiled loop.

    Inside it, XLA would copy the generator's arithmetic into every kernel that uses a draw, which doubles
    the time to compile.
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
            msg["value"] = base.loc + base.scale * self.noise[first : self.used].reshape(shape)
        else:
            msg["value"] = base.v
