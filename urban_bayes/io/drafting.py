"""A first specification, guessed from the files' headers."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urban_bayes.errors import InputError, require
from urban_bayes.io.areas import read_shapes
from urban_bayes.io.tables import find_column, preview
from urban_bayes.io.values import clean_id, id_key, parse_numbers

SHAPE_FILES = (".geojson", ".shp", ".gpkg", ".zip", ".fgb", ".kml", ".gml", ".geoparquet")
TABLE_FILES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx", ".xls", ".ods", ".json", ".jsonl")
# The usual headers for each key, best first.
GUESSES = {
    "date": "created_date, requested_datetime, open_dt, date_requested, creation_date, opened, date, inspection_date",
    "type": "complaint_type, request_type, service_name, sr_type, type, category, problem",
    "lon": "longitude, lon, lng, long",
    "lat": "latitude, lat",
    "x": "x_coordinate_state_plane, x_coordinate, x_coord, x",
    "y": "y_coordinate_state_plane, y_coordinate, y_coord, y",
    "location": "geocoded_location, geo_location, point, the_geom, wkt, geometry, location",
    "area_id": "area_id, geoid, geo_id, geoid20, geoid10, tract",
    "site_id": "site_id, bbl, license, camis, prop_id, segment_id, facility_id",
    "id": (
        "unique_key, service_request_id, service_request_num, service_request_no, sr_number, "
        "case_enquiry_id, request_id, inspection_id, id"
    ),
    "rating": "rating, score, grade, result, results, overall_condition",
    "name": "name, nta_name, neighborhood, neighbourhood, namelsad",
    "population": "population, B01003_001E, total_population, pop",
}


def draft_spec(paths: Sequence[Path], folder: Path) -> str:
    """Return TOML for files, or folders of them, with paths relative to `folder`. Guesses to check say TODO."""
    for path in paths:
        require(path.exists(), f"There is no file or folder {path}.")
    files = [
        each for path in paths for each in (sorted(path.rglob("[!.]*")) if path.is_dir() else [path]) if each.is_file()
    ]
    shapes = [path for path in files if path.suffix.lower() in SHAPE_FILES]
    require(shapes, f"None of the files holds the areas' polygons: it would end in one of {', '.join(SHAPE_FILES)}.")
    by_header: dict[tuple[str, ...], list[tuple[Path, pd.DataFrame]]] = {}
    for path in (each for each in files if each.suffix.lower() in TABLE_FILES):
        rows = preview(path)
        # Files are parts of one source if their headers match, unless only their names can tell their types apart.
        untyped = _date_column(rows) and not _guess("type", list(rows))
        by_header.setdefault((*rows.columns, re.sub(r"\d+", "", path.name) if untyped else ""), []).append((path, rows))

    def relative(found: Sequence[Path]) -> str:
        names = [Path(os.path.relpath(path, folder)).as_posix() for path in found]
        return _toml(names[0] if len(names) == 1 else names)

    areas = pd.DataFrame(read_shapes(shapes[0])).drop(columns="geometry")
    unique = [name for name in areas if areas[name].is_unique]
    area_id = _guess("area_id", unique) or next(iter(unique), "TODO")
    ids = {id_key(clean_id(each)) for each in areas.get(area_id, [])}
    head = ["[areas]", f"path = {relative(shapes[:1])}", f"id = {_toml(area_id)}", *_keys(areas, ["name"])]
    tables: list[str] = []
    events: list[str] = []
    covariates = _covariates(areas.drop(columns=[area_id], errors="ignore"), "# ")
    population = _guess("population", list(areas))
    for group in by_header.values():
        rows, where = group[0][1], f"path = {relative([path for path, _ in group])}"
        shared = {
            name: len(ids & {id_key(clean_id(each)) for each in rows.iloc[:, at].dropna()})
            for at, name in enumerate(rows)
            if name
        }
        key = max(shared, key=shared.__getitem__) if any(shared.values()) else None
        if _date_column(rows):
            events += ["", *_event_table(rows, where)]
        elif key := _guess("area_id", list(rows)) or key:
            tables += ["", "[[tables]]", where, f"id = {_toml(key)}"]
            covariates += _covariates(rows.drop(columns=key), "")
            population = population or _guess("population", list(rows))
        else:
            tables += ["", f"# Not used, since it has neither dates nor the areas' ids: {where}"]
    require(events, "None of the files has a date column, so there are no reports or inspections.")
    if population:
        head.append(f"population = {_toml(population)}")
        covariates.insert(0, f"density = {{ column = {_toml(population)}, per_km2 = true, log = true }}")
    named = {line.removeprefix("# ").split(" = ")[0]: line for line in covariates}
    lines = [
        "# Drafted from the files' headers. Settle each TODO, then run: urban-bayes check",
        "# start = 2023-01-01",
        "# end = 2024-01-01",
    ]
    return "\n".join(
        [*lines, "", *head, *tables, "", "[covariates] # keep those that you want", *named.values(), *events, ""]
    )


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _guess(key: str, header: Sequence[str]) -> str | None:
    return next(
        (header[at] for name in GUESSES[key].split(", ") if (at := find_column(name, header)) is not None), None
    )


def _keys(rows: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [f"{key} = {_toml(name)}" for key in keys if (name := _guess(key, list(rows)))]


def _date_column(rows: pd.DataFrame) -> str | None:
    return _guess("date", list(rows)) or next(
        (name for name in rows if re.search(r"(?i:^|[\W_])(?i:date)|[a-z]Date", name)), None
    )


def _numeric(values: pd.Series) -> bool:
    try:
        return parse_numbers(values.dropna().astype("str"), "").notna().mean() > 0.8
    except InputError:
        return True


def _covariates(rows: pd.DataFrame, prefix: str) -> list[str]:
    """Offer each numeric column. Census estimates are counts to be made into shares, so they start commented out."""
    lines = []
    for at, name in enumerate(rows):
        if (
            name
            and name != _guess("population", list(rows))
            and not re.search(r"_\d{3}(M|MA|EA)$", name)
            and _numeric(rows.iloc[:, at])
        ):
            income = "income" in name.lower() or name == "B19013_001E"
            label = "income" if name == "B19013_001E" else name
            value = f"{{ column = {_toml(name)}, log = true }}" if income else _toml(name)
            off = (
                "# "
                if not income and (re.fullmatch(r"[BC]\d{5}\w?_\d{3}E", name) or "density" in name.lower())
                else prefix
            )
            lines.append(f"{off}{label if re.fullmatch('[A-Za-z0-9_-]+', label) else _toml(label)} = {value}")
    return lines


def _event_table(rows: pd.DataFrame, path: str) -> list[str]:
    rows = rows.loc[:, ~rows.columns.duplicated()]
    header = list(rows)
    rating = _guess("rating", header)
    inspections = bool(rating) or "inspection" in str(_date_column(rows)).lower()
    lines = ["[[inspections]]" if inspections else "[[reports]]", path, f"date = {_toml(_date_column(rows))}"]
    lines += _keys(rows, ["type"]) or [
        f'label = "TODO" # the type of these rows{", as the reports name it" if inspections else ""}'
    ]
    if len(place := _keys(rows, ["lon", "lat"])) < 2:
        place = _keys(rows, ["x", "y"])
        place = (
            [*place, 'crs = "TODO" # such as "EPSG:2263"']
            if len(place) == 2
            else _keys(rows, ["location"]) or _keys(rows, ["area_id"])
        )
    lines += [*(place or ['area_id = "TODO" # or lon and lat']), *_keys(rows, ["site_id", "id"])]
    if inspections:
        lines += [
            f"rating = {_toml(rating or 'TODO')}",
            "lower_is_better = false # TODO: true for a count of violations",
        ]
        lines += [
            "proactive = false # TODO: true if some inspections answer complaints",
            '# keep = { COLUMN = ["label"] }',
        ]
        if rating and not _numeric(rows[rating]):
            labels = rows[rating].value_counts().index[:30]
            lines += [
                "[inspections.scores] # TODO: a number for each label, where higher is better",
                *(f'{_toml(each)} = "TODO"' for each in labels),
            ]
    return lines
