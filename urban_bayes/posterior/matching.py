"""The check on coefficients that hang on the matching distance."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from urban_bayes.city.city import City
from urban_bayes.city.counts import FEWEST_SITE_HITS, Counts
from urban_bayes.city.sites import BY_DISTANCE
from urban_bayes.posterior.checks import Check, Grade

FACTORS = (0.5, 2.0, 4.0)
REVIEW_SHIFT = 2.5


def matching_distance(city: City, counts: Counts, coefficients: pd.DataFrame) -> Check:
    """Rematch at other distances, and see how far a plain logistic regression's coefficients move."""
    reports = city.reports
    by_distance = reports["type"][(reports["site"] == BY_DISTANCE) & reports["x"].notna()].unique()
    sd = coefficients[coefficients["basis"] == "sites"].set_index(["type", "term"])["sd"]
    kinds = [kind for kind in by_distance if (city.types[kind], "rating") in sd.index]
    if not kinds:
        return Check(
            "matching distance", "pass", "No coefficient rests on reports that were matched to sites by distance."
        )
    city, terms, shifts = (
        replace(city, reports=reports[reports["type"].isin(kinds)]),
        ["rating", *city.covariates],
        [],
    )
    base = site_regressions(counts, kinds)
    for factor in FACTORS:
        for kind, (moved, error) in site_regressions(
            replace(city, match_distances=factor * city.match_distances).counts(), kinds
        ).items():
            (first, first_error), metres = base[kind], city.match_distances[kind]
            scale = np.maximum(error, sd[city.types[kind]][terms])
            flips = (
                (first * moved < 0) & (np.abs(first) > 2 * np.maximum(first_error, scale)) & (np.abs(moved) > 2 * scale)
            )
            for term, flip, shift, was, now in zip(
                terms, flips, np.abs(moved - first) / scale, first, moved, strict=True
            ):
                text = (
                    f"{city.types[kind]}'s {term} coefficient goes from {was:.2f} at {metres:g} m to "
                    f"{now:.2f} at {factor * metres:g} m"
                )
                shifts.append((bool(flip), shift, text))
    flip, shift, text = max(shifts)
    verdict: Grade = "fail" if flip else "review" if shift > REVIEW_SHIFT else "pass"
    advice = "" if verdict == "pass" else " Match by site id if you can, and read this coefficient with care."
    return Check(
        "matching distance", verdict, f"In a plain regression, {text} ({shift:.1f} SDs, the largest move).{advice}"
    )


def site_regressions(counts: Counts, kinds: list[int]) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Regress each type's site reports on the mean score and the covariates. Return estimates and errors."""
    found = {}
    for kind, sites in counts.site_reports().groupby("type"):
        hits, trials = sites["hits"].to_numpy(), sites["trials"].to_numpy()
        if kind not in kinds or hits.sum() < FEWEST_SITE_HITS / 2:
            continue
        design = np.column_stack([np.ones(len(sites)), sites["score"], counts.covariates[sites["area"]]])
        estimate = np.append(np.log(hits.sum() / trials.sum()), np.zeros(design.shape[1] - 1))
        penalty = np.diag([0.0] + [1.0] * (design.shape[1] - 1))
        for _ in range(8):
            chance = expit(design @ estimate)
            covariance = np.linalg.inv((design.T * (trials * chance * (1 - chance))) @ design + penalty)
            estimate += np.clip(covariance @ (design.T @ (hits - trials * chance) - penalty @ estimate), -1, 1)
        found[kind] = estimate[1:], np.sqrt(np.diag(covariance))[1:]
    return found
