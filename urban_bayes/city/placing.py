"""Rows to areas."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urban_bayes.errors import require
from urban_bayes.io.tally import Tally
from urban_bayes.io.values import positions, quoted

SNAP = 2e-5  # degrees, about 2 m: slivers between areas, and borders that rounding has moved
# Why a row has no area. They are negative, where areas' positions are not.
NO_LOCATION, UNKNOWN_ID, PLACEHOLDER, DEFAULT_POINT, OUTSIDE = -1, -2, -3, -4, -5
REASONS = {
    NO_LOCATION: "without a location",
    UNKNOWN_ID: "with an area_id that matches no area",
    PLACEHOLDER: "at placeholder coordinates",
    DEFAULT_POINT: "at a geocoder's default point",
    OUTSIDE: "outside every area",
}


def place(
    rows: pd.DataFrame, areas: gpd.GeoDataFrame, what: str, default_points: bool
) -> tuple[pd.DataFrame, list[str]]:
    """Give each row an `area`, or the reason that it has none. Coordinates that mean nothing are blanked."""
    area, notes = np.full(len(rows), NO_LOCATION, np.int32), []
    if "lon" in rows:
        area = _by_point(rows, areas, what, default_points)
        unreal = (area == PLACEHOLDER) | (area == DEFAULT_POINT)
        if unreal.any():
            rows = rows.assign(lon=rows["lon"].mask(unreal), lat=rows["lat"].mask(unreal))
    if "geometry" in rows:
        shaped = rows["geometry"].notna().to_numpy()
        area[shaped] = _by_largest_part(rows["geometry"].to_numpy()[shaped], areas.geometry.to_numpy())
    if "area_id" in rows:
        given, found = rows["area_id"].notna().to_numpy(), positions(rows["area_id"], areas["area_id"])
        strange = given & (found < 0)
        area = np.where(found >= 0, found, np.where(strange & (area == NO_LOCATION), UNKNOWN_ID, area)).astype(np.int32)
        notes += unmatched_ids(rows["area_id"][strange].unique(), areas["area_id"], f"the {what}")
        if rescued := np.count_nonzero(strange & (area >= 0)):
            notes[-1] += f" {rescued:,} of their rows were placed by their coordinates."
    return rows.assign(area=area), notes


def without_unplaced(rows: pd.DataFrame, tally: Tally) -> pd.DataFrame:
    """Leave out the rows that have no area, each under its reason."""
    area = rows["area"].to_numpy()
    codes, counts = np.unique(area[area < 0], return_counts=True)
    tally.update({REASONS[code]: int(count) for code, count in zip(codes, counts, strict=True)})
    return rows[area >= 0] if len(codes) else rows


def unmatched_ids(strangers: "pd.Series | pd.Categorical", known: pd.Series, where: str) -> list[str]:
    """Describe ids that match no area, with a hint where their form explains why."""
    ids = sorted(map(str, strangers))
    if not ids:
        return []
    note = f"{len(ids):,} ids in {where} match no area: {quoted(ids, 4)}."
    tracts = {each.zfill(11) for each in known if each.isdigit() and len(each) in (10, 11)}
    counties = {each[:5] for each in tracts}
    if any(len(each) > 11 and each[:11] in tracts for each in ids):
        note += " They look like block groups or blocks, and the areas are tracts."
    elif any(each.zfill(11)[:9] in {tract[:9] for tract in tracts} for each in ids[:200]) or (
        len(ids) > 0.02 * len(known) and all(each.zfill(11)[:5] in counties for each in ids)
    ):
        note += " They look like tracts of another Census vintage (2010 against 2020), or tracts beyond the city."
    return [note]


def _by_point(rows: pd.DataFrame, areas: gpd.GeoDataFrame, what: str, default_points: bool) -> np.ndarray:
    lon, lat = rows["lon"].to_numpy(), rows["lat"].to_numpy()
    located = np.isfinite(lon) & np.isfinite(lat)
    _check_axes(lon[located][:: len(lon) // 100_000 + 1], lat[located][:: len(lon) // 100_000 + 1], areas, what)
    # One integer for each point, to the centimetre, since addresses recur and integers are quick to tell apart.
    key = np.round(np.clip(lon[located], -200, 200) * 1e7).astype(np.int64) << 32
    key += np.round(np.clip(lat[located], -100, 100) * 1e7).astype(np.int64) + 2**31
    point, distinct = pd.factorize(key, size_hint=1 << 20)
    x, y = (distinct >> 32) / 1e7, ((distinct & 0xFFFFFFFF) - 2**31) / 1e7
    area = containing(x, y, areas.geometry.to_numpy())
    # Whole degrees are a place only where the areas are themselves that large.
    coarse = np.median(shapely.area(areas.geometry.to_numpy())) > 0.01
    area[(x == np.round(x)) & (y == np.round(y)) & ~coarse] = PLACEHOLDER
    if default_points:
        area[
            _default_points(
                point, rows[rows.columns.intersection(["type", "day", "site_id", "rating"])][located], area >= 0
            )
        ] = DEFAULT_POINT
    placed = np.full(len(rows), NO_LOCATION, np.int32)
    placed[located] = area[point]
    return placed


def _check_axes(lon: np.ndarray, lat: np.ndarray, areas: gpd.GeoDataFrame, what: str) -> None:
    west, south, east, north = areas.total_bounds

    def inside(x: np.ndarray, y: np.ndarray) -> int:
        return int(np.sum((x >= west) & (x <= east) & (y >= south) & (y <= north)))

    require(
        inside(lat, lon) <= 2 * inside(lon, lat),
        f"Latitude and longitude look swapped in the {what}: they fall in the city only the other way round.",
    )
    require(
        np.sum(np.abs(lon) > 360) <= len(lon) / 2,
        f"The coordinates of the {what} are not degrees. Give them as x and y, with their crs.",
    )


def containing(x: np.ndarray, y: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Return the first polygon that covers each point, or is within `SNAP` of it, or else `OUTSIDE`."""
    area = np.full(len(x), OUTSIDE, np.int32)
    # Sorted by latitude band and then longitude, the points in a box are a few slices.
    bounds = shapely.bounds(polygons) + np.array([-SNAP, -SNAP, SNAP, SNAP])
    height, south = np.median(bounds[:, 3] - bounds[:, 1]) / 2, bounds[:, 1].min()

    def key(lon: np.ndarray, band: np.ndarray) -> np.ndarray:
        return band * 1024 + np.clip(lon, -500, 500)

    keys = key(x, np.floor((np.clip(y, -100, 100) - south) / height))
    order = np.argsort(keys)
    keys = keys[order]
    shapely.prepare(polygons)
    boxes = []
    for at, (west, low, east, high) in enumerate(bounds):
        bands = np.arange((low - south) // height, (high - south) // height + 1)
        slices = np.searchsorted(keys, [key(west - SNAP, bands), key(east + SNAP, bands)]).T
        boxes.append(slices)
        near = _unplaced(order, slices, area)
        area[near[shapely.intersects_xy(polygons[at], x[near], y[near])]] = at
    for at, slices in enumerate(boxes):
        near = _unplaced(order, slices, area)
        if len(near):
            area[near[shapely.dwithin(polygons[at], shapely.points(x[near], y[near]), SNAP)]] = at
    return area


def _unplaced(order: np.ndarray, slices: np.ndarray, area: np.ndarray) -> np.ndarray:
    near = np.concatenate([order[first:last] for first, last in slices])
    return near[area[near] < 0]


def _default_points(point: np.ndarray, rows: pd.DataFrame, inside: np.ndarray) -> list[int]:
    """Find points that stand for "address not found": far busier than any others, and like the city in small.

    A real hot spot is busy with its own few types, or in bursts. A site's repeat inspections count once.
    """
    types, days = rows["type"].cat.codes.to_numpy(), rows["day"].to_numpy()
    if "rating" in rows:
        sites = rows["site_id"].cat.codes.to_numpy() if "site_id" in rows else 0
        once = ~pd.DataFrame({"point": point, "site": sites}).duplicated().to_numpy()
        point, types, days = point[once], types[once], days[once]
    counts = np.bincount(point, minlength=len(inside)) * inside
    if np.count_nonzero(counts) < 30:
        return []
    busiest = np.argpartition(-counts, 5)[:6]
    least = max(20, 0.005 * len(point), 10 * counts[busiest].min())

    def like_the_rest(labels: np.ndarray, here: np.ndarray) -> float:
        mixes = (np.bincount(labels[part], minlength=labels.max() + 1) / part.sum() for part in (here, ~here))
        return float(np.minimum(*mixes).sum())

    found = []
    for each in busiest[counts[busiest] >= least]:
        here = point == each
        when = (days - days.min()).astype(np.int64) * 10 // (np.ptp(days) + 1)
        if like_the_rest(types, here) > 0.2 and like_the_rest(when, here) > 0.75 - 1.5 / np.sqrt(counts[each]):
            found.append(each)
    return found


def _by_largest_part(shapes: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    """Return the polygon that holds most of each line or polygon."""
    codes, distinct = pd.factorize(shapely.to_wkb(shapes))
    shapes = shapely.make_valid(shapely.from_wkb(distinct))
    shape, polygon = shapely.STRtree(polygons).query(shapes, predicate="dwithin", distance=SNAP)
    parts = shapely.intersection(shapes[shape], polygons[polygon])
    size = np.where(shapely.get_dimensions(shapes[shape]) == 2, shapely.area(parts), shapely.length(parts))
    order = np.lexsort((-polygon, size))
    area = np.full(len(shapes), OUTSIDE, np.int32)
    area[shape[order]] = polygon[order]
    return area[codes]
