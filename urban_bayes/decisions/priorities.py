"""Where it is worst, and how sure we are."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr
from threadpoolctl import threadpool_limits

from urban_bayes.errors import require
from urban_bayes.evaluation import metrics
from urban_bayes.posterior.districts import By, Districts, Weights, districts_of
from urban_bayes.posterior.estimates import half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.spans import When

DRAWS = 1000
# NumPy draws and sorts outside the GIL. Each thread holds one type's draws.
THREADS = 4


class Shortlist(NamedTuple):
    """The k areas to serve first, set against the k with the most reports.

    Attributes
    ----------
    areas
        The list, as rows of `priorities`, with whether each is `on_reports_list` too.
    passed_over
        The areas that report counts would choose, and the posterior does not.
    serves
        For each `list` and `covariate`, the representation `ratio`: its population-weighted mean in the listed
        areas over the city's. A list's interval comes from resampling its areas. The "truly worst" k, which
        are the mark to aim at, have a posterior interval.
    """

    areas: pd.DataFrame
    passed_over: pd.DataFrame
    serves: pd.DataFrame


class _Places(NamedTuple):
    """The areas or districts that are ranked. `mean` and `total` turn (..., area) values into theirs."""

    labels: pd.DataFrame
    mean: Callable[[np.ndarray], np.ndarray]
    total: Callable[[np.ndarray], np.ndarray]


def _places(fit: Fit) -> _Places:
    inhabited = fit.training.inhabited
    chosen = partial(np.compress, inhabited, axis=-1)
    return _Places(
        pd.DataFrame(fit.training.areas.loc[inhabited, ["area_id", "name"]]).reset_index(drop=True), chosen, chosen
    )


def _districts(districts: Districts) -> _Places:
    return _Places(
        pd.DataFrame({"district": districts.names}),
        lambda values: values @ districts.weight.T,
        lambda counts: np.rint(counts @ districts.inside.T).astype(counts.dtype),
    )


def checked_k(fit: Fit, k: int | None, places: int | None = None) -> int:
    """Return a list's length, once it is known to make sense. By default it is a tenth of the places, up to 20."""
    require(isinstance(fit, Fit), "Decisions need a posterior, from run_svi or run_nuts.")
    places = int(fit.training.inhabited.sum()) if places is None else places
    k = int(np.clip(places // 10, 1, 20)) if k is None else k
    require(
        isinstance(k, int | np.integer) and 1 <= k < places,
        f"k must be from 1 to {places - 1}, as there are {places:,} inhabited areas or districts to rank.",
    )
    return int(k)


def _draws(fit: Fit, type: str, draws: int, seed: int, places: _Places) -> np.ndarray:
    require(20 <= draws <= 100_000, "draws must be from 20 to 100,000.")
    training, drawn, at = fit.training, fit.rating_draws(type, draws, seed), fit.training.position(type)
    if not training.rated.any() and "area_id" in places.labels:  # with nothing but reports, silence ranks last
        drawn += 100 * (training.data["reports"].to_numpy()[at] == 0)
    return places.mean(drawn)


def _ranks(draws: np.ndarray) -> np.ndarray:
    order = np.argsort(draws, axis=1)
    ranks = np.empty(order.shape, np.int32)
    np.put_along_axis(ranks, order, np.arange(1, order.shape[1] + 1, dtype=np.int32)[None], axis=1)
    return ranks


def rank_draws(fit: Fit, type: str, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """Draw each inhabited area's rank, as (draw, area), where 1 is the worst."""
    return _ranks(_draws(fit, type, draws, seed, _places(fit)))


def worst_first(rating: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Order places by their chance of being among the worst, and then by their rating."""
    return np.lexsort((rating, -chance))


def priorities(
    fit: Fit,
    types: str | Sequence[str] | None = None,
    k: int | None = None,
    *,
    threshold: float | None = None,
    prob: float = 0.9,
    draws: int = DRAWS,
    seed: int = 0,
    at: When = None,
    by: By | None = None,
    weights: Weights = "population",
) -> pd.DataFrame:
    """Rank the inhabited areas, for one type, some, or all.

    Parameters
    ----------
    k
        How many areas count as the worst: by default 20, or a tenth of a small city.
    threshold
        A score in the inspector's own units, for rated types.
    at
        A date or a pair of dates, as for `ratings`. By default the window's end.
    by, weights
        Rank districts, as for `Fit.aggregate`. A `district` column then stands in for `area_id` and `name`.

    Returns
    -------
    DataFrame
        Worst first within each `type`: `area_id`, `name`, the rating's `mean` and `sd`, `p_worst` (the
        probability of being among the worst k), the `rank` with an interval from `rank_lower` to `rank_upper`,
        `inspections`, `reports`, `report_rank`, the share of the window that was a `gap` in its reports, and the
        type's `basis`. With a threshold, `p_threshold` is the probability of being
        worse than it: below it, or above it on a lower-is-better scale.
    """
    checked_k(fit, None)
    training, fit = fit.training, fit.at(at)
    places = _places(fit) if by is None else _districts(districts_of(training, by, weights))
    k = checked_k(fit, k, len(places.labels))
    half_width(prob)
    rated = np.array(training.types)[training.rated].tolist()
    names = (
        [types]
        if isinstance(types, str)
        else types or (training.types if threshold is None else rated or training.types)
    )

    def one_type(name: str) -> pd.DataFrame:
        drawn = _draws(fit, name, draws, seed, places)
        table = _ranked(fit, name, drawn, _ranks(drawn), k, prob, places)
        if threshold is not None:
            require(name in rated, f"{name!r} has no inspections, so it has no units for a threshold.")
            scale = training.data.isel(type=fit.training.position(name))
            score = threshold * (-1 if scale["lower_is_better"] else 1)
            cut = (score - float(scale["rating_mean"])) / float(scale["rating_sd"])
            table["p_threshold"] = ndtr((cut - table["mean"]) / table["sd"])
            if name in training.scales and not training.scales[name].linear:  # such a rating is not Normal
                table["p_threshold"] = pd.Series(np.mean(drawn < cut, axis=0))
        return table

    with ThreadPoolExecutor(THREADS) as pool, threadpool_limits(1, "blas"):
        return pd.concat(pool.map(one_type, names), ignore_index=True)


def _ranked(
    fit: Fit, type: str, drawn: np.ndarray, ranks: np.ndarray, k: int, prob: float, places: _Places
) -> pd.DataFrame:
    """Return one type's rows of `priorities`, from draws of its places' ratings and ranks."""
    training, ranks, at = fit.training, np.sort(ranks.T.copy(), axis=1), fit.training.position(type)
    mean, sd = (places.mean(fit.cells[key].to_numpy()[at].astype(float)) for key in ("rating", "rating_sd"))
    sd = drawn.std(axis=0) if "district" in places.labels else sd
    inspections, reports = (places.total(training.data[key].to_numpy()[at]) for key in ("inspections", "reports"))
    chance, tail = np.mean(ranks <= k, axis=1), int(ranks.shape[1] * (1 - prob) / 2)
    order = worst_first(mean, chance)
    columns = {
        "type": type,
        "mean": mean,
        "sd": sd,
        "p_worst": chance,
        "rank": np.argsort(order) + 1,
        "rank_lower": ranks[:, tail],
        "rank_upper": ranks[:, -1 - tail],
        "inspections": inspections,
        "reports": reports,
        "report_rank": len(reports) + 1 - np.searchsorted(np.sort(reports), reports, side="right"),
        "gap": places.mean(training.missing[at]),
        "basis": fit.bases()[at],
    }
    return pd.concat([places.labels, pd.DataFrame(columns)], axis=1).iloc[order]


def shortlist(
    fit: Fit, type: str, k: int | None = None, *, prob: float = 0.9, draws: int = DRAWS, seed: int = 0, at: When = None
) -> Shortlist:
    """List the k areas that are most probably among the worst k, and compare with going by report counts."""
    k, training, fit = checked_k(fit, k), fit.training, fit.at(at)
    half_width(prob)
    places = _places(fit)
    drawn = _draws(fit, type, draws, seed, places)
    ranks = _ranks(drawn)
    table = _ranked(fit, type, drawn, ranks, k, prob, places).reset_index(drop=True)
    areas = training.areas[training.inhabited]
    rows = table.set_index("area_id").loc[areas["area_id"]].reset_index()
    reports, listed = rows["reports"].to_numpy(), (rows["rank"] <= k).to_numpy()
    rng = np.random.default_rng(seed)

    by_counts = np.argsort(np.lexsort((rng.random(len(reports)), -reports))) < k  # ties go at random
    by_reports = table["area_id"].isin(areas["area_id"][by_counts & reports.any()])

    def resampled(chosen: np.ndarray) -> np.ndarray:
        return np.vstack([chosen, rng.multinomial(k, chosen / k, 200)])

    worst = ranks <= k
    lists = {"posterior": resampled(listed)} | ({"report counts": resampled(by_counts)} if reports.any() else {})
    lists["truly worst"] = np.vstack([worst.mean(axis=0), worst])
    population, serves = training.population[training.inhabited], []
    for name, chosen in lists.items():
        for covariate in training.covariates:
            ratios = metrics.representation(chosen, areas[covariate].to_numpy(), population, np.ones((1, len(areas))))
            serves.append((name, covariate, ratios[0], *np.quantile(ratios[1:], [0.5 - prob / 2, 0.5 + prob / 2])))
    return Shortlist(
        table.assign(on_reports_list=by_reports).head(k),
        table[by_reports & (table["rank"] > k)].sort_values("report_rank", ignore_index=True),
        pd.DataFrame(serves, columns=["list", "covariate", "ratio", "lower", "upper"]),
    )


def reliability(fit: Fit) -> pd.Series:
    """Return, for each type, the share of the variance between inhabited areas that the data resolve."""
    mean, sd = (fit.cells[key].to_numpy()[:, fit.training.inhabited] for key in ("rating", "rating_sd"))
    return pd.Series(mean.var(axis=1) / (mean.var(axis=1) + np.mean(sd**2, axis=1)), fit.training.types)
