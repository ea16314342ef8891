"""The URBAN authors' released table, read by its documented columns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from urban_bayes.city.build import build_city
from urban_bayes.city.city import City
from urban_bayes.errors import InputError, require
from urban_bayes.io.areas import Shapes
from urban_bayes.io.dates import parse_dates
from urban_bayes.io.sources import Source
from urban_bayes.io.tables import Column, read_table
from urban_bayes.io.values import among, parse_numbers

COLUMNS = {
    "area_id": "GEOID",
    "type": "typeagency",
    "site_id": "finegrained_id",
    "report_week": "report_week",
    "reported": "finegrained_reported",
    "rating": "normalized_rating",
    "observed": "real_rating_observed",
    "rating_week": "rating_week",
}
TRUE = ("1", "true")


def load_released(
    table: Source, areas: Shapes, covariates: Sequence[str] = (), *, first_week: Any = "2021-12-27", **options: Any
) -> City:
    """Build a city from the table that the URBAN paper's authors released.

    Parameters
    ----------
    table
        A DataFrame, a Parquet or CSV file, or the pandas HDF5 file itself, which needs the "hdf" extra.
        pandas unpickles text in such a file, so open only one that you trust.
    areas, covariates, **options
        As for `build_city`. The table has neither polygons nor covariates.
    first_week
        The Monday of week 0, where weeks are numbers and not dates. The released table's week 1 starts on
        2022-01-03.

    Notes
    -----
    The table repeats each rating for every week that it is carried, and here it counts once. It has no
    area-level reports for a tract with a rating, so those cells inform the coefficients alone.
    """
    if not isinstance(table, pd.DataFrame) and str(table).lower().endswith((".h5", ".hdf", ".hdf5")):
        require(Path(str(table)).is_file(), f"There is no file {table}.")
        try:
            table = pd.read_hdf(table)
        except ImportError:
            raise InputError('Reading pandas HDF5 needs PyTables. Install the "hdf" extra.') from None
    rows = read_table(table, {key: Column(name) for key, name in COLUMNS.items()}).rows
    for key in ("report_week", "rating_week"):
        weeks = parse_numbers(rows[key], key, ".")
        numbered = weeks.notna().any() and weeks.abs().max() < 5000
        rows[key] = (
            pd.Timestamp(first_week) + weeks * pd.Timedelta(weeks=1) if numbered else parse_dates(rows[key], key)
        )
    start, end = rows["report_week"].min(), rows["report_week"].max() + pd.Timedelta(weeks=1)
    rated = among(rows["observed"], TRUE)
    reports = rows.assign(date=rows["report_week"], site_id=rows["site_id"].where(rated))[among(rows["reported"], TRUE)]
    inspections = rows[rated].drop_duplicates(["type", "area_id", "site_id", "rating_week", "rating"])
    inspections = inspections.assign(date=inspections["rating_week"].clip(start, end - pd.Timedelta(days=1)))
    return replace(build_city(areas, reports, inspections, covariates, start, end, **options), site_reports_only=True)
