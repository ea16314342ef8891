"""Results as netCDF. ``docs/formats.md`` describes the groups."""

from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from urban_bayes.city.audit import Audit
from urban_bayes.city.calendar import Calendar
from urban_bayes.city.scales import Scale
from urban_bayes.io.files import PathLike
from urban_bayes.io.netcdf import areas_from, areas_to, frame_from, frame_to, read_groups, write_groups
from urban_bayes.posterior.checks import Check
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.maps import STEPS
from urban_bayes.posterior.timeline import Timeline
from urban_bayes.posterior.training import CELL, Training

FORMAT, VERSION = "fit", 3


def save_fit(fit: Estimates, path: PathLike) -> None:
    """Write a result."""
    city = fit.training
    record = {
        "city": {"name": city.name, "simulated": city.simulated},
        "scales": {name: asdict(scale) for name, scale in city.scales.items()},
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
        "effects": frame_to(city.effects),
        "densities": fit.densities if isinstance(fit, Fit) else xr.Dataset(),
    }
    if isinstance(fit, Fit):
        groups["guide"] = fit.guide
        groups |= {} if fit.timeline is None else {"timeline": fit.timeline.data, "window": fit.timeline.cells}
    write_groups(path, FORMAT, VERSION, record, groups)


def load_fit(path: PathLike) -> Fit | Estimates:
    """Open what `save` wrote, for a posterior or for a point estimate. It needs no training data."""
    record, groups = read_groups(path, FORMAT, VERSION)
    if "scales" not in record:
        _from_version_1(record, groups)
    training = Training(
        **record["city"],
        calendar=Calendar(**record["calendar"]),
        audit=Audit.from_dict(record["audit"]),
        areas=areas_from(groups["areas"]),
        data=groups["training"],
        scales={
            name: Scale(**each | {key: tuple(each[key]) for key in ("grades", "shares")})
            for name, each in record["scales"].items()
        },
        effects=frame_from(groups["effects"]),
    )
    parts = (training, groups["cells"], groups["posterior"], record["settings"], frame_from(groups["history"]))
    if record["checks"] is None:
        return Estimates(*parts)
    timeline = Timeline(groups["timeline"], groups["window"]) if "timeline" in groups else None
    checks = tuple(Check(**each) for each in record["checks"])
    return Fit(*parts, checks, groups["densities"], timeline, groups.get("guide", xr.Dataset()))


def _from_version_1(record: dict[str, Any], groups: dict[str, xr.Dataset]) -> None:
    """Add what version 1 lacks, and turn its factors over spatial patterns into errors by area."""
    del record["city"]["map_key"]
    record["scales"], cells, (types, areas) = {}, groups["cells"], groups["cells"]["rating"].shape
    groups["training"] = groups["training"].assign(
        exposure=("area", np.zeros(areas)), ancestry=(("type", "group"), np.zeros((types, 0)))
    )
    groups |= {
        "effects": frame_to(pd.DataFrame(columns=["type", "column", "level", "visits"])),
        "densities": xr.Dataset(),
    }
    if "factors" not in cells:
        return
    errors, own_share = np.zeros((types, cells.sizes["factor"], areas), np.int8), np.zeros((types, areas), np.float32)
    for at, (factors, sd) in enumerate(zip(cells["factors"].to_numpy(), cells["rating_sd"].to_numpy(), strict=True)):
        shared = factors @ cells["patterns"].to_numpy()
        size = np.linalg.norm(shared, axis=0) + 1e-12
        # Version 1 let the patterns explain at most 0.9 of an SD.
        own_share[at] = 1 - np.minimum(size / sd, 0.9) ** 2
        errors[at] = np.rint(STEPS * np.sqrt(len(shared)) * shared / size).clip(-127, 127)
    groups["cells"] = cells.drop_vars(["factors", "patterns"]).assign(
        errors=(("type", "factor", "area"), errors), own_share=(CELL, own_share)
    )
