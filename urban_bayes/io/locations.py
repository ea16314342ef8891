"""Longitude and latitude out of the ways in which exports give a place."""

import numpy as np
import pandas as pd
import pyproj
import shapely

from urban_bayes.errors import InputError

NO_SHAPE = np.array([None])
NUMBER = r"([-+]?\d+(?:\.\d+)?)"
# "(lat, lon)", perhaps under an address, and Socrata's {"latitude": ..., "longitude": ...}.
PAIR = rf"(?:^|[(\[])\s*{NUMBER}\s*°?\s*(?:[,;]\s*|\s+){NUMBER}\s*°?\s*[)\]]?\s*$"
NAMED = r"{0}['\"]?\s*:\s*['\"]?" + NUMBER
GEOJSON = rf"coordinates['\"]?\s*:\s*\[\s*{NUMBER}\s*,\s*{NUMBER}"
WKT = r"(?i)\s*(?:multi)?(?:point|linestring|polygon)"


def crs_of(crs: str | int) -> pyproj.CRS:
    """Read a coordinate system's name or number."""
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f'Unknown crs {crs!r}. Write it like "EPSG:2263".') from None


def to_degrees(x: np.ndarray, y: np.ndarray, crs: str | int) -> tuple[np.ndarray, np.ndarray]:
    """Return the longitude and latitude of projected points. (0, 0) is a placeholder in any system."""
    lon, lat = pyproj.Transformer.from_crs(crs_of(crs), 4326, always_xy=True).transform(x, y)
    placeholder = (x == 0) & (y == 0)
    return np.where(placeholder, 0.0, lon), np.where(placeholder, 0.0, lat)


def parse_locations(text: pd.Series, crs: str | int | None) -> pd.DataFrame:
    """Return `lon` and `lat`, and `geometry` too where some value is a line or a polygon.

    >>> parse_locations(pd.Series(["(40.7, -74.0)", "POINT (-74.0 40.7)"]), None).to_numpy().tolist()
    [[-74.0, 40.7], [-74.0, 40.7]]
    """
    codes, distinct = pd.factorize(text)
    values = pd.Series([*distinct, ""], dtype="str")
    is_wkt = values.str.match(WKT).to_numpy(bool)
    pairs = values[~is_wkt]
    found = pairs.str.extract(PAIR)[[1, 0] if crs is None else [0, 1]].set_axis([0, 1], axis=1)
    rest = pairs[found[0].isna()]
    named = pd.concat([rest.str.extract(NAMED.format(key))[0] for key in ("longitude", "latitude")], axis=1)
    found = found.fillna(named.set_axis([0, 1], axis=1)).fillna(rest.str.extract(GEOJSON))

    shapes = np.full(len(values), None, object)
    shapes[is_wkt] = shapely.from_wkt(values[is_wkt].to_numpy(object), on_invalid="ignore")
    shapes[~is_wkt] = shapely.points(found.to_numpy(float))
    shapes[shapely.is_empty(shapes)] = None
    if crs is not None:
        shapes = shapely.transform(shapes, lambda x, y: to_degrees(x, y, crs), interleaved=False)
    extended = shapely.get_dimensions(shapes) > 0
    points = np.where(
        shapely.get_type_id(shapes) > 0, shapely.point_on_surface(np.where(is_wkt, shapes, NO_SHAPE)), shapes
    )
    places = pd.DataFrame({"lon": shapely.get_x(points)[codes], "lat": shapely.get_y(points)[codes]}, index=text.index)
    return places.assign(geometry=np.where(extended, shapes, NO_SHAPE)[codes]) if extended.any() else places
