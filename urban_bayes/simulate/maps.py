"""An irregular map, and random fields over one."""

from collections.abc import Callable

import geopandas as gpd
import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.linalg import splu

from urban_bayes.city.adjacency import adjacency

Fields = Callable[[int], np.ndarray]
STEP = 700.0  # metres across a typical area
ORIGIN = "+proj=tmerc +lon_0=-87 +lat_0=43.5 +ellps=WGS84"  # the middle of Lake Michigan: nobody's real street


def random_map(size: int, rng: np.random.Generator) -> gpd.GeoDataFrame:
    """Return Voronoi areas, smaller downtown, within a wavy shore, and one island."""
    radius = STEP * np.sqrt(size / np.pi)
    phases = rng.uniform(0, 2 * np.pi, 3)

    def shore(angle: np.ndarray) -> np.ndarray:
        return radius * (
            1 + sum(0.3 / wave * np.cos(wave * angle + phase) for wave, phase in zip((2, 3, 5), phases, strict=True))
        )

    def points(angle: np.ndarray, distance: np.ndarray) -> np.ndarray:
        return np.column_stack([distance * np.cos(angle), distance * np.sin(angle)])

    turn = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    land = shapely.Polygon(points(turn, shore(turn)))
    # A jittered sunflower spiral: irregular, but without slivers.
    order = np.arange(size - 1)
    angle = order * np.pi * (3 - np.sqrt(5))
    seeds = points(angle, 0.97 * shore(angle) * ((order + 0.5) / size) ** 0.58) + rng.normal(0, STEP / 7, (size - 1, 2))
    cells = shapely.get_parts(shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=land, ordered=True))
    land = land.union(
        shapely.union_all(shapely.buffer(shapely.points(seeds[-size // 10 - 20 :]), STEP / 4, quad_segs=2))
    )
    island = shapely.Point(points(turn[:1], shore(turn[:1]) + 1.5 * STEP)[0]).buffer(STEP / 2, quad_segs=3)
    areas = gpd.GeoDataFrame(geometry=[*shapely.intersection(cells, land), island], crs=ORIGIN).to_crs(4326)
    sides = ["East", "North", "West", "South"]
    names = [f"{sides[int(each / (np.pi / 2) + 0.5) % 4]} {at + 1}" for at, each in enumerate(angle)]
    return areas.assign(area_id=[f"{at + 1:05}" for at in range(size)], name=[*names, "Harbour Island"])


def graph_fields(links: np.ndarray, size: int, reach: float, rng: np.random.Generator) -> Fields:
    """Return a maker of simultaneous autoregressive fields on the graph."""
    graph = adjacency(links, size)
    rho = reach**2 / (1 + reach**2)
    solve = splu(sparse.csc_array(sparse.eye_array(size) - rho * graph / graph.sum(axis=1)[:, None])).solve
    return lambda count: standardised(solve(rng.normal(size=(size, count))).T)


def distance_fields(centres: np.ndarray, links: np.ndarray, reach: float, rng: np.random.Generator) -> Fields:
    """Return a maker of fields with an exponential kernel over distance, from random Fourier features."""
    step = np.median(np.linalg.norm(centres[links[:, 0]] - centres[links[:, 1]], axis=1))
    waves = rng.normal(size=(2, 1000)) / np.abs(rng.normal(size=1000)) / (reach * step)
    features = np.cos(centres @ waves + rng.uniform(0, 2 * np.pi, 1000))
    return lambda count: standardised(rng.normal(size=(count, 1000)) @ features.T)


def standardised(fields: np.ndarray) -> np.ndarray:
    """Give each field a mean of 0 and an SD of 1 over areas."""
    return (fields - fields.mean(axis=1, keepdims=True)) / fields.std(axis=1, keepdims=True)
