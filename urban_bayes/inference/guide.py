"""The guide: the model's own program, run with each latent site drawn as its component's block says."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import Distribution, Independent, Normal, biject_to
from numpyro.distributions.distribution import ExpandedDistribution
from numpyro.primitives import Messenger

from urban_bayes.errors import require
from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.extension import Extension
from urban_bayes.model.guide.block import Guide, log_standard_normal
from urban_bayes.model.guide.messages import Drawn, Evidence, Start
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import State
from urban_bayes.model.urban import Model


class MeanField(NamedTuple):
    """A Normal for a site that no block claims, in the unconstrained space of its support."""

    loc: AnyArray
    log_scale: AnyArray


def _normal_in(prior: Distribution) -> Normal | None:
    while isinstance(prior, Independent | ExpandedDistribution):
        prior = prior.base_dist
    return prior if type(prior) is Normal else None


class Guided(Messenger):
    """Give each latent site its value under the guide, and add up their log density in `guide.log_density`.

    The model's trace then holds the other half of the ELBO, so one pass over the program gives both. A site with
    no claim and no message goes to `unguided`, and by default keeps its prior.
    """

    def __init__(self, guide: Guide, unguided: Callable[[dict[str, Any]], None] | None = None) -> None:
        self.guide, self.unguided = guide, unguided
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] != "sample" or msg["value"] is not None:
            return
        guide, name, prior = self.guide, msg["name"], msg["fn"]
        claim, normal = guide.claims.get(name, guide.messages.get(name)), _normal_in(prior)
        if claim is None and self.unguided is not None:
            self.unguided(msg)
        elif isinstance(claim, MeanField):
            noise, transform = guide.noise(claim.loc.shape), biject_to(prior.support)
            free = claim.loc + jnp.exp(claim.log_scale) * noise
            msg["value"] = transform(free)
            log_jacobian = jnp.sum(claim.log_scale) + jnp.sum(transform.log_abs_det_jacobian(free, msg["value"]))
            guide.log_density += log_standard_normal(noise) - log_jacobian
        elif normal is not None:
            claim = claim(normal.loc, normal.scale) if callable(claim) else getattr(claim, "evidence", claim)
            drawn = claim if isinstance(claim, Drawn) else self._draw(normal, prior.shape(), claim or Evidence())
            msg["value"] = drawn.value.reshape(prior.shape())
            guide.log_density += drawn.log_density

    def _draw(self, prior: Normal, shape: tuple[int, ...], evidence: Evidence) -> Drawn:
        """Draw from a Normal prior times the evidence."""
        noise, (pull, precision) = self.guide.noise(shape), evidence.about(prior.loc, prior.scale)
        sd = jax.lax.rsqrt(1.0 + jnp.asarray(precision, float))
        log_sd = jnp.sum(jnp.broadcast_to(jnp.log(prior.scale * sd), shape))
        return Drawn(prior.loc + prior.scale * sd * (sd * pull + noise), log_standard_normal(noise) - log_sd)


def guided_run(model: Model, guide: Guide, predict: bool, unguided: Any = None) -> State:
    """Run the model at one draw from the guide."""
    with Guided(guide, unguided):
        return model.run(predict, lambda component, state: component.guide(state, guide))


def first_messages(model: Model, fit: RoughFit) -> dict[str, Start]:
    """Gather every component's start, and start a `MeanField` near the prior's median for each unclaimed site."""
    starts = {name: start for each in model.components for name, start in each.start(fit).items()}
    if model.find(Extension) is None:
        return starts

    @jax.jit
    def quartiles(model: Model, messages: dict[str, Any]) -> dict[str, Array]:
        found = {}

        def survey(msg: dict[str, Any]) -> None:
            prior = msg["fn"]
            require(
                not prior.support.is_discrete,
                f"The site {msg['name']!r} is discrete, and only continuous ones can be fitted.",
            )
            transform = biject_to(prior.support)
            try:
                free = transform.inv(prior.sample(jax.random.key(0), (101,)))
            except NotImplementedError:  # an improper prior
                free = np.linspace(-2, 2, 101).reshape(
                    -1, *[1] * len(shape := transform.inverse_shape(prior.shape()))
                ) + jnp.zeros(shape)
            found[msg["name"]] = jnp.quantile(free, jnp.array([0.25, 0.5, 0.75]), axis=0)
            msg["value"] = transform(found[msg["name"]][1])

        guided_run(model, Guide(messages, None), False, survey)
        return found

    for name, (low, middle, high) in jax.device_get(
        quartiles(model, {name: each.value for name, each in starts.items()})
    ).items():
        width = np.clip(high - low, 1e-3, 1.0)
        starts[name] = Start(MeanField(middle, np.log(0.1 * width)), MeanField(0.3 * width, 0.6))
    return starts
