"""Who is not being heard."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from urban_bayes.errors import require, unknown
from urban_bayes.posterior.estimates import Estimates, half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.spans import When

if TYPE_CHECKING:
    from urban_bayes.city.city import City


def reporters(fit: Fit, type: str) -> list[str]:
    """Return "pooled" and the types with both inspections and reports, once `type` is known to be among them."""
    require(isinstance(fit, Fit), "Under-reporting needs a posterior, from run_svi or run_nuts.")
    require(
        "propensity" in fit.cells,
        "Under-reporting cannot be told from good conditions unless some type has both inspections and reports.",
    )
    known = fit.cells["reporter"].to_numpy().tolist()
    if type not in known:
        raise unknown("type with inspections and reports:", type, known)
    return known


def under_reporting(fit: Fit, type: str = "pooled", prob: float = 0.9, *, at: When = None) -> pd.DataFrame:
    """Return each area's odds of reporting, against an average area in the same condition.

    Areas with under a tenth of the typical population, such as parks and airports, are left out.

    Parameters
    ----------
    type
        A type with both inspections and reports, or "pooled" for all of them together.
    at
        A date or a pair of dates, as for `ratings`. By default the window's end.

    Returns
    -------
    DataFrame
        Lowest first: `area_id`, `name`, `type`, the `odds` ratio from `lower` to `upper`, and `p_under`, the
        probability that it is below 1. It joins the area's demographics and its own habit, and
        `demographic_odds` is the first part alone.
    """
    reporters(fit, type)
    fit = fit.at(at)
    mean, sd = (fit.cells[key].sel(reporter=type).to_numpy().astype(float) for key in ("propensity", "propensity_sd"))
    theta = fit.coefficients().set_index(["type", "term"])["mean"][type][fit.training.covariates]
    reach = half_width(prob) * sd
    table = pd.DataFrame(fit.training.areas[["area_id", "name"]]).assign(
        type=type,
        odds=np.exp(mean),
        lower=np.exp(mean - reach),
        upper=np.exp(mean + reach),
        p_under=ndtr(-mean / sd),
        demographic_odds=np.exp(fit.training.design() @ theta.to_numpy()),
    )
    return table[fit.training.peopled].sort_values("odds", ignore_index=True)


def odds_ratios(fit: Estimates, prob: float = 0.9) -> pd.DataFrame:
    """Return the coefficients as ratios of the odds of a report.

    Returns
    -------
    DataFrame
        `type`, `term`, the ratio `per_sd`, and the ratio `per_unit`, each with a `_lower` and an `_upper` for a
        posterior. The `unit` is a doubling for a logged covariate, one point of the inspector's score for the
        rating, and otherwise the power of ten nearest to the covariate's SD. The pooled rating has no unit.
    """
    table, data = fit.coefficients(prob), fit.training.data
    units: dict[tuple[str, str], tuple[str, float]] = {}
    for kind, term in zip(table["type"], table["term"], strict=True):
        if term != "rating":
            sd, logged = (data[key].sel(covariate=term).item() for key in ("covariate_sd", "logged"))
            step = 10.0 ** np.round(np.log10(sd))
            units[kind, term] = ("doubling", np.log(2) / sd) if logged else (f"+{step:g}", step / sd)
        elif kind != "pooled":
            sd, flipped = (data[key].sel(type=kind).item() for key in ("rating_sd", "lower_is_better"))
            units[kind, term] = ("+1", (-1 if flipped else 1) / sd)
        else:
            units[kind, term] = ("", np.nan)
    ratios = table[["type", "term"]].copy()
    for name, factor in (("per_sd", 1.0), ("per_unit", np.array([factor for _, factor in units.values()]))):
        ratios[name] = np.exp(table["mean"] * factor)
        if fit.has_intervals:
            ends = np.exp(table["lower"] * factor), np.exp(table["upper"] * factor)
            ratios[f"{name}_lower"], ratios[f"{name}_upper"] = np.minimum(*ends), np.maximum(*ends)
    return ratios.assign(unit=[label for label, _ in units.values()])


def covariate_effects(city: "City", *, prob: float = 0.9, method: Any = None, **settings: Any) -> pd.DataFrame:
    """Fit each covariate alone (the paper's table 1) and all of them together (its table 6).

    Covariates go together, so one alone carries the others' effects too.

    Parameters
    ----------
    method, **settings
        `run_svi` by default, or `fit_gnn`, and its keywords.

    Returns
    -------
    DataFrame
        The columns of `coefficients`, with the `model`, "univariate" or "multivariate". A univariate rating
        coefficient is the average over those fits. A posterior's rows say whether it `converged`.
    """
    from urban_bayes.posterior.fitting import run_svi

    require(city.covariates, "This city has no covariates.")

    def fitted(names: tuple[str, ...]) -> pd.DataFrame:
        fit = (method or run_svi)(city.with_covariates(names), **settings)
        return fit.coefficients(prob).assign(**({"converged": fit.converged} if isinstance(fit, Fit) else {}))

    together = fitted(city.covariates)
    how = {name: {"basis": "first", "converged": "all"}.get(name, "mean") for name in together.columns[2:]}
    alone = pd.concat([fitted((name,)) for name in city.covariates]).groupby(["type", "term"]).agg(how)
    alone = together[["type", "term"]].join(alone, on=["type", "term"])
    return pd.concat([alone.assign(model="univariate"), together.assign(model="multivariate")]).sort_index(
        kind="stable", ignore_index=True
    )
