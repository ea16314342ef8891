"""A first specification, guessed from the files' headers and first rows."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from urban_bayes.errors import InputError, require
from urban_bayes.io.areas import read_shapes
from urban_bayes.io.columns import known_encoding
from urban_bayes.io.guessing import (
    Sample,
    date_column,
    district_column,
    guess,
    is_inspections,
    is_numeric,
    is_table_of_areas,
    samples_of,
)
from urban_bayes.io.headers import NOT_A_NAME
from urban_bayes.io.layers import SHAPE
from urban_bayes.io.sources import DATA_FILES, data_files, is_litter
from urban_bayes.io.unwanted import unwanted_rows
from urban_bayes.io.values import PRIVATE, clean_id, id_key

MOST_LABELS = 30
MOVES_A_SCORE = re.compile(
    r"inspector|sanitarian|officer|(inspection|visit|insp)[\W_]?(type|kind|reason|purpose)|^(kind|purpose)$",
    re.IGNORECASE,
)


def draft_spec(paths: Sequence[Path], folder: Path, encoding: str = "utf-8") -> str:
    """Return TOML for files, or folders of them, with paths relative to `folder`. Guesses to check say TODO.

    `encoding` is that of the text files that are not UTF-8.
    """
    samples, problems = _samples(paths, known_encoding(encoding))
    polygons = [each for each in samples if each.has_polygons]
    require(polygons, " ".join(["None of the files holds the areas' polygons.", *problems]))
    # Parks and other inspected sites are polygons too, so those with Census ids and no dates come first.
    chosen = min(polygons, key=lambda each: (not guess("area_id", each.rows), bool(date_column(each.rows))))
    layer = chosen.layer or (Path(chosen.sheet).stem if chosen.sheet else None)
    areas = pd.DataFrame(read_shapes(chosen.path, layer=layer, encoding=chosen.encoding)).drop(columns="geometry")
    unique = [name for name in areas if areas[name].astype("str").is_unique]
    area_id = guess("area_id", unique) or next(iter(unique), "TODO")
    ids = {id_key(clean_id(each)) for each in areas.get(area_id, [])}
    where = _where([chosen._replace(sheet=None, layer=layer)], folder)
    head = ["[areas]", *where, f"id = {_toml(area_id)}", *_keys(areas, ["name"])]
    head += [f"districts = {_toml(name)}"] if (name := district_column(areas)) else []
    tables = [line for problem in problems for line in ("", f"# TODO: {' '.join(problem.split())}")]
    events: list[str] = []
    covariates = _covariates(areas.drop(columns=[area_id], errors="ignore"), "# ")
    population = guess("population", areas)
    for group in _sources([each for each in samples if each is not chosen]):
        rows, where = group[0].rows, _where(group, folder)
        shared = {name: len(ids & {id_key(clean_id(each)) for each in rows[name][:2000].dropna()}) for name in rows}
        key = max(shared, key=shared.__getitem__) if any(shared.values()) else guess("area_id", rows)
        if key and not group[0].has_polygons and is_table_of_areas(rows, key):
            tables += ["", "[[tables]]", *where, f"id = {_toml(key)}"]
            tables += ["# TODO: it has several rows for an area. Save one year's."] * rows[
                key
            ].dropna().duplicated().any().item()
            covariates += _covariates(rows.drop(columns=[key, date_column(rows), SHAPE], errors="ignore"), "")
            population = population or guess("population", rows)
        elif date_column(rows) and not (group[0].has_polygons and not is_inspections(group[0])):
            events += ["", *_event_table(group[0], where, key)]
        else:
            tables += ["", f"# Not used, since it is neither dated events nor a table of the areas: {where[0]}"]
    require(events, " ".join(problems) or "None of the files holds reports or inspections, with a date column.")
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


def _samples(paths: Sequence[Path], encoding: str) -> tuple[list[Sample], list[str]]:
    """Return the first rows of every table in the files, and why any file could not be read."""
    samples, problems = [], []
    for path in paths:
        require(path.exists(), f"There is no file or folder {path}.")
        folder = path.is_dir() and path.suffix.lower() != ".gdb"
        for file in data_files(path, (*DATA_FILES, ".zip")) if folder else [] if is_litter(path) else [path]:
            try:
                samples += samples_of(file, encoding)
            except InputError as error:
                problems.append(str(error).replace("set encoding", "give --encoding"))
    return samples, problems


def _sources(samples: list[Sample]) -> list[list[Sample]]:
    """Group the files whose headers match, unless only their names can tell their types apart."""
    groups: dict[tuple[object, ...], list[Sample]] = {}
    for each in samples:
        untyped = date_column(each.rows) and not guess("type", each.rows)
        name = re.sub(r"\d+|\s*\(\d\)", "", each.sheet or each.path.name) if untyped else ""
        key = (*each.rows.columns, name, each.encoding, each.layer, each.sheet and each.path)
        groups.setdefault(key, []).append(each)
    return list(groups.values())


def _where(group: list[Sample], folder: Path) -> list[str]:
    """Return the keys that say where a source's rows are."""
    values = {
        "path": [Path(os.path.relpath(each.path, folder)).as_posix() for each in group],
        "sheet": [each.sheet for each in group if each.sheet],
        "layer": [each.layer for each in group if each.layer],
        "encoding": [each.encoding for each in group if each.encoding != "utf-8"],
    }
    distinct = {key: list(dict.fromkeys(each)) for key, each in values.items() if each}
    return [f"{key} = {_toml(each if each[1:] else each[0])}" for key, each in distinct.items()]


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _keys(rows: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    return [f"{key} = {_toml(name)}" for key in keys if (name := guess(key, rows))]


def _covariates(rows: pd.DataFrame, prefix: str) -> list[str]:
    """Offer each numeric column. Census estimates are counts to be made into shares, so they start commented out."""
    lines = []
    others = {guess(key, rows) for key in ("population", "lon", "lat")}
    for name in rows:
        if name in others or re.search(r"_\d{3}(M|MA|EA)$", name) or NOT_A_NAME.fullmatch(name):
            continue
        if is_numeric(rows[name]) and rows[name].nunique() > 1:
            income = "income" in name.lower() or name == "B19013_001E"
            label = "income" if name == "B19013_001E" else name
            value = f"{{ column = {_toml(name)}, log = true }}" if income else _toml(name)
            count = re.fullmatch(r"[BC]\d{5}\w?_\d{3}E", name) or "density" in name.lower()
            off = "# " if count and not income else prefix
            lines.append(f"{off}{label if re.fullmatch('[A-Za-z0-9_-]+', label) else _toml(label)} = {value}")
    return lines


def _event_table(sample: Sample, where: list[str], area_id: str | None) -> list[str]:
    rows, inspections = sample.rows, is_inspections(sample)
    lines = ["[[inspections]]" if inspections else "[[reports]]", *where, f"date = {_toml(date_column(rows))}"]
    lines += _keys(rows, ["type"]) or [
        f'label = "TODO" # the type of these rows{", as the reports name it" if inspections else ""}'
    ]
    lines += [*_place(rows, area_id), *_keys(rows, ["site_id", "id"])]
    if not inspections:
        dropped = {each.column: (each.labels, each.kind) for each in unwanted_rows(rows)}
        dropped |= {count: (["0"], "a row that counts no report")} if (count := guess("count", rows)) else {}
        return lines + [f"drop.{_toml(name)} = {_toml(labels)} # {kind}" for name, (labels, kind) in dropped.items()]
    rating, kind = guess("rating", rows), guess("type", rows)
    adjust = [
        name
        for name in rows
        if MOVES_A_SCORE.search(name)
        and name not in (rating, kind)
        and 1 < rows[name].nunique() <= max(20, len(rows) / 5)
    ]
    lines += [
        f"rating = {_toml(rating or 'TODO')}",
        "lower_is_better = false # TODO: true for a count of violations",
        f"adjust = {_toml(adjust)} # columns that move a score"
        if adjust
        else '# adjust = ["COLUMN"] # the inspector, or the kind of visit',
        '# keep = { COLUMN = ["label"] }',
    ]
    if rating and not is_numeric(rows[rating]):
        labels = [each for each in rows[rating].value_counts().index[:MOST_LABELS] if not PRIVATE.fullmatch(each)]
        lines += ["[inspections.scores] # TODO: a number for each label, where higher is better"]
        lines += [f'{_toml(each)} = "TODO"' for each in labels]
    return lines


def _place(rows: pd.DataFrame, area_id: str | None) -> list[str]:
    if SHAPE in rows:  # a layer's own geometry needs no key
        return []
    if len(keys := _keys(rows, ["lon", "lat"])) == 2:
        return keys
    if len(keys := _keys(rows, ["x", "y"])) == 2:
        return [*keys, 'crs = "TODO" # such as "EPSG:2263"']
    return _keys(rows, ["location"]) or [
        f"area_id = {_toml(area_id)}" if area_id else 'area_id = "TODO" # or lon and lat'
    ]
