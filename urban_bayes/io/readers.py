"""Reports and inspections, out of a city's exports and into the columns that `build_city` takes."""

import warnings
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import geopandas as gpd
import pandas as pd

from urban_bayes.errors import DataWarning, InputError, require
from urban_bayes.io.columns import InspectionColumns, ReportColumns, as_list
from urban_bayes.io.dates import parse_dates
from urban_bayes.io.fields import joined, numbered, places_of, ratings_of, types_of, wanted_columns
from urban_bayes.io.locations import timezone_at
from urban_bayes.io.origins import check_origins
from urban_bayes.io.repeats import overlapping, repeated_ids
from urban_bayes.io.scores import is_wild
from urban_bayes.io.sources import Source
from urban_bayes.io.tables import Table, read_table
from urban_bayes.io.tally import READ, Tally
from urban_bayes.io.validation import validate
from urban_bayes.io.values import (
    among,
    fold,
    masked,
)

TALLY = "urban_bayes.tally"
FORMS = {"date": "datetime64[s]"} | dict.fromkeys(("lon", "lat", "rating"), "float64")
FORMS |= dict.fromkeys(("type", "area_id", "site_id"), "category")
NOTES = "urban_bayes.notes"
ADJUSTED = "urban_bayes.adjust"
LEVEL = "level_"


def read_reports(source: Source, **columns: Any) -> pd.DataFrame:
    """Read 311 reports.

    Parameters
    ----------
    source
        A DataFrame, or paths or globs of CSV, TSV, Parquet, Excel, JSON or XML files, of layers that GDAL reads,
        or of ZIP archives of these.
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
    it lacks is an error. The columns in `adjust` are kept, for `build_city`.
    """
    return read_events(source, validate(InspectionColumns, columns, "read_inspections"))


def tidied(source: Source, columns: ReportColumns, timezone: str | None = None) -> pd.DataFrame:
    """Like `read_events`, but pass on a table that a reader has made and that is still in its form."""
    if (
        not isinstance(source, pd.DataFrame)
        or TALLY not in source.attrs
        or Tally(source.attrs[TALLY]).kept() != len(source)
    ):
        return read_events(source, columns, timezone)
    needed = ["date", "type", *(["rating"] if isinstance(columns, InspectionColumns) else [])]
    rows = source[[name for name in FORMS if name in source and (name != "rating" or name in needed)]]
    whole = (
        not getattr(columns, "adjust", None)
        and {*needed, "lon", "lat"} <= set(rows)
        and "geometry" not in source
        and rows[needed].notna().all(axis=None)
    )
    if whole and all(str(kind) == FORMS[name] for name, kind in rows.dtypes.items()):
        return rows.reset_index(drop=True)
    return read_events(source, columns, timezone)


def read_events(source: Source, columns: ReportColumns, timezone: str | None = None) -> pd.DataFrame:
    """Read either kind of table. `timezone` is the city's, where the caller knows it."""
    plain_frame = isinstance(source, pd.DataFrame) and not isinstance(source, gpd.GeoDataFrame)
    if plain_frame and "geometry" in source and not (columns.location or columns.x):  # type: ignore[operator]
        columns = columns.model_copy(update={"location": "geometry"})
    elif isinstance(source, gpd.GeoDataFrame) and columns.location == source.active_geometry_name:
        columns = columns.model_copy(update={"location": None})
    wanted, options = wanted_columns(columns), columns.model_dump(include={"encoding", "layer", "crs"})
    table = read_table(source, wanted, as_list(columns.sheet), **options)
    # Rows that an earlier read left out still count, unless the user has changed the table since.
    earlier = source.attrs if isinstance(source, pd.DataFrame) else {}
    read_before = Tally(earlier.get(TALLY, {})).kept() == len(table.rows)
    tally = Tally(earlier[TALLY] if read_before else {READ: len(table.rows)})
    notes = check_origins(table, wanted, columns.sheet is not None)
    table = _filtered(_without_cut_rows(table, tally, notes), columns, tally)

    places = places_of(table, columns)
    tidy = pd.DataFrame(
        {"date": _dates(table, columns, places, timezone), "type": types_of(table, columns), **places}, copy=False
    )
    tidy = tidy.assign(**{f"{LEVEL}{at + 1}": part for at, part in enumerate(numbered(table.rows, "hierarchy"))})
    adjust = getattr(columns, "adjust", None)
    for name, levels in zip(as_list(adjust), numbered(table.rows, "adjust"), strict=True):
        require(
            name not in (*FORMS, "id", "day", "area", "site", "x", "y"),
            f"A column in adjust cannot be called {name!r}. Rename it.",
        )
        tidy[name] = levels
    if "id0" in table.rows:
        tidy["id"] = joined(table.rows, "id")
    tidy = tally.without(tidy, tidy["date"].isna(), "without a readable date")
    tidy = tally.without(tidy, tidy["type"].isna(), "without a type")
    if isinstance(columns, InspectionColumns):
        tidy = tidy.assign(rating=ratings_of(table._replace(rows=table.rows.loc[tidy.index]), columns))
        tidy = tally.without(tidy, tidy["rating"].isna(), "without a rating")
        if not read_before:
            tidy = _without_wild_scores(tidy, table, columns, tally, notes)
    require(len(tidy), f"None of the {tally[READ]:,} rows of {table.where} can be used: {tally.reasons()}.")
    tidy = _without_repeats(tidy, table, tally).reset_index(drop=True)
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)
    if table.skipped:
        notes.append(f"These hold other tables, and were not read: {', '.join(table.skipped)}.")
    tidy.attrs |= {TALLY: dict(tally), NOTES: [*earlier.get(NOTES, []), *notes]}
    tidy.attrs |= {ADJUSTED: adjust} if adjust else {}
    return tidy


