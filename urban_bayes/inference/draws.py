"""Draws boiled down to what a fit keeps: the coefficients, each cell's mean and SD, and some whole maps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from urban_bayes.inference.leave_out import log_likelihood
from urban_bayes.model.arrays import AnyArray
from urban_bayes.model.distributions import concentrations
from urban_bayes.model.families.graded import GradedScores
from urban_bayes.model.fields import centred
from urban_bayes.model.latent.census import Census
from urban_bayes.model.observe.area_reports import AreaReports
from urban_bayes.model.observe.selection import rating_weight
from urban_bayes.model.state import State, Values
from urban_bayes.model.urban import Model

BATCH = 20
# How many values of whole maps a fit keeps, and the fewest maps that it keeps of each type.
MAP_VALUES, FEWEST_MAPS = 24_000_000, 30
# The sites whose priors are the user's to choose, and so the ones that power-scaling varies.
TOP_PRIORS = ("log_scales", "pooled_alpha", "pooled_theta", "pooled_effects", "pooled_slope_gap", "pooled_mu")


class Draw(NamedTuple):
    """One draw's `kept` values, its `cells`, and the `variances` of those rough parts that are not drawn."""

    kept: Values
    cells: Values
    variances: Values


class Totals(NamedTuple):
    """The running means of the cells, their sums of squares, and the sums of their variances, over `count` draws."""

    count: AnyArray
    mean: dict[str, AnyArray]
    squares: dict[str, AnyArray]
    variances: dict[str, AnyArray]


class Posterior(NamedTuple):
    """What is kept of a posterior.

    Attributes
    ----------
    draws
        The kept values, with draws on the first axis. `maps` has only the first draws, of the `propensity` and of the
        `rating` without the unrated types' rough parts, whose SD is `rough_sd`.
    mean, sd
        Of each of `cell_shapes`.
    """

    draws: dict[str, Any]
    mean: dict[str, AnyArray]
    sd: dict[str, AnyArray]
    rough_sd: AnyArray


def cell_shapes(model: Model) -> dict[str, tuple[int, int]]:
    """Return the shape of each array whose mean and SD are kept."""
    areas, types, rated, covariates, _ = model.layout.sizes
    shapes = {"rating": (types, areas), "attribution": (types, covariates)}
    if model.find(AreaReports):
        shapes |= dict.fromkeys(("logit", "chance", "smooth_logit"), (types, areas))
        shapes |= dict.fromkeys(("propensity", "propensity_variance") if rated else (), (rated + 1, areas))
    if rated:
        shapes |= dict.fromkeys(("smooth_rating", "link", "latent", "timing", "between", "within"), (rated, areas))
        families = next(each.families for each in model.components if hasattr(each, "families"))
        grades = sum(len(each.grades) for each in families if isinstance(each, GradedScores))
        shapes |= {"share": (grades, areas)} if grades else {}
    return shapes


def predictive_noise_size(model: Model) -> int:
    """Return how many standard normals the sites that no data depend on may take."""
    sizes = model.layout.sizes
    return (
        1000
        + sizes.rated * sizes.areas * bool(model.find(Census))
        + (sizes.types - sizes.rated) * (len(model.layout.basis.roughness) + sizes.covariates + sizes.dimensions + 9)
    )


def no_totals(model: Model) -> Totals:
    """Return the totals of no draws."""
    zeros = {name: np.zeros(shape, np.float32) for name, shape in cell_shapes(model).items()}
    squares: dict[str, AnyArray] = {
        name: zeros[name]
        for name in ("rating", "logit", "chance", "propensity", "link", "latent", "share")
        if name in zeros
    }
    return Totals(np.int32(0), zeros, squares, {"rating": zeros["rating"]})


def add_batch(draw: Callable[[Array, Array], Draw], totals: Totals, noise: Array, size: Array) -> tuple[Totals, Values]:
    """Take a draw for each row of noise, of which those numbered under `size` count. Return what is kept of each."""

    def add(totals: Totals, noise: Array) -> tuple[Totals, Any]:
        count, mean, squares, rough = totals
        kept, cells, variances = draw(noise, count)
        weight, change = count < size, {name: cells[name] - mean[name] for name in mean}
        mean = {name: mean[name] + change[name] * (weight / (count + 1)) for name in mean}
        squares = {
            name: squares[name] + weight * (change[name] ** 2 * (count / (count + 1)) + variances.get(name, 0))
            for name in squares
        }
        rough = {name: rough[name] + weight * variances[name] for name in rough}
        return Totals(count + 1, mean, squares, rough), kept | {
            "maps": {name: cells[name] for name in ("rating", "propensity") if name in cells}
        }

    return jax.lax.scan(add, totals, noise)


