"""The two halves of the ELBO at one draw: the guide's log density, and the model's.

NumPyro's `Trace_ELBO` adds the same terms in the order of a set of names, which differs between processes. The
last digits of a fit would then differ too, and JAX's cache on disk would never find the compiled step.
"""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import Array
from numpyro import handlers

from urban_bayes.inference.guide import guide
from urban_bayes.inference.noise import OneStream
from urban_bayes.inference.packing import Packed
from urban_bayes.inference.patchy import Patches
from urban_bayes.model.inputs import AnyArray, Inputs
from urban_bayes.model.urban import State, Values, urban
from urban_bayes.settings import ModelSettings


def guide_draw(
    messages: Packed, noise: Array, patches: Patches | None, data: Inputs, settings: ModelSettings
) -> tuple[Values, Array]:
    """Return the latent sites' values at this noise, and their log density under the guide."""
    trace = handlers.trace(OneStream(partial(guide, messages.unpack(), patches), noise)).get_trace(data, settings)
    return {name: site["value"] for name, site in trace.items()}, log_density(trace)


def model_at(values: Values, data: Inputs, settings: ModelSettings) -> tuple[State, dict[str, Any]]:
    """Run the model with its latent sites at these values. Return its state and its trace."""
    with handlers.trace() as trace:
        return handlers.substitute(urban, values)(data, settings), trace


def log_density(trace: dict[str, Any]) -> AnyArray:
    """Add up the log probabilities of a trace's sample sites."""
    return sum(jnp.sum(site["fn"].log_prob(site["value"])) for site in trace.values() if site["type"] == "sample")
