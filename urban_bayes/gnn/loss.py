"""The paper's equation 21, on collapsed counts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from urban_bayes.city.counts import Counts
from urban_bayes.gnn.settings import GnnSettings
from urban_bayes.model.arrays import AnyArray, padded_size
from urban_bayes.model.distributions import bernoulli_rows

BATCH_ROWS = 16_000


class Rows(NamedTuple):
    """The paper's rows, one for each period of a site with a rating or of an area without one, added up."""

    design: AnyArray  # (1 + covariate, area)
    taught: AnyArray  # (type,): 1 where the type has coefficients of its own
    hits: AnyArray  # (type, area), in the cells without a rating
    trials: AnyArray
    unrated_periods: AnyArray
    periods: AnyArray  # (type, area): how long its ratings are carried, in all
    mean_score: AnyArray
    score_squares: AnyArray  # (), around the cells' means
    group_type: AnyArray  # groups of rows with the same type, area and rating
    group_cell: AnyArray
    group_score: AnyArray
    group_hits: AnyArray
    group_trials: AnyArray


class Losses(NamedTuple):
    """The six terms of equation 21, each summed over its rows."""

    unobserved: Array
    observed: Array
    rating: Array
    regularisation: Array
    theta: Array
    alpha: Array


def collapsed_rows(counts: Counts, window_periods: float) -> Rows:
    """Carry each rating forwards, and leave out the area-level reports of the cells that have one."""
    spells, areas = counts.spell_reports(), counts.hits.shape[1]
    periods = counts.cell_sums(spells, spells["periods"])
    mean = counts.cell_sums(spells, spells["periods"] * spells["score"]) / np.where(periods > 0, periods, 1)
    squares = spells["periods"] @ (spells["score"] - mean[spells["type"], spells["area"]]) ** 2
    # Where reports cannot be matched to sites, the rated unit is the area, as in the paper's section 4.
    sited = counts.sited()
    kind, area = np.nonzero((periods > 0) & ~sited[:, None])
    whole = pd.DataFrame(
        {
            "type": kind,
            "area": area,
            "score": mean[kind, area],
            "hits": counts.hits[kind, area],
            "trials": counts.trials[kind, area],
        }
    )
    groups = (
        pd.concat([spells[sited[spells["type"]]][whole.columns], whole])
        .groupby(["type", "area", "score"], as_index=False)
        .sum()
    )
    groups = groups.reindex(range(padded_size(len(groups), 1024)), fill_value=0)  # windows then share a compiled step
    taught, unrated = counts.reported & (counts.rated | ~counts.rated.any()), periods == 0
    return Rows(
        np.vstack([np.ones(areas), counts.covariates.T]),
        taught.astype(float),
        counts.hits * unrated,
        counts.trials * unrated,
        np.where(counts.reported[:, None], counts.trials, window_periods) * unrated,
        periods,
        mean,
        np.array(squares, float),
        groups["type"].to_numpy(int),
        (groups["type"] * areas + groups["area"]).to_numpy(int),
        *(groups[name].to_numpy(float) for name in ("score", "hits", "trials")),
    )


def area_logits(rating: Array, coefficients: Array, offsets: Array, rows: Rows, settings: GnnSettings) -> Array:
    """Cases 2 and 3: a type without coefficients of its own takes the mean of those that have them.

    `coefficients` is (type, 2 + covariate): alpha, the intercept, then theta.
    """
    mean = rows.taught @ coefficients / jnp.maximum(rows.taught.sum(), 1)
    used = jnp.where((rows.taught[:, None] > 0) | (rows.taught.sum() == 0), coefficients, mean)
    # With no rating anywhere, these rows are all that the coefficients can learn from.
    share = jnp.where((rows.periods.sum() > 0) & (rows.taught.sum() > 0), settings.coefficient_gradient, 1.0)
    used = share * used + (1 - share) * jax.lax.stop_gradient(used)
    return used[:, :1] * rating + used[:, 1:] @ rows.design + settings.area_intercepts * offsets


def losses(rating: Array, coefficients: Array, offsets: Array, rows: Rows, settings: GnnSettings) -> Losses:
    """Return the six sums."""
    base = (coefficients[:, 1:] @ rows.design).ravel()
    site_logits = coefficients[:, 0][rows.group_type] * rows.group_score + base[rows.group_cell]
    return Losses(
        unobserved=-bernoulli_rows(
            area_logits(rating, coefficients, offsets, rows, settings), rows.hits, rows.trials
        ).sum(),
        observed=-bernoulli_rows(site_logits, rows.group_hits, rows.group_trials).sum(),
        rating=jnp.sum(rows.periods * (rating - rows.mean_score) ** 2) + rows.score_squares,
        regularisation=jnp.sum(rows.unrated_periods * rating**2),
        theta=rows.taught @ jnp.sum(coefficients[:, 2:] ** 2, axis=1),
        alpha=rows.taught @ jax.nn.relu(coefficients[:, 0]),
    )


def total_loss(parts: Losses, rows: Rows, settings: GnnSettings) -> Array:
    """Weigh the sums into the mean loss of one of the paper's batches.

    Its code averages the three data terms over a batch of 16,000 rows, sums the regularisation over it, and
    adds the two penalties once. So this is equation 21 over the number of rows, with gamma 3 times the batch
    size and gammas 4 and 5 times the number of rows.
    """
    data = parts.unobserved + settings.observed_weight * parts.observed + settings.rating_weight * parts.rating
    summed = data + settings.rating_penalty * BATCH_ROWS * parts.regularisation
    count = rows.unrated_periods.sum() + rows.periods.sum()
    return summed / count + settings.theta_penalty * parts.theta + settings.alpha_penalty * parts.alpha