def collect(batch: Callable[[Totals, int], tuple[Totals, Values]], size: int, model: Model) -> Posterior:
    """Run numbered batches until there are `size` draws."""
    totals, batches, maps = jax.device_put(no_totals(model)), [], []
    wanted = min(size, max(FEWEST_MAPS, MAP_VALUES // totals.mean["rating"].size))
    for index in range(-(-size // BATCH)):
        totals, kept = batch(totals, index)
        maps += [kept.pop("maps")][: index * BATCH < wanted]
        batches.append(kept)
    totals, batches = jax.device_get((totals, batches))
    draws = jax.tree.map(lambda *parts: np.concatenate(parts)[:size], *batches)
    sds = {name: np.sqrt(each / size) for name, each in totals.squares.items()}
    return Posterior(
        draws | {"maps": jax.tree.map(lambda *parts: np.concatenate(parts)[:wanted], *maps)},
        totals.mean,
        sds,
        np.sqrt(totals.variances["rating"] / size),
    )


def draw_of(state: State, sites: dict[str, Any], units: AnyArray) -> Draw:
    """Boil one run of the model down. `units` is the cells whose log likelihood is kept."""
    rating, variance = state.z_ratings()
    priors = {name: sites[name]["fn"].log_prob(sites[name]["value"]) for name in TOP_PRIORS if name in sites}
    kept = state.kept | {"extras": state.extras, "log_prior": priors, "log_likelihood": log_likelihood(state, units)}
    draw, count = Draw(kept, {"rating": rating}, {"rating": variance}), state.sizes.covariates  # type: ignore[arg-type]
    if hasattr(state, "area_logit"):
        _add_reports(draw, state)
    if state.sizes.rated:
        _add_scores(draw, state)
        unrated = state.unit.mean() * state.unrated_effects if hasattr(state, "unrated_effects") else jnp.zeros(())
        draw.cells["attribution"] = state.by_type(draw.kept["beta"], unrated)
    else:
        draw.cells["attribution"] = -state.report_effects[:, 1 : 1 + count]
    if state.sizes.rated and hasattr(state, "area_logit"):
        _add_coefficients(draw, state)
    return draw


def _add_reports(draw: Draw, state: State) -> None:
    """Add the chance of a report in a whole period, which is that of a report in any of its slots."""
    (logit, variance), count = state.reported_logit, state.sizes.covariates
    yes, no = concentrations(state.area_logit, state.habit_field.rough)
    total = yes + no + state.slot_trials
    chance = (yes + state.slot_hits) / total
    chance_variance = chance * (1 - chance) / (total + 1)
    slots = next(each.slots for each in state.components if isinstance(each, AreaReports))
    if slots is not None:
        rate = jnp.minimum(slots * jax.nn.softplus(logit), 15.0)
        variance *= (slots * jax.nn.sigmoid(logit) / jnp.expm1(-rate)) ** 2
        logit, quiet = jnp.log(jnp.expm1(rate)), (1 - chance) ** slots
        curve = 1 + slots * (slots - 1) / 2 * chance_variance / (1 - chance) ** 2
        chance, chance_variance = (
            1 - jnp.minimum(quiet * curve, 1),
            chance_variance * (slots * quiet / (1 - chance)) ** 2,
        )
    draw.cells.update(logit=logit, chance=chance, smooth_logit=state.area_logit)
    draw.variances.update(logit=variance, chance=chance_variance)
    effects = state.report_effects[:, 1 : count + 2] - state.mimicked
    draw.kept.update(effects=effects[:, :count], exposure=effects[:, count], rough=state.habit_field.rough[:, 0])


def _add_scores(draw: Draw, state: State) -> None:
    """Add the scores' terms in SDs of a score, and the ratings on the scale where their intervals are Normal."""
    moments, (between, within), terms = state.score_moments, state.score_noise, state.terms
    mu = terms["mu"] + (moments.mean - state.rating).mean(axis=1, keepdims=True)
    draw.kept.update(
        mu=mu[:, 0], beta=state.unit * terms["beta"], between=jnp.sqrt(between[:, 0]), within=jnp.sqrt(within[:, 0])
    )
    draw.kept.update({"selection": (rating_weight(state) / state.unit)[:, 0]} if "selection_rating" in terms else {})
    draw.kept["unit"] = state.unit[:, 0]
    link = moments.mean
    if not all(family.linear for family in state.families):
        link = jnp.stack([family.link(mean) for family, mean in zip(state.families, moments.mean, strict=True)])
    smooth = moments.mean - state.unit * (state.rating - state.smooth_rating)
    draw.cells.update(
        smooth_rating=smooth,
        link=link,
        timing=state.timing_mean + state.timing_error + 0 * link,
        latent=state.rating,
        between=moments.between,
        within=moments.within,
    )
    shares = [
        family.shares(state.rating[kind], state.between[kind, 0], state.within[kind, 0])
        for kind, family in enumerate(state.families)
        if isinstance(family, GradedScores)
    ]
    draw.cells.update({"share": jnp.vstack(shares)} if shares else {})


def _add_coefficients(draw: Draw, state: State) -> None:
    """Add the coefficients for one SD of a score, and the log odds of reporting against an average area like it."""
    terms, at, sited = state.terms, state.layout.rated_at, state.layout.sited
    draw.kept.update(
        alpha=(jnp.where(sited > 0, terms["alpha"], state.area_slope) / state.unit)[:, 0],
        theta=terms["theta"],
        slope=(state.area_slope / state.unit)[:, 0],
        pooled_alpha=jnp.where(sited.any(), state.pooled["alpha"], state.pooled_slope)[0] / state.unit.mean(),
        pooled_theta=state.pooled["theta"],
        alpha_spread=state.scales["alpha_spread"][0] / state.unit.mean(),
        theta_spread=state.scales["theta_spread"][0],
    )
    logit, variance = (each[at] for each in state.reported_logit)
    by_covariates, by_exposure = (
        terms["theta"] @ state.covariates,
        draw.kept["exposure"][at, None] * state.layout.exposure,
    )
    habit = logit - state.area_slope * state.rating - by_covariates - by_exposure
    habit = jnp.where(sited > 0, getattr(state, "site_habit", 0.0), habit)
    taught = (state.slot_trials[at].sum(axis=1) > 0).astype(float)
    share, variance = taught / jnp.maximum(taught.sum(), 1), (1 - sited) * variance
    draw.cells["propensity"] = centred(
        jnp.vstack([state.pooled["theta"] @ state.covariates + share @ habit, by_covariates + habit])
    )
    draw.variances["propensity"] = draw.cells["propensity_variance"] = jnp.vstack([share**2 @ variance, variance])
