"""The positive scales that the components ask to have learned."""

from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Normal

from urban_bayes.model.arrays import pytree, split_named
from urban_bayes.model.component import Component
from urban_bayes.model.guide.messages import Start, start_at
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import Layout, State


def scale_medians(components: Iterable[Component], layout: Layout) -> dict[str, np.ndarray]:
    """Gather every component's scales, each as a vector."""
    return {name: np.atleast_1d(median) for each in components for name, median in each.scales(layout).items()}


@pytree
class Scales(Component):
    """Each scale is log-normal around its median. They share one site, which compiles faster than twenty."""

    def scales(self, layout: Layout) -> dict[str, float]:
        return {"log_scale_spread": 0.35}

    def sample(self, state: State) -> None:
        medians = scale_medians(state.components, state.layout)
        # A spread between types is learned from a handful of them, so its prior is firmer.
        sd = np.concatenate(
            [np.full(len(each), 0.6 if name.endswith("spread") else 1) for name, each in medians.items()]
        )
        prior = Normal(np.log(np.concatenate(list(medians.values()))), state.priors.scale_sd * sd)
        logs = numpyro.sample("log_scales", prior.to_event(1))
        state.scales = split_named(jnp.exp(logs), {name: len(each) for name, each in medians.items()})

    def start(self, fit: RoughFit) -> dict[str, Start]:
        medians = np.concatenate(list(scale_medians(fit.components, fit.layout).values()))
        return {"log_scales": start_at(np.log(medians), 10.0, least=0.5)}
