"""Checks on a fit, graded pass, review or fail. ``docs/checks.md`` gives the thresholds."""

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaln, expit

from urban_bayes.city.adjacency import adjacency
from urban_bayes.city.counts import Counts
from urban_bayes.errors import listing
from urban_bayes.inference.draws import Posterior
from urban_bayes.posterior.estimates import NO_RATINGS
from urban_bayes.posterior.training import Training
from urban_bayes.settings import MOST_LOST

Grade = Literal["pass", "review", "fail"]


class Check(NamedTuple):
    """One check's verdict, with what was measured and what to do."""

    check: str
    grade: Grade
    detail: str


class Smooth(NamedTuple):
    """The posterior means without each cell's rough term, which would fit any data.

    Shapes: (type, area), and (type, 1) for `rough`, the SD of the rough habit. Unrated types' ratings are NaN.
    """

    rating: np.ndarray
    logit: np.ndarray
    rough: np.ndarray

    @classmethod
    def of(cls, found: Posterior, counts: Counts) -> "Smooth":
        """Take them from a posterior."""
        rating = np.full(counts.hits.shape, np.nan)
        rating[counts.rated] = found.mean.get("smooth_rating", np.nan)
        rough = found.draws.get("rough", np.ones((1, len(rating)))).mean(axis=0)[:, None].astype(float)
        return cls(rating, found.mean.get("smooth_logit", np.zeros_like(rating)), rough)


def grade(value: float, review: float, fail: float) -> Grade:
    """Grade a value that is worse when larger. One that is not a number fails."""
    return "pass" if value <= review else "review" if value <= fail else "fail"


def svi_convergence(history: pd.DataFrame, converged: bool, tolerance: float) -> Check:
    """Report the last check of SVI's stopping rule."""
    last = history.iloc[-1]
    if len(history) < 3:
        return Check(
            "convergence", "fail", f"{last['step']:.0f} steps are too few to judge convergence. Raise max_steps."
        )
    if last["lost"] > MOST_LOST:
        advice = "Check the priors, and the ratings and covariates for extreme values."
        return Check("convergence", "fail", f"Not converged: {last['lost']:.0%} of the steps overflowed. {advice}")
    moved = (
        f"after {last['step']:,.0f} steps, the coefficients were moving by {last['coefficients']:.2f} posterior SDs "
        f"and the ratings by {last['ratings']:.2f} (tolerance {tolerance:g})"
    )
    if converged:
        return Check("convergence", "pass", f"Converged: {moved}.")
    return Check(
        "convergence",
        "fail",
        f"Not converged: {moved}. The largest move was {last['largest']:.2f}. Raise max_steps.",
    )


def nuts_convergence(r_hat: float, effective: float, diverging: float) -> Check:
    """Grade the coefficients' worst R-hat and effective sample size, and the share of divergent draws."""
    badness = np.max([(r_hat - 1) / 0.02, 200 / effective, diverging / 0.03])
    detail = (
        f"The coefficients have R-hat up to {r_hat:.3f} and at least {effective:,.0f} effective "
        f"draws; {diverging:.1%} of draws diverged."
    )
    return Check(
        "convergence", grade(badness, 1, 5), detail + ("" if badness <= 1 else " Run longer, or raise target_accept.")
    )


def identification(training: Training, bases: np.ndarray) -> Check:
    """Say what the data cannot identify."""
    types = np.array(training.types)
    if not training.rated.any():
        return Check("identification", "review", NO_RATINGS)
    if not training.reported.any():
        return Check("identification", "pass", "No reports were used, so there are ratings and no coefficients.")
    if not (bases != "").any():
        detail = (
            "No type has both inspections and reports, so the coefficients, and the unrated "
            "types' ratings, rest on the priors."
        )
        return Check("identification", "review", detail)
    if (bases == "areas").any():
        return Check(
            "identification",
            "review",
            "Too few reports were matched to inspected sites for "
            f"{listing(types[bases == 'areas'], 4)}. Their coefficients "
            "come from whole areas, so they also reflect how many things an area has to report.",
        )
    return Check("identification", "pass", "Reports at inspected sites separate conditions from willingness to report.")


