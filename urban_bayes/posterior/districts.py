"""Ratings and their changes as weighted means over districts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from scipy import sparse
from scipy.special import ndtr

from urban_bayes.city.districts import DISTRICT
from urban_bayes.errors import listing, require
from urban_bayes.io.areas import column_of, read_shapes
from urban_bayes.io.values import clean_ids, labels_of, positions
from urban_bayes.posterior.estimates import Units, half_width
from urban_bayes.posterior.training import Training

if TYPE_CHECKING:
    from urban_bayes.posterior.fit import Fit

# A column of the areas, a label for each area id, or polygons.
By: TypeAlias = str | Mapping[Any, Any] | pd.Series | gpd.GeoDataFrame
# A column of the areas, a number for each area id, or None for equal weights.
Weights: TypeAlias = str | Mapping[Any, float] | pd.Series | None
DRAWS = 1000
# A district that holds less than this share of an area only touches it.
SLIVER = 0.01


class Districts(NamedTuple):
    """Their names and, as (district, area), the share of each area that is `inside` and its `weight` in the mean."""

    names: list[str]
    inside: sparse.csr_array
    weight: sparse.csr_array

    def table(self, types: list[str], **columns: np.ndarray) -> pd.DataFrame:
        """Lay (type, district) arrays out as a tidy table."""
        labels = {"district": np.tile(self.names, len(types)), "type": np.repeat(types, len(self.names))}
        return pd.DataFrame(labels | {name: np.ravel(values) for name, values in columns.items()})


def districts_of(training: Training, by: By, weights: Weights) -> Districts:
    """Group a city's areas. An area without a label is in no district, and a district with no weight is left out."""
    names, inside = _overlaps(training.areas, by) if isinstance(by, gpd.GeoDataFrame) else _members(training, by)
    if weights is None or (isinstance(weights, str) and weights == "population"):
        size = np.ones(len(training.areas)) if weights is None else training.population
    else:
        size = pd.to_numeric(_by_area(training, weights, "weights"), errors="coerce").to_numpy(float)
        wrong = ~(np.isfinite(size) & (size >= 0)) & (inside.sum(axis=0) > 0)
        require(not wrong.any(), f"Each area needs a weight of 0 or more: {listing(training.areas['area_id'][wrong])}.")
    weight = sparse.csr_array(inside * np.nan_to_num(size))
    kept = np.flatnonzero(weight.sum(axis=1) > 0)
    require(len(kept), "No district holds any of this city's areas with a weight above 0.")
    weight = sparse.csr_array(weight[kept] / weight[kept].sum(axis=1)[:, None])
    return Districts([names[at] for at in kept], inside[kept], weight)


def _by_area(training: Training, values: Any, what: str) -> pd.Series:
    """Return a column of the areas, or values by area id, in the areas' order."""
    if isinstance(values, str):
        require(values != DISTRICT or DISTRICT in training.areas, "This city has no districts. Say what to group by.")
        return column_of(pd.DataFrame(training.areas).drop(columns="geometry"), values, "the fit's areas")
    require(isinstance(values, Mapping | pd.Series), f"Give the {what} as a column's name, or as a Series by area_id.")
    values = pd.Series(values)
    at = positions(clean_ids(values.index.to_series(), f"the {what}"), training.areas["area_id"])
    require((at >= 0).any(), f"The {what} must be indexed by area_id, such as {training.areas['area_id'][0]!r}.")
    twice = values.index[pd.Series(at).duplicated() & (at >= 0)]
    require(twice.empty, f"Some areas are listed twice in the {what}: {listing(twice.astype(str))}.")
    return values[at >= 0].set_axis(at[at >= 0]).reindex(training.areas.index)


def _members(training: Training, by: By) -> tuple[list[str], sparse.csr_array]:
    labels = labels_of(_by_area(training, by, "districts"))
    code, names = pd.factorize(labels.mask(labels == ""), sort=True)
    area = np.flatnonzero(code >= 0)
    return names.tolist(), sparse.csr_array((np.ones(len(area)), (code[area], area)), (len(names), len(labels)))


def _overlaps(areas: gpd.GeoDataFrame, polygons: gpd.GeoDataFrame) -> tuple[list[str], sparse.csr_array]:
    """Share each area out by its surface. Polygons are named by `district`, `name`, their one column or their index."""
    others = [name for name in polygons if name != polygons.geometry.name]
    named = [name for name in others if str(name).lower() in (DISTRICT, "name")] or others[: len(others) == 1]
    labels = labels_of(polygons[named[0]] if named else polygons.index.to_series()).to_numpy()
    shapes = read_shapes(polygons)[["geometry"]].assign(label=labels).query("label != ''").dissolve("label").geometry
    district, area = areas.sindex.query(shapes, predicate="intersects")
    own = areas.geometry.to_numpy()[area]
    share = shapely.area(shapely.intersection(own, shapes.to_numpy()[district])) / shapely.area(own)
    return shapes.index.tolist(), sparse.csr_array(
        (share * (share >= SLIVER), (district, area)), (len(shapes), len(areas))
    )


def aggregate(fit: "Fit", districts: Districts, prob: float, units: Units) -> pd.DataFrame:
    """See `Fit.aggregate`."""
    training, weight, reach = fit.training, districts.weight, half_width(prob)
    mean = fit.ratings(prob)["mean"].to_numpy().reshape(len(training.types), -1) @ weight.T
    sd, lower, upper = np.empty((3, *mean.shape))
    for at, name in enumerate(training.types):
        if name in training.scales:  # the draws keep to the scale, and give an interval its skew
            draws = fit.rating_draws(name, DRAWS) @ weight.T
            sd[at], (lower[at], upper[at]) = draws.std(axis=0), np.quantile(draws, ndtr([-reach, reach]), axis=0)
        else:
            own = (fit.cells["own_share"][at] * fit.cells["rating_sd"][at] ** 2).to_numpy()
            sd[at] = summed_sd(weight, fit.shared_errors(name), own)
            lower[at], upper[at] = mean[at] - reach * sd[at], mean[at] + reach * sd[at]
    columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
    columns = fit.in_inspectors_units(columns) if units == "inspector" else columns
    counts = {
        name: np.rint(training.data[name].to_numpy() @ districts.inside.T).astype(int)
        for name in ("inspections", "reports")
    }
    return training.only_rated(districts.table(training.types, **columns, **counts), units == "inspector")


def summed_sd(weight: sparse.csr_array, shared: np.ndarray, own_variance: np.ndarray) -> np.ndarray:
    """Return the SD of each district's mean, where the areas' covariance is shared' shared plus their own variances."""
    return np.sqrt(np.sum((shared @ weight.T) ** 2, axis=0) + weight.power(2) @ own_variance)
