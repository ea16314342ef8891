"""Reports and inspections, out of a city's exports and into the columns that `build_city` takes."""

import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from functools import reduce
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from urban_bayes.errors import DataWarning, listing, require
from urban_bayes.io.columns import InspectionColumns, ReportColumns, as_list
from urban_bayes.io.dates import parse_dates
from urban_bayes.io.locations import parse_locations, to_degrees
from urban_bayes.io.tables import Column, Source, Table, read_table
from urban_bayes.io.tally import READ, Tally
from urban_bayes.io.validation import validate
from urban_bayes.io.values import NO_VALUE, SHORTENED, among, clean_id, clean_ids, fold, parse_numbers, relabel

TALLY = "urban_bayes.tally"
FORMS = {"date": "datetime64[s]"} | dict.fromkeys(("lon", "lat", "rating"), "float64")
FORMS |= dict.fromkeys(("type", "area_id", "site_id"), "category")
LEVEL = "level_"
OPEN311 = {"date": "requested_datetime", "type": "service_name", "lon": "long", "id": "service_request_id"}


def read_reports(source: Source, **columns: Any) -> pd.DataFrame:
    """Read 311 reports.

    Parameters
    ----------
    source
        A DataFrame, or paths or globs of CSV, TSV (either may be gzipped), Parquet, Excel or JSON files.
    **columns
        The keys of a ``[[reports]]`` table in ``docs/specification.md``: `date`, `type`, and a place as
        `lon` and `lat`, as `x`, `y` and `crs`, as one `location`, or as an `area_id`. Columns that already
        have these names, or Open311's, need no key.

    Returns
    -------
    DataFrame
        `date` (the day), `type`, and those of `lon`, `lat`, `area_id`, `site_id` and `id` that were found.
        The count of rows left out travels with it into the city's audit.
    """
    return read_events(source, validate(ReportColumns, columns, "read_reports"))


def read_inspections(source: Source, **columns: Any) -> pd.DataFrame:
    """Read inspections, like `read_reports` and with a `rating`.

    `rating` names a column, or several to add up. `scores` maps their labels to numbers, and a label that
    it lacks is an error.
    """
    return read_events(source, validate(InspectionColumns, columns, "read_inspections"))


def tidied(source: Source, columns: ReportColumns) -> pd.DataFrame:
    """Like `read_events`, but pass on a table that a reader has made and that is still in its form."""
    if (
        not isinstance(source, pd.DataFrame)
        or TALLY not in source.attrs
        or Tally(source.attrs[TALLY]).kept() != len(source)
    ):
        return read_events(source, columns)
    needed = ["date", "type", *(["rating"] if isinstance(columns, InspectionColumns) else [])]
    rows = source[[name for name in FORMS if name in source and (name != "rating" or name in needed)]]
    whole = {*needed, "lon", "lat"} <= set(rows) and "geometry" not in source and rows[needed].notna().all(axis=None)
    if whole and all(str(kind) == FORMS[name] for name, kind in rows.dtypes.items()):
        return rows.reset_index(drop=True)
    return read_events(source, columns)


def read_events(source: Source, columns: ReportColumns) -> pd.DataFrame:
    """Read either kind of table."""
    if isinstance(source, pd.DataFrame) and "geometry" in source and not (columns.location or columns.x):
        crs = getattr(source, "crs", None)
        columns = columns.model_copy(update={"location": "geometry", "crs": columns.crs or (crs and crs.to_wkt())})
    table = read_table(source, _wanted(columns), columns.encoding)
    rows = table.rows
    # Rows that an earlier read left out still count, unless the user has changed the table since.
    earlier = source.attrs.get(TALLY, {}) if isinstance(source, pd.DataFrame) else {}
    tally = Tally(earlier if Tally(earlier).kept() == len(rows) else {READ: len(rows)})
    empty = reduce(np.logical_and, (rows[key].isna().to_numpy() for key in rows))
    if empty.any():
        rows, tally[READ] = rows[~empty], tally[READ] - int(empty.sum())
    for verb, filters in (("keep", columns.keep), ("drop", columns.drop)):
        for at, (name, labels) in enumerate(filters.items()):
            labels = labels if isinstance(labels, list) else [labels]
            listed = among(rows[f"{verb}{at}"], labels)
            _warn_of_typos(labels, rows[f"{verb}{at}"].cat.categories, name)
            rows = tally.without(rows, listed != (verb == "keep"), f"filtered out by {name}")

    table = table._replace(rows=rows)
    dates = parse_dates(rows["date"], f"column {columns.date!r} of {table.where}", columns.date_order)
    require(
        dates.notna().sum() >= rows["date"].notna().sum() / 2,
        f"Column {columns.date!r} of {table.where} does not hold dates: "
        f"{listing(rows['date'][dates.isna()].dropna()[:3])}.",
    )
    tidy = pd.DataFrame({"date": dates, "type": _types(table, columns), **_places(table, columns)}, copy=False)
    tidy = tidy.assign(**{f"{LEVEL}{at + 1}": part for at, part in enumerate(_parts(rows, "hierarchy"))})
    tidy = tally.without(tidy, tidy["date"].isna(), "without a readable date")
    tidy = tally.without(tidy, tidy["type"].isna(), "without a type")
    if isinstance(columns, InspectionColumns):
        tidy = tidy.assign(rating=_ratings(table._replace(rows=rows.loc[tidy.index]), columns))
        tidy = tally.without(tidy, tidy["rating"].isna(), "without a rating")
    if "id0" in rows:
        tidy = tidy.assign(id=_joined(rows, "id"))
        tidy = tally.without(tidy, _repeats(tidy), "repeating an earlier id")
    tidy = tidy.reset_index(drop=True)
    tidy.attrs[TALLY] = dict(tally)
    return tidy


