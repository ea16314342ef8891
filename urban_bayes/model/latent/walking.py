"""The sample sites that every set of walks has: its speeds, and its patterns' weights."""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
from jax import Array
from numpyro.distributions import Normal

from urban_bayes.model.arrays import AnyArray, pytree, static
from urban_bayes.model.fields import standard_normal
from urban_bayes.model.guide.block import Guide
from urban_bayes.model.guide.linalg import times
from urban_bayes.model.guide.messages import Evidence, Start, start_at
from urban_bayes.model.state import State
from urban_bayes.model.time.smoother import Smoother
from urban_bayes.model.time.speeds import SpeedPrior
from urban_bayes.model.time.walks import OWN_SPEEDS, QUARTER, Walks


class Axes(NamedTuple):
    """One pattern's weights, turned so that the data speak of each apart, with that evidence at the first speeds."""

    axes: AnyArray  # (field, weight, axis)
    pull: AnyArray  # (field, axis)
    precision: AnyArray


@pytree
class Walking:
    """Some walks in the model. A fit has `axes`, and integrates each area's own walk out. Otherwise those are drawn.

    Attributes
    ----------
    first, first_precision : (field, speed)
        The rough estimate of the log speeds.
    """

    name: str = static()
    walks: Walks
    prior: SpeedPrior
    first: AnyArray
    first_precision: AnyArray
    axes: tuple[Axes, ...] | None

    @classmethod
    def of(
        cls, name: str, walks: Walks, prior: SpeedPrior, first: tuple[np.ndarray, np.ndarray], collapsed: bool
    ) -> "Walking":
        """Prepare the guide from the result of `first_speeds`."""
        if not collapsed:
            return cls(name, walks, prior, *first, None)
        smoother = Smoother(walks, np.exp(first[0]))
        return cls(
            name, walks, prior, *first, tuple(Axes(*smoother.evidence_on(at)) for at in range(len(walks.patterns)))
        )

    def sample(self, state: State) -> tuple[Array, Array]:
        """Return the speeds, and the patterns' part of each (epoch, field, area)."""
        (mean, sd, spread, pace), name = self.prior, self.name
        mean = mean + pace * standard_normal(f"{name}_pace", ())
        pooled = jnp.asarray(numpyro.sample(f"{name}_pooled_speeds", Normal(mean, sd).to_event(1)))
        speeds = jnp.exp(numpyro.sample(f"{name}_speeds", Normal(pooled, spread).expand(self.first.shape).to_event(2)))
        state.speeds[name] = speeds
        # A last row has the root mean square speeds of a new field.
        state.kept[f"{name}_speeds"] = jnp.vstack([speeds, jnp.exp(pooled + spread**2)])
        paths = []
        for at, pattern in enumerate(self.walks.patterns):
            weights = standard_normal(
                f"{name}_pattern_{at}", (len(speeds), pattern.curves.shape[1] * len(pattern.maps))
            )
            weights = times(self.axes[at].axes, weights) if self.axes else weights
            paths.append(pattern.paths(speeds[:, len(OWN_SPEEDS) + at, None] * weights))
        return speeds, reduce(jnp.add, paths)

    def sample_own(self, speeds: Array) -> tuple[Array, Array]:
        """Draw each area's own walk around its mean, and its passing swings."""
        shape, step = self.walks.target.shape, self.walks.step
        walk = jnp.cumsum(standard_normal(f"{self.name}_steps", shape), axis=0) * speeds[:, 2:3] * jnp.sqrt(step)
        passing = standard_normal(f"{self.name}_passing", shape) * speeds[:, 1:2] * jnp.sqrt(QUARTER / step)
        return walk - walk.mean(axis=0), passing

    def guide(self, state: State, guide: Guide) -> None:
        """Draw the pooled speeds from all the fields' messages, and the weights from their evidence."""
        each = guide.messages[f"{self.name}_speeds"].evidence.through(self.prior.spread**2)
        pooled = guide.claims[f"{self.name}_pooled_speeds"] = each.summed()
        guide.claims[f"{self.name}_pace"] = (
            pooled.through(self.prior.sd**2).about(self.prior.mean, self.prior.pace).summed()
        )
        for at, (_, pull, precision) in enumerate(self.axes or ()):
            site = f"{self.name}_pattern_{at}"
            evidence = Evidence(pull + jnp.sqrt(precision) * guide.messages[site], precision)
            guide.claims[site] = lambda *_, evidence=evidence, at=at: evidence.about(  # type: ignore[misc]
                loading=state.speeds[self.name][:, len(OWN_SPEEDS) + at, None]
            )

    def start(self) -> dict[str, Start]:
        """A weight's message is a correction to its evidence, in standard errors."""
        corrections = {
            f"{self.name}_pattern_{at}": Start(np.zeros_like(each.pull), 0.3) for at, each in enumerate(self.axes or ())
        }
        return corrections | {f"{self.name}_speeds": start_at(self.first, self.first_precision, least=0.1, most=2.0)}
