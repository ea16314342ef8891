"""The scale that a type is scored on, and the family of distributions that suits it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from urban_bayes.errors import require
from urban_bayes.settings import FamilyName

MOST_GRADES, MOST_CHOSEN_GRADES = 30, 12


@dataclass(frozen=True)
class Scale:
    """One rated type's scores. All values have higher better, so a count of violations is negative.

    Attributes
    ----------
    mean, sd
        The constants of its z-scores.
    lowest, highest
        The ends of its scale, which may be infinite.
    grades, shares
        For a binary or ordinal scale, each grade in order, and its share of the scores.
    """

    family: FamilyName
    mean: float
    sd: float
    lowest: float
    highest: float
    grades: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()

    @property
    def linear(self) -> bool:
        """Whether its scores are measurements, whose ratings need no link to stay on the scale."""
        return self.family in ("normal", "student")

    def z(self, scores: np.ndarray | float) -> np.ndarray:
        """Turn scores into z-scores."""
        return (np.asarray(scores) - self.mean) / self.sd

    def from_link(self, values: np.ndarray) -> np.ndarray:
        """Return the z-scores of values on the family's link scale: the logit of a grade's place, or a count's log."""
        if self.grades:
            return self.z(self.lowest + (self.highest - self.lowest) * expit(values))
        return self.z(np.sign(self.mean) * np.exp(np.sign(self.mean) * values)) if self.family == "count" else values

    def to_link(self, ratings: np.ndarray) -> np.ndarray:
        """Undo `from_link`."""
        scores = self.mean + self.sd * np.asarray(ratings, float)
        if self.grades:
            return logit(np.clip((scores - self.lowest) / (self.highest - self.lowest), 1e-9, 1 - 1e-9))
        return np.sign(self.mean) * np.log(np.abs(scores) + 1e-12) if self.family == "count" else ratings


def scale_of(visits: pd.DataFrame, name: str, family: FamilyName | None, lower_is_better: bool) -> Scale:
    """Describe one type's inspections, which have a `rating` and an `area`. The family is chosen unless it is given."""
    scores = visits["rating"].to_numpy(float)
    grades, counts = np.unique(scores, return_counts=True)
    written = -scores if lower_is_better else scores
    countable = written.min() >= 0 and bool(np.all(grades == np.round(grades)))
    if family is None:
        family = _choose(visits, len(grades), countable and _looks_counted(written, len(grades), lower_is_better))
    most = {"binary": 2, "ordinal": MOST_GRADES}.get(family)
    require(
        len(grades) <= (most or len(grades)),
        f"The {family} family takes at most {most} different scores, and {name!r} has {len(grades):,}.",
    )
    require(countable or family != "count", f"The count family takes whole numbers from 0, and {name!r} has others.")
    ends = (float(grades[0]), float(grades[-1])) if most else _ends(written, lower_is_better)
    listed = (tuple(grades.tolist()), tuple((counts / len(scores)).tolist())) if most else ((), ())
    return Scale(family, float(scores.mean()), float(scores.std()), *ends, *listed)


def _ends(written: np.ndarray, lower_is_better: bool) -> tuple[float, float]:
    """Guess where a scale of measurements ends: at 0, at a round top that is reached, or where scores pile up."""
    low, high = float(written.min()), float(written.max())
    piled_low, piled_high = (np.sum(written == each) >= max(5, 0.05 * len(written)) for each in (low, high))
    low = low if piled_low and low >= 0 else 0.0 if low >= 0 else -np.inf
    high = high if (piled_high or high in (1, 10, 100)) and low >= 0 else np.inf
    return (-high, -low) if lower_is_better else (low, high)


def _looks_counted(written: np.ndarray, distinct: int, lower_is_better: bool) -> bool:
    """Counts start at 0 and trail off upwards. With few values, only a count of faults is told from grades."""
    skew = np.mean((written - written.mean()) ** 3) / written.std() ** 3
    return bool(written.min() == 0 and skew > 0.5 and distinct > (3 if lower_is_better else MOST_CHOSEN_GRADES))


def _choose(visits: pd.DataFrame, distinct: int, counted: bool) -> FamilyName:
    if distinct == 2:
        return "binary"
    if counted:
        return "count"
    if distinct <= min(MOST_CHOSEN_GRADES, len(visits) / 4):
        return "ordinal"
    # Heavy tails show as sites that lie far more often beyond 4 SDs of their area than a normal's 1 in 16,000.
    sites = visits.groupby("site").agg(area=("area", "first"), score=("rating", "mean"), visits=("rating", "size"))
    by_area = sites.groupby("area")["score"]
    gaps = (sites["score"] - by_area.transform("mean"))[by_area.transform("size") >= 3]
    # Where each site has many visits, its mean is well known, and a far one is a real site and no slip.
    telling = len(gaps) >= 30 and gaps.std() > 0.05 * visits["rating"].std() and sites["visits"].median() < 8
    return "student" if telling and np.sum(gaps.abs() > 4 * gaps.std()) > 1 + 0.002 * len(gaps) else "normal"
