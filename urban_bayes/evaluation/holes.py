"""Hide blocks of areas and periods in real reports, and score the ways of filling them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from urban_bayes.city.adjacency import adjacency
from urban_bayes.city.city import City
from urban_bayes.city.collapse import report_periods
from urban_bayes.city.gaps import Gap
from urban_bayes.errors import require
from urban_bayes.evaluation.partial_convolution import fill_by_convolution
from urban_bayes.posterior.fitting import run_svi

MOST_AREAS, MOST_VALUES = 5000, 50_000_000


def irregular_holes(
    neighbours: np.ndarray, periods: int, share: float, rng: np.random.Generator
) -> list[tuple[list[int], int, int]]:
    """Return (areas, first period, end period) blocks that hide about a share of the whole.

    Each block is a random walk over neighbouring areas, for a tenth to all of the window.
    """
    holes, hidden = [], np.zeros((len(neighbours), periods), bool)
    while hidden.mean() < share:
        walk = [int(rng.integers(len(neighbours)))]
        for _ in range(int(len(neighbours) * rng.uniform(0.03, 0.15))):
            walk.append(int(rng.choice(np.flatnonzero(neighbours[walk[-1]]))))
        length = int(np.clip(periods * rng.uniform(0.1, 1.1), 1, periods))
        first = int(rng.integers(periods - length + 1))
        holes.append((sorted(set(walk)), first, first + length))
        hidden[walk, first : first + length] = True
    return holes


def score_filling(city: City, share: float = 0.15, seed: int = 0, steps: int = 600, **settings: Any) -> pd.Series:
    """Return each method's mean log loss over the hidden (type, area, period) values. Lower is better.

    The neighbours' mean is their observed frequency, from further out where they are hidden too. It and the
    city mean follow the city's rises and falls over time, as the posterior does. Cells in the city's own gaps,
    and partial periods, are not scored. `steps` are the network's, and `settings` go to `run_svi`.
    """
    calendar, rng = city.calendar, np.random.default_rng(seed)
    shape = (len(city.types), len(city.areas), len(calendar))
    require(
        shape[1] <= MOST_AREAS and np.prod(shape) <= MOST_VALUES,
        f"This comparison is limited to {MOST_AREAS:,} areas and {MOST_VALUES:,} values.",
    )
    neighbours = adjacency(city.links, shape[1]).toarray()

    def marked(holes: list[tuple[list[int], int, int]]) -> np.ndarray:
        hidden = np.zeros(shape[1:], bool)
        for areas, first, last in holes:
            hidden[areas, first:last] = True
        return hidden

    holes, bounds = irregular_holes(neighbours, shape[2], share, rng), calendar.bounds().tolist()
    hidden, reported = marked(holes), np.zeros((shape[0] * shape[1], shape[2]))
    reported[report_periods(city)] = 1
    reported = reported.reshape(shape)
    fit = run_svi(
        city.with_gaps([Gap(bounds[first], bounds[last], areas, declared=True) for areas, first, last in holes]),
        seed=seed,
        **settings,
    )
    filled, posterior = fit.fill_gaps(), np.full(shape, np.nan)
    kind, area = (
        pd.Index(city.types).get_indexer(filled["type"]),
        pd.Index(city.areas["area_id"]).get_indexer(filled["area_id"]),
    )
    posterior[
        kind, area, calendar.index(filled["period"].to_numpy().astype("datetime64[D]").astype(int).clip(calendar.start))
    ] = filled["mean"]

    whole = (city.by_period.seen.shares > 0.999)[city.by_period.seen.pattern]
    seen = whole & ~hidden
    hits = reported * seen
    overall = (hits.sum(axis=(1, 2), keepdims=True) + 0.5) / (seen.sum(axis=(1, 2), keepdims=True) + 1)
    by_period = (hits.sum(axis=1, keepdims=True) + 5) / (seen.sum(axis=1, keepdims=True) + 5 / overall)
    # Ratios of hits to the city's expectation, pooled over the area and then ever wider rings until there are data.
    found, expected = hits.sum(axis=2), (seen * by_period).sum(axis=2)
    ring = neighbours + np.eye(shape[1])
    near_found, near_expected = found @ ring, expected @ ring
    for _ in range(10):
        near_found, near_expected = (
            np.where(near_expected > 0, each, each @ ring) for each in (near_found, near_expected)
        )
    practice = np.array([marked(irregular_holes(neighbours, shape[2], share, rng)) for _ in range(60)])
    chances = {
        "posterior": posterior,
        "partial convolutions": fill_by_convolution(
            hits, ~hidden & (calendar.shares() > 0.999), neighbours, practice, steps, seed
        ),
        "neighbours' mean": by_period * ((near_found + 2) / (near_expected + 2))[..., None],
        "city mean": np.broadcast_to(by_period, shape),
    }
    scored = whole & hidden & np.isfinite(posterior)
    truth, clipped = (
        reported[scored],
        {name: values[scored].astype(float).clip(1e-5, 0.99) for name, values in chances.items()},
    )
    return pd.Series(
        {name: -np.mean(xlogy(truth, chance) + xlogy(1 - truth, 1 - chance)) for name, chance in clipped.items()}
    )
