"""The same model by the No-U-Turn sampler."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpyro.infer import MCMC, NUTS, init_to_median

from urban_bayes.inference.device import compiled
from urban_bayes.inference.packing import Packed
from urban_bayes.inference.posterior import Moments, Posterior, add_batch, collect
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.urban import urban
from urban_bayes.settings import ModelSettings, NutsSettings


class NutsRun(NamedTuple):
    """The draws, chain after chain, and whether each (chain, draw) diverged."""

    posterior: Posterior
    diverging: np.ndarray


def fit_nuts(
    data: Inputs, patterns: np.ndarray, model: ModelSettings, settings: NutsSettings, seed: int, progress: bool
) -> NutsRun:
    """Run the chains one after another."""
    data = jax.device_put(data)
    kernel = NUTS(
        partial(urban, settings=model),
        target_accept_prob=settings.target_accept,
        max_tree_depth=settings.max_tree_depth,
        # From a rough start or with long first steps, a chain can stick where the logits are clipped.
        init_strategy=init_to_median(num_samples=201),
        step_size=0.003,
    )
    # lax.map compiles the sampler once, where NumPyro's sequential chains compile it for each.
    method = "sequential" if progress else lambda chain: partial(jax.lax.map, chain)
    mcmc = MCMC(
        kernel,
        num_warmup=settings.warmup,
        num_samples=settings.draws,
        num_chains=settings.chains,
        chain_method=method,
        progress_bar=progress,
    )
    mcmc.run(jax.random.key(seed), data)
    posterior = summarise(mcmc.get_samples(), seed, patterns, data, model)
    return NutsRun(posterior, np.asarray(mcmc.get_extra_fields(group_by_chain=True)["diverging"]))


def summarise(
    samples: dict[str, Array], seed: int, patterns: np.ndarray, data: Inputs, model: ModelSettings
) -> Posterior:
    """Boil down any sampler's draws of the model's latent sites."""
    batch = partial(_batch, samples=samples, patterns=patterns, data=data, settings=model)
    return collect(batch, len(samples["b"]), seed, data, model)


@compiled("settings")
def _batch(
    moments: Moments, noise: Array, samples: dict[str, Array], patterns: Array, data: Inputs, settings: ModelSettings
) -> tuple[Moments, Packed]:
    def latents(index: Array, _: Array) -> tuple[dict[str, Array], Array]:
        return {name: values[index] for name, values in samples.items()}, jax.numpy.zeros(())

    return add_batch(moments, noise, latents, len(samples["b"]), patterns, data, settings)