def _without_cut_rows(table: Table, tally: Tally, notes: list[str]) -> Table:
    cut = table.ends[[origin.cut for origin in table.origins]] - 1
    notes += [f"The file ends inside {table.name_row(at)}, which was left out. Was its download cut?" for at in cut]
    return (
        table._replace(rows=tally.without(table.rows, table.rows.index.isin(cut), "cut short")) if len(cut) else table
    )


def _filtered(table: Table, columns: ReportColumns, tally: Tally) -> Table:
    rows = table.rows
    for verb, filters in (("keep", columns.keep), ("drop", columns.drop)):
        for at, (name, labels) in enumerate(filters.items()):
            labels = labels if isinstance(labels, list) else [labels]
            listed = among(rows[f"{verb}{at}"], labels)
            _warn_of_typos(labels, rows[f"{verb}{at}"].cat.categories, name)
            rows = tally.without(rows, listed != (verb == "keep"), f"filtered out by {name}")
    return table._replace(rows=rows)


def _dates(table: Table, columns: ReportColumns, places: dict[str, pd.Series], timezone: str | None) -> pd.Series:
    def city_timezone() -> str | None:
        return timezone or (
            timezone_at(places["lon"].to_numpy(), places["lat"].to_numpy()) if "lon" in places else None
        )

    text = table.rows["date"]
    dates = parse_dates(
        text, f"column {columns.date!r} of {table.where}", columns.date_order, columns.timezone, city_timezone
    )
    unread = (dates.isna() & text.notna()).to_numpy()
    for origin, end in zip(table.origins, table.ends, strict=True):
        rows = slice(*text.index.searchsorted([end - origin.size, end]))
        if unread[rows].sum() > text.iloc[rows].notna().sum() / 2:
            form = masked(text.iloc[rows][unread[rows]].iloc[0])
            raise InputError(
                f"Column {columns.date!r} of {origin.name} does not hold dates: its values look like {form!r}."
            )
    return dates


def _without_wild_scores(
    rows: pd.DataFrame, table: Table, columns: InspectionColumns, tally: Tally, notes: list[str]
) -> pd.DataFrame:
    if columns.score_range:
        return tally.without(
            rows, ~rows["rating"].between(*sorted(columns.score_range)), "with a score outside score_range"
        )
    wild = rows.groupby("type", observed=True)["rating"].transform(is_wild).astype(bool)
    wild &= ~rows["rating"].isin(list((columns.scores or {}).values()))
    if wild.any():
        named = [f"{score:g} in {table.name_row(at)}" for at, score in rows["rating"][wild][:5].items()]
        notes.append(
            f"Scores far from all the others of their type ({wild.sum():,}) were left out as codes or slips: "
            f"{', '.join(named)}. If they are real, set score_range."
        )
    return tally.without(rows, wild, "with a wild score")


def _without_repeats(rows: pd.DataFrame, table: Table, tally: Tally) -> pd.DataFrame:
    told_apart = False
    if "id" in rows:
        repeats, told_apart = repeated_ids(rows)
        rows = tally.without(rows, repeats, "repeating an earlier id")
        told_apart &= all("id0" in origin.keys for origin in table.origins)
    if len(table.origins) > 1:
        unsure = rows[rows["id"].isna()] if told_apart else rows
        copies = unsure.index[overlapping(unsure, table.origin_of(unsure.index))]
        rows = tally.without(rows, rows.index.isin(copies), "repeating a row of an earlier file or sheet")
    return rows


def _warn_of_typos(labels: Sequence[object], found: Sequence[str], column: str) -> None:
    asked = {fold(each) for each in labels}
    others = {fold(each): each for each in found if fold(each) not in asked}
    for label in sorted(asked - {fold(each) for each in found}):
        if near := get_close_matches(label, others, n=1, cutoff=0.85):
            warnings.warn(
                f"No row has {label!r} in {column}. Did you mean {others[near[0]]!r}?", DataWarning, stacklevel=4
            )
