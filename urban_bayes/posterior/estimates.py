"""The three tables, which a posterior and a point estimate share."""

import warnings
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, ndtri

from urban_bayes.errors import DataWarning, require, unknown
from urban_bayes.io.files import PathLike
from urban_bayes.posterior.spans import Span, When, span_of
from urban_bayes.posterior.training import Training

Units = Literal["z", "inspector"]
FAR = "far from inspections"
NO_RATINGS = (
    "No inspections were used, so conditions cannot be told apart from willingness to report: the ratings only "
    "rank areas by their reports, the covariates' coefficients mix both, and the rating coefficient is unknown."
)


def half_width(prob: float) -> float:
    """Return the half-width, in SDs, of a central Normal interval."""
    require(
        isinstance(prob, Real) and 0 < float(prob) < 1, f"prob must be between 0 and 1, such as 0.9, and not {prob!r}."
    )
    return float(ndtri(0.5 + prob / 2))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Ratings, chances of a report and coefficients. Without SDs, its tables have a `mean` and no interval.

    Attributes
    ----------
    training
        The areas, counts, scaling constants and audit of the city that was fitted.
    cells
        For each (type, area), the `rating` and the `chance` of a report, and their SDs where there are any.
    posterior
        The coefficients, over `chain` and `draw`.
    settings
        The method, the seed, the device and every setting.
    history
        How the fit progressed.
    """

    training: Training
    cells: xr.Dataset
    posterior: xr.Dataset
    settings: dict[str, Any]
    history: pd.DataFrame

    @property
    def has_intervals(self) -> bool:
        """Whether this is a posterior and not a point estimate."""
        return "rating_sd" in self.cells

    def coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """Return how the log odds of a report move with one SD of the rating, or of a covariate.

        Returns
        -------
        DataFrame
            `type` (a type's name or "pooled"), `term` (a covariate's name or "rating"), `mean`, `sd`, `lower`
            and `upper`, and the `basis`: the reports at inspected "sites", those in inspected "areas" where
            too few were matched to sites, or "reports only".
        """
        half_width(prob)
        labels, draws = self.coefficient_draws()
        table = labels[["type", "term"]].assign(mean=draws.mean(axis=0))
        if len(draws) > 1:
            lower, upper = np.quantile(draws, [0.5 - prob / 2, 0.5 + prob / 2], axis=0)
            table = table.assign(sd=draws.std(axis=0, ddof=1), lower=lower, upper=upper)
        return table.assign(basis=labels["basis"])

    def coefficient_draws(self) -> tuple[pd.DataFrame, np.ndarray]:
        """Return each coefficient's `type`, `term` and `basis`, and the draws as (draw, coefficient)."""
        labels, columns = [], []
        size = self.posterior.sizes["chain"] * self.posterior.sizes["draw"]
        for prefix in ("pooled_", ""):
            parts = {"rating": self.posterior.get(f"{prefix}alpha")}
            if f"{prefix}theta" in self.posterior:
                parts |= {
                    name: self.posterior[f"{prefix}theta"].sel(covariate=name) for name in self.training.covariates
                }
            arrays = {term: part.to_numpy().reshape(size, -1) for term, part in parts.items() if part is not None}
            types = ["pooled"] if prefix else self.posterior["type"].to_numpy().tolist()
            bases = self.cells["coefficient_basis"].to_series()
            for at, kind in enumerate(types):
                basis = " and ".join(sorted(set(bases) - {""})) if prefix else bases[kind]
                labels += [(kind, term, basis) for term in arrays]
                columns += [part[:, at] for part in arrays.values()]
        return pd.DataFrame(labels, columns=["type", "term", "basis"]), np.array(columns, float).reshape(-1, size).T

    def at(self, when: When) -> Self:
        """Return the result as of a date, or averaged between a pair of dates. None leaves it as it is.

        Its tables, draws, maps and decisions are those of that time. A result without drift has a single value.
        """
        return self._on(when, ratings=True, reports=True, draws=True)

    def during(self, span: Span, *, ratings: bool = False, reports: bool = False, draws: bool = False) -> Self:
        """Return the result with only these parts moved to a span, however distant."""
        return self

    def _on(self, when: When, **parts: bool) -> Self:
        return self if when is None else self.during(span_of(when, self.training.calendar), **parts)

    def check_units(self, units: Units) -> None:
        """Refuse units that the ratings do not have."""
        if units not in ("z", "inspector"):
            raise unknown("units", units, ("z", "inspector"))
        require(
            units == "z" or self.training.rated.any(), "No inspections were used, so there are no inspector's units."
        )

    def ratings(self, prob: float = 0.9, *, units: Units = "z", at: When = None) -> pd.DataFrame:
        """Return each area's condition, by default at the window's end.

        Parameters
        ----------
        prob
            The probability in the central interval.
        units
            "z" is SDs of the type's scores, where higher is better. An unrated type is relative to the city's
            mean, on the rated types' typical scale. "inspector" is the expected score of a routine visit, on the
            inspector's own scale and in its direction. It leaves out the unrated types, which have none.
        at
            A date, or a pair of dates for the average between them. Past the window's end it is a forecast.

        Returns
        -------
        DataFrame
            `area_id`, `type`, `mean`, `sd`, `lower`, `upper`, the area's `name`, how many `inspections` it had,
            and its `basis`: "inspections", "far from inspections" where there is none within two borders,
            "borrowed coefficients", "reports only" or "no data".
        """
        self.check_units(units)
        if at is not None:
            return self._on(at, ratings=True).ratings(prob, units=units)
        data, rated = self.training.data, self.training.rated
        if not rated.any():
            warnings.warn(NO_RATINGS, DataWarning, stacklevel=2)
        columns = {"mean": self.cells["rating"].to_numpy().astype(float)}
        if self.has_intervals:
            ends = np.array([-1.0, 1.0])[:, None] * half_width(prob)
            lower, upper = np.stack([self.ratings_at(at, ends) for at in range(len(rated))], axis=1)
            columns |= {"sd": self.cells["rating_sd"].to_numpy().astype(float), "lower": lower, "upper": upper}
            columns["mean"] = np.stack([self._on_scale(at, row) for at, row in enumerate(columns["mean"])])
        if units == "inspector":
            columns = self.in_inspectors_units(columns)
        table = self.training.cell_table(**columns, inspections=data["inspections"].to_numpy(), basis=self.bases())
        if "far" in self.cells:
            far = np.zeros(data["inspections"].shape, bool)
            far[rated] = self.cells["far"]
            table["basis"] = table["basis"].mask(far.ravel(), FAR)
        return self.training.only_rated(table, units == "inspector")

    def ratings_at(self, position: int, standard: np.ndarray) -> np.ndarray:
        """Return a type's ratings at these standard normal deviates of their posterior, (..., area)."""
        name = self.training.types[position]
        # A baseline has no link: its ratings are Normal whatever the scores are.
        if "link" in self.cells and name in self.training.scales and not (scale := self.training.scales[name]).linear:
            mean, sd = (self.cells[key].sel(rated_type=name).to_numpy() for key in ("link", "link_sd"))
            return scale.from_link(mean + sd * standard)
        mean, sd = (self.cells.variables[key].values[position] for key in ("rating", "rating_sd"))
        return self._on_scale(position, mean + sd * standard)

    def _on_scale(self, position: int, ratings: np.ndarray) -> np.ndarray:
        scale = self.training.scales.get(self.training.types[position])
        return ratings if scale is None else ratings.clip(float(scale.z(scale.lowest)), float(scale.z(scale.highest)))

    def in_inspectors_units(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Turn a `mean`, and any `sd`, `lower` and `upper`, from (type, any) z-scores into scores."""
        scores = {key: self.training.in_inspectors_units(each) for key, each in columns.items()}
        if self.has_intervals:
            lower, upper = scores["lower"], scores["upper"]
            sd = self.training.data["rating_sd"].to_numpy()[:, None] * columns["sd"]
            scores |= {"sd": sd, "lower": np.minimum(lower, upper), "upper": np.maximum(lower, upper)}
        return scores

    def noise_variances(self) -> pd.DataFrame:
        """Return each type's score variance `between` sites, `within` a site, and `passing` with time.

        An unrated type has the rated types' average. Only a fit by version 0.1.0 has any that passes.
        """
        names = ["between", "within", "passing"]
        if names[0] not in self.posterior:
            return pd.DataFrame(np.nan, self.training.types, names)
        noise = (
            (self.posterior[[name for name in names if name in self.posterior]] ** 2)
            .mean(("chain", "draw"))
            .to_pandas()
        )
        return noise.reindex(self.training.types).fillna(noise.mean()).reindex(columns=names, fill_value=0.0)

    def bases(self) -> np.ndarray:
        """Say what each type's ratings rest on."""
        rated = self.training.rated
        by_reports = "borrowed coefficients" if rated.any() else "reports only"
        return np.where(rated, "inspections", np.where(self.training.reported, by_reports, "no data"))

    def reports(self, prob: float = 0.9, *, at: When = None) -> pd.DataFrame:
        """Return each area's chance of at least one report in a period, for the types that have reports.

        It is the average over the window, or over the season and the drift of the date or pair of dates `at`. The
        columns are `area_id`, `type`, `mean`, `sd`, `lower`, `upper` and `name`.
        """
        cells = {name: values.to_numpy() for name, values in self._on(at, reports=True).cells.items()}
        columns = {"mean": cells["chance"].astype(float)}
        if "logit_sd" in cells:
            reach = half_width(prob) * cells["logit_sd"].astype(float)
            columns |= {
                "sd": cells["chance_sd"].astype(float),
                "lower": expit(cells["logit"] - reach),
                "upper": expit(cells["logit"] + reach),
            }
        reported = np.repeat(self.training.reported, len(self.training.areas))
        return self.training.cell_table(**columns)[reported].reset_index(drop=True)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that `load_fit` opens without the training data. An earlier file is kept until then."""
        from urban_bayes.posterior.storage import save_fit

        save_fit(self, path)

    def __repr__(self) -> str:
        city = self.training
        return (
            f"<{type(self).__name__} of {city.name!r} by {self.settings['method']} ({self.settings['variant']}): "
            f"{len(city.areas):,} areas, {len(city.types):,} types ({city.rated.sum()} rated), {city.calendar}"
            + (f", as of {self.settings['at']}>" if "at" in self.settings else ">")
        )
