"""Results without draws: the GNN's and the baselines'."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.training import CELL, Training


def by_reports(chance: np.ndarray) -> np.ndarray:
    """Rank areas by minus their chance of a report, as z-scores within each type."""
    return (chance.mean(axis=1, keepdims=True) - chance) / (chance.std(axis=1, keepdims=True) + 1e-12)


def point_estimates(
    training: Training,
    settings: dict[str, Any],
    cells: dict[str, np.ndarray],
    terms: dict[str, Any] | None = None,
    bases: np.ndarray | None = None,
    history: pd.DataFrame | None = None,
) -> Estimates:
    """Label (type, area) `cells`, and `terms` given as (dims, values), which become a single draw."""
    types = np.array(training.types)
    bases = np.full(len(types), "") if bases is None else bases
    labelled = xr.Dataset({name: (CELL, values) for name, values in cells.items()}, training.data["hits"].coords)
    coords = {
        "type": types[bases != ""],
        "rated_type": types[training.rated],
        "covariate": np.array(training.covariates, str),
    }
    posterior = xr.Dataset(
        {
            name: (("chain", "draw", *dims), np.asarray(values)[None, None])
            for name, (dims, values) in (terms or {}).items()
        },
        {"chain": [0], "draw": [0], **coords},
    )
    return Estimates(
        training,
        labelled.assign(coefficient_basis=("type", bases)),
        posterior,
        settings,
        pd.DataFrame() if history is None else history,
    )
