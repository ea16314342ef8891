"""A prepared city as one netCDF file. ``docs/formats.md`` describes the groups."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import xarray as xr

from urban_bayes.city.audit import Audit
from urban_bayes.city.calendar import Calendar
from urban_bayes.city.callers import number_callers
from urban_bayes.city.city import City
from urban_bayes.city.gaps import Gap
from urban_bayes.city.visits import Adjustment
from urban_bayes.io import netcdf
from urban_bayes.io.files import PathLike

FORMAT, VERSION = "city", 2
SCALARS = ("name", "finds_gaps", "simulated", "site_reports_only")
TUPLES = ("covariates", "logged", "types", "lower_is_better")
ARRAYS = {
    "centres": ("area", "axis"),
    "edges": ("edge", "end"),
    "bridges": ("bridge", "end"),
    "match_distances": ("type",),
    "reports_observed": ("type", "area"),
    "inspections_observed": ("type", "area"),
}


def save_city(city: City, path: PathLike) -> None:
    """Write a city."""
    record = {name: getattr(city, name) for name in (*SCALARS, *TUPLES)}
    record |= {"gaps": [gap._asdict() for gap in city.gaps], "hierarchy": city.hierarchy}
    record |= {"adjustments": city.adjustments, "families": city.families}
    record |= {"calendar": asdict(city.calendar), "audit": asdict(city.audit)}
    groups = {
        "areas": netcdf.areas_to(city.areas),
        "reports": netcdf.frame_to(city.reports),
        "inspections": netcdf.frame_to(city.inspections),
        "site_shapes": netcdf.shapes_to(city.site_shapes.to_numpy()).assign(
            site=("row", city.site_shapes.index.to_numpy(int))
        ),
        "errors": netcdf.frame_to(city.errors),
        "exposure": netcdf.frame_to(pd.DataFrame({"exposure": city.exposure} if city.exposure is not None else {})),
        "arrays": xr.Dataset({name: (dims, getattr(city, name)) for name, dims in ARRAYS.items()}),
    }
    netcdf.write_groups(path, FORMAT, VERSION, record, groups)


def open_city(path: PathLike) -> City:
    """Open what `save_city` wrote."""
    record, groups = netcdf.read_groups(path, FORMAT, VERSION)
    if "errors" not in groups:
        _from_version_1(record, groups)
    shapes, exposure = groups["site_shapes"], netcdf.frame_from(groups["exposure"])
    plain: dict[str, Any] = {name: record[name] for name in SCALARS} | {name: tuple(record[name]) for name in TUPLES}
    plain |= {name: groups["arrays"][name].to_numpy() for name in ARRAYS}
    return City(
        calendar=Calendar(**record["calendar"]),
        audit=Audit.from_dict(record["audit"]),
        gaps=tuple(Gap(**gap) for gap in record["gaps"]),
        hierarchy=tuple((child, parent) for child, parent in record["hierarchy"]),
        areas=netcdf.areas_from(groups["areas"]),
        reports=netcdf.frame_from(groups["reports"]),
        inspections=netcdf.frame_from(groups["inspections"]),
        site_shapes=pd.Series(netcdf.shapes_from(shapes), shapes["site"].to_numpy(), dtype=object),
        adjustments=tuple(Adjustment(*each) for each in record["adjustments"]),
        families=record["families"],
        exposure=exposure["exposure"].to_numpy() if len(exposure) else None,
        errors=netcdf.frame_from(groups["errors"]),
        **plain,
    )


def _from_version_1(record: dict[str, Any], groups: dict[str, xr.Dataset]) -> None:
    """Add what version 1 lacks. It kept few reports' places, so each report is a caller of its own."""
    reports = netcdf.frame_from(groups["reports"])
    record |= {"adjustments": [], "families": {}}
    groups |= dict.fromkeys(("errors", "exposure"), netcdf.frame_to(pd.DataFrame()))
    groups["reports"] = netcdf.frame_to(reports.assign(caller=number_callers(reports)))
