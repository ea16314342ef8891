"""The areas as compact SVG paths."""

from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import shapely

from urban_bayes.city.districts import DISTRICT
from urban_bayes.city.graph import in_metres

SIDE = 4000


class Drawing(NamedTuple):
    """A path and a centre for each area, in whole units within `width` by `height`."""

    paths: list[str]
    centres: list[list[int]]
    outlines: str  # of the districts
    labels: list[list[Any]]  # each district's name, x, y and size, largest first
    width: int
    height: int


def draw_areas(areas: gpd.GeoDataFrame) -> Drawing:
    """Project, simplify and round the polygons."""
    polygons = in_metres(areas)
    west, south, east, north = shapely.total_bounds(polygons)
    scale = SIDE / max(east - west, north - south)
    exact = shapely.make_valid(
        shapely.transform(polygons, lambda points: (points - [west, north]) * [scale, -scale]), method="structure"
    )
    polygons = shapely.simplify(exact, 1.0)
    centres = np.round(shapely.get_coordinates(shapely.point_on_surface(polygons))).astype(int).tolist()
    outlines, labels = "", list[list[Any]]()
    if DISTRICT in areas:
        districts = (
            gpd.GeoDataFrame(areas[[DISTRICT]], geometry=exact).query(f"{DISTRICT} != ''").dissolve(DISTRICT).geometry
        )
        outlines = "".join(_paths(shapely.simplify(districts.to_numpy(), 1.0)))
        for name, shape in districts.iloc[np.argsort(-districts.area)].items():
            point, size = shape.point_on_surface(), np.sqrt(shape.area)
            labels.append([name, round(point.x), round(point.y), round(size)])
    return Drawing(
        _paths(polygons), centres, outlines, labels, int((east - west) * scale) + 1, int((north - south) * scale) + 1
    )


def _paths(polygons: np.ndarray) -> list[str]:
    parts, owner = shapely.get_parts(polygons, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    paths = [""] * len(polygons)
    for ring, area in zip(rings, owner[part], strict=True):
        steps = np.diff(np.round(shapely.get_coordinates(ring)[:-1]).astype(int), axis=0, prepend=0)
        paths[area] += "M{} {}l".format(*steps[0]) + " ".join(map(str, steps[1:].ravel().tolist())) + "z"
    return paths
