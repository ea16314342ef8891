"""One stream of random numbers for a whole draw from the guide."""

import math
from typing import Any

import jax
from jax import Array
from numpyro.distributions import Independent, Normal
from numpyro.distributions.distribution import ExpandedDistribution
from numpyro.primitives import Messenger

from urban_bayes.model.terms import Sizes


class OneStream(Messenger):
    """Give each Normal site a slice of one noise vector. A generator for each site is slow to compile."""

    def __init__(self, fn: Any, key: Array, sizes: Sizes) -> None:
        fields, terms = sizes.dimensions + 2 * sizes.rated, 2 * (sizes.covariates + sizes.dimensions) + 20
        most = (
            fields * (sizes.areas + sizes.weights)
            + sizes.types * sizes.weights
            + (sizes.types + sizes.rated + 5) * terms
        )
        self.noise, self.used = jax.random.normal(key, (most,)), 0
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
