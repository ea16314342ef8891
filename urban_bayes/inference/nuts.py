"""The same model by the No-U-Turn sampler.

With plenty of data the posterior is hundreds of times narrower in some directions than in others, and those directions
mix many sites, so a diagonal mass matrix cannot undo them. The fitted guide can: it is a smooth, one-to-one map from
noise to the latent sites. The sampler runs on that noise, under the model's exact density (Hoffman and others'
NeuTra, 2019). A poor guide would only slow it down.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density

from urban_bayes.inference.draws import Posterior
from urban_bayes.inference.program import Inputs
from urban_bayes.inference.svi import STEPS, Approximation, standard_normals
from urban_bayes.settings import NutsSettings


class NutsRun(NamedTuple):
    """The draws, chain after chain, and whether each (chain, draw) diverged."""

    posterior: Posterior
    diverging: np.ndarray


def fit_nuts(guide: Approximation, settings: NutsSettings, progress: bool) -> NutsRun:
    """Run the chains one after another."""

    def potential(inputs: Inputs, position: np.ndarray, noise: Array) -> Array:
        log_ratio = log_density(guide.program.guided_model, (inputs, noise), {}, {"position": position})[0]
        return jnp.sum(noise**2) / 2 - log_ratio

    kernel = NUTS(
        potential_fn=partial(potential, guide.inputs, guide.position),
        target_accept_prob=settings.target_accept,
        max_tree_depth=settings.max_tree_depth,
        step_size=0.02,
        adapt_mass_matrix=False,  # the noise is already scaled, and better than a short warm-up could do it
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
    first = standard_normals(guide.seed, STEPS, 10**6, (settings.chains, guide.program.noise_size))
    mcmc.run(jax.random.key(guide.seed), init_params=first if settings.chains > 1 else first[0])
    noise = np.asarray(mcmc.get_samples())
    return NutsRun(guide.draws(len(noise), noise), np.asarray(mcmc.get_extra_fields(group_by_chain=True)["diverging"]))
