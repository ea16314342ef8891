"""A posterior."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.errors import unknown
from urban_bayes.posterior import to_arviz
from urban_bayes.posterior.checks import Check
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.filling import fill_gaps


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates):
    """What `run_svi` and `run_nuts` return: the three tables with intervals, draws, and checks."""

    graded: tuple[Check, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether the fit converged. If not, its tables are not to be trusted."""
        return any(each.check == "convergence" and each.grade != "fail" for each in self.graded)

    def checks(self) -> pd.DataFrame:
        """Return each `check`, its `grade` ("pass", "review" or "fail") and the `detail`."""
        return pd.DataFrame(self.graded, columns=list(Check._fields))

    def to_arviz(self) -> Any:
        """Return `posterior`, `posterior_predictive` and `observed_data`, in the installed ArviZ's container.

        R-hat and ESS say nothing about SVI's draws, which are independent by construction: see `checks`.
        """
        return to_arviz.container(self)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Return ArviZ's summary of the demographic coefficients, with highest-density intervals."""
        return to_arviz.summary(self, prob)

    def fill_gaps(self, prob: float = 0.9, types: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return the chance of a report in each area, type and period that fell in a gap.

        The columns are `area_id`, `type`, the `period`'s first day, `mean`, `lower` and `upper` for the whole
        period, and the share of it that was `missing`.
        """
        return fill_gaps(self, prob, types)

    def rating_draws(self, type: str, size: int = 1000, seed: int = 0) -> np.ndarray:
        """Draw whole maps of one type's ratings, as (draw, area).

        Each area has its posterior mean and SD. The errors that many areas share, through the covariates and
        the broad spatial patterns, come from the stored factors, and the rest is independent.
        """
        shared, rng = self.shared_errors(type), np.random.default_rng(seed)
        mean, sd = (self.cells[key].sel(type=type).to_numpy() for key in ("rating", "rating_sd"))
        own = np.sqrt(sd**2 - np.sum(shared**2, axis=0)) * rng.standard_normal((size, len(mean)), np.float32)
        return mean + rng.standard_normal((size, len(shared)), np.float32) @ shared + own

    def shared_errors(self, type: str) -> np.ndarray:
        """Return S (factor, area), where S'S is the covariance that different areas' ratings share."""
        if type not in self.training.types:
            raise unknown("type", type, self.training.types)
        cells = self.cells[["factors", "patterns", "rating_sd"]].sel(type=type)
        shared = cells["factors"].to_numpy() @ cells["patterns"].to_numpy()
        # A well inspected area is pinned down, whatever the patterns around it do.
        return shared * np.minimum(1, 0.9 * cells["rating_sd"].to_numpy() / (np.linalg.norm(shared, axis=0) + 1e-12))

    def __repr__(self) -> str:
        concerns = ", ".join(f"{each.check} ({each.grade})" for each in self.graded if each.grade != "pass")
        state = "converged" if self.converged else "NOT CONVERGED"
        return (
            f"{super().__repr__()[:-1]}\n {state}; "
            f"{'see .checks() for ' + concerns if concerns else 'all checks pass'}>"
        )
