"""Longitude and latitude out of the ways in which exports give a place."""

from functools import partial

import numpy as np
import pandas as pd
import pyproj
import shapely
import tzfpy

from urban_bayes.errors import InputError

NO_SHAPE = np.array([None])
NUMBER = r"([-+]?\d+(?:\.\d+)?)"
# "(lat, lon)", perhaps under an address, and Socrata's {"latitude": ..., "longitude": ...}.
PAIR = rf"(?:^|[(\[])\s*{NUMBER}\s*°?\s*(?:[,;]\s*|\s+){NUMBER}\s*°?\s*[)\]]?\s*$"
NAMED = r"(?i)\b(?:{0})['\"]?\s*:\s*['\"]?" + NUMBER
GEOJSON = rf"coordinates['\"]?\s*:\s*\[\s*{NUMBER}\s*,\s*{NUMBER}"
WKT = r"(?i)\s*(?:srid=\d+;)?(?:(?:multi)?(?:point|linestring|polygon)|geometrycollection)"
WKB = r"(?i)(?:\\x|0x)?0[01][0-9a-f]{40,}"


def crs_of(crs: str | int | pyproj.CRS) -> pyproj.CRS:
    """Read a coordinate system's name or number."""
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError:
        raise InputError(f'Unknown crs {crs!r}. Write it like "EPSG:2263".') from None


def to_degrees(x: np.ndarray, y: np.ndarray, crs: str | int | pyproj.CRS) -> tuple[np.ndarray, np.ndarray]:
    """Return the longitude and latitude of projected points. (0, 0) is a placeholder in any system."""
    lon, lat = pyproj.Transformer.from_crs(crs_of(crs), 4326, always_xy=True).transform(x, y)
    placeholder = (x == 0) & (y == 0)
    return np.where(placeholder, 0.0, lon), np.where(placeholder, 0.0, lat)


def timezone_at(lon: np.ndarray, lat: np.ndarray) -> str | None:
    """Return the time zone in the middle of some points, if any of them is a place."""
    real = (np.abs(lon) <= 180) & (np.abs(lat) <= 90) & ((lon != 0) | (lat != 0))
    return tzfpy.get_tz(float(np.median(lon[real])), float(np.median(lat[real]))) if real.any() else None


def parse_shapes(values: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return the geometry in each WKT, hexadecimal WKB or GeoJSON value, and the SRID that it states, or 0."""
    shapes = np.full(len(values), None, object)
    wkt, wkb, geojson = (values.str.match(WKT), values.str.fullmatch(WKB), values.str.contains("coordinates"))
    texts = values[wkt].str.replace(r"(?i)^\s*srid=\d+;", "", regex=True)
    shapes[wkt] = shapely.from_wkt(texts.to_numpy(object), on_invalid="ignore")
    texts = values[wkb].str.replace(r"(?i)^(?:\\x|0x)", "", regex=True)
    shapes[wkb] = shapely.from_wkb(texts.to_numpy(object), on_invalid="ignore")
    shapes[geojson] = shapely.from_geojson(values[geojson].str.replace("'", '"').to_numpy(object), on_invalid="ignore")
    srid = shapely.get_srid(shapes).clip(0)
    srid[wkt] = values[wkt].str.extract(r"(?i)^\s*srid=(\d+);")[0].fillna("0").astype(int)
    return shapes, srid


def parse_locations(text: pd.Series, crs: str | int | None) -> pd.DataFrame:
    """Return `lon` and `lat`, and `geometry` too where some value is a line or a polygon.

    >>> parse_locations(pd.Series(["(40.7, -74.0)", "POINT (-74.0 40.7)"]), None).to_numpy().tolist()
    [[-74.0, 40.7], [-74.0, 40.7]]
    """
    codes, distinct = pd.factorize(text)
    values = pd.Series([*distinct, ""], dtype="str")
    shapes, srid = parse_shapes(values)
    plain = shapely.is_missing(shapes)
    found = values[plain].str.extract(PAIR)[[1, 0] if crs is None else [0, 1]].set_axis([0, 1], axis=1)
    rest = values[plain][found[0].isna()]
    named = [rest.str.extract(NAMED.format(keys))[0] for keys in ("longitude|lon|lng|long|x", "latitude|lat|y")]
    found = found.fillna(pd.concat(named, axis=1).set_axis([0, 1], axis=1)).fillna(rest.str.extract(GEOJSON))
    shapes[plain] = shapely.points(found.to_numpy(float))
    shapes[shapely.is_empty(shapes)] = None
    for each in np.unique(srid):
        if (system := int(each) or crs) is not None:
            move = partial(to_degrees, crs=system)
            shapes[srid == each] = shapely.transform(shapes[srid == each], move, interleaved=False)
    extended = shapely.get_dimensions(shapes) > 0
    points = np.where(
        shapely.get_type_id(shapes) > 0, shapely.point_on_surface(np.where(plain, NO_SHAPE, shapes)), shapes
    )
    places = pd.DataFrame({"lon": shapely.get_x(points)[codes], "lat": shapely.get_y(points)[codes]}, index=text.index)
    return places.assign(geometry=np.where(extended, shapes, NO_SHAPE)[codes]) if extended.any() else places
