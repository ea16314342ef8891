"""What a file holds, judged by its header and first rows."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import shapely

from urban_bayes.errors import InputError
from urban_bayes.io.areas import GEOMETRY_COLUMNS
from urban_bayes.io.formats import readable
from urban_bayes.io.headers import NOT_A_NAME, find_column
from urban_bayes.io.layers import SHAPE, layer_names
from urban_bayes.io.locations import parse_shapes
from urban_bayes.io.sources import suffix_of
from urban_bayes.io.tables import Column, previews
from urban_bayes.io.values import parse_numbers

REPORT_DATES = "created_date, created_at, requested_datetime, open_dt, date_requested, creation_date, opened"
# The usual headers for each key, best first.
GUESSES = {
    "date": f"{REPORT_DATES}, date, inspection_date, week, week_start, month",
    "report date": REPORT_DATES,
    "type": "complaint_type, request_type_title, request_type, service_name, sr_type, type, category, problem, summary",
    "lon": "longitude, lon, lng, long",
    "lat": "latitude, lat",
    "x": "x_coordinate_state_plane, x_coordinate, x_coord, x",
    "y": "y_coordinate_state_plane, y_coordinate, y_coord, y",
    "location": "geocoded_location, geo_location, geo_point_2d, point, the_geom, wkt, geom, geometry, location",
    "area_id": "area_id, geoid, geo_id, geoid20, geoid10, tract",
    "site_id": "site_id, bbl, license, camis, prop_id, segment_id, facility_id",
    "id": (
        "unique_key, service_request_id, service_request_num, service_request_no, sr_number, "
        "case_enquiry_id, request_id, inspection_id, id"
    ),
    "count": "count, n, reports, requests",
    "rating": "rating, score, grade, result, results, overall_condition",
    "name": "name, nta_name, neighborhood, neighbourhood, namelsad",
    "population": "population, B01003_001E, total_population, pop",
}
DISTRICTS = re.compile(r"district|ward|boro|neighbou?rhood|nbhd|^nta|community|precinct|quarter|barri", re.IGNORECASE)
DEMOGRAPHIC = re.compile(r"population|^pop\b|income|median|poverty|rent|pct|percent|share|^[BC]\d{5}", re.IGNORECASE)


class Sample(NamedTuple):
    """The first rows of one table, and the keys that lead to it."""

    path: Path
    rows: pd.DataFrame
    sheet: str | None
    layer: str | None
    encoding: str

    @property
    def has_polygons(self) -> bool:
        """Whether most of its rows have a polygon."""
        at = Column((SHAPE, *GEOMETRY_COLUMNS)).find(list(self.rows))
        if at is None or self.rows.empty:
            return False
        return bool((shapely.get_dimensions(parse_shapes(self.rows.iloc[:20, at].fillna(""))[0]) == 2).mean() > 0.5)


def samples_of(path: Path, encoding: str) -> list[Sample]:
    """Sample each table of a file. The `encoding` is for a file that is not UTF-8."""
    if encoding != "utf-8":
        with suppress(InputError):
            return samples_of(path, "utf-8")
    with readable(repr(path.name)):
        names = layer_names(path) if suffix_of(path) in (".gpkg", ".gdb", ".sqlite") else []
    samples = []
    for layer in names if names[1:] else [None]:
        tables = previews(path, encoding, 20_000, layer)
        for sheet, rows in tables.items():
            rows = rows.loc[:, ~rows.columns.duplicated() & (rows.columns != "")]
            samples.append(Sample(path, rows, sheet if len(tables) > 1 else None, layer, encoding))
    return samples


def guess(key: str, columns: Iterable[str]) -> str | None:
    """Return the column that most likely holds a key."""
    header = list(columns)
    return next(
        (header[at] for name in GUESSES[key].split(", ") if (at := find_column(name, header)) is not None), None
    )


def date_column(rows: pd.DataFrame) -> str | None:
    """Return the column that most likely dates each row."""
    dated = (name for name in rows if re.search(r"(?i:^|[\W_])(?i:date)|[a-z]Date", name))
    return guess("date", rows) or next((name for name in dated if not NOT_A_NAME.fullmatch(name)), None)


def is_numeric(values: pd.Series) -> bool:
    """Say whether nearly all of a column's values are numbers."""
    try:
        return parse_numbers(values.dropna().astype("str"), "").notna().mean() > 0.8
    except InputError:  # numbers whose decimal mark is unclear
        return True


def is_inspections(sample: Sample) -> bool:
    """Tell inspections from reports. SeeClickFix's reports have a `rating` too, which counts votes."""
    if "inspect" in f"{sample.sheet or sample.path.stem} {date_column(sample.rows)}".lower():
        return True
    return bool(guess("rating", sample.rows)) and not guess("report date", sample.rows)


def is_table_of_areas(rows: pd.DataFrame, key: str) -> bool:
    """Tell a table that describes the areas, dated or not, from events that name their area."""
    date = date_column(rows)
    if date is None:
        return True
    if rows.duplicated([key, date]).any() or guess("rating", rows) or guess("report date", rows):
        return False
    described = any(DEMOGRAPHIC.search(name) and is_numeric(rows[name]) for name in rows)
    return described or (rows[key].is_unique and not guess("type", rows))


def groups_areas(values: pd.Series) -> bool:
    """Say whether a column of the areas has labels or whole numbers, which two areas or more share on average."""
    labels = pd.api.types.infer_dtype(values) in ("string", "categorical", "integer")
    whole = values.dtype.kind == "f" and bool((values.dropna() % 1 == 0).all())
    return (labels or whole) and 2 <= values.nunique() <= len(values) / 2


def district_column(areas: pd.DataFrame) -> str | None:
    """Return the likeliest column of districts: named like one, in words if possible, and else the finest."""
    found = [name for name in areas if DISTRICTS.search(str(name)) and groups_areas(areas[name])]
    return max(
        found,
        key=lambda name: (areas[name].astype("str").str.contains("[a-z]").mean() > 0.5, areas[name].nunique()),
        default=None,
    )
