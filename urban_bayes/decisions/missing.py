"""How many reports were never made."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from urban_bayes.decisions.reporting import reporters
from urban_bayes.errors import require
from urban_bayes.posterior.districts import By, districts_of
from urban_bayes.posterior.estimates import half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.maps import standard_draws

DRAWS = 1000


def missing_reports(fit: Fit, type: str = "pooled", by: By | None = None, prob: float = 0.9) -> pd.DataFrame:
    """Return how many more reports each area or district would have made at the city's typical willingness.

    It counts the part of the window in which reports were collected, and uses the odds of `under_reporting` over that
    window. A negative number is a surplus.

    Parameters
    ----------
    type
        A type with both inspections and reports, or "pooled" for the sum over all of those.
    by
        Add the areas up by district, as for `Fit.aggregate`.

    Returns
    -------
    DataFrame
        Most first: `area_id` and `name`, or `district`, and the `type`, the `reports` that were made, and the missing
        ones' `mean`, `sd`, `lower` and `upper`.
    """
    known, reach, training = reporters(fit, type), half_width(prob), fit.training
    cells = fit.cells if fit.timeline is None else fit.timeline.cells
    require(
        "propensity_errors" in cells, "This fit is from an earlier version, which kept too little. Fit the city again."
    )
    draws, reports = np.zeros((DRAWS, len(training.areas))), np.zeros(len(training.areas))
    for name in known[1:] if type == "pooled" else [type]:
        at, odds = training.position(name), cells.sel(reporter=name)
        data, own = training.data.isel(type=at), cells.isel(type=at)
        noise = standard_draws(
            odds["propensity_errors"].to_numpy(), odds["propensity_own_share"].to_numpy(), DRAWS, 0, at
        )
        # The expected periods with a report, times the reports in each, which lean on the type's where there are few.
        each = (data["reports"] + 3 * data["reports"].sum() / data["hits"].sum()) / (data["hits"] + 3)
        expected, spread = (
            (own["chance"] * data["trials"] * each).to_numpy(),
            np.log1p((own["chance_sd"] / own["chance"]).to_numpy() ** 2),
        )
        expected = expected * np.exp(
            np.sqrt(spread) * np.random.default_rng([1, at]).normal(size=draws.shape) - spread / 2
        )
        draws += expected * np.expm1(-odds["propensity"].to_numpy() - odds["propensity_sd"].to_numpy() * noise)
        reports += data["reports"].to_numpy()
    peopled = training.peopled
    if by is None:
        table, draws, reports = (
            pd.DataFrame(training.areas.loc[peopled, ["area_id", "name"]]),
            draws[:, peopled],
            reports[peopled],
        )
    else:
        districts = districts_of(training, by, "population")
        table = pd.DataFrame({"district": districts.names})
        draws, reports = ((each * peopled) @ districts.inside.T for each in (draws, reports))
    lower, upper = np.quantile(draws, ndtr([-reach, reach]), axis=0)
    table = table.assign(
        type=type,
        reports=np.rint(reports).astype(int),
        mean=draws.mean(axis=0),
        sd=draws.std(axis=0),
        lower=lower,
        upper=upper,
    )
    return table.sort_values("mean", ascending=False, ignore_index=True)
