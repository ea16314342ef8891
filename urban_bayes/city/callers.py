"""Reports counted so that a busy type does not saturate, and one address does not speak for its area."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from urban_bayes.city.city import City

# A report's `caller` is a number under CALLERS that its place decides, or REPEAT for an address that is past its turn.
CALLERS, REPEAT = 120, -1
# The divisors of CALLERS that a period may be cut into.
SLOTS = np.array([1, 2, 4, 8, 15, 30, 60, 120])
# An address is a repeat caller past this many weeks with a report, and this many times the type's busier addresses'.
FEWEST_WEEKS, TIMES_BUSIER = 8, 4


def distinct(keys: np.ndarray) -> np.ndarray:
    """Return the sorted distinct keys, faster than `numpy.unique` does by hashing."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) > 0]


def number_callers(reports: pd.DataFrame) -> np.ndarray:
    """Return each report's `caller`, from its `type`, `area`, `day` and any coordinates or `site_id`.

    The number is a coarse hash, so it locates nobody.
    """
    kind, day, area = (reports[name].to_numpy(np.int64) for name in ("type", "day", "area"))
    place = np.zeros(len(reports), np.int64)
    if "site_id" in reports:
        names = pd.util.hash_array(reports["site_id"].cat.categories.to_numpy(object)).view(np.int64)
        place = np.append(names, 0)[reports["site_id"].cat.codes]
    if "lon" in reports:
        lon, lat = (
            np.nan_to_num(reports[name].to_numpy() * 1e5).clip(-2e7, 2e7).round().astype(np.int64)
            for name in ("lon", "lat")
        )
        place = np.where((lon != 0) | (lat != 0), (lon << 26) + lat, place)
    known, week = place != 0, (day + 3) // 7
    if not known.all():  # a report without a place is a caller of its own, numbered within its area and day
        same = ((day << 32) + area * 2003 + kind)[~known]
        place[~known] = (pd.Series(same).groupby(same, sort=False).cumcount().to_numpy() << 16) + day[~known]
    key = pd.util.hash_array(place * 2003 + kind + (area << 40))
    caller = (pd.util.hash_array(key + week.astype(np.uint64)) % CALLERS).astype(np.int8)
    at = np.flatnonzero(known)
    if len(at):
        caller[at[_past_their_turn(key[at], kind[at], area[at], week[at])]] = REPEAT
    return caller


def _past_their_turn(key: np.ndarray, kind: np.ndarray, area: np.ndarray, week: np.ndarray) -> np.ndarray:
    """Mark the reports of an address that is far busier than its type's others, beyond a few weeks spread evenly."""
    marked = np.zeros(len(key), bool)
    ordered = np.sort(key)
    busy = np.unique(ordered[FEWEST_WEEKS:][ordered[FEWEST_WEEKS:] == ordered[:-FEWEST_WEEKS]])
    at = np.flatnonzero(pd.Series(key).isin(busy))
    rows = pd.DataFrame({"key": key[at], "type": kind[at], "area": area[at], "week": week[at]}, index=at)
    addresses = rows.groupby("key").agg(
        type=("type", "first"), area=("area", "first"), weeks=("week", "nunique"), reports=("week", "size")
    )
    totals = np.bincount(kind)
    for each, found in addresses.groupby("type"):
        # The type's busier addresses are those a hundredth of the way down from the top, and at least the sixth.
        others = totals[each] - found["reports"].sum()
        rank = max(5, int(0.01 * (others / 2 + len(found))))
        usual = np.sort(found["weeks"])[::-1][rank] if rank < len(found) else FEWEST_WEEKS / TIMES_BUSIER
        limit = max(FEWEST_WEEKS, TIMES_BUSIER * usual)
        for address in found.index[found["weeks"] > limit]:
            weeks = rows["week"][rows["key"] == address]
            turn = (weeks.rank(method="dense") * (limit / TIMES_BUSIER) / weeks.nunique()) % 1
            marked[weeks.index[turn >= limit / TIMES_BUSIER / weeks.nunique()]] = True
    return marked


def slot_reports(city: "City", hits: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slots with a report in each (type, area), and how many slots each type's periods have.

    A type has one slot, the period itself, unless many areas report it in most periods and from several places.
    Then each caller falls into one of several slots, and a busier area fills more of them.
    """
    reports, (types, areas) = city.reports, hits.shape
    kind, caller = reports["type"].to_numpy(np.int64), reports["caller"].to_numpy()
    cell = kind * areas + reports["area"].to_numpy()
    sizes = np.bincount(cell[caller != REPEAT], minlength=hits.size).reshape(hits.shape)
    full = (hits >= 0.7 * trials) & (trials >= 4)
    rate = (sizes * full).sum(axis=1) / np.maximum((hits * full).sum(axis=1), 1)
    crowded = (full.sum(axis=1) > 0.03 * (trials > 0).sum(axis=1)) & (rate >= 2)
    busiest = np.quantile(sizes / np.maximum(trials, 1), 0.99, axis=1)
    slots = np.where(crowded, SLOTS[np.searchsorted(SLOTS[:-1], 2 * busiest)], 1)
    recount = crowded | (np.bincount(kind[caller == REPEAT], minlength=types) > 0)
    filled = np.bincount(filled_slots(city, slots, recount)[0], minlength=hits.size).reshape(hits.shape)
    return np.where(recount[:, None], np.minimum(filled, trials * slots[:, None]), hits), slots


def filled_slots(city: "City", slots: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the cell and the period of each slot with a report, for the wanted types."""
    kind, area, day, caller = (city.reports[name].to_numpy() for name in ("type", "area", "day", "caller"))
    used, periods = wanted[kind] & (caller != REPEAT), len(city.calendar)
    kind = kind[used].astype(np.int64)
    keys = (kind * len(city.areas) + area[used]) * periods + city.calendar.index(day[used])
    return np.divmod(distinct(keys * CALLERS + caller[used] % slots[kind]) // CALLERS, periods)
