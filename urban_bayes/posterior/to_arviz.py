"""A fit for either line of ArviZ: 0.x with `InferenceData`, or 1.x with `DataTree`."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from urban_bayes.errors import ConvergenceWarning, require
from urban_bayes.posterior.estimates import half_width

if TYPE_CHECKING:
    from urban_bayes.posterior.fit import Fit

MOST_PREDICTIVE_VALUES = 10_000_000


def _arviz(fit: "Fit") -> Any:
    if not fit.converged:
        warnings.warn(
            "This fit did not converge, so its draws are not to be trusted.", ConvergenceWarning, stacklevel=4
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # 0.23 announces its successor on import
        import arviz
    return arviz


def _posterior(fit: "Fit") -> xr.Dataset:
    """Give theta the only dimension called covariate.

    ArviZ 1.3's summary mislabels a matrix's rows when another variable has named its last dimension first.
    """
    own = {"pooled_theta": "pooled_covariate", "beta": "beta_covariate"}
    return xr.Dataset(
        {name: each.rename(covariate=own[name]) if name in own else each for name, each in fit.posterior.items()}
    )


def container(fit: "Fit") -> Any:
    """Return the three groups."""
    arviz, (observed, predictive) = _arviz(fit), _predictive(fit)
    posterior = _posterior(fit).assign_attrs(inference_method=fit.settings["method"], converged=int(fit.converged))
    groups = {"posterior": posterior, "posterior_predictive": predictive, "observed_data": observed}
    return arviz.InferenceData(**groups) if arviz.__version__.startswith("0.") else xr.DataTree.from_dict(groups)


def summary(fit: "Fit", prob: float) -> pd.DataFrame:
    """Summarise theta, with the same columns from both lines."""
    half_width(prob)
    names = [name for name in ("pooled_theta", "theta") if name in fit.posterior]
    require(names, "This fit has no demographic coefficients: it needs covariates and reports.")
    arviz = _arviz(fit)
    interval = {"hdi_prob": prob} if arviz.__version__.startswith("0.") else {"ci_prob": prob, "ci_kind": "hdi"}
    kind = "all" if fit.posterior.sizes["chain"] > 1 else "stats"
    table = arviz.summary(_posterior(fit)[names], kind=kind, round_to="none", **interval)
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
        maps = [fit.rating_draws(kind, chains * size, at) for at, kind in enumerate(scores["rated_type"].to_numpy())]
        sites, visits = (data[name].where(data[name] > 0).to_numpy()[rated] for name in ("sites", "inspections"))
        between, within = (fit.posterior[name].to_numpy()[:, :size, :, None] for name in ("between", "within"))
        noise = np.sqrt(between**2 / sites + within**2 / visits)
        add(
            "mean_score", scores, np.stack(maps, axis=1).reshape(noise.shape) + noise * rng.standard_normal(noise.shape)
        )
    return observed, predictive
