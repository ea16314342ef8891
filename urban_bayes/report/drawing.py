"""The areas as compact SVG paths."""

from typing import NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from urban_bayes.city.graph import in_metres

SIDE = 4000


class Drawing(NamedTuple):
    """A path and a centre for each area, in whole units within `width` by `height`."""

    paths: list[str]
    centres: list[list[int]]
    width: int
    height: int


def draw_areas(areas: gpd.GeoDataFrame) -> Drawing:
    """Project, simplify and round the polygons."""
    polygons = in_metres(areas)
    west, south, east, north = shapely.total_bounds(polygons)
    scale = SIDE / max(east - west, north - south)
    polygons = shapely.simplify(
        shapely.transform(polygons, lambda points: (points - [west, north]) * [scale, -scale]), 1.0
    )
    parts, owner = shapely.get_parts(polygons, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    paths = [""] * len(areas)
    for ring, area in zip(rings, owner[part], strict=True):
        steps = np.diff(np.round(shapely.get_coordinates(ring)[:-1]).astype(int), axis=0, prepend=0)
        paths[area] += "M{} {}l".format(*steps[0]) + " ".join(map(str, steps[1:].ravel().tolist())) + "z"
    centres = np.round(shapely.get_coordinates(shapely.centroid(polygons))).astype(int).tolist()
    return Drawing(paths, centres, int((east - west) * scale) + 1, int((north - south) * scale) + 1)