def predictive_fit(training: Training, counts: Counts, smooth: Smooth) -> list[Check]:
    """Compare replicates with the data in the share of areas that have no report."""
    if not counts.reported.any():
        return []
    gaps, types = {}, np.array(training.types)
    chance, strength = expit(smooth.logit.astype(float)).clip(1e-9, 1 - 1e-9), smooth.rough**-2
    yes, no = strength / (1 - chance), strength / chance
    silent = np.exp(betaln(yes, no + counts.slot_trials) - betaln(yes, no))
    for kind in np.flatnonzero(counts.reported):
        seen = counts.trials[kind] > 0
        expected, found = silent[kind, seen].mean(), np.mean(counts.slot_hits[kind, seen] == 0)
        label = f"{found:.0%} of areas had no {types[kind]} report, against {expected:.0%} in replicates"
        gaps[label] = abs(found - expected) - 2 * np.sqrt(expected * (1 - expected) / seen.sum())
    worst = max(gaps, key=gaps.__getitem__)
    verdict = grade(gaps[worst], 0.08, 0.2)
    advice = "" if verdict == "pass" else " Look for a gap in the feed."
    return [Check("predictive fit", verdict, f"The largest mismatch: {worst}.{advice}")]


def spatial_residuals(training: Training, counts: Counts, smooth: Smooth) -> Check:
    """Find the largest Moran's I that chance cannot explain in what the smooth fields leave."""
    graph, chance = (
        adjacency(counts.links, len(training.areas)),
        expit(smooth.logit.astype(float)).clip(1e-9, 1 - 1e-9),
    )
    binomial = np.where(counts.trials > 0, counts.slot_trials, np.nan) * chance * (1 - chance)
    sites = training.data["sites"].to_numpy()
    residuals = {
        "reports": (counts.slot_hits - counts.slot_trials * chance)
        / np.sqrt(binomial * (1 + binomial * smooth.rough**2)),
        "ratings": (training.data["score"].to_numpy() - smooth.rating) / np.sqrt(0.1 + 1 / np.maximum(sites, 1)),
    }
    residuals["ratings"][counts.design.effects["type"]] = np.nan  # there the raw scores hold the visits' effects too
    found = {}
    for what, values in residuals.items():
        seen = np.isfinite(values).astype(float)
        values = np.nan_to_num(values).clip(-4, 4)
        centred = seen * (values - values.sum(axis=1, keepdims=True) / np.maximum(seen.sum(axis=1, keepdims=True), 1))
        pairs = np.sum(seen * (seen @ graph), axis=1)
        for kind in np.flatnonzero((pairs >= 40) & centred.any(axis=1)):
            moran = (
                centred[kind]
                @ (graph @ centred[kind])
                / pairs[kind]
                / (centred[kind] @ centred[kind] / seen[kind].sum())
            )
            found[f"{moran:.2f}, for {training.types[kind]} {what}"] = moran - 3 * np.sqrt(2 / pairs[kind])
    if not found:
        return Check("spatial residuals", "pass", "Too few neighbouring areas have data to show a pattern.")
    worst = max(found, key=found.__getitem__)
    verdict = grade(found[worst], 0.1, 0.3)
    advice = "" if verdict == "pass" else " Neighbours are more alike than the model allows: raise basis_size."
    return Check("spatial residuals", verdict, f"The largest Moran's I of the residuals is {worst}.{advice}")


def saturation(training: Training, counts: Counts) -> Check:
    """Find types that are reported in nearly every period, where the worst areas all look alike."""
    period, seen = training.calendar.period, counts.trials > 0
    share = np.sum(seen & (counts.slot_hits >= 0.9 * counts.slot_trials), axis=1) / np.maximum(seen.sum(axis=1), 1)
    if share.max() <= 0.1:
        return Check("saturation", "pass", "No type is reported so often that the worst areas look alike.")
    names = listing(np.array(training.types)[np.argsort(-share)][: np.sum(share > 0.1)], 4)
    advice = "" if period == "day" else ' Use a shorter period, such as "day".'
    return Check(
        "saturation",
        grade(share.max(), 0.1, 0.5),
        f"Up to {share.max():.0%} of areas report {names} in nine {period}s out of ten, "
        f"so the worst look alike.{advice}",
    )
