"""Polygons with ids, in longitude and latitude."""

import json
from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urban_bayes.errors import listing, require, unknown
from urban_bayes.io import sources
from urban_bayes.io.columns import known_encoding
from urban_bayes.io.delimited import as_utf8
from urban_bayes.io.formats import readable
from urban_bayes.io.headers import find_column
from urban_bayes.io.layers import read_features, read_layer
from urban_bayes.io.limits import check_size
from urban_bayes.io.locations import crs_of, parse_shapes, timezone_at
from urban_bayes.io.records import is_continued, is_error
from urban_bayes.io.sources import Source, files_of, suffix_of
from urban_bayes.io.tables import Column, previews, read_table
from urban_bayes.io.values import clean_ids

Shapes: TypeAlias = Source
GEOMETRY_COLUMNS = ("geometry", "the_geom", "wkt", "geom", "shape", "multipolygon")
FEWEST_AREAS = 3


def read_areas(
    source: Shapes,
    area_id: str = "area_id",
    *,
    name: str | None = None,
    crs: str | int | None = None,
    layer: str | None = None,
    encoding: str = "utf-8",
) -> gpd.GeoDataFrame:
    """Read the areas' polygons.

    Parameters
    ----------
    source
        A GeoDataFrame, a file that GDAL reads (GeoJSON, a shapefile, zipped or not, a GeoPackage), GeoParquet,
        a table with a WKT column, or a glob of any of these.
    area_id, name
        The columns that hold each area's id and, if it has one, its name.
    crs
        The coordinate system, for a file that does not state its own.
    layer
        The layer, for a file or a ZIP archive with several.
    encoding
        Any of Python's codecs, for a table or GeoJSON that is not UTF-8.

    Returns
    -------
    GeoDataFrame
        In EPSG:4326 and sorted by `area_id`, which is text. Other columns are kept.
    """
    areas = read_shapes(source, crs, layer, known_encoding(encoding))
    where = (
        "the areas"
        if isinstance(source, pd.DataFrame)
        else listing(path.name for path in files_of(source, folders=True))
    )
    check_size(len(areas))
    require(len(areas) >= FEWEST_AREAS, f"A city needs at least {FEWEST_AREAS} areas, and {where} has {len(areas)}.")
    ids = clean_ids(column_of(areas, area_id, where), where).astype("str")
    require(ids.notna().all(), f"{ids.isna().sum():,} rows of {where} have no {area_id}.")
    repeated = ids[ids.duplicated()].unique()
    require(not len(repeated), f"Duplicate area ids in {where}: {listing(repeated)}. Each area needs one row.")
    flat = (shapely.get_dimensions(areas.geometry.to_numpy()) < 2) | areas.geometry.is_empty
    require(not flat.all(), f"{where} holds no readable polygon. Points or lines cannot be the areas.")
    require(not flat.any(), f"These areas have no polygon in {where}: {listing(ids[flat])}.")
    named = {"name": column_of(areas, name, where)} if name else {}
    return areas.assign(area_id=ids, **named).sort_values("area_id").reset_index(drop=True)


def column_of(frame: pd.DataFrame, name: str, where: str) -> pd.Series:
    """Return a column, whatever its letter case."""
    position = find_column(name, [str(each) for each in frame.columns])
    if position is None:
        raise unknown(f"column in {where}:", name, frame.columns)
    return frame.iloc[:, position]


def read_shapes(
    source: Shapes, crs: str | int | None = None, layer: str | None = None, encoding: str = "utf-8"
) -> gpd.GeoDataFrame:
    """Read valid geometries of any kind, in EPSG:4326."""
    if isinstance(source, pd.DataFrame):
        require(isinstance(source, gpd.GeoDataFrame), "The areas must be a GeoDataFrame with polygons, or a path.")
        return _in_degrees(source.reset_index(drop=True), crs, "the areas")
    parts = []
    for path in files_of(source, folders=True):
        with readable(str(path)):
            parts.append(_in_degrees(_read_file(path, layer, encoding, str(path)), crs, str(path)))
    require(
        not all(part.attrs.get("continued") for part in parts),
        f"{path} holds only the first shapes: ArcGIS marked it exceededTransferLimit. Fetch the rest.",
    )
    return pd.concat(parts, ignore_index=True)


def _read_file(path: Path, layer: str | None, encoding: str, where: str) -> gpd.GeoDataFrame:
    suffix = suffix_of(path)
    if suffix == ".zip":
        with sources.unzipped(path) as members:
            files = [each for each in members.values() if suffix_of(each) in sources.LAYERS] or list(members.values())
            named = [each for each in files if each.stem == layer]
            choices = listing(each.stem for each in files)
            require(len(named or files) == 1, f"Set layer to one of those in {where}: {choices}.")
            return _read_file((named or files)[0], None if named else layer, encoding, where)
    if suffix in (*sources.DELIMITED, *sources.WORKBOOKS):
        return _from_table(path, encoding)
    if suffix not in (".json", ".geojson"):
        return read_layer(path, layer, where)
    with as_utf8(path, encoding) as file:
        content = json.loads(file.read_text(encoding="utf-8"))
        require(isinstance(content, dict) and not is_error(content), f"{where} holds no geometry.")
        shapes = read_features(file, content, where)
    shapes.attrs["continued"] = is_continued(content)
    return shapes


def _from_table(path: Path, encoding: str) -> gpd.GeoDataFrame:
    geometry = Column(GEOMETRY_COLUMNS, "text")
    headers = [list(rows) for rows in previews(path, encoding, 0).values()]
    names = [name for name in next((each for each in headers if geometry.find(each) is not None), headers[0]) if name]
    columns = {f"c{at}": Column(name, "text") for at, name in enumerate(names)}
    rows = read_table(path, {"shape": geometry} | columns, encoding=encoding).rows.dropna(how="all")
    shapes, srid = parse_shapes(rows.pop("shape").fillna(""))
    table = rows.set_axis(names, axis=1).drop(columns="geometry", errors="ignore")
    return gpd.GeoDataFrame(table, geometry=shapes, crs=int(srid.max()) or None)


def _in_degrees(shapes: gpd.GeoDataFrame, crs: str | int | None, where: str) -> gpd.GeoDataFrame:
    if crs is not None or shapes.crs is None:
        shapes = shapes.set_crs(crs_of(crs or 4326), allow_override=True)
    shapes = shapes.to_crs(4326)
    require(
        not (np.abs(shapes.total_bounds) > [180, 90, 180, 90]).any() if len(shapes) else True,
        f"The coordinates of {where} are not longitude and latitude, and it does not say what they are. "
        'Set crs, as in "EPSG:2263".',
    )
    geometry = shapely.force_2d(shapes.geometry.to_numpy())
    broken = ~shapely.is_valid(geometry)
    geometry[broken] = shapely.make_valid(geometry[broken], method="structure", keep_collapsed=False)
    valid = gpd.GeoDataFrame(pd.DataFrame(shapes).drop(columns=shapes.geometry.name), geometry=geometry, crs=4326)
    valid.attrs = shapes.attrs
    return valid


def timezone_of(areas: gpd.GeoDataFrame) -> str | None:
    """Return the time zone in the middle of the areas."""
    return timezone_at(*shapely.bounds(areas.geometry.to_numpy()).T[:2])
