"""The terms that each rated type has, around their pooled values."""

from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray, pytree, split_named
from urban_bayes.model.component import Component, Term
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.messages import Drawn, Start, start_at
from urban_bayes.model.guide.pooled import draw_pooled, start_joint
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.latent.scales import scale_medians
from urban_bayes.model.state import Layout, State


def _terms(components: Iterable[Component], layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
    return {name: term for each in components for name, term in each.terms(layout, scales).items()}


def _sizes(terms: dict[str, Term]) -> dict[str, int]:
    return {name: 1 if term.size is None else term.size for name, term in terms.items()}


def _joined(terms: dict[str, Term], arrays: Any) -> list[AnyArray]:
    """Return the means, the SDs and the spreads of all the terms, each as one vector of NumPy's or of JAX's."""
    sizes = _sizes(terms)
    return [
        arrays.concatenate([arrays.broadcast_to(term[at], sizes[name]) for name, term in terms.items()])
        for at in range(3)
    ]


@pytree
class Pooling(Component):
    """Every component's terms: `pooled_alpha` and then `alpha`, and so on. The guide draws them all together."""

    def sample(self, state: State) -> None:
        state.term_priors = _terms(state.components, state.layout, state.scales)
        state.pooled, state.terms = {}, {}
        for name, (mean, sd, spread, size) in state.term_priors.items():
            shape, rated = () if size is None else (size,), state.sizes.rated
            if size == 0:
                state.pooled[name], state.terms[name] = jnp.zeros(0), jnp.zeros((rated, 0))
                continue
            if size is None:
                sd, spread = jnp.reshape(sd, ()), jnp.reshape(spread, ())
            pooled = numpyro.sample(f"pooled_{name}", Normal(mean, sd).expand(shape).to_event(len(shape)))
            values = numpyro.sample(name, Normal(pooled, spread).expand((rated, *shape)).to_event(1 + len(shape)))
            state.pooled[name], state.terms[name] = (
                jnp.reshape(jnp.asarray(pooled), -1),
                jnp.asarray(values).reshape(rated, -1),
            )

    def guide(self, state: State, guide: Guide) -> None:
        terms, rated = _terms(state.components, state.layout, state.scales), state.sizes.rated
        sizes, message = _sizes(terms), guide.messages["terms"]
        mean, sd, spread = _joined(terms, jnp)
        for each in state.components:
            each.shift_terms(state, guide)
        shift = jnp.concatenate([jnp.broadcast_to(guide.shifts[name], (rated, sizes[name])) for name in terms], axis=1)
        message = message._replace(target=message.target - shift - mean)
        pooled, values, log_density = draw_pooled(
            guide, sd, spread, message, guide.messages["pooled"].evidence.about(mean)
        )
        for prefix, drawn in (("pooled_", pooled), ("", values)):
            for name, value in split_named(mean + drawn, sizes).items():
                guide.claims[prefix + name] = Drawn(value)
        guide.log_density += log_density

    def start(self, fit: RoughFit) -> dict[str, Start]:
        terms = _terms(fit.components, fit.layout, scale_medians(fit.components, fit.layout))
        names = np.repeat(list(terms), list(_sizes(terms).values()))
        mean, sd, _ = _joined(terms, np)
        target, least = np.tile(mean, (fit.sizes.rated, 1)), np.ones(len(names))
        precision = np.zeros((*target.shape, len(names)))
        for run, start in (item for each in fit.components for item in each.start_terms(fit).items()):
            at = np.concatenate([np.flatnonzero(names == name) for name in run])
            target[:, at], least[at] = start.estimate, start.least_step
            matrix = start.precision if np.ndim(start.precision) == 3 else start.precision[..., None] * np.eye(len(at))
            precision[:, at[:, None], at] = matrix
        # The pooled values hear from the unrated types too, but that message starts weak.
        pooled = start_at(target.mean(axis=0), 0.1 / sd**2, most=0.5)
        return {"terms": start_joint(target, precision, least), "pooled": pooled}
