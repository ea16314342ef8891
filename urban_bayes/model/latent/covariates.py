"""The areas' covariates."""

import numpy as np

from urban_bayes.city.counts import Counts
from urban_bayes.model.arrays import AnyArray, pytree
from urban_bayes.model.component import Component
from urban_bayes.model.fields import standard_normal
from urban_bayes.model.guide.messages import Message, Start
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.state import State


@pytree
class Covariates(Component):
    """A covariate that has a margin of error, or that was filled in, is Normal around its expected value."""

    mean: AnyArray  # (covariate, area)
    sd: AnyArray | None

    @classmethod
    def of(cls, counts: Counts) -> "Covariates":
        """Take the arrays from a city's counts."""
        return cls(counts.covariates.T, counts.covariate_sd.T if counts.covariate_sd.any() else None)

    def sample(self, state: State) -> None:
        state.covariates = self.mean
        if self.sd is not None:
            state.covariates += self.sd * standard_normal("covariate_errors", self.sd.shape)

    def start(self, fit: RoughFit) -> dict[str, Start]:
        if self.sd is None:
            return {}
        # Only the values that are uncertain move. Their messages start weak, and so need long steps.
        message = Message(np.zeros_like(self.sd), np.log(0.5 * self.sd**2 + 1e-4))
        return {"covariate_errors": Start(message, Message(3.0 * (self.sd > 0), 0.2 * (self.sd > 0)))}
