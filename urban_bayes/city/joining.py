"""A specification's covariates, from the areas' file and the tables joined to it."""

import re
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urban_bayes.city.covariates import measured
from urban_bayes.city.graph import in_metres
from urban_bayes.city.placing import unmatched_ids
from urban_bayes.errors import listing, require, unknown
from urban_bayes.io.areas import read_areas
from urban_bayes.io.columns import Names, as_list
from urban_bayes.io.headers import find_column
from urban_bayes.io.sources import files_of, within
from urban_bayes.io.spec import Covariate, Source, Spec, TableSource
from urban_bayes.io.tables import Column, previews, read_table
from urban_bayes.io.values import clean_ids, positions

# The names that the exposure, and each covariate's margins, get among the areas' columns.
EXPOSURE, MARGIN = "(exposure)", " (margin)"


def _census_margins(names: Names | None) -> list[str]:
    """Return the columns with the margins of some Census estimates, as B19013_001M has those of B19013_001E."""
    return [name[:-1] + "M" for name in as_list(names) if re.fullmatch(r"\w+_\d{3,4}P?E", name)]


def _margins(covariate: Covariate) -> list[str]:
    return as_list(covariate.margin) or _census_margins(covariate.column)


def paths_of(source: Source, folder: Path) -> list[str]:
    """Return a source's paths or globs under the data folder."""
    return [within(folder, path) for path in as_list(source.path)]


def areas_of(spec: Spec, folder: Path) -> tuple[gpd.GeoDataFrame, list[str]]:
    """Return the areas with their population and covariates, and notes on ids that match nothing."""
    source = spec.areas
    areas = read_areas(
        paths_of(source, folder),
        source.id,
        name=source.name,
        crs=source.crs,
        layer=source.layer,
        encoding=source.encoding,
    )
    wanted = [name for each in spec.covariates.values() for name in as_list(each.column) + as_list(each.over)]
    wanted += [name for each in spec.covariates.values() for name in _margins(each) + _census_margins(each.over)]
    wanted = list(dict.fromkeys([*wanted, source.population or "population", *as_list(spec.exposure)]))
    own = [str(name) for name in areas.columns]
    columns: dict[str, pd.Series] = {}
    notes: list[str] = []
    for table in spec.tables:
        joined, unmatched = _joined(table, folder, wanted, areas["area_id"])
        notes += unmatched
        for name, values in joined.items():
            columns[name] = columns[name].fillna(values) if name in columns else values
    for name in wanted:
        if name not in columns and (at := find_column(name, own)) is not None:
            columns[name] = measured(areas.iloc[:, at], f"column {name!r} of the areas")

    def total(names: Names, missing: list[float]) -> pd.Series:
        for name in as_list(names):
            if name not in columns:
                files = [(path, each.encoding) for each in spec.tables for path in files_of(paths_of(each, folder))]
                headers = [rows.columns for file in files for rows in previews(*file, rows=0).values()]
                raise unknown(
                    "covariate column", name, [*(each for header in headers for each in header if each), *own]
                )
        return sum(columns[name].mask(columns[name].isin(missing)) for name in as_list(names))

    values = (
        {"population": total(source.population or "population", [])}
        if source.population or "population" in columns
        else {}
    )
    for name, covariate in spec.covariates.items():
        value, unit = total(covariate.column, covariate.missing), 1.0
        if covariate.over:
            unit = total(covariate.over, covariate.missing)
        values[name] = value / unit
        if covariate.margin or (_margins(covariate) and set(_margins(covariate)) <= set(columns)):
            # The Census Bureau's formulas for a sum and for a share.
            squares = sum(total(each, []).fillna(0) ** 2 for each in _margins(covariate))
            of_base = values[name] ** 2 * sum(
                columns[each].fillna(0) ** 2 for each in _census_margins(covariate.over) if each in columns
            )
            values[name + MARGIN] = np.sqrt(np.where(squares > of_base, squares - of_base, squares + of_base)) / unit
        if covariate.per_km2:
            size = shapely.area(in_metres(areas)) / 1e6
            values |= {key: values[key] / size for key in (name, name + MARGIN) if key in values}
    if spec.exposure:
        values[EXPOSURE] = total(spec.exposure, [])
    return areas.assign(**{name: value for name, value in values.items() if name not in ("area_id", "geometry")}), notes


def _joined(
    source: TableSource, folder: Path, wanted: list[str], ids: pd.Series
) -> tuple[dict[str, pd.Series], list[str]]:
    """Return the wanted columns that a table has, in the areas' order."""
    columns = {f"c{at}": Column(name, required=False) for at, name in enumerate(wanted)}
    rows, where, commas, origins, _ = read_table(
        paths_of(source, folder), columns | {"id": Column(source.id)}, as_list(source.sheet), encoding=source.encoding
    )
    for origin in origins:
        require(not origin.cut, f"{origin.name} ends inside its last value. If it is whole, end it with a line break.")
    # data.census.gov repeats its header in words on a second row.
    rows = rows[rows["id"].notna() & ~rows["id"].isin(["Geography", "id"])]
    keys = clean_ids(rows["id"], where)
    area = positions(keys, ids)
    notes = unmatched_ids(keys[area < 0].unique(), ids, where)
    require(
        (area >= 0).any(), f"No id in {where} matches an area, whose ids look like {listing(ids, 2)}. {' '.join(notes)}"
    )
    found = {}
    for key, column in columns.items():
        if key in rows:
            values = measured(rows[key], f"column {column.name!r} of {where}", source.decimal, commas)[area >= 0]
            by_area = values.groupby(area[area >= 0])
            clash = by_area.nunique() > 1
            require(
                not clash.any(),
                f"Duplicate area ids in {where}, with different {column.name}: {listing(ids[clash.index[clash]])}.",
            )
            found[column.names[0]] = by_area.first().reindex(np.arange(len(ids)))
    return found, notes
