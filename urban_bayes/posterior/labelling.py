"""From the model's arrays to labelled ones, in the city's order of types and areas."""

import numpy as np
import xarray as xr

from urban_bayes.city.counts import Counts
from urban_bayes.inference.posterior import Posterior
from urban_bayes.model.inputs import sited_types, type_order
from urban_bayes.posterior.checks import Smooth
from urban_bayes.posterior.training import CELL, Training


def coefficient_bases(counts: Counts) -> np.ndarray:
    """Say what teaches each type's coefficients, or "" if it has none of its own."""
    if not counts.rated.any():
        return np.where(counts.reported, "reports only", "")
    return np.where(counts.rated & counts.reported, np.where(sited_types(counts), "sites", "areas"), "")


def label_cells(
    found: Posterior, training: Training, counts: Counts, slots: np.ndarray, patterns: np.ndarray
) -> tuple[xr.Dataset, Smooth]:
    """Return the cells that a fit keeps, and the smooth parts that only its checks need."""
    back = np.argsort(type_order(counts))

    def cells(values: np.ndarray) -> np.ndarray:
        return np.pad(values, ((0, len(back) - len(values)), (0, 0)), constant_values=np.nan)[back][:, slots]

    mean, sd = (
        {name: cells(values) for name, values in group.items() if name not in ("propensity", "attribution")}
        for group in (found.mean, found.sd)
    )
    weights = found.draws["weights"].swapaxes(0, 1)[back]
    factors = (weights - weights.mean(axis=1, keepdims=True)) / np.sqrt(np.float32(weights.shape[1] - 1))
    if not counts.rated.any():  # minus the logit of a report has no scale of its own
        unit = np.sqrt(np.mean(mean["rating"] ** 2 + sd["rating"] ** 2, axis=1, keepdims=True))
        mean["rating"], sd["rating"], factors = (mean["rating"] / unit, sd["rating"] / unit, factors / unit[..., None])
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {name: (CELL, mean[name]) for name in sd} | {
        f"{name}_sd": (CELL, values) for name, values in sd.items()
    }
    variables |= {
        "factors": (("type", "factor", "pattern"), factors),
        "patterns": (("pattern", "area"), patterns[1:, slots].astype(np.float32)),
        "attribution": (("type", "covariate"), found.mean["attribution"][back, : len(training.covariates)]),
        "coefficient_basis": (("type",), coefficient_bases(counts)),
    }
    if (taught := counts.rated & counts.reported).any():
        rows = np.append(True, taught[counts.rated])
        variables["reporter"] = (("reporter",), np.append("pooled", np.array(training.types)[taught]))
        for name, group in (("propensity", found.mean), ("propensity_sd", found.sd)):
            variables[name] = (("reporter", "area"), group["propensity"][rows][:, slots])
    smooth = Smooth(
        mean["smooth_rating"], mean["smooth_logit"], found.draws["rough"].mean(axis=0)[back, None].astype(float)
    )
    return xr.Dataset(variables, training.data.coords), smooth


def label_draws(draws: dict[str, np.ndarray], training: Training, counts: Counts, chains: int) -> xr.Dataset:
    """Return the terms that the data inform, over chain and draw."""
    types, rated, taught = np.array(training.types), counts.rated, coefficient_bases(counts) != ""
    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = {}
    if not rated.any():
        effects = draws["effects"][:, taught]
        variables = {"theta": (("type", "covariate"), effects), "pooled_theta": (("covariate",), effects.mean(axis=1))}
    else:
        variables = {name: (("rated_type",), draws[name]) for name in ("between", "within", "passing")}
        variables |= {
            "mu": (("rated_type",), draws["mu"][..., 0]),
            "beta": (("rated_type", "covariate"), draws["beta"]),
        }
    if rated.any() and counts.reported.any():
        variables |= {
            "pooled_alpha": ((), draws["pooled_alpha"][:, 0]),
            "pooled_theta": (("covariate",), draws["pooled_theta"]),
        }
        variables |= {name: ((), draws[name][:, 0]) for name in ("alpha_spread", "theta_spread")}
    if rated.any() and taught.any():
        own = taught[rated]
        variables |= {
            "alpha": (("type",), draws["alpha"][:, own, 0]),
            "area_slope": (("type",), draws["slope"][:, own]),
        }
        variables["theta"] = (("type", "covariate"), draws["theta"][:, own])
    size = len(draws["rough"]) // chains
    return xr.Dataset(
        {
            name: (("chain", "draw", *dims), values.reshape(chains, size, *values.shape[1:]))
            for name, (dims, values) in variables.items()
            if training.covariates or "covariate" not in dims
        },
        {
            "chain": range(chains),
            "draw": range(size),
            "type": types[taught],
            "rated_type": types[rated],
            "covariate": np.array(training.covariates, str),
        },
    )
