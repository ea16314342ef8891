"""Rows that a table holds twice: under one id, or because its files or sheets overlap."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from urban_bayes.io.values import NO_VALUE, SHORTENED

PLACE = ["lon", "lat", "area_id", "site_id"]


def repeated_ids(rows: pd.DataFrame) -> tuple[np.ndarray, bool]:
    """Mark all but one row of each id, and say whether the ids are the rows' own.

    They are not if they are sites' ids, or row numbers that restart in each file. Then only rows that agree in
    everything else are repeats. Which row stays does not depend on the rows' order.
    """
    repeats = np.zeros(len(rows), bool)
    # Sorted hashes find the few ids worth comparing, in a fraction of a hash table's time and memory.
    with duckdb.connect() as connection:
        hashes = connection.from_arrow(pa.table({"id": pa.array(rows["id"])})).select("hash(id) AS h").fetchnumpy()["h"]
    at = np.flatnonzero(_seen_twice(hashes) & rows["id"].notna().to_numpy())
    shared = rows.iloc[at].drop(columns="geometry", errors="ignore").set_axis(at)
    # An id that a spreadsheet has shortened to 1.01E+11 tells nothing apart.
    shared = shared[~shared["id"].str.fullmatch(SHORTENED) & ~shared["id"].str.lower().isin(NO_VALUE)]
    usable = len(shared) == len(at)
    shared = shared.astype(dict.fromkeys(shared.select_dtypes("category"), "str")).sort_values(list(shared.columns))
    shared, place = shared.round({"lon": 4, "lat": 4}), [name for name in PLACE if name in rows]
    same = ["id", "type"] if "rating" in rows else ["id"]  # one visit may rate several types
    again, alike = shared.duplicated(same), shared.duplicated(["id", "type", "date", *place])
    # A request that was updated keeps its date or its place.
    strangers = again & ~shared.duplicated([*same, "date"]) & ~shared.duplicated([*same, *place])
    differing = (again & ~alike).sum()
    own = differing <= max(5, 0.1 * len(rows)) and strangers.sum() <= differing / 2
    repeats[shared.index[again if own else alike]] = True
    return repeats, bool(own and usable)


def overlapping(rows: pd.DataFrame, origin: np.ndarray) -> np.ndarray:
    """Mark the rows that an earlier file or sheet holds too.

    Coarse rows, with only a day, a type and an area, can match by chance. So two files overlap only if they have
    far more rows in common than the repeats within each would suggest, or the very same rows on the days of both.
    """
    copies = np.zeros(len(rows), bool)
    keys = pd.util.hash_pandas_object(rows.drop(columns=["id", "geometry"], errors="ignore"), index=False).to_numpy()
    at = np.flatnonzero(_seen_twice(keys))
    twins = pd.DataFrame({"key": keys[at], "origin": origin[at]}, index=at)
    # A file's second such row is the copy of another file's second, and not of its first.
    twins["nth"] = twins.groupby(["origin", "key"]).cumcount()
    twins["first"] = twins.groupby(["key", "nth"])["origin"].transform("min")
    sizes, days = np.bincount(origin), rows["date"].to_numpy()
    pairs_within, starts = np.bincount(twins["origin"], twins["nth"], len(sizes)), np.cumsum([0, *sizes])
    for pair, found in twins[twins["origin"] > twins["first"]].groupby(["first", "origin"]):
        both = list(pair)
        by_chance = sizes[both].prod() * (pairs_within[both].sum() + 0.1) / np.sum(sizes[both] ** 2 / 2)
        one, other = (days[starts[each] : starts[each + 1]] for each in both)
        first, last = max(one.min(), other.min()), min(one.max(), other.max())
        on_shared_days = max(np.sum((each >= first) & (each <= last)) for each in (one, other))
        copies[found.index] = len(found) > 4 * by_chance or len(found) >= 0.95 * on_shared_days
    return copies


def _seen_twice(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    return pd.Series(hashes).isin(twice).to_numpy() if len(twice) else np.zeros(len(hashes), bool)
