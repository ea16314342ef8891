"""An audit of how a fit treats two groups of areas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.decisions.priorities import checked_k, rank_draws, worst_first
from urban_bayes.errors import require
from urban_bayes.evaluation import metrics
from urban_bayes.evaluation.compare import compare, headline
from urban_bayes.evaluation.predictions import held_out
from urban_bayes.posterior.estimates import half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.groups import Grouping, covariate_distances, groups_of
from urban_bayes.posterior.spans import When

DISTANCES = ("equal_opportunity", "equalised_odds")


def error_rates(listed: np.ndarray, worst: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the false-positive and false-negative rates, (draw, group), of a list against the `worst` (draw, area)."""
    groups = members.astype(float)
    return tuple(
        np.stack([metrics.mean(wrong, truth * group) for group in groups], axis=1)
        for wrong, truth in ((listed * 1.0, 1 - worst), (1.0 - listed, worst))
    )


def fairness_audit(
    fit: Fit,
    groups: Grouping,
    types: Sequence[str] | None = None,
    k: int | None = None,
    *,
    test: City | None = None,
    prob: float = 0.9,
    at: When = None,
) -> pd.DataFrame:
    """Measure Explanation Loss, and the gaps between two groups in the errors of the worst-k list.

    Parameters
    ----------
    groups
        A covariate, whose lowest and highest terciles are compared, or two lists of area ids by name.
    types
        By default, the rated types.
    test
        A test city, whose inspections then say which areas are the worst. By default the posterior's draws do.
    at
        The date that the list is for, as for `ratings`.

    Returns
    -------
    DataFrame
        For each `type`: `explanation_loss`, in SDs of a score; `equal_opportunity`, the gap in false-positive
        rates; `equalised_odds`, which adds the gap in false-negative rates; their posterior intervals; and each
        group's `false_positive` and `false_negative` rates, as `_1` and `_2`. A gap is missing where a group has
        none of the worst areas.
    """
    k, training, fit = checked_k(fit, k), fit.training, fit.at(at)
    require(training.rated.any(), "A fairness audit needs ratings, and no inspections were used.")
    half_width(prob)
    resolved = groups_of(training, groups)
    distances, members, ids = (
        covariate_distances(training, resolved),
        resolved.members[:, training.inhabited],
        training.areas["area_id"][training.inhabited],
    )
    observed, rows = None if test is None else held_out(fit, test), []
    for name in (
        np.array(training.types)[training.rated].tolist()
        if types is None
        else [types]
        if isinstance(types, str)
        else types
    ):
        kind, worst = fit.training.position(name), 1.0 * (rank_draws(fit, name) <= k)
        rating = fit.cells["rating"].to_numpy()[kind, training.inhabited]
        listed, seen = np.argsort(worst_first(rating, worst.mean(axis=0))) < k, np.ones(len(ids), bool)
        if observed is not None:
            scores = observed[observed["type"] == name].set_index("area_id")["observed"].reindex(ids).to_numpy()
            seen, worst = np.isfinite(scores), np.zeros((1, len(ids)))
            if seen.any():
                worst[:, seen] = metrics.among_worst(scores[seen], k * seen.mean(), np.ones((1, seen.sum())))
        positive, negative = error_rates(listed, worst, members & seen)
        gaps = pd.DataFrame({DISTANCES[0]: np.abs(np.diff(positive)[:, 0])})
        gaps[DISTANCES[1]] = gaps[DISTANCES[0]] + np.abs(np.diff(negative)[:, 0])
        row = {
            "type": name,
            "explanation_loss": np.abs(fit.cells["attribution"].to_numpy()[kind]) @ distances,
            **gaps.mean(),
        }
        if observed is None:
            row |= {
                f"{gap}_{end}": gaps[gap].quantile(0.5 + sign * prob / 2)
                for gap in DISTANCES
                for end, sign in (("lower", -1), ("upper", 1))
            }
        rates = {"false_positive": positive, "false_negative": negative}
        row |= {
            f"{rate}_{group + 1}": value
            for rate, values in rates.items()
            for group, value in enumerate(pd.DataFrame(values).mean())
        }
        rows.append(row | {"group_1": resolved.names[0], "group_2": resolved.names[1]})
    return pd.DataFrame(rows)


def fairness_tradeoff(
    train: City,
    test: City,
    groups: Grouping,
    penalties: Sequence[float] = (0, 0.2, 0.4, 0.6, 0.8, 1),
    k: int | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Fit with each penalty on Explanation Loss, and score accuracy and fairness on a test city.

    Returns a row for each `penalty`, averaged over the rated types. `settings` go to `run_svi`.
    """
    from urban_bayes.posterior.fitting import run_svi

    rows = []
    for penalty in penalties:
        fit = run_svi(train, groups=groups, explanation_penalty=penalty, **settings)
        audit = fairness_audit(fit, groups, k=k, test=test)[["explanation_loss", *DISTANCES]].mean()
        accuracy = headline(
            compare({"svi": fit}, test, baselines=(), bootstrap=0), ["rating_correlation", "rating_rmse"]
        ).iloc[0]
        rows.append({"penalty": penalty, **audit[:1], **accuracy, **audit[1:], "converged": fit.converged})
    return pd.DataFrame(rows)
