"""A piece of the model. ``docs/extending.md`` shows how to write one."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.guide.messages import Evidence, Start
from urban_bayes.model.state import Layout, State

if TYPE_CHECKING:
    from urban_bayes.model.guide.block import Guide
    from urban_bayes.model.guide.rough_fit import RoughFit


class Term(NamedTuple):
    """A vector that each rated type has: Normal(pooled, spread), where the pooled one is Normal(mean, sd).

    With `size` None it is a single number.
    """

    mean: AnyArray
    sd: AnyArray
    spread: AnyArray
    size: int | None = None


class TermStart(NamedTuple):
    """Estimates (rated type, term), their precisions or precision matrices, and the least step for the optimiser."""

    estimate: AnyArray
    precision: AnyArray
    least_step: float = 0.03


def field_term(scale: float, layout: Layout, scales: dict[str, AnyArray]) -> Term:
    """Return the prior on the logs of a field's smooth SD, rough SD and reach."""
    priors = layout.settings.priors
    # The rough SD has the firmer prior: with one score for each area, only the prior tells it from noise.
    sd = priors.scale_sd * np.array([1.0, 0.5, 1.0])
    return Term(np.log([scale, 0.8 * scale, priors.reach]), sd, scales["log_scale_spread"], 3)


class Component:
    """One piece of the model. Override `sample`, `observe` or both, and use any of NumPyro's primitives in them.

    Every component's `sample` runs before any component's `observe`. In `run_svi`, a latent site that no `guide`
    claims gets a mean-field Normal, in the unconstrained space of its support.
    """

    def sample(self, state: State) -> None:
        """Sample latent sites, and add their effects to the state."""

    def observe(self, state: State) -> None:
        """Score data, given the finished state."""

    def predict(self, state: State) -> None:
        """Sample sites on which no data depend. A fit skips this while it optimises."""

    def scales(self, layout: Layout) -> dict[str, Any]:
        """Return the prior median of each positive scale that it wants learned. They arrive in `state.scales`."""
        return {}

    def terms(self, layout: Layout, scales: dict[str, AnyArray]) -> dict[str, Term]:
        """Return the terms that it wants pooled over the rated types. They arrive in `state.terms`."""
        return {}

    def start(self, fit: "RoughFit") -> dict[str, Start]:
        """Return the start of each of its guide's messages, by name."""
        return {}

    def start_terms(self, fit: "RoughFit") -> dict[tuple[str, ...], TermStart]:
        """Return a rough estimate of each run of its terms."""
        return {}

    def shift_terms(self, state: State, guide: "Guide") -> None:
        """Say in `guide.shifts` how much of any term's message the draws before the terms explain."""

    def guide(self, state: State, guide: "Guide") -> None:
        """Say how to draw its sites, just before `sample` runs."""

    def smooth_evidence(self, state: State, guide: "Guide") -> Evidence:
        """Return what its data say of the weights of the ratings' own smooth fields, (rated type, weight)."""
        return Evidence()

    def rough_evidence(self, state: State, guide: "Guide") -> Evidence:
        """Return what its data say of the part of each (rated type, area)'s rating that is still to be drawn."""
        return Evidence()
