"""Versioned netCDF files of named groups, with no pickle."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
import xarray as xr

from urban_bayes.errors import InputError, require
from urban_bayes.io.files import PathLike, atomic


def write_groups(
    path: PathLike, kind: str, version: int, record: dict[str, Any], groups: dict[str, xr.Dataset]
) -> None:
    """Write the groups atomically, with the format, its version and a JSON record as attributes."""
    attributes = {
        "format": f"urban_bayes {kind}",
        "format_version": version,
        "record": json.dumps(record, default=np.generic.item),
    }
    tree = xr.DataTree.from_dict(
        {"/": xr.Dataset(attrs=attributes)} | {name: group.drop_encoding() for name, group in groups.items()}
    )
    encoding = {
        f"/{name}": {
            key: {"zlib": True, "complevel": 1}
            for key, each in group.items()
            if each.dtype.kind in "iub"
            and each.size > 1000
            and not any("factor" in str(dim) for dim in each.dims)  # random numbers do not shrink
        }
        for name, group in groups.items()
    }
    # Built in memory, since HDF5 crashes the process when a write to a full disk fails. With a Dask client open,
    # xarray would ask its cluster to lock that memory, which fails.
    dask = sys.modules.get("dask")
    with dask.config.set(scheduler=dask.get) if dask else nullcontext():
        content = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def read_groups(path: PathLike, kind: str, version: int) -> tuple[dict[str, Any], dict[str, xr.Dataset]]:
    """Read a whole file into memory, and refuse another format or a later version."""
    require(Path(path).is_file(), f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            found = str(tree.attrs.get("format", "something else"))
            require(found == f"urban_bayes {kind}", f"{path} is not a saved {kind}: it holds {found}.")
            require(
                tree.attrs["format_version"] <= version,
                f"{path} has format version {tree.attrs['format_version']}, and this release reads up "
                f"to {version}. Upgrade urban_bayes.",
            )
            return json.loads(tree.attrs["record"]), {
                name: group.to_dataset().load() for name, group in tree.children.items()
            }
    except (OSError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is not a saved {kind}, or it is damaged: {error}") from None


def frame_to(frame: pd.DataFrame) -> xr.Dataset:
    """Store a table. Its columns go by number, since netCDF restricts names and users' are free."""
    columns = {
        f"column_{at}": ("row", column.to_numpy(str if column.dtype.kind == "O" else None), {"long_name": name})
        for at, (name, column) in enumerate(frame.items())
    }
    return xr.Dataset(columns, attrs={"columns": len(columns)})


def frame_from(group: xr.Dataset) -> pd.DataFrame:
    """Undo `frame_to`."""
    columns = (group[f"column_{at}"] for at in range(group.attrs["columns"]))
    return pd.DataFrame({column.attrs["long_name"]: column.to_numpy() for column in columns})


def shapes_to(shapes: np.ndarray) -> xr.Dataset:
    """Store geometries as WKB, end to end."""
    parts = shapely.to_wkb(shapes).tolist()
    return xr.Dataset(
        {
            "wkb": ("byte", np.frombuffer(b"".join(parts), np.uint8)),
            "wkb_end": ("row", np.cumsum([len(part) for part in parts], dtype=np.int64)),
        }
    )


def shapes_from(group: xr.Dataset) -> np.ndarray:
    """Undo `shapes_to`."""
    return shapely.from_wkb(
        np.array(
            [part.tobytes() for part in np.split(group["wkb"].to_numpy(), group["wkb_end"].to_numpy())[:-1]], object
        )
    )


def areas_to(areas: gpd.GeoDataFrame) -> xr.Dataset:
    """Store areas, which are in EPSG:4326."""
    return frame_to(areas.drop(columns="geometry")).assign(shapes_to(areas.geometry.to_numpy()))


def areas_from(group: xr.Dataset) -> gpd.GeoDataFrame:
    """Undo `areas_to`."""
    return gpd.GeoDataFrame(frame_from(group), geometry=shapes_from(group), crs=4326)
