"""Simulated cities, event by event, with the truth behind them."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from scipy.special import expit

from urban_bayes.city import graph
from urban_bayes.city.build import build_city
from urban_bayes.city.calendar import iso, to_day
from urban_bayes.city.city import City
from urban_bayes.errors import unknown
from urban_bayes.io.areas import Shapes, read_areas
from urban_bayes.simulate import maps, moving, scoring
from urban_bayes.simulate.scenario import COVARIATES, LOGGED, SIZES, Scenario

START = np.datetime64("2022-01-03")
# How much worse than its level a site is on a visit that a report brought.
PROMPTED_DROP = 0.8
# The addresses in an area that report a busy type.
STREET = 2000


@dataclass(frozen=True)
class Truth:
    """What a fit of the whole simulated city should find, in the same units.

    Attributes
    ----------
    coefficients
        `type`, `term` and `value`, for the rated types and "pooled".
    ratings
        `area_id`, `type`, `value`, whether the type is `rated` and the area `inspected`, and for a rated
        type the `score` in the inspector's units, at the window's end.
    reports
        `area_id`, `type` and `value`, the chance of a report in a week.
    missing
        `area_id`, `type` and `value`: how many more reports of a rated type there would be at the typical willingness.
    ratings_on
        Gives the `ratings` of any date in the window.
    improved, improved_on
        The ids of the areas with an `improvement`, and its date.
    """

    coefficients: pd.DataFrame
    ratings: pd.DataFrame
    reports: pd.DataFrame
    missing: pd.DataFrame
    ratings_on: Callable[[Any], pd.DataFrame]
    improved: list[str]
    improved_on: str


class _World(NamedTuple):
    """The hidden state, each array with one row for each type."""

    latent: np.ndarray
    alpha: np.ndarray
    theta: np.ndarray
    pooled: np.ndarray  # alpha, then theta
    site_logit: np.ndarray  # without alpha times the level
    area_logit: np.ndarray
    inspected: np.ndarray
    moves: moving.Moves | None = None


def simulate_city(
    seed: int = 0, *, size: str = "small", polygons: Shapes | None = None, **scenario: Any
) -> tuple[City, Truth]:
    """Simulate a city's inspections and reports.

    Each site has a true level around its area's rating. Inspectors score it with noise, and residents report
    it according to the level, their demographics, and habits that demographics don't explain.

    Parameters
    ----------
    seed
        The same seed gives the same city.
    size
        "small", or "paper" for 2,292 areas, 139 types of which 5 are rated, 78 weeks and 400,000 sites.
    polygons
        Areas with an `area_id`, in place of a random map.
    **scenario
        Any attribute of `urban_bayes.simulate.scenario.Scenario`, such as ``areas=500`` or ``grades=True``.

    Examples
    --------
    >>> city, truth = simulate_city(seed=0, areas=30, types=3, rated=1, sites=200)
    >>> city.rated_types
    ('Rodent',)
    """
    if size not in SIZES:
        raise unknown("size", size, SIZES)
    for name in set(scenario) - {each.name for each in fields(Scenario)}:
        raise unknown("scenario keyword", name, [each.name for each in fields(Scenario)])
    rng = np.random.default_rng(seed)
    plan = Scenario(**SIZES[size] | scenario)
    areas = read_areas(maps.random_map(plan.areas, rng) if polygons is None else polygons)
    plan = replace(plan, areas=len(areas))
    smooth = _smooth_fields(graph.in_metres(areas), plan, rng)

    def field(count: int) -> np.ndarray:
        share = rng.beta(8 * plan.smooth + 0.01, 8 * (1 - plan.smooth) + 0.01, (count, 1))
        return maps.standardised(
            np.sqrt(share) * smooth(count) + np.sqrt(1 - share) * rng.normal(size=(count, plan.areas))
        )

    centre, sd, loading = np.array(list(COVARIATES.values()))[: plan.covariates].T.reshape(3, -1, 1)
    design = maps.standardised(loading * field(1) + np.sqrt(1 - loading**2) * field(plan.covariates))
    for name, values in zip(plan.covariate_names, centre + sd * design, strict=True):
        areas[name] = np.exp(values) if name in LOGGED else values
    areas["population"] = np.round(rng.lognormal(8.1, 0.3, plan.areas))

    # The troubles have random numbers of their own, so that a seed gives the same city with and without them.
    world, other = _world(design, field, smooth, plan, rng), np.random.default_rng([seed, 1])
    world, options = _troubled(
        world, areas, _smooth_fields(graph.in_metres(areas), plan, other) if plan.shared_habit else smooth, plan, other
    )
    if plan.moving:
        later = np.random.default_rng([seed, 2])
        world = world._replace(
            moves=moving.moves(plan, design, _smooth_fields(graph.in_metres(areas), plan, later), later)
        )
    reports, inspections, chance, expected = _events(world, areas, plan, rng, other)
    logged = [name for name in plan.covariate_names if name in LOGGED]
    end = START + np.timedelta64(7 * plan.weeks, "D")
    city = build_city(
        areas, reports, inspections, plan.covariate_names, START, end, log=logged, name="Simulated city", **options
    )
    return replace(city, simulated=True), _truth(city, world, chance, expected, plan)


def _smooth_fields(polygons: np.ndarray, plan: Scenario, rng: np.random.Generator) -> maps.Fields:
    centres, edges = shapely.get_coordinates(shapely.centroid(polygons)), graph.shared_borders(graph.contacts(polygons))
    links = np.vstack([edges, graph.bridges(edges, centres)])
    if plan.smoothness == "graph":
        return maps.graph_fields(links, plan.areas, plan.reach, rng)
    return maps.distance_fields(centres, links, plan.reach, rng)


def _world(
    design: np.ndarray, field: maps.Fields, smooth: maps.Fields, plan: Scenario, rng: np.random.Generator
) -> _World:
    types, names = plan.types, plan.covariate_names

    def effects(mean: Any, sd: float, spread: float, fixed: Any) -> tuple[np.ndarray, np.ndarray]:
        pooled = rng.normal(mean, sd, len(names))
        by_type = rng.normal(pooled, spread, (types, len(names)))
        for name, value in fixed.items():
            pooled[names.index(name)] = by_type[:, names.index(name)] = value
        return pooled, by_type

    def sized(scale: float) -> np.ndarray:
        return scale * rng.lognormal(0, 0.2, (types, 1))

    richer = np.array([name == "income" for name in names])
    _, beta = effects(0.3 * plan.signal * richer, 0.12 * plan.signal, 0.15 * plan.signal, plan.beta)
    pooled_theta, theta = effects(0.05 + 0.15 * richer, 0.12, 0.08, plan.theta)
    pooled_alpha = plan.alpha * rng.lognormal(0, 0.15)
    alpha = rng.normal(pooled_alpha, 0.15, (types, 1))

    loadings = rng.normal(0.5 * (np.arange(plan.factors) == 0), 0.87, (types, plan.factors)) / np.sqrt(
        max(plan.factors, 1)
    )
    own = sized(np.sqrt(1 - plan.shared)) * field(types)
    latent = beta @ design + 0.9 * plan.signal * (np.sqrt(plan.shared) * loadings @ field(plan.factors) + own)

    # One civic habit is common to all types, and a type's own habit shows at its sites and in its areas alike.
    common = sized(0.6 * plan.habit) * field(1)
    habit = common + sized(0.8 * plan.habit) * field(types)
    at_sites = 0.6 * habit + sized(0.6 * plan.habit) * field(types)
    buildings = effects(0.15 * np.array([name == "density" for name in names]), 0.03, 0.05, {})[1] @ design
    base = np.where(
        np.arange(types) < plan.rated, rng.normal(-1.8, 0.4, types), rng.normal(-2.8, 1.2, types).clip(-6, 0.5)
    )
    area_logit = (
        base[:, None]
        + alpha * scoring.expected(latent, np.hypot(plan.noise, plan.between), plan)
        + theta @ design
        + habit
        + buildings
    )
    per_area = plan.sites / max(plan.rated, 1) / (plan.areas * plan.inspected)
    site_logit = rng.normal(-np.log(8 * max(per_area, 5)) - 0.7, 0.2, (types, 1)) + theta @ design + at_sites
    priority = (smooth(types) + rng.normal(size=(types, plan.areas))).argsort(axis=1).argsort(axis=1)
    inspected = (priority < np.ceil(plan.inspected * plan.areas)) & (np.arange(types) < plan.rated)[:, None]
    return _World(latent, alpha, theta, np.append(pooled_alpha, pooled_theta), site_logit, area_logit, inspected)


def _troubled(
    world: _World, areas: pd.DataFrame, smooth: maps.Fields, plan: Scenario, rng: np.random.Generator
) -> tuple[_World, dict[str, Any]]:
    """Add the troubles that change whole areas, and return the options of `build_city` that go with them."""
    options: dict[str, Any] = {"lower_is_better": plan.type_names[: plan.rated] * plan.counts}
    options |= {"adjust": ["inspector"]} if plan.inspectors and plan.rated else {}
    site_logit, area_logit, inspected = world.site_logit, world.area_logit.copy(), world.inspected
    if plan.shared_habit:
        habit = plan.shared_habit * maps.standardised(smooth(1) + 0.6 * rng.normal(size=plan.areas))
        site_logit, area_logit = site_logit + habit, area_logit + habit
    if plan.exposure:
        size = rng.normal(0, 0.7, plan.areas)
        areas["population"], area_logit = np.round(3300 * np.exp(size)), area_logit + plan.exposure * size
    if plan.busy:
        area_logit[-1] += 2 - area_logit[-1].mean()
    if plan.repute:
        repute = maps.standardised(maps.standardised(world.latent) - maps.standardised(area_logit))
        priority = plan.repute * repute + np.sqrt(1 - plan.repute**2) * rng.normal(size=repute.shape)
        inspected = priority.argsort(axis=1).argsort(axis=1) < inspected.sum(axis=1, keepdims=True)
    if plan.margins:
        name = plan.covariate_names[0]
        sd = plan.margins * COVARIATES[name][1] * rng.uniform(0.5, 1.5, plan.areas)
        areas[name] *= np.exp(rng.normal(0, sd))
        areas["margin"], options["margins"] = 1.645 * sd * areas[name], {name: "margin"}
    return world._replace(site_logit=site_logit, area_logit=area_logit, inspected=inspected), options


def _events(
    world: _World, areas: pd.DataFrame, plan: Scenario, rng: np.random.Generator, other: np.random.Generator
) -> tuple[pd.DataFrame, pd.DataFrame | None, np.ndarray, np.ndarray]:
    """Return the reports, the inspections, and each (type, area)'s weekly chance of a report and its mean total."""
    reports, inspections, (quiet, expected) = [], [], np.empty((2, *world.area_logit.shape))
    each, ids = plan.sites // max(plan.rated, 1), areas["area_id"].tolist()
    centres = shapely.get_coordinates(shapely.centroid(areas["geometry"].to_numpy()))

    def weekly(chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        row, week = np.nonzero(rng.random((chance.shape[1], plan.weeks), np.float32) < chance.T)
        return row, 7 * week + rng.integers(7, size=len(row))

    for kind in range(plan.types):
        # What time adds in each (week, area), to the level of a site and to the logit of a report.
        drift = reporting = np.zeros((1, plan.areas))
        if world.moves:
            drift, reporting = world.moves.rating_at(np.arange(plan.weeks) + 0.5, kind), world.moves.reporting(kind)
        noise = np.hypot(plan.noise, plan.between)
        change = np.subtract(*(scoring.expected(world.latent[kind] + each, noise, plan) for each in (drift, 0)))
        chance = expit(world.area_logit[kind] + world.alpha[kind] * change + reporting)
        area, day = weekly(chance)
        quiet[kind], expected[kind] = 1 - chance.mean(axis=0), plan.weeks * chance.mean(axis=0)
        address = np.full(len(day), -1)
        if kind == plan.types - 1 and plan.busy:  # Poisson reports with the same chance of at least one
            area = np.repeat(
                np.arange(plan.areas),
                other.poisson(
                    plan.weeks
                    * np.logaddexp(0, world.area_logit[kind])
                    * np.maximum(np.exp(world.area_logit[kind] - 2), 1)
                ),
            )
            day, address = (
                other.integers(7 * plan.weeks, size=len(area)),
                plan.sites + other.integers(STREET, size=len(area)),
            )
            quiet[kind] **= np.maximum(np.exp(world.area_logit[kind] - 2), 1)
        if kind == plan.types - 1 and plan.repeat_caller:
            every = np.arange(7 * plan.weeks)
            area, day, address = (
                np.r_[area, 0 * every + world.latent[kind].argmax()],
                np.r_[day, every],
                np.r_[address, 0 * every + plan.sites],
            )
        reports.append(pd.DataFrame({"day": day, "type": kind, "area": area, "site": address}, dtype=np.int32))
        if kind >= plan.rated:
            continue
        visited = np.flatnonzero(world.inspected[kind])
        busy = rng.lognormal(0, 0.7, len(visited))
        area = np.append(visited, rng.choice(visited, max(each - len(visited), 0), p=busy / busy.sum()))[:each]
        level = rng.normal(world.latent[kind, area], plan.between)
        by_level = world.alpha[kind] * scoring.expected(level + drift[:, area], plan.noise, plan)
        chance = expit(world.site_logit[kind, area] + by_level + reporting[:, area])
        quiet[kind] *= np.exp(np.bincount(area, np.log1p(-chance).mean(axis=0), plan.areas))
        expected[kind] += np.bincount(area, plan.weeks * chance.mean(axis=0), plan.areas)
        site, day = weekly(chance)
        reports.append(
            pd.DataFrame({"day": day, "type": kind, "area": area[site], "site": kind * each + site}, dtype=np.int32)
        )
        late = day + other.integers(1, 15, len(day))
        answered = (other.random(len(day)) < plan.prompted) & (late < 7 * plan.weeks)
        routine = np.repeat(np.arange(each), 1 + rng.poisson(plan.repeats, each))
        seen = np.r_[
            rng.normal(level[routine], plan.noise), other.normal(level[site[answered]] - PROMPTED_DROP, plan.noise)
        ]
        day, site = (
            np.r_[rng.integers(7 * plan.weeks, size=len(routine)), late[answered]],
            np.r_[routine, site[answered]],
        )
        seen += drift[day // 7 % len(drift), area[site]]
        visits = {"day": day, "type": kind, "area": area[site], "site": kind * each + site}
        if plan.inspectors:
            visits["inspector"], strictness = scoring.inspectors(centres[area[site]], plan, other)
            seen += strictness
        inspections.append(pd.DataFrame(visits | {"rating": scoring.written(seen, plan, other)}))

    site_ids = pd.Index(np.arange(plan.sites + STREET)).astype("str")

    def named(parts: list[pd.DataFrame]) -> pd.DataFrame:
        rows = pd.concat(parts, ignore_index=True)
        labels = {"type": ("type", plan.type_names), "area_id": ("area", ids), "site_id": ("site", site_ids)}
        columns = {name: pd.Categorical.from_codes(rows.pop(key), known) for name, (key, known) in labels.items()}
        return rows.assign(
            date=(START + rows.pop("day").to_numpy().astype("timedelta64[D]")).astype("datetime64[s]"), **columns
        )

    return named(reports), named(inspections) if inspections else None, 1 - quiet, expected


def _ratings_on(cells: pd.DataFrame, scale: pd.DataFrame, world: _World, plan: Scenario, date: Any) -> pd.DataFrame:
    latent, weeks = world.latent, np.array([(to_day(date) - START.astype(int)) / 7])
    if world.moves:
        latent = latent + np.vstack([world.moves.rating_at(weeks, kind) for kind in range(plan.types)])
    rating = scoring.expected(latent, np.hypot(plan.noise, plan.between), plan)
    mean, sd, unit = (scale[[name]].to_numpy() for name in ("mean", "sd", "unit"))
    rated, (centre, step) = np.arange(plan.types)[:, None] < plan.rated, scoring.units(plan)
    score = np.where(rated, centre + step * rating, np.nan)
    value = np.where(rated, (score - mean) / sd, (rating - rating.mean(axis=1, keepdims=True)) / unit)
    return cells.assign(
        value=value.ravel(), score=score.ravel(), rated=np.repeat(rated, plan.areas), inspected=world.inspected.ravel()
    )


def _truth(city: City, world: _World, chance: np.ndarray, expected: np.ndarray, plan: Scenario) -> Truth:
    scale = city.rating_scale().reindex(plan.type_names)
    # One SD of each type's scores, in the simulation's own units. Unrated types take the rated ones' average.
    unit = scale[["sd"]].to_numpy() / scoring.units(plan)[1]
    typical = np.nanmean(unit) if plan.rated else 1.0
    cells = pd.DataFrame(
        {"area_id": np.tile(city.areas["area_id"], plan.types), "type": np.repeat(plan.type_names, plan.areas)}
    )
    ratings_on = partial(_ratings_on, cells, scale.assign(unit=typical), world, plan)
    willing = world.site_logit - world.site_logit.mean(axis=1, keepdims=True)
    missing = cells.assign(value=(expected * np.expm1(-willing)).ravel())[: plan.rated * plan.areas]
    improved = city.areas["area_id"][world.moves.improved != 0].tolist() if world.moves else []
    turn = iso(city.calendar.start + 7 * (world.moves.turn if world.moves else plan.weeks))
    by_type = np.hstack([world.alpha * unit, world.theta])[: plan.rated]
    pooled = world.pooled * np.append(typical, np.ones(plan.covariates))
    index = pd.MultiIndex.from_product(
        [[*plan.type_names[: plan.rated], "pooled"], ["rating", *plan.covariate_names]], names=["type", "term"]
    )
    coefficients = pd.DataFrame({"value": np.append(by_type, pooled)}, index).reset_index()
    return Truth(
        coefficients, ratings_on(city.end), cells.assign(value=chance.ravel()), missing, ratings_on, improved, turn
    )
