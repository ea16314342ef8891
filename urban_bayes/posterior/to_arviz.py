"""A fit for either line of ArviZ: 0.x with `InferenceData`, or 1.x with `DataTree`."""

import warnings
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from urban_bayes.errors import ConvergenceWarning, require
from urban_bayes.posterior.estimates import half_width
from urban_bayes.posterior.maps import STEPS
from urban_bayes.posterior.prior import prior_groups
from urban_bayes.settings import ModelSettings, model_settings

if TYPE_CHECKING:
    from urban_bayes.posterior.fit import Fit

# The most values in the posterior's ratings, and in each of the other arrays over draws and areas.
MOST_RATINGS, MOST_PREDICTIVE_VALUES = 40_000_000, 10_000_000
PRIOR_DRAWS = 500


def _arviz(fit: "Fit") -> Any:
    if not fit.converged:
        warnings.warn(
            "This fit did not converge, so its draws are not to be trusted.", ConvergenceWarning, stacklevel=4
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # 0.23 announces its successor on import
        import arviz
    return arviz


def _renamed(terms: xr.Dataset) -> xr.Dataset:
    """Give theta the only dimension called covariate.

    ArviZ 1.3's summary mislabels a matrix's rows when another variable has named its last dimension first.
    """
    own = {"pooled_theta": "pooled_covariate", "beta": "beta_covariate"}
    return xr.Dataset({name: each.rename(covariate=own[name]) if name in own else each for name, each in terms.items()})


def container(fit: "Fit", prior: bool) -> Any:
    """Return all the groups."""
    arviz, (observed, predictive), types = _arviz(fit), _predictive(fit), _types_with_room(fit)
    coords = {"rating_type": np.array(fit.training.types)[types], "area": fit.cells["area"].to_numpy()}
    posterior = (
        _renamed(fit.posterior).assign(rating=(("chain", "draw", *coords), _ratings(fit, types))).assign_coords(coords)
    )
    posterior = posterior.assign_attrs(inference_method=fit.settings["method"], converged=int(fit.converged))
    groups = {"posterior": posterior, "posterior_predictive": predictive, "observed_data": observed}
    if "log_likelihood" in fit.densities:
        groups |= _densities(fit)
    if prior:
        settings = model_settings(
            {each.name: fit.settings[each.name] for each in fields(ModelSettings) if each.name in fit.settings}
        )
        size = int(np.clip(MOST_PREDICTIVE_VALUES // fit.cells["rating"].size, 10, PRIOR_DRAWS))
        terms, cells = prior_groups(fit.training, settings, size, fit.settings["seed"], types)
        groups["prior"] = (
            _renamed(terms).assign(rating=(("chain", "draw", *coords), cells["rating"][None])).assign_coords(coords)
        )
        if "report_periods" in cells:
            cells["report_periods"] = cells["report_periods"][:, fit.training.reported].astype(np.int32)
        replicates = {name: (("chain", "draw", *each.dims), cells[str(name)][None]) for name, each in observed.items()}
        groups["prior_predictive"] = xr.Dataset(replicates, {"chain": [0], "draw": range(size), **observed.coords})
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xr.DataTree.from_dict(groups)


def _types_with_room(fit: "Fit") -> np.ndarray:
    """Return the positions of the types whose ratings fit in the budget: the rated first, and then the busiest."""
    room = MOST_RATINGS // (fit.posterior.sizes["chain"] * fit.posterior.sizes["draw"] * len(fit.training.areas))
    return np.sort(np.lexsort((-fit.training.data["reports"].sum("area"), ~fit.training.rated))[: max(room, 1)])


def _ratings(fit: "Fit", types: np.ndarray) -> np.ndarray:
    """Return (chain, draw, type, area). Those that the fit kept match the other terms' draws. The rest are new."""
    chains, draws = fit.posterior.sizes["chain"], fit.posterior.sizes["draw"]
    ratings = np.empty((chains * draws, len(types), len(fit.training.areas)), np.float32)
    for row, at in enumerate(types):
        errors, own_share, mean, sd = (
            fit.cells[key][at].to_numpy() for key in ("errors", "own_share", "rating", "rating_sd")
        )
        kept = len(errors) if "log_likelihood" in fit.densities else 0  # version 1 kept no whole draws
        own = np.random.default_rng(at).standard_normal((kept, len(mean)), np.float32)
        ratings[:kept, row] = mean + sd * (np.sqrt(1 - own_share) * errors[:kept] / STEPS + np.sqrt(own_share) * own)
        ratings[kept:, row] = fit.rating_draws(fit.training.types[at], len(ratings) - kept)
    return ratings.reshape(chains, draws, *ratings.shape[1:])


def _densities(fit: "Fit") -> dict[str, xr.Dataset]:
    """Return the log likelihood, with each unit named by its type and area, and the log prior."""
    training, likelihood = fit.training, fit.densities["log_likelihood"]
    types = np.array(training.types)[training.rated] if training.rated.any() else np.array(training.types)
    kind, area = np.divmod(likelihood["unit"].to_numpy(), len(training.areas))
    names = types[kind] + ": " + training.areas["area_id"].to_numpy(str)[area]
    name = "scores" if training.rated.any() else "area_reports"
    priors = {
        str(key).removeprefix("log_prior_"): each for key, each in fit.densities.items() if key != "log_likelihood"
    }
    return {
        "log_likelihood": xr.Dataset({name: likelihood.astype(float).assign_coords(unit=names)}),
        "log_prior": xr.Dataset(priors),
    }


def summary(fit: "Fit", prob: float) -> pd.DataFrame:
    """Summarise theta, with the same columns from both lines."""
    half_width(prob)
    names = [name for name in ("pooled_theta", "theta") if name in fit.posterior]
    require(names, "This fit has no demographic coefficients: it needs covariates and reports.")
    arviz = _arviz(fit)
    interval = {"hdi_prob": prob} if arviz.__version__.startswith("0.") else {"ci_prob": prob, "ci_kind": "hdi"}
    kind = "all" if fit.posterior.sizes["chain"] > 1 else "stats"
    table = arviz.summary(_renamed(fit.posterior)[names], kind=kind, round_to="none", **interval)
    return table.rename(columns=dict(zip(table.columns[2:4], ("lower", "upper"), strict=True)))


def _predictive(fit: "Fit") -> tuple[xr.Dataset, xr.Dataset]:
    """Return the observed cells, and their replicates: fewer draws of them for a large city."""
    data, cells, rng = fit.training.data, fit.cells, np.random.default_rng(fit.settings["seed"])
    chains = fit.posterior.sizes["chain"]
    size = min(fit.posterior.sizes["draw"], max(10, MOST_PREDICTIVE_VALUES // (chains * data["hits"].size)))
    observed, predictive = xr.Dataset(), xr.Dataset(coords={"chain": range(chains), "draw": range(size)})

    def add(name: str, values: xr.DataArray, replicates: np.ndarray) -> None:
        observed[name] = values
        predictive[name] = xr.DataArray(replicates, dims=("chain", "draw", *values.dims), coords=values.coords)

    if (reported := fit.training.reported).any():
        mean, sd = cells["logit"].to_numpy()[reported], cells["logit_sd"].to_numpy()[reported]
        chance = expit(mean + sd * rng.standard_normal((chains, size, *mean.shape), np.float32))
        trials = np.round(data["trials"].to_numpy()[reported]).astype(int)
        add("report_periods", data["hits"][reported], rng.binomial(trials, chance).astype(np.int32))
    if (rated := fit.training.rated).any():
        scores = data["score"][rated].rename(type="rated_type")
        maps = [fit.rating_draws(kind, chains * size) for kind in scores["rated_type"].to_numpy()]
        sites, visits = (data[name].where(data[name] > 0).to_numpy()[rated] for name in ("sites", "inspections"))
        between, within = (fit.posterior[name].to_numpy()[:, :size, :, None] for name in ("between", "within"))
        noise = np.sqrt(between**2 / sites + within**2 / visits)
        add(
            "mean_score", scores, np.stack(maps, axis=1).reshape(noise.shape) + noise * rng.standard_normal(noise.shape)
        )
    return observed, predictive
