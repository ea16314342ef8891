"""Results as netCDF. ``docs/formats.md`` describes the groups."""

from dataclasses import asdict

import xarray as xr

from urban_bayes.city.audit import Audit
from urban_bayes.city.calendar import Calendar
from urban_bayes.io.files import PathLike
from urban_bayes.io.netcdf import areas_from, areas_to, frame_from, frame_to, read_groups, write_groups
from urban_bayes.posterior.checks import Check
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.training import Training

FORMAT, VERSION = "fit", 1


def save_fit(fit: Estimates, path: PathLike) -> None:
    """Write a result."""
    city = fit.training
    record = {
        "city": {"name": city.name, "simulated": city.simulated, "map_key": city.map_key},
        "calendar": asdict(city.calendar),
        "audit": asdict(city.audit),
        "settings": fit.settings,
        "checks": [each._asdict() for each in fit.graded] if isinstance(fit, Fit) else None,
    }
    groups: dict[str, xr.Dataset] = {
        "posterior": fit.posterior,
        "cells": fit.cells,
        "training": city.data,
        "areas": areas_to(city.areas),
        "history": frame_to(fit.history),
    }
    write_groups(path, FORMAT, VERSION, record, groups)


def load_fit(path: PathLike) -> Fit | Estimates:
    """Open what `save` wrote, for a posterior or for a point estimate. It needs no training data."""
    record, groups = read_groups(path, FORMAT, VERSION)
    training = Training(
        **record["city"],
        calendar=Calendar(**record["calendar"]),
        audit=Audit.from_dict(record["audit"]),
        areas=areas_from(groups["areas"]),
        data=groups["training"],
    )
    parts = (training, groups["cells"], groups["posterior"], record["settings"], frame_from(groups["history"]))
    return (
        Estimates(*parts)
        if record["checks"] is None
        else Fit(*parts, tuple(Check(**each) for each in record["checks"]))
    )
