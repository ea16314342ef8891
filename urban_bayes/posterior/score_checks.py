"""Checks of a fit against the inspections themselves, and of what its answers lean on."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit, logit

from urban_bayes.city.counts import Counts
from urban_bayes.city.scales import Scale
from urban_bayes.errors import listing
from urban_bayes.inference.draws import Posterior
from urban_bayes.model.families.continuous import DEGREES
from urban_bayes.model.families.graded import SLOPE
from urban_bayes.posterior.checks import Check, Grade, grade
from urban_bayes.posterior.training import Training
from urban_bayes.settings import Priors

WELL_INSPECTED = 10
MOST_REPLICATES = 50_000


def score_checks(training: Training, counts: Counts, found: Posterior) -> list[Check]:
    """Set each rated type's scores beside what the fit expects of those same visits."""
    if not counts.rated.any():
        return []
    site = counts.visits["site"].to_numpy()
    offset = counts.design.matrix(len(site)) @ found.draws.get("visit_effect", np.zeros((1, 0))).mean(axis=0)
    fading = (counts.design.matrix(len(site)) == 1) @ found.draws.get("visit_fading", np.zeros((1, 0))).mean(axis=0)
    visits = counts.visits.assign(
        offset=offset,
        fading=np.minimum(fading, 1),
        **{name: counts.sites[name].to_numpy()[site] for name in ("type", "area")},
    )
    astray, distances, first_grade, rng = {}, {}, 0, np.random.default_rng(0)
    for kind, ((position, rows), scale) in enumerate(zip(visits.groupby("type"), counts.scales, strict=True)):
        name, area, shift = training.types[position], rows["area"].to_numpy(), rows["offset"].to_numpy()
        link, between, within = (found.mean[key][kind, area] for key in ("link", "between", "within"))
        rating, shift = found.mean["rating"][position, area], shift + found.mean["timing"][kind, area]
        slope = SLOPE if scale.grades else 1
        shift = shift - rows["fading"].to_numpy() * (link - found.mean["link"][kind].mean()) / slope
        expected = rating + scale.from_link(link + shift * slope) - scale.from_link(link)
        rows = rows.assign(
            gap=rows["score"] - expected, rating=rating, offset=shift, expected=expected, between=between, within=within
        )
        share, areas = _astray(rows)
        if areas:
            astray[f"{share:.0%} of the {areas:,} well-inspected areas of {name}"] = share - 2 * np.sqrt(0.01 / areas)
        rows = rows.sample(MOST_REPLICATES, random_state=0) if len(rows) > MOST_REPLICATES else rows
        shares = found.mean["share"][first_grade:][: len(scale.grades)] if scale.grades else np.zeros(0)
        distance, first_grade = _distance(rows, _replicates(rows, scale, shares, rng)), first_grade + len(scale.grades)
        distances[f"{distance:.0%}, for {name}, as {scale.family} scores"] = distance - 1.9 / np.sqrt(len(rows))
    own = Check(
        "own scores", "pass", f"No area has {WELL_INSPECTED} inspections of one type to compare its rating with."
    )
    if astray:
        worst = max(astray, key=astray.__getitem__)
        verdict = grade(astray[worst], 0.03, 0.12)
        advice = "" if verdict == "pass" else " Does some other column move the scores? Name it in adjust."
        own = Check(
            "own scores",
            verdict,
            f"The rating is over 3 standard errors from the area's own scores in {worst}.{advice}",
        )
    worst = max(distances, key=distances.__getitem__)
    verdict = grade(distances[worst], 0.1, 0.25)
    advice = "" if verdict == "pass" else " Try another family."
    detail = f"The share of scores below some value differs from that in replicates by up to {worst}.{advice}"
    return [own, Check("score distribution", verdict, detail)]


def _astray(rows: pd.DataFrame) -> tuple[float, int]:
    """Return the share of the well-inspected areas whose mean score is far from the expected one, and their number."""
    spread = rows.assign(between=rows["between"] * np.bincount(rows["site"])[rows["site"]])
    areas = spread.groupby("area").agg(
        gap=("gap", "mean"), size=("gap", "size"), between=("between", "mean"), within=("within", "mean")
    )
    areas = areas[areas["size"] >= WELL_INSPECTED]
    # Visits that were not routine may vary more than routine ones do.
    variance = np.maximum(areas["between"] + areas["within"], rows["gap"].var()) / areas["size"]
    return float((areas["gap"].abs() > 3 * np.sqrt(variance)).mean()), len(areas)


