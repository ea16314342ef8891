"""Which areas are neighbours."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import Delaunay

from urban_bayes.errors import InputError, listing

# Metres. Borders count as shared this close together, along more than a corner's worth of their length.
TOLERANCE = 2.0
SHORTEST_BORDER = 4 * TOLERANCE
# Shares of the smaller area: an overlap that is only sloppy drawing, and one that is refused.
SLIVER, COVERED = 0.02, 0.5


def local_crs(areas: gpd.GeoDataFrame) -> pyproj.CRS:
    """Return a projection in metres that is true to scale at the city's centre."""
    west, south, east, north = areas.total_bounds
    return pyproj.CRS(
        proj="tmerc", lon_0=round((west + east) / 2, 2), lat_0=round((south + north) / 2, 2), ellps="WGS84"
    )


def in_metres(areas: gpd.GeoDataFrame) -> np.ndarray:
    """Return the polygons in the local projection."""
    return areas.geometry.segmentize(0.01).to_crs(local_crs(areas)).to_numpy()


def contacts(polygons: np.ndarray) -> pd.DataFrame:
    """Return the sorted pairs, `first` and `second`, of polygons that touch or nearly do.

    Each has whether they share a `border`, and their `overlap` as a share of the smaller one's area.
    """
    outlines = shapely.simplify(polygons, TOLERANCE / 4)
    padded = shapely.buffer(outlines, TOLERANCE, join_style="bevel")
    pairs = shapely.STRtree(outlines).query(padded, predicate="intersects")
    first, second = np.unique(pairs[:, pairs[0] < pairs[1]], axis=1)
    common = shapely.intersection(*(shapely.make_valid(polygons)[each] for each in (first, second)))
    overlap = shapely.area(common) / np.minimum(*(shapely.area(polygons)[each] for each in (first, second)))
    border = np.where(overlap > 0, overlap > SLIVER, shapely.length(common) > SHORTEST_BORDER)

    # The rest may share a border without sharing vertices. Where they only meet at points, however many and
    # however sharp, the length within some distance is in proportion to that distance, and so is 0 at 0.
    one, other = first[~border], shapely.boundary(outlines)[second[~border]]
    wider = shapely.buffer(outlines, 1.5 * TOLERANCE, join_style="bevel")
    near, further = (shapely.length(shapely.intersection(other, each[one])) for each in (padded, wider))
    border[~border] = 3 * near - 2 * further > SHORTEST_BORDER + near / 3
    return pd.DataFrame({"first": first, "second": second, "border": border, "overlap": overlap})


def shared_borders(pairs: pd.DataFrame) -> np.ndarray:
    """Return the (edge, 2) pairs among some `contacts` that share a border."""
    return pairs.loc[pairs["border"], ["first", "second"]].to_numpy()


def check_overlaps(pairs: pd.DataFrame, ids: pd.Series) -> list[str]:
    """Refuse areas that lie mostly inside others, and return a note on those that overlap in part."""

    def named(found: pd.DataFrame) -> str:
        # The area in the most pairs comes first: it is likely the outline of them all.
        counts = pd.concat([found["first"], found["second"]]).value_counts()
        return listing(ids.to_numpy()[counts.index])

    covered, partly = (pairs[pairs["overlap"] > least] for least in (COVERED, SLIVER))
    if len(covered):
        raise InputError(
            f"These areas overlap: {named(covered)}. A place must lie in one area, so remove any outline of a whole "
            "county or city, and any polygon that is there twice."
        )
    return (
        [f"These areas overlap in part, and rows there go to the first by id: {named(partly)}."] if len(partly) else []
    )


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
    ends = np.vstack([edges, pairs]).T.astype(np.int32)  # before 1.17, SciPy's tree takes no other type of index
    candidates = sparse.coo_array((np.append(borders.data, lengths), tuple(ends)), shape=(size, size))
    tree = csgraph.minimum_spanning_tree(candidates).tocoo()
    return np.sort(np.column_stack([tree.row, tree.col])[tree.data > 1], axis=1).astype(int)
