"""Two groups of areas, and how far apart their covariates are."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.errors import listing, require, unknown
from urban_bayes.io.values import positions
from urban_bayes.posterior.training import Training

# A covariate, whose lowest and highest terciles are compared, or two lists of area ids by name.
Grouping = str | Mapping[str, Iterable[str]]


class Groups(NamedTuple):
    """Two names, and (group, area) marks of their inhabited members."""

    names: tuple[str, ...]
    members: np.ndarray


def groups_of(training: Training, groups: Grouping) -> Groups:
    """Resolve a grouping."""
    ids, inhabited = training.areas["area_id"], training.inhabited
    members = np.zeros((2, len(ids)), bool)
    if isinstance(groups, str):
        if groups not in training.covariates:
            raise unknown("covariate", groups, training.covariates)
        names = tuple(f"{end} third by {groups}" for end in ("lowest", "highest"))
        tercile = quantile_groups(training.areas[groups].to_numpy()[inhabited], 3)
        members[:, inhabited] = (tercile == tercile.min(), (tercile == tercile.max()) & (tercile > tercile.min()))
    else:
        require(
            isinstance(groups, Mapping) and len(groups) == 2,
            "groups is a covariate's name, or two lists of area ids by name.",
        )
        names = tuple(groups)
        for at, (name, given) in enumerate(groups.items()):
            asked = pd.Series([given] if isinstance(given, str) else list(given), dtype="str").astype("category")
            found = positions(asked, ids)
            if (found < 0).any():
                raise unknown(f"area in the group {name!r}:", asked[found < 0].iloc[0], ids)
            members[at, found] = True
        require(not members.all(axis=0).any(), f"These areas are in both groups: {listing(ids[members.all(axis=0)])}.")
    for name, marks in zip(names, members & inhabited, strict=True):
        require(marks.any(), f"The group {name!r} is empty: it has no inhabited area.")
    return Groups(names, members & inhabited)


def mean_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the mean of |a - b| over all pairs, from one sort and without forming the pairs.

    >>> mean_distance(np.array([0.0, 2.0]), np.array([1.0, 5.0]))
    2.5
    """
    second = np.sort(second)
    below, sums = np.searchsorted(second, first), np.append(0, np.cumsum(second))
    return float(np.mean(first * (2 * below - len(second)) + sums[-1] - 2 * sums[below]) / len(second))


def covariate_distances(training: Training, groups: Groups) -> np.ndarray:
    """Return each z-scored covariate's mean distance between the two groups' areas."""
    return np.array(
        [mean_distance(values[groups.members[0]], values[groups.members[1]]) for values in training.design().T]
    )


def quantile_groups(values: np.ndarray, count: int) -> np.ndarray:
    """Number the quantile groups from 0. Equal values share a group."""
    return np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
