"""What a result remembers of the city that it was fitted to. None of it locates a resident."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from urban_bayes.city.audit import Audit
from urban_bayes.city.calendar import Calendar
from urban_bayes.city.city import City, positions_of
from urban_bayes.city.counts import Counts
from urban_bayes.city.covariates import z_scores
from urban_bayes.city.epochs import history_of
from urban_bayes.city.scales import Scale
from urban_bayes.errors import require, unknown
from urban_bayes.settings import Epoch, Variant

CELL = ("type", "area")


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The areas, the counts and the scaling constants behind a result.

    Attributes
    ----------
    data
        For each (type, area): `hits`, `trials`, `reports`, `inspections`, `sites`, their mean z-`score`, and
        whether the cell's `reports_observed` and `inspections_observed`. For each type: `rating_mean`,
        `rating_sd` and `lower_is_better`. For each covariate: `covariate_mean`, `covariate_sd` and `logged`.
    scales
        Each rated type's scale and family.
    effects
        The `type`, `column`, `level` and `visits` of each effect that a visit may have.
    """

    name: str
    simulated: bool
    calendar: Calendar
    audit: Audit
    areas: gpd.GeoDataFrame
    data: xr.Dataset
    scales: dict[str, Scale]
    effects: pd.DataFrame

    @property
    def types(self) -> list[str]:
        """The types that the result covers."""
        return self.data["type"].to_numpy().tolist()

    @property
    def covariates(self) -> list[str]:
        """The covariates' names."""
        return self.data["covariate"].to_numpy().tolist()

    @property
    def rated(self) -> np.ndarray:
        """Whether each type's inspections were used."""
        return self.data["inspections"].to_numpy().sum(axis=1) > 0

    @property
    def reported(self) -> np.ndarray:
        """Whether each type's reports were used."""
        return self.data["trials"].to_numpy().sum(axis=1) > 0

    @cached_property
    def inhabited(self) -> np.ndarray:
        """Whether each area has residents. One whose population is unknown counts as inhabited."""
        return (self.areas["population"] != 0).to_numpy()

    @cached_property
    def peopled(self) -> np.ndarray:
        """Whether each area has a tenth of the typical population, and so enough for its willingness to mean much."""
        population = self.areas["population"]
        typical = population[population > 0].median() if (population > 0).any() else 0
        return self.inhabited & ~(population < typical / 10).to_numpy()

    @property
    def population(self) -> np.ndarray:
        """Each area's population as a weight: the average one where it is unknown."""
        return population_weights(self.areas)

    @cached_property
    def missing(self) -> np.ndarray:
        """The share of the window in which each (type, area)'s reports fell in a gap."""
        observed = self.data["observed_share"].to_numpy().sum(axis=1) / self.calendar.shares().sum()
        return np.round(1 - observed, 9)[self.data["pattern"].to_numpy()] * self.reported[:, None]

    def position(self, type: str) -> int:
        """Return a type's position."""
        if type not in self.types:
            raise unknown("type", type, self.types)
        return self.types.index(type)

    def area_positions(self, ids: Any) -> list[int]:
        """Return the positions of one area id, or of several."""
        return positions_of("area", ids, self.areas["area_id"].tolist())

    def in_inspectors_units(self, ratings: np.ndarray) -> np.ndarray:
        """Turn (type, area) z-scores into scores, on the inspector's own scale and in its direction."""
        mean, unit, flipped = (
            self.data[key].to_numpy()[:, None] for key in ("rating_mean", "rating_sd", "lower_is_better")
        )
        # Rounded, so that the end of a scale is not passed by a last digit.
        return 0 + np.round((mean + unit * ratings) * np.where(flipped, -1, 1), 12)

    def has_map(self, areas: gpd.GeoDataFrame) -> bool:
        """Say whether some areas are these: the same ids in the same places."""
        same_ids = self.areas["area_id"].tolist() == areas["area_id"].tolist()
        return same_ids and np.allclose(self.areas.bounds, areas.bounds, rtol=0, atol=1e-4)

    def design(self) -> np.ndarray:
        """Return the covariates as z-scores, (area, covariate)."""
        return z_scores(self.areas[self.covariates], self.data["logged"].to_numpy())[0]

    def only_rated(self, table: pd.DataFrame, wanted: bool) -> pd.DataFrame:
        """Keep only the rated types' rows of a table that has as many for every type, if that is wanted."""
        return table[np.repeat(self.rated, len(table) // len(self.rated))].reset_index(drop=True) if wanted else table

    def cell_table(self, **columns: Any) -> pd.DataFrame:
        """Lay (type, area) arrays out as a tidy table. An array for each type is (type, 1)."""
        shape = self.data["hits"].shape
        kind, area = (index.ravel() for index in np.indices(shape))
        table = {"area_id": self.areas["area_id"].array.take(area), "type": pd.array(self.types, "str").take(kind)}
        for name, values in columns.items():
            text = np.asarray(values).dtype.kind in "UO"
            table[name] = (
                pd.array(np.ravel(values), "str").take(kind) if text else np.broadcast_to(values, shape).ravel()
            )
        return pd.DataFrame(table | {"name": self.areas["name"].array.take(area)})


def population_weights(areas: pd.DataFrame) -> np.ndarray:
    """Return the areas' populations, with the average where one is unknown, or equal weights if all are."""
    population = areas["population"]
    return population.fillna(population.mean() if population.notna().any() else 1.0).to_numpy()


def variant_counts(city: City, variant: Variant, seed: int = 0, epoch: Epoch = "none") -> tuple[Counts, Training]:
    """Collapse the data that a variant uses."""
    require(
        isinstance(city, City), f"A City is needed, not a {type(city).__name__}. simulate_city and split return pairs."
    )
    require(
        isinstance(seed, int | np.integer) and 0 <= seed < 2**31,
        f"seed must be a whole number from 0 to 2^31, not {seed!r}.",
    )
    counts = city.counts(inspections=variant != "reports_only", reports=variant != "ratings_only")
    needs = {"full": "reports or inspections", "ratings_only": "inspections", "reports_only": "reports"}[variant]
    require(
        counts.rated.any() or counts.reported.any(), f"The {variant} variant needs {needs}, and this city has none."
    )
    kept = counts.rated | counts.reported | (variant == "full" and counts.rated.any() and counts.reported.any())
    counts = counts.only_types(kept)
    counts = replace(counts, history=history_of(city, counts, kept, epoch))
    return counts, _training_of(city, counts, kept)


def _training_of(city: City, counts: Counts, kept: np.ndarray) -> Training:
    """Describe a city, given the counts that a fit used and which of its types they keep."""
    sites, scale, covariates = counts.sites, city.rating_scale()[kept], city.covariate_scale()
    seen, seasons = city.by_period.seen, city.by_period.seasons
    visits = counts.cell_sums(sites, sites["visits"])
    cells = city.reports["type"].to_numpy(np.int64) * len(city.areas) + city.reports["area"].to_numpy()
    reports = np.bincount(cells, minlength=city.reports_observed.size).reshape(city.reports_observed.shape)[kept]
    data = xr.Dataset(
        {
            "hits": (CELL, counts.hits.astype(np.int32)),
            "trials": (CELL, counts.trials.astype(np.float32)),
            "reports": (CELL, (reports * counts.reported[:, None]).astype(np.int32)),
            "inspections": (CELL, visits.astype(np.int32)),
            "sites": (CELL, counts.cell_sums(sites, np.ones(len(sites))).astype(np.int32)),
            "score": (
                CELL,
                counts.cell_sums(sites, sites["visits"] * sites["score"]) / np.where(visits, visits, np.nan),
            ),
            "reports_observed": (CELL, city.reports_observed[kept] & counts.reported[:, None]),
            "inspections_observed": (CELL, city.inspections_observed[kept] & counts.rated[:, None]),
            "rating_mean": ("type", np.where(counts.rated, scale["mean"], np.nan)),
            "rating_sd": ("type", np.where(counts.rated, scale["sd"], np.nan)),
            "lower_is_better": ("type", scale.index.isin(city.lower_is_better)),
            "covariate_mean": ("covariate", covariates["mean"].to_numpy()),
            "covariate_sd": ("covariate", covariates["sd"].to_numpy()),
            "logged": ("covariate", covariates["logged"].to_numpy()),
            "pattern": (CELL, seen.pattern[kept].astype(np.int32)),
            "observed_share": (("exposure", "period"), seen.shares),
            "season": (("type", "period"), seasons.factor[kept]),
            "season_log_sd": (("type", "period"), seasons.log_sd[kept]),
            "exposure": ("area", counts.exposure),
            "ancestry": (("type", "group"), counts.ancestry),
            "links": (("link", "end"), counts.links),
        },
        coords={
            "type": scale.index.to_numpy(str),
            "area": city.areas["area_id"].to_numpy(str),
            "covariate": np.array(city.covariates, str),
        },
    )
    scales = dict(zip(scale.index[counts.rated], counts.scales, strict=True))
    effects = counts.design.effects[["type", "column", "level", "visits"]]
    effects = effects.assign(type=scale.index[effects["type"]])
    return Training(city.name, city.simulated, city.calendar, city.audit, city.areas, data, scales, effects)