def _warn_of_typos(labels: Sequence[object], found: Sequence[str], column: str) -> None:
    asked = {fold(each) for each in labels}
    others = {fold(each): each for each in found if fold(each) not in asked}
    for label in sorted(asked - {fold(each) for each in found}):
        if near := get_close_matches(label, others, n=1, cutoff=0.85):
            warnings.warn(
                f"No row has {label!r} in {column}. Did you mean {others[near[0]]!r}?", DataWarning, stacklevel=4
            )


def _wanted(columns: ReportColumns) -> dict[str, Column]:
    wanted = {"date": Column((columns.date, OPEN311["date"]) if columns.date == "date" else columns.date, "date")}
    if columns.x and columns.y:
        wanted |= {"x": Column(columns.x), "y": Column(columns.y)}
    if columns.location:
        wanted["location"] = Column(columns.location)
    if columns.lon or columns.lat or not (columns.x or columns.location not in (None, "geometry")):
        wanted["lon"] = Column(
            columns.lon or ("lon", "longitude", "lng", OPEN311["lon"]), "degrees", bool(columns.lon or columns.lat)
        )
        wanted["lat"] = Column(columns.lat or ("lat", "latitude"), "degrees", bool(columns.lon or columns.lat))
    wanted["area_id"] = Column(columns.area_id or "area_id", required=bool(columns.area_id))
    if columns.type is None and columns.label is None:
        wanted["type0"] = Column(("type", OPEN311["type"]))
    wanted["site_id0"] = Column("site_id", required=False)
    if "id" not in map(fold, as_list(columns.site_id)):
        wanted["id0"] = Column(("id", OPEN311["id"]), "text", required=False)
    lists = {"type": columns.type, "site_id": columns.site_id, "id": columns.id, "hierarchy": columns.hierarchy}
    lists |= {"keep": list(columns.keep), "drop": list(columns.drop), "rating": getattr(columns, "rating", None)}
    for key, names in lists.items():
        wanted |= {
            f"{key}{at}": Column(name, "text" if key == "id" else "label") for at, name in enumerate(as_list(names))
        }
    return wanted


def _parts(rows: pd.DataFrame, key: str) -> list[pd.Series]:
    return [rows[name] for name in rows if name.rstrip("0123456789") == key]


def _joined(rows: pd.DataFrame, key: str) -> pd.Series:
    return reduce(lambda left, right: left.astype("str") + "|" + right.astype("str"), _parts(rows, key))


def _types(table: Table, columns: ReportColumns) -> pd.Series:
    """Name each row's type. With several columns it is "first (second)", as in "Rodent (DOHMH)"."""
    parts = [relabel(part, lambda label: " ".join(label.split())) for part in _parts(table.rows, "type")]
    types = (
        parts[0] if parts else pd.Series(pd.Categorical.from_codes(np.full(len(table.rows), -1), []), table.rows.index)
    )
    for part in parts[1:]:
        firsts, seconds = [*types.cat.categories, None], [*(f" ({name})" for name in part.cat.categories), ""]
        codes, pairs = pd.factorize(
            (types.cat.codes.astype(int) % len(firsts)) * len(seconds) + part.cat.codes.astype(int) % len(seconds)
        )
        names = {
            str(at): firsts[a] and firsts[a] + seconds[b]
            for at, (a, b) in enumerate(divmod(pair, len(seconds)) for pair in pairs)
        }
        types = relabel(pd.Series(pd.Categorical.from_codes(codes, list(names)), types.index), names.get)
    if columns.label is None:
        return types
    return types.cat.set_categories(types.cat.categories.union([columns.label])).fillna(columns.label)


