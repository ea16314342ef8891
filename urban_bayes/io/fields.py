"""The columns that a source asks for, and the type, place and rating that they make for each row."""

from functools import reduce

import numpy as np
import pandas as pd

from urban_bayes.errors import require
from urban_bayes.io.columns import InspectionColumns, ReportColumns, as_list
from urban_bayes.io.layers import SHAPE
from urban_bayes.io.locations import parse_locations, to_degrees
from urban_bayes.io.scores import read_scores
from urban_bayes.io.tables import Column, Kind, Table
from urban_bayes.io.values import clean_ids, fold, parse_numbers, relabel, tidy_label

OPEN311 = {"date": "requested_datetime", "type": "service_name", "lon": "long", "id": "service_request_id"}


def wanted_columns(columns: ReportColumns) -> dict[str, Column]:
    """Return the columns to read. Where a key names several, they are numbered: `type0`, `type1`."""
    wanted = {"date": Column((columns.date, OPEN311["date"]) if columns.date == "date" else columns.date, "date")}
    if columns.x and columns.y:
        wanted |= {"x": Column(columns.x), "y": Column(columns.y)}
    wanted["shape"] = Column(SHAPE, "text", required=False)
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
    lists["adjust"] = as_list(getattr(columns, "adjust", None))
    kinds: dict[str, Kind] = {"id": "text", "keep": "literal", "drop": "literal", "rating": "literal"}
    for key, names in lists.items():
        wanted |= {f"{key}{at}": Column(name, kinds.get(key, "label")) for at, name in enumerate(as_list(names))}
    return wanted


def numbered(rows: pd.DataFrame, key: str) -> list[pd.Series]:
    """Return a key's numbered columns."""
    return [rows[name] for name in rows if name.rstrip("0123456789") == key]


def joined(rows: pd.DataFrame, key: str) -> pd.Series:
    """Join a key's numbered columns into one text."""
    return reduce(lambda left, right: left.astype("str") + "|" + right.astype("str"), numbered(rows, key))


def types_of(table: Table, columns: ReportColumns) -> pd.Series:
    """Name each row's type. With several columns it is "first (second)", as in "Rodent (DOHMH)"."""
    parts = [relabel(part, lambda label: tidy_label(label) or None) for part in numbered(table.rows, "type")]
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


def places_of(table: Table, columns: ReportColumns) -> dict[str, pd.Series]:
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
    if "shape" in rows:
        options.append(parse_locations(rows["shape"], None))
    places = dict(reduce(pd.DataFrame.combine_first, options).items()) if options else {}
    if "area_id" in rows:
        places["area_id"] = clean_ids(rows["area_id"], table.where)
    if "site_id0" in rows:
        places["site_id"] = _site_ids(table, columns)
    require(places, f"Nothing in {table.where} places a row: it needs lon and lat, x and y, a location or an area_id.")
    return places


def _site_ids(table: Table, columns: ReportColumns) -> pd.Series:
    parts = [clean_ids(part, table.where) for part in numbered(table.rows, "site_id")]
    if len(parts) == 1:
        return parts[0]
    widths, between = columns.site_id_widths or [0] * len(parts), "" if columns.site_id_widths else "-"
    padded = [part.astype("str").str.pad(width, fillchar="0") for part, width in zip(parts, widths, strict=True)]
    return reduce(lambda left, right: left + between + right, padded).astype("category")


def ratings_of(table: Table, columns: InspectionColumns) -> pd.Series:
    """Add up the scores in the rating's columns."""
    pairs = zip(as_list(columns.rating), numbered(table.rows, "rating"), strict=True)
    return sum(
        read_scores(labels, f"column {name!r} of {table.where}", columns, table.commas) for name, labels in pairs
    )
