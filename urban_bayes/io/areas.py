"""Polygons with ids, in longitude and latitude."""

from pathlib import Path
from typing import TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urban_bayes.errors import InputError, listing, require, unknown
from urban_bayes.io.limits import check_size
from urban_bayes.io.locations import crs_of
from urban_bayes.io.tables import EXCEL, Column, Source, files_of, find_column, preview, read_table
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
        The layer, for a file with several.

    Returns
    -------
    GeoDataFrame
        In EPSG:4326 and sorted by `area_id`, which is text. Other columns are kept.
    """
    areas = read_shapes(source, crs, layer)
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
    require(not flat.any(), f"These areas have no polygon in {where}: {listing(ids[flat])}.")
    named = {"name": column_of(areas, name, where)} if name else {}
    return areas.assign(area_id=ids, **named).sort_values("area_id").reset_index(drop=True)


def column_of(frame: pd.DataFrame, name: str, where: str) -> pd.Series:
    """Return a column, whatever its letter case."""
    position = find_column(name, [str(each) for each in frame.columns])
    if position is None:
        raise unknown(f"column in {where}:", name, frame.columns)
    return frame.iloc[:, position]


def read_shapes(source: Shapes, crs: str | int | None = None, layer: str | None = None) -> gpd.GeoDataFrame:
    """Read valid geometries of any kind, in EPSG:4326."""
    if isinstance(source, pd.DataFrame):
        require(isinstance(source, gpd.GeoDataFrame), "The areas must be a GeoDataFrame with polygons, or a path.")
        return _in_degrees(source.reset_index(drop=True), crs, "the areas")
    files = files_of(source, folders=True)
    return pd.concat([_in_degrees(_read_file(path, layer), crs, str(path)) for path in files], ignore_index=True)


def _read_file(path: Path, layer: str | None) -> gpd.GeoDataFrame:
    try:
        if path.suffix.lower() in (".csv", ".tsv", ".txt", ".gz", *EXCEL):
            names = [name for name in preview(path, rows=0).columns if name]
            columns = {f"c{at}": Column(name, "text") for at, name in enumerate(names)}
            rows = read_table(path, columns | {"wkt": Column(GEOMETRY_COLUMNS, "text")}).rows.dropna(how="all")
            shapes = shapely.from_wkt(rows.pop("wkt").to_numpy(object, na_value=None), on_invalid="ignore")
            return gpd.GeoDataFrame(
                rows.set_axis(names, axis=1).drop(columns="geometry", errors="ignore"), geometry=shapes
            )
        if path.suffix.lower() in (".parquet", ".pq", ".geoparquet"):
            return gpd.read_parquet(path)
        layers = gpd.list_layers(path).dropna()["name"]
        require(len(layers), f"{path} holds no geometry.")
        require(layer or len(layers) == 1, f"{path} has several layers. Set layer to one of {listing(layers)}.")
        return gpd.read_file(path, layer=layer or layers.iloc[0])
    except InputError:
        raise
    except (RuntimeError, OSError, ValueError) as error:
        raise InputError(f"Cannot read polygons from {path}: {error}") from None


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
    return gpd.GeoDataFrame(pd.DataFrame(shapes).drop(columns=shapes.geometry.name), geometry=geometry, crs=4326)
