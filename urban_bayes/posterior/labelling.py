"""From the model's arrays to labelled ones."""

from typing import Any

import numpy as np
import xarray as xr

from urban_bayes.city.adjacency import adjacency
from urban_bayes.city.counts import Counts
from urban_bayes.inference.draws import Posterior
from urban_bayes.posterior.maps import MOST_FACTORS, stored_errors
from urban_bayes.posterior.training import CELL, Training

Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]
RATED_CELL = ("rated_type", "area")
# An area is far from any inspection if none is within this many borders of it.
NEAR = 2


def coefficient_bases(counts: Counts) -> np.ndarray:
    """Say what teaches each type's coefficients, or "" if it has none of its own."""
    if not counts.rated.any():
        return np.where(counts.reported, "reports only", "")
    return np.where(counts.rated & counts.reported, np.where(counts.sited(), "sites", "areas"), "")


def label_cells(found: Posterior, training: Training, counts: Counts, borders: np.ndarray) -> xr.Dataset:
    """Return the cells that a fit keeps."""
    mean, sd, types, rated = dict(found.mean), dict(found.sd), np.array(training.types), counts.rated
    errors, own_share = stored_errors(found.draws["maps"]["rating"], mean["rating"], sd["rating"], found.rough_sd)
    if rated.any():  # what one unit of the latent scale is worth
        worth = np.full(len(types), found.draws["unit"].mean())
        worth[rated] = found.draws["unit"].mean(axis=0)
    else:  # minus the logit of a report has no scale of its own
        unit = np.sqrt(np.mean(mean["rating"] ** 2 + sd["rating"] ** 2, axis=1, keepdims=True))
        mean["rating"], sd["rating"], worth = mean["rating"] / unit, sd["rating"] / unit, 1 / unit[:, 0]
    variables: Variables = {
        "errors": (("type", "factor", "area"), errors),
        "own_share": (CELL, own_share),
        "unit": (("type",), worth),
        "attribution": (("type", "covariate"), mean["attribution"]),
        "coefficient_basis": (("type",), coefficient_bases(counts)),
    }

    def add(name: str, dims: tuple[str, ...], rows: np.ndarray | slice = slice(None)) -> None:
        for label, group in ((name, mean), (f"{name}_sd", sd)):
            variables[label] = (dims, group.get(name, np.nan * group["rating"])[rows])

    for name in ("rating", "logit", "chance"):
        add(name, CELL)
    if rated.any():
        near, graph = (
            1.0 * (training.data["inspections"].to_numpy()[rated] > 0),
            adjacency(borders, len(training.areas)),
        )
        for _ in range(NEAR):
            near += near @ graph
        variables |= {"rated_type": (("rated_type",), types[rated]), "far": (RATED_CELL, near == 0)}
        variables |= {name: (RATED_CELL, mean[name]) for name in ("between", "within")}
        add("link", RATED_CELL)
        add("latent", RATED_CELL)
    if "share" in mean:
        add("share", ("grade", "area"))
    if (taught := rated & counts.reported).any():
        variables["reporter"] = (("reporter",), np.append("pooled", types[taught]))
        add("propensity", ("reporter", "area"), rows := np.append(True, taught[rated]))
        maps, own_sd = found.draws["maps"]["propensity"][:MOST_FACTORS], np.sqrt(mean["propensity_variance"])
        errors, own_share = stored_errors(maps, mean["propensity"], sd["propensity"], own_sd)
        variables["propensity_errors"] = (("reporter", "propensity_factor", "area"), errors[rows])
        variables["propensity_own_share"] = (("reporter", "area"), own_share[rows])
    return xr.Dataset(variables, training.data.coords)


def label_draws(draws: dict[str, Any], training: Training, counts: Counts, chains: int) -> xr.Dataset:
    """Return the terms that the data inform, over chain and draw."""
    types, rated, taught = np.array(training.types), counts.rated, coefficient_bases(counts) != ""
    variables: Variables = {}
    if rated.any():
        variables |= {
            name: (("rated_type",), draws[name]) for name in ("between", "within", "mu", "selection") if name in draws
        }
        variables["beta"] = (("rated_type", "covariate"), draws["beta"])
    else:
        variables["theta"] = (("type", "covariate"), draws["effects"][:, taught])
        variables["pooled_theta"] = (("covariate",), draws["pooled_effects"][:, 1:-1])
    if "alpha" in draws:
        variables |= {name: ((), draws[name]) for name in ("pooled_alpha", "alpha_spread", "theta_spread")}
        variables["pooled_theta"] = (("covariate",), draws["pooled_theta"])
    if "alpha" in draws and taught.any():
        own = taught[rated]
        variables |= {"alpha": (("type",), draws["alpha"][:, own]), "area_slope": (("type",), draws["slope"][:, own])}
        variables["theta"] = (("type", "covariate"), draws["theta"][:, own])
    if "pooled_effects" in draws and counts.exposure.any():
        variables["pooled_exposure"] = ((), draws["pooled_effects"][:, -1])
    if "visit_effect" in draws:
        kind = np.cumsum(rated)[counts.design.effects["type"]] - 1
        variables["visit_effect"] = (("effect",), draws["visit_effect"] * draws["unit"][:, kind])
    variables = {name: each for name, each in variables.items() if training.covariates or "covariate" not in each[0]}
    for name, values in draws["extras"].items():
        variables[name] = (tuple(f"{name}_dim_{at}" for at in range(values.ndim - 1)), values)
    coords = {"type": types[taught], "rated_type": types[rated], "covariate": np.array(training.covariates, str)}
    return _over_chains(variables, chains, len(draws["log_likelihood"])).assign_coords(coords)


def label_densities(draws: dict[str, Any], units: np.ndarray, chains: int) -> xr.Dataset:
    """Return each draw's log likelihood by unit, and the log densities of the top priors."""
    variables: Variables = {f"log_prior_{name}": ((), values) for name, values in draws["log_prior"].items()}
    variables["log_likelihood"] = (("unit",), draws["log_likelihood"])
    return _over_chains(variables, chains, len(draws["log_likelihood"])).assign_coords(unit=units)


def _over_chains(variables: Variables, chains: int, size: int) -> xr.Dataset:
    shaped = {
        name: (("chain", "draw", *dims), values.reshape(chains, size // chains, *values.shape[1:]))
        for name, (dims, values) in variables.items()
    }
    return xr.Dataset(shaped, {"chain": range(chains), "draw": range(size // chains)})
