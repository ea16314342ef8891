"""Draws from the prior of a fit's model, from what the fit remembers of its city."""

from typing import Any

import jax
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from numpyro import handlers

from urban_bayes.city.counts import Counts, VisitDesign
from urban_bayes.city.scales import Scale
from urban_bayes.inference.device import Compiled, computing_on, find_device
from urban_bayes.inference.draws import draw_of
from urban_bayes.model.basis import graph_basis
from urban_bayes.model.urban import Model, compose
from urban_bayes.posterior.labelling import label_draws
from urban_bayes.posterior.training import Training
from urban_bayes.settings import ModelSettings


def prior_groups(
    training: Training, settings: ModelSettings, size: int, seed: int, types: np.ndarray
) -> tuple[xr.Dataset, dict[str, np.ndarray]]:
    """Return the prior's terms and (draw, type, area) `rating` of some types, `report_periods` and `mean_score`."""
    counts = _counts_like(training)
    with computing_on(find_device("auto")):
        basis = graph_basis(counts.links, counts.centres, settings.basis_size)
        model, fit = compose(counts, basis, settings, collapsed=False, observed=False)
        cell = (fit.visits["kind"] * fit.sizes.areas + fit.visits["area"]).to_numpy()

        def one(model: Model, cell: jax.Array, key: jax.Array) -> dict[str, Any]:
            with handlers.trace() as sites, handlers.seed(rng_seed=key):
                state = model()
            cells = {"rating": sites["rating"]["value"][types]}
            if "area_reports" in sites:
                cells["report_periods"] = state.slot_hits
            if state.scores is not None:
                cells["mean_score"] = jax.ops.segment_sum(state.scores, cell, state.rating.size).reshape(
                    state.rating.shape
                )
            return draw_of(state, sites, np.zeros(0, int)).kept | {"cells": cells}

        # The first compiles faster, but JAX draws counts only with the second.
        generator = "threefry2x32" if any(each.family == "count" for each in counts.scales) else "rbg"

        def draws(model: Model, cell: jax.Array) -> dict[str, Any]:
            return jax.lax.map(
                lambda key: one(model, cell, key), jax.random.split(jax.random.key(seed, impl=generator), size)
            )

        drawn = jax.device_get(Compiled(draws)(model, cell))
    if "mean_score" in drawn["cells"]:
        visits = fit.by_cell(fit.visits, None)
        drawn["cells"]["mean_score"] = drawn["cells"]["mean_score"] / np.where(visits > 0, visits, np.nan)
    return label_draws(drawn, training, counts, 1), drawn["cells"]


def _counts_like(training: Training) -> Counts:
    """Return a city with the same areas, sites and visits, in which every visit is a routine one."""
    data = training.data
    sites, visits, score, hits, trials = (
        data[name].to_numpy() for name in ("sites", "inspections", "score", "hits", "trials")
    )
    cell = np.repeat(np.arange(sites.size), sites.ravel())
    kind, area = np.divmod(cell, sites.shape[1])
    rank = pd.Series(cell).groupby(cell).cumcount().to_numpy()
    each = (visits[kind, area] + sites[kind, area] - 1 - rank) // sites[kind, area]  # shared out evenly
    rows = pd.DataFrame({"type": kind, "area": area, "visits": each, "score": score[kind, area], "squares": 0.0})
    site = np.repeat(rows.index, each)
    nothing = dict.fromkeys(("period", "score", "hits", "trials", "opening_hits", "opening_trials"), 0)
    design, rated = training.design(), np.array(training.types)[training.rated]
    return Counts(
        covariates=design,
        covariate_sd=0 * design,
        exposure=data["exposure"].to_numpy(),
        links=data["links"].to_numpy(),
        centres=shapely.get_coordinates(shapely.centroid(training.areas.geometry.to_numpy())),
        hits=hits.astype(float),
        trials=trials.astype(float),
        slot_hits=hits.astype(float),
        slots=np.ones(len(hits), int),
        surveyed=np.zeros(hits.shape, bool),
        scales=tuple(training.scales.get(name, Scale("normal", 0, 1, -np.inf, np.inf)) for name in rated),
        visits=pd.DataFrame({"site": site, "spell": site, "score": rows["score"].to_numpy()[site]}),
        design=VisitDesign.of(),
        sites=rows,
        spells=pd.DataFrame({"site": rows.index, **nothing}),
        ancestry=data["ancestry"].to_numpy(),
    )
