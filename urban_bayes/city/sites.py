"""Sites, and which reports are theirs."""

import numpy as np
import pandas as pd
import shapely
from scipy.spatial import cKDTree

from urban_bayes.city.placing import DEFAULT_POINT, NO_LOCATION, PLACEHOLDER
from urban_bayes.io.values import NO_VALUE, id_key, relabel

# A report's `site`, where it has none: it may go to the nearest, or it named one that nobody inspected.
BY_DISTANCE, NO_SITE = -1, -2
MOST_AREAS = 4  # that one site can touch, or have moved between


def _keys(rows: pd.DataFrame) -> pd.Series:
    if "site_id" not in rows:
        return pd.Series(None, rows.index, "str")
    return relabel(rows["site_id"], id_key).astype("str")


def without_placeholder_ids(tables: dict[str, pd.DataFrame]) -> list[str]:
    """Blank the site ids that mean "none": words for it, and ids such as 0 that were inspected all over the city."""
    placed = tables["inspections"]
    if "site_id" not in placed:
        return []
    spread = placed[placed["area"] >= 0].groupby(["type", "site_id"], observed=True)["area"].nunique()
    scattered = spread.index[spread > MOST_AREAS].get_level_values("site_id").unique()
    unusable = {*scattered, *(each for each in placed["site_id"].cat.categories if each.lower() in NO_VALUE)}
    for what, rows in tables.items():
        if unusable and "site_id" in rows:
            tables[what] = rows.assign(site_id=rows["site_id"].mask(rows["site_id"].isin(unusable)))
    return [f"Some site ids ({len(unusable):,}) name no one site, so their rows go by location."] if unusable else []


def borrow_areas(rows: pd.DataFrame, inspections: pd.DataFrame) -> pd.DataFrame:
    """Put rows that name a site but have no location in that site's area."""
    lost = rows["area"].isin([NO_LOCATION, PLACEHOLDER, DEFAULT_POINT]).to_numpy()
    if "site_id" not in rows or "site_id" not in inspections or not lost.any():
        return rows
    placed = inspections[inspections["area"] >= 0]
    homes = placed["area"].groupby([placed["type"].astype("str"), _keys(placed)]).min()
    found = homes.reindex(pd.MultiIndex.from_arrays([rows["type"][lost].astype("str"), _keys(rows[lost])])).to_numpy(
        float
    )
    area = rows["area"].to_numpy().copy()
    area[lost] = np.where(np.isnan(found), area[lost], found)
    return rows.assign(area=area)


def number_sites(inspections: pd.DataFrame) -> np.ndarray:
    """Return each inspection's site: its id, or else its location, or else a site of its own."""
    key = _keys(inspections)
    nameless = key.isna()
    parts = {"type": inspections["type"], "area": inspections["area"], "key": key}
    parts |= {axis: inspections[axis].round(1).where(nameless) for axis in "xy"}
    lone = nameless & inspections["x"].isna()
    rank = inspections[lone].sort_values(["type", "area", "day", "rating"]).assign(rank=np.arange(lone.sum()))["rank"]
    frame = pd.DataFrame(parts).assign(lone=rank)
    return frame.groupby(list(frame.columns), dropna=False).ngroup().to_numpy(np.int32)


def sites_by_id(reports: pd.DataFrame, inspections: pd.DataFrame) -> np.ndarray:
    """Return each report's site where its id names one. Ids count for the types whose inspections have them."""
    site = np.full(len(reports), BY_DISTANCE, np.int32)
    named = inspections[["type", "area", "site"]].assign(key=_keys(inspections)).dropna().drop_duplicates()
    if "site_id" not in reports or named.empty:
        return site
    at = np.flatnonzero(reports["site_id"].notna() & reports["type"].isin(named["type"].unique()))
    asked = reports.iloc[at][["type", "area"]].assign(key=_keys(reports.iloc[at]))
    # A site on a border may lie in another area than its report, and one that has moved lies in two.
    here = asked.merge(named, how="left", on=["type", "area", "key"])["site"]
    anywhere = asked.merge(named.sort_values("site").drop_duplicates(["type", "key"]), how="left", on=["type", "key"])
    site[at] = here.fillna(anywhere["site"]).fillna(NO_SITE)
    return site


def match_reports(
    reports: pd.DataFrame, inspections: pd.DataFrame, shapes: pd.Series, distances: np.ndarray
) -> np.ndarray:
    """Return each report's site among those inspected, or a negative number.

    `shapes` holds the sites that are lines or polygons, and `distances` the limit for each type.
    """
    site = reports["site"].to_numpy().copy()
    free = np.flatnonzero((site == BY_DISTANCE) & reports["x"].notna().to_numpy())
    named = np.flatnonzero(site >= 0)
    site[named[~np.isin(site[named], inspections["site"])]] = NO_SITE
    kinds, points = (
        reports["type"].to_numpy()[free],
        np.column_stack([reports[axis].to_numpy()[free] for axis in "xy"]),
    )
    for kind, visits in inspections.dropna(subset="x").drop_duplicates("site").groupby("type"):
        at, limit = free[kinds == kind], distances[kind] + 1e-6
        if not len(at):
            continue
        numbers, places, asked = (visits["site"].to_numpy(), visits[["x", "y"]].to_numpy(), points[kinds == kind])
        outlines = shapes.reindex(numbers).to_numpy(object, na_value=None)
        if shapely.is_missing(outlines).all():
            # Of several sites at one address, the first takes the reports.
            places, first = np.unique(places, axis=0, return_index=True)
            far, nearest = cKDTree(places).query(asked, distance_upper_bound=limit, workers=-1)
            found = np.flatnonzero(np.isfinite(far))
            nearest = first[nearest[found]]
        else:
            tree = shapely.STRtree(np.where(shapely.is_missing(outlines), shapely.points(places), outlines))
            found, nearest = tree.query_nearest(shapely.points(asked), limit, all_matches=False)
        site[at[found]] = numbers[nearest]
    return site