def _places(table: Table, columns: ReportColumns) -> dict[str, pd.Series]:
    """Return the columns that place a row. Where several give its coordinates, the first that has them wins."""
    rows, options = table.rows, []
    if "lon" in rows and "lat" in rows:
        options.append(rows[["lon", "lat"]])
    if columns.x and columns.crs is not None:
        x, y = (
            parse_numbers(rows[key], f"column {key} of {table.where}", columns.decimal, table.commas) for key in "xy"
        )
        lon, lat = to_degrees(x.to_numpy(), y.to_numpy(), columns.crs)
        options.append(pd.DataFrame({"lon": lon, "lat": lat}, index=rows.index))
    if columns.location:
        options.append(parse_locations(rows["location"], None if columns.x else columns.crs))
    places = dict(reduce(pd.DataFrame.combine_first, options).items()) if options else {}
    if "area_id" in rows:
        places["area_id"] = clean_ids(rows["area_id"], table.where)
    if "site_id0" in rows:
        places["site_id"] = _site_ids(table, columns)
    require(places, f"Nothing in {table.where} places a row: it needs lon and lat, x and y, a location or an area_id.")
    return places


def _site_ids(table: Table, columns: ReportColumns) -> pd.Series:
    parts = [clean_ids(part, table.where) for part in _parts(table.rows, "site_id")]
    if len(parts) == 1:
        return parts[0]
    widths, between = columns.site_id_widths or [0] * len(parts), "" if columns.site_id_widths else "-"
    padded = [part.astype("str").str.pad(width, fillchar="0") for part, width in zip(parts, widths, strict=True)]
    return reduce(lambda left, right: left + between + right, padded).astype("category")


def _ratings(table: Table, columns: InspectionColumns) -> pd.Series:
    total = pd.Series(0.0, table.rows.index)
    for name, labels in zip(as_list(columns.rating), _parts(table.rows, "rating"), strict=True):
        where = f"column {name!r} of {table.where}"
        if columns.scores is None:
            values = parse_numbers(labels, where, columns.decimal, table.commas)
            advice = "Map its labels to numbers with scores"
        else:
            scores = {fold(label): score for label, score in columns.scores.items()}
            found = [
                scores.get(fold(label), scores.get(fold(clean_id(label)), np.nan)) for label in labels.cat.categories
            ]
            values = pd.Series(np.array([*found, np.nan])[labels.cat.codes], labels.index)
            advice = "Add them to scores"
        unread = labels[values.isna() & ~among(labels, NO_VALUE[:-1])]
        counts = unread.value_counts()
        require(
            unread.empty,
            f"{len(unread):,} rows have no score for their label in {where}: {listing(counts.index[counts > 0], 30)}. "
            f"{advice}, or leave those rows out with drop.",
        )
        total += values
    return total


def _repeats(rows: pd.DataFrame) -> np.ndarray:
    """Mark all but one row of each id. Which one stays does not depend on the rows' order."""
    repeats = np.zeros(len(rows), bool)
    # Sorted hashes find the few ids worth comparing, in a fraction of a hash table's time and memory.
    with duckdb.connect() as connection:
        hashes = connection.from_arrow(pa.table({"id": pa.array(rows["id"])})).select("hash(id) AS h").fetchnumpy()["h"]
    ordered = np.sort(hashes)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(twice):
        return repeats
    at = np.flatnonzero(pd.Series(hashes).isin(twice).to_numpy() & rows["id"].notna().to_numpy())
    shared = rows.iloc[at].drop(columns="geometry", errors="ignore").set_axis(at)
    # An id that a spreadsheet has shortened to 1.01E+11 tells nothing apart.
    shared = shared[~shared["id"].str.fullmatch(SHORTENED) & ~shared["id"].str.lower().isin(NO_VALUE)]
    shared = shared.astype(dict.fromkeys(shared.select_dtypes("category"), "str")).sort_values(list(shared.columns))
    again = shared.duplicated(["id", "type"] if "rating" in rows else "id")
    alike = shared.duplicated(["id", "type", "date"])
    # If many rows share an id and differ, it is not a request's own: a site's, or several files' row numbers.
    repeats[shared.index[alike if (again & ~alike).sum() > max(5, 0.1 * len(rows)) else again]] = True
    return repeats
