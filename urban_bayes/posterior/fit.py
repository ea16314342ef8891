"""A posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import betaincinv, ndtr

from urban_bayes.errors import require
from urban_bayes.posterior import dated, maps, to_arviz, trajectories
from urban_bayes.posterior.checks import Check
from urban_bayes.posterior.districts import By, Weights, aggregate, districts_of
from urban_bayes.posterior.estimates import Estimates, Units, half_width
from urban_bayes.posterior.filling import fill_gaps
from urban_bayes.posterior.spans import Span, When
from urban_bayes.posterior.timeline import Timeline


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimates):
    """What `run_svi` and `run_nuts` return: the three tables with intervals, draws, and checks."""

    graded: tuple[Check, ...] = ()
    densities: xr.Dataset = field(default_factory=xr.Dataset)
    timeline: Timeline | None = None
    # Where the guide ended, for `start_from`.
    guide: xr.Dataset = field(default_factory=xr.Dataset)

    def during(self, span: Span, *, ratings: bool = False, reports: bool = False, draws: bool = False) -> Self:
        if (timeline := self.timeline) is None:
            return self
        cells = dated.ratings_in(timeline, self.training, span, draws) if ratings else timeline.cells
        if reports:
            cells = cells.assign(dated.reports_in(timeline, span)[["chance", "chance_sd", "logit", "logit_sd"]])
        if draws and "propensity" in cells:
            slopes = self.posterior["area_slope"].mean(("chain", "draw")).to_numpy()
            cells = cells.assign(dated.propensity_in(timeline, self.training, slopes, span))
        return replace(self, cells=cells, settings=self.settings | {"at": str(span)})

    def change(
        self,
        start: When = None,
        end: When = None,
        prob: float = 0.9,
        *,
        units: Units = "z",
        by: By | None = None,
        weights: Weights = "population",
    ) -> pd.DataFrame:
        """Return how each area's rating changed between two dates, by default the window's first and last.

        Either may be a pair of dates, for the average between them. The columns are `area_id`, `type`, `mean`,
        `sd`, `lower`, `upper`, `p_worse` and `name`, in the `units` of `ratings`. An unrated type's change is against
        the city's. A fit without drift has a single value, so its changes are 0 and have no interval. With `by`, as
        for `aggregate`, the rows are districts.
        """
        districts = None if by is None else districts_of(self.training, by, weights)
        return trajectories.change(self, start, end, prob, units, districts)

    def aggregate(
        self,
        by: By = "district",
        weights: Weights = "population",
        prob: float = 0.9,
        *,
        units: Units = "z",
        at: When = None,
    ) -> pd.DataFrame:
        """Return the mean rating of each neighbourhood, ward or borough, with an interval from the joint posterior.

        Parameters
        ----------
        by
            A column of the areas, a label for each `area_id`, or polygons, which share out an area that they cut. By
            default, the city's `districts`.
        weights
            A column of the areas, a number for each `area_id`, or None to count the areas alike.
        prob, units, at
            As for `ratings`.

        Returns
        -------
        DataFrame
            `district`, `type`, `mean`, `sd`, `lower`, `upper`, and how many `inspections` and `reports` it had.
        """
        self.check_units(units)
        return aggregate(self.at(at), districts_of(self.training, by, weights), prob, units)

    def trajectories(
        self,
        types: str | Sequence[str] | None = None,
        areas: str | Sequence[str] | None = None,
        prob: float = 0.9,
        *,
        units: Units = "z",
    ) -> pd.DataFrame:
        """Return the rating in the middle of each epoch, for some types and area ids or for all.

        The columns are those of `ratings`, with the epoch's `start` and `end`, its `inspections`, and their mean
        `score` once the visits' own effects are taken out.
        """
        return trajectories.trajectories(self, types, areas, prob, units)

    @property
    def converged(self) -> bool:
        """Whether the fit converged. If not, its tables are not to be trusted."""
        return any(each.check == "convergence" and each.grade != "fail" for each in self.graded)

    def checks(self) -> pd.DataFrame:
        """Return each `check`, its `grade` ("pass", "review" or "fail") and the `detail`."""
        return pd.DataFrame(self.graded, columns=list(Check._fields))

    def to_arviz(self, prior: bool = True) -> Any:
        """Return the fit in the installed ArviZ's container.

        Its groups are `posterior` (with `rating`), `posterior_predictive`, `observed_data`, `log_likelihood` and
        `log_prior`, and with `prior`, which takes some seconds, `prior` and `prior_predictive`. It stays under about
        500 MB: a large city gets fewer predictive draws, and the ratings of its rated and busiest types only.

        R-hat and ESS say nothing about SVI's draws, which are independent by construction: see `checks`.
        """
        return to_arviz.container(self, prior)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Return ArviZ's summary of the demographic coefficients, with highest-density intervals."""
        return to_arviz.summary(self, prob)

    def fill_gaps(self, prob: float = 0.9, types: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return the chance of a report in each area, type and period that fell in a gap.

        The columns are `area_id`, `type`, the `period`'s first day, `mean`, `lower` and `upper` for the whole
        period, and the share of it that was `missing`.
        """
        return fill_gaps(self, prob, types)

    def grades(self, prob: float = 0.9, *, at: When = None) -> pd.DataFrame:
        """Return each grade's share of an area's routine visits, for the types with binary or ordinal scores.

        The columns are `area_id`, `type`, `grade` (the inspector's own number), `mean`, `sd`, `lower`, `upper`
        and `name`. They are of the window's end, or of `at`.
        """
        training, cells = self.training, self._on(at, ratings=True).cells
        flipped = training.data["lower_is_better"].to_series()
        labels = [
            (name, 0 + (-each if flipped[name] else each))
            for name, scale in training.scales.items()
            for each in scale.grades
        ]
        require(labels, "No type in this fit has binary or ordinal scores.")
        mean, sd = (cells[key].to_numpy().astype(float).ravel() for key in ("share", "share_sd"))
        mean = mean.clip(1e-9, 1 - 1e-9)
        size = np.maximum(mean * (1 - mean) / (sd**2 + 1e-18) - 1, 0.1)  # of the Beta distribution with those moments
        lower, upper = (betaincinv(size * mean, size * (1 - mean), ndtr(sign * half_width(prob))) for sign in (-1, 1))
        table = pd.DataFrame(labels, columns=["type", "grade"]).merge(
            pd.DataFrame(training.areas[["area_id", "name"]]), "cross"
        )
        return table[["area_id", "type", "grade"]].assign(
            mean=mean, sd=sd, lower=lower, upper=upper, name=table["name"]
        )

    def visit_effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Return how each inspector, kind of visit and reason for a visit moves a score, against a routine visit.

        The columns are `type`, `column`, `level`, the number of `visits`, and `mean`, `sd`, `lower` and `upper` in
        SDs of a score for an average area, where higher is better.
        """
        tails, effects = ndtr(half_width(prob) * np.array([-1, 1])), self.training.effects
        if effects.empty:
            return effects.assign(**dict.fromkeys(("mean", "sd", "lower", "upper"), np.nan))
        draws = self.posterior["visit_effect"].to_numpy().astype(float).reshape(-1, len(effects))
        lower, upper = np.quantile(draws, tails, axis=0)
        return effects.assign(mean=draws.mean(axis=0), sd=draws.std(axis=0), lower=lower, upper=upper)

    def rating_draws(self, type: str, size: int = 1000, seed: int = 0) -> np.ndarray:
        """Draw whole maps of one type's ratings, as (draw, area).

        The draws are joint over areas and, with the same `size` and `seed`, over types. So a sum over a district,
        or an index over several types, has the posterior's spread.
        """
        at = self.training.position(type)
        errors, own_share = (self.cells[key][at].to_numpy() for key in ("errors", "own_share"))
        return self.ratings_at(at, maps.standard_draws(errors, own_share, size, seed, at))

    def shared_errors(self, type: str) -> np.ndarray:
        """Return S (factor, area), where S'S is the covariance that different areas' ratings share."""
        cells = self.cells[["errors", "own_share", "rating_sd"]].isel(type=self.training.position(type))
        return (
            maps.shared_factors(cells["errors"].to_numpy(), cells["own_share"].to_numpy())
            * cells["rating_sd"].to_numpy()
        )

    def __repr__(self) -> str:
        concerns = ", ".join(f"{each.check} ({each.grade})" for each in self.graded if each.grade != "pass")
        state = "converged" if self.converged else "NOT CONVERGED"
        return (
            f"{super().__repr__()[:-1]}\n {state}; "
            f"{'see .checks() for ' + concerns if concerns else 'all checks pass'}>"
        )