def _replicates(rows: pd.DataFrame, scale: Scale, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a z-score for each visit, from its family with the posterior's means."""
    mean, variance = rows["expected"].to_numpy(), (rows["between"] + rows["within"]).to_numpy()
    if scale.grades:
        above = (1 - np.cumsum(shares, axis=0)[:-1, rows["area"]]).clip(1e-6, 1 - 1e-6)
        passed = rng.random(len(rows)) < expit(logit(above) + SLOPE * rows["offset"].to_numpy())
        return scale.z(np.array(scale.grades))[passed.sum(axis=0)]
    if scale.family == "count":
        rate, routine = (np.abs(scale.mean + scale.sd * each) + 1e-9 for each in (mean, rows["rating"].to_numpy()))
        extra = np.maximum(variance * scale.sd**2 - routine, 1e-3 * routine**2) / routine**2
        return scale.z(np.sign(scale.mean) * rng.poisson(rate * extra * rng.gamma(1 / extra)))
    noise = (
        rng.standard_t(DEGREES, len(rows)) * np.sqrt(1 - 2 / DEGREES)
        if scale.family == "student"
        else rng.normal(size=len(rows))
    )
    return mean + np.sqrt(variance) * noise


def _distance(rows: pd.DataFrame, replicates: np.ndarray) -> float:
    """Return the largest gap between the two distributions, taken between the scores that occur."""
    scores = np.sort(rows["score"].to_numpy())
    values = np.unique(scores)
    cuts = (values[1:] + values[:-1]) / 2
    return float(
        np.abs(np.searchsorted(scores, cuts) - np.searchsorted(np.sort(replicates), cuts)).max(initial=0) / len(scores)
    )


def selection_check(training: Training, found: Posterior) -> list[Check]:
    """Estimate how far the uninspected areas' ratings would move if inspectors chose without regard to condition.

    When a logit has a weight w on a Normal value of variance v, the chosen and the rest differ by w v on average.
    Here v is what nothing else tells about an uninspected area's rating.
    """
    if "selection" not in found.draws:
        return []
    moves = {}
    for kind, position in enumerate(np.flatnonzero(training.rated)):
        missed, variance = training.data["inspections"].to_numpy()[position] == 0, found.sd["rating"][position] ** 2
        if missed.any():
            spread = np.sqrt(found.mean["rating"][position].var() + variance.mean())
            weight = found.draws["selection"][:, kind].mean()
            moves[training.types[position]] = -weight * variance[missed].mean() / spread
    name = max(moves, key=lambda each: abs(moves[each]))
    verdict: Grade = "pass" if abs(moves[name]) <= 0.5 else "review"
    detail = (
        f"Allowing for where inspectors went makes the uninspected areas about {abs(moves[name]):.1f} SDs of the "
        f"areas' ratings {'better' if moves[name] > 0 else 'worse'} for {name}, the largest move."
    )
    return [
        Check(
            "selection",
            verdict,
            detail + ("" if verdict == "pass" else " A few inspections at random would settle it."),
        )
    ]


def prior_check(posterior: xr.Dataset, found: Posterior, priors: Priors, taught: np.ndarray) -> list[Check]:
    """Find the coefficients whose posterior is nearly as wide as their prior. `taught` marks rated types with any."""
    widths: dict[str, float] = {}
    if "alpha" in posterior:
        sd = (
            posterior["alpha"].std(("chain", "draw"), skipna=False).to_series()
            * found.draws["unit"].mean(axis=0)[taught]
        )
        widths |= {
            f"{name}: rating": each / np.hypot(priors.alpha_sd, priors.alpha_spread) for name, each in sd.items()
        }
    if "theta" in posterior:
        sd = posterior["theta"].std(("chain", "draw"), skipna=False).to_series()
        widths |= {
            ": ".join(names): each / np.hypot(priors.theta_sd, priors.theta_spread) for names, each in sd.items()
        }
    vague = sorted((name for name, share in widths.items() if not share < 0.7), key=lambda name: -widths[name])
    if vague:
        detail = f"These coefficients are mostly their prior, since the data say little of them: {listing(vague, 4)}."
        return [Check("prior", "review", detail)]
    return (
        [Check("prior", "pass", f"No coefficient keeps over {max(widths.values()):.0%} of its prior's SD.")]
        if widths
        else []
    )
