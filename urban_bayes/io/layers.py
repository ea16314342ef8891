"""Layers of points, lines or polygons, in any format and projection that GDAL reads, and GeoParquet."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pyogrio
import shapely

from urban_bayes.errors import InputError, listing, require
from urban_bayes.io.locations import crs_of, to_degrees
from urban_bayes.io.parts import Part, Reading, frame_part
from urban_bayes.io.sources import PARQUET, suffix_of

# The column that a layer's own geometry gets in a table, as hexadecimal WKB in degrees.
SHAPE = "urban_bayes_shape"


def is_geoparquet(path: Path) -> bool:
    """Tell a Parquet file that has geometry."""
    return b"geo" in (pq.read_schema(path).metadata or {})


def layer_names(path: Path) -> list[str]:
    """Return the names of a file's layers that have geometry."""
    return [name for name, geometry in pyogrio.list_layers(_gdal_name(path)) if geometry]


def read_features(path: Path, content: dict[str, Any], where: str) -> gpd.GeoDataFrame:
    """Read GeoJSON or ArcGIS's JSON, given what it holds. GDAL passes over a malformed feature without a word."""
    layer = read_layer(path, None, where)
    lost = len(content.get("features", layer)) - len(layer)
    require(not lost, f'{lost:,} features of {where} are malformed. Each needs "type": "Feature", spelt just so.')
    return layer


def read_layer(path: Path, layer: str | None, where: str) -> gpd.GeoDataFrame:
    """Read one layer, with its dates as they are written."""
    try:
        if suffix_of(path) in PARQUET:
            return gpd.read_parquet(path)
        with warnings.catch_warnings(action="ignore"):  # GDAL's warnings quote values
            names = layer_names(path)
            require(names, f"{where} holds no geometry.")
            chosen = layer in names if layer else len(names) == 1
            require(chosen, f"Set layer to one of those in {where}: {listing(names)}.")
            # Only GeoJSON's driver knows the last option, without which it would guess at the order of a date.
            return pyogrio.read_dataframe(
                _gdal_name(path), layer or names[0], on_invalid="fix", datetime_as_string=True, DATE_AS_STRING="YES"
            )
    except InputError:
        raise
    except (RuntimeError, OSError, ValueError, shapely.errors.ShapelyError):
        raise InputError(
            f"Cannot read a layer from {where}: it is damaged, cut short, not UTF-8, or lacks a file that goes with it."
        ) from None


def _gdal_name(path: Path) -> str:
    return f"/vsigzip/{path}" if path.suffix.lower() == ".gz" else str(path)


def layer_parts(path: Path, reading: Reading) -> Iterator[Part]:
    """Yield a layer as a table."""
    yield geoframe_part(read_layer(path, reading.layer, reading.where), reading)


def geoframe_part(frame: gpd.GeoDataFrame, reading: Reading) -> Part:
    """Turn the geometry into the `SHAPE` column. Its own coordinate system wins over the reading's."""
    shapes, crs = frame.geometry.to_numpy(), frame.crs or reading.crs
    # GeoJSON claims to be in degrees even when it is not.
    if reading.crs is not None and (np.abs(frame.total_bounds) > 360).any() and crs_of(crs or 4326).is_geographic:
        crs = reading.crs
    if crs is not None:
        shapes = shapely.transform(shapes, lambda x, y: to_degrees(x, y, crs), interleaved=False)
    table = pd.DataFrame(frame).drop(columns=frame.geometry.name).assign(**{SHAPE: shapely.to_wkb(shapes, hex=True)})
    return frame_part(table, reading)
