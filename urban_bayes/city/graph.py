"""Which areas are neighbours."""

import geopandas as gpd
import numpy as np
import pyproj
import shapely
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import Delaunay

# Metres. Borders count as shared this close together, along more than a corner's worth of their length.
TOLERANCE = 2.0
SHORTEST_BORDER = 6 * TOLERANCE


def local_crs(areas: gpd.GeoDataFrame) -> pyproj.CRS:
    """Return a projection in metres that is true to scale at the city's centre."""
    west, south, east, north = areas.total_bounds
    return pyproj.CRS(
        proj="tmerc", lon_0=round((west + east) / 2, 2), lat_0=round((south + north) / 2, 2), ellps="WGS84"
    )


def in_metres(areas: gpd.GeoDataFrame) -> np.ndarray:
    """Return the polygons in the local projection."""
    return areas.geometry.segmentize(0.01).to_crs(local_crs(areas)).to_numpy()


def shared_borders(polygons: np.ndarray) -> np.ndarray:
    """Return the sorted (edge, 2) pairs of polygons that share a border, whether or not they share vertices."""
    outlines = shapely.simplify(polygons, TOLERANCE / 4)
    padded = shapely.buffer(outlines, TOLERANCE, join_style="bevel")
    first, second = shapely.STRtree(outlines).query(padded, predicate="intersects")
    first, second = first[first < second], second[first < second]
    length = shapely.length(shapely.intersection(shapely.boundary(outlines)[second], padded[first]))
    inside = shapely.covered_by(outlines[first], outlines[second])
    return np.unique(np.column_stack([first, second])[(length > SHORTEST_BORDER) | inside], axis=0)


def bridges(edges: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the shortest extra links that join islands and separate components to the rest."""
    size = len(centres)
    borders = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(size, size))
    count, component = csgraph.connected_components(borders, directed=False)
    if count == 1:
        return np.zeros((0, 2), int)
    triangles = (
        Delaunay(centres - centres.mean(axis=0), qhull_options="QJ").simplices if size > 3 else np.arange(3)[None]
    )
    pairs = np.unique(np.sort(np.vstack([triangles[:, :2], triangles[:, 1:], triangles[:, ::2]]), axis=1), axis=0)
    pairs = pairs[component[pairs[:, 0]] != component[pairs[:, 1]]]
    lengths = 2 + np.linalg.norm(centres[pairs[:, 0]] - centres[pairs[:, 1]], axis=1)
    tree = csgraph.minimum_spanning_tree(
        borders + sparse.coo_array((lengths, tuple(pairs.T)), shape=(size, size))
    ).tocoo()
    return np.sort(np.column_stack([tree.row, tree.col])[tree.data > 1], axis=1).astype(int)
