"""Studies, each a list of independent trials. The functions compose: one's trials are the next one's."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.errors import require
from urban_bayes.studies.trial import Trial


def _replicate(name: str, seed: int, **recipe: Any) -> Trial:
    return Trial(replicate=name, seed=_seed(name, seed), **recipe)


def _seed(name: str, seed: int) -> int:
    """A seed of the trial's own, which does not move when other trials are added."""
    return zlib.crc32(f"{seed} {name}".encode()) >> 1


def rolling_windows(
    city: City, train_months: int = 18, test_months: int = 6, step_months: int = 1, *, seed: int = 0
) -> list[Trial]:
    """Slide a window from the city's first whole month. Three years give the paper's 13."""
    require(min(train_months, test_months, step_months) >= 1, "Each number of months must be at least 1.")
    trials = []
    for start in pd.date_range(city.start, city.end, freq=f"{step_months}MS"):
        split, end = (start + pd.DateOffset(months=months) for months in (train_months, train_months + test_months))
        if end <= city.end:
            first = str(start.date())
            trials.append(_replicate(first, seed, start=first, end=str(end.date()), split={"date": str(split.date())}))
    require(trials, f"The city's window, {city.calendar}, is shorter than {train_months} + {test_months} whole months.")
    return trials


def by_date(city: City, date: Any = None, *, seed: int = 0) -> list[Trial]:
    """Split once, by default before the last quarter of the window."""
    return [_replicate("split", seed, split={"date": city.last_quarter() if date is None else str(date)})]


def held_out_areas(city: City, folds: int = 5, *, keep_reports: bool = True, seed: int = 0) -> list[Trial]:
    """Hold out the inspections of each of some random folds of areas, and their reports too if asked."""
    require(2 <= folds <= len(city.areas), f"folds must be from 2 to the number of areas, {len(city.areas):,}.")
    parts = np.array_split(np.random.default_rng(seed).permutation(city.areas["area_id"].to_numpy()), folds)
    return [
        _replicate(f"fold {at + 1}", seed, split={"areas": sorted(part), "keep_reports": keep_reports})
        for at, part in enumerate(parts)
    ]


def held_out_types(city: City, *, seed: int = 0) -> list[Trial]:
    """Hold out each rated type's inspections, so that it must be rated from its reports and the other types."""
    require(len(city.rated_types) >= 2, "Holding out a type needs at least two rated types.")
    return [_replicate(name, seed, split={"types": [name], "keep_reports": True}) for name in city.rated_types]


def repeated(trials: Sequence[Trial], count: int, **synthetic: Any) -> list[Trial]:
    """Repeat each trial with new seeds.

    With ``synthetic=True``, or any of `semi_synthetic`'s keywords, each repeat gets new synthetic ratings.
    """
    require(count >= 1, "count must be at least 1.")
    wanted = synthetic.pop("synthetic", bool(synthetic))
    again = [
        replace(trial, replicate=f"{trial.replicate} #{at + 1}", seed=_seed(str(at), trial.seed))
        for trial in trials
        for at in range(count)
    ]
    return [replace(trial, synthetic=synthetic | {"seed": trial.seed}) for trial in again] if wanted else again


def subsampled(
    trials: Sequence[Trial], sizes: Sequence[int | float], types: Sequence[str] | None = None
) -> list[Trial]:
    """Keep each number (or share) of the training inspections, of some types or of all."""
    return [
        replace(
            trial,
            labels=trial.labels | {"ratings": size},
            subsample={"size": size, "types": types, "seed": _seed(str(size), trial.seed)},
        )
        for trial in trials
        for size in sizes
    ]


def with_models(trials: Sequence[Trial], models: Mapping[str, Mapping[str, Any]]) -> list[Trial]:
    """Run each trial with each model, as in ``{"gnn": {"method": "gnn", "variant": "full"}}``."""
    return [
        replace(
            trial,
            labels=trial.labels | {"model": name},
            method=model.get("method", trial.method),
            settings=trial.settings | {key: value for key, value in model.items() if key != "method"},
        )
        for name, model in models.items()
        for trial in trials
    ]


def search(
    train: City, grid: Mapping[str, Sequence[Any]], method: str = "svi", *, date: Any = None, seed: int = 0
) -> list[Trial]:
    """Try every combination of settings on a validation split. Run it on the training city, never the whole.

    A key such as "priors.reach" sets one prior. `StudyResult.best` gives the winning settings.
    """
    require(grid and all(len(values) for values in grid.values()), "Each setting in the grid needs at least one value.")
    (base,), trials = by_date(train, date, seed=seed), []
    for values in product(*grid.values()):
        chosen = dict(zip(grid, values, strict=True))
        priors = {key.removeprefix("priors."): value for key, value in chosen.items() if key.startswith("priors.")}
        settings = {key: value for key, value in chosen.items() if not key.startswith("priors.")} | (
            {"priors": priors} if priors else {}
        )
        trials.append(replace(base, labels=chosen, method=method, settings=settings))
    return trials
