"""How simulated inspectors turn a site's level into a score. It shares nothing with the model's families."""

import numpy as np
from scipy.special import ndtr

from urban_bayes.simulate.scenario import Scenario

GRADE_CUTS, PASS_CUT = np.array([-0.9, 0.1]), np.array([-0.8])
# A count of faults is Poisson, with this mean at a level of 0, and this fall in its log for each unit of level.
FAULTS, FAULT_SLOPE = 2.0, 0.7


def units(plan: Scenario) -> tuple[float, float]:
    """Return the score at a standardised value of 0, and how much one such unit adds. Higher is better."""
    if plan.counts:
        return -FAULTS, 2.0
    return (0.75, 0.42) if plan.pass_fail else (1.25, 0.75) if plan.grades else (70.0, 10.0)


def expected(latent: np.ndarray, noise: float, plan: Scenario) -> np.ndarray:
    """Return the standardised mean of the scores that a latent value gets, under noise of this SD."""
    centre, unit = units(plan)
    if plan.counts:
        return (-FAULTS * np.exp(-FAULT_SLOPE * latent + (FAULT_SLOPE * noise) ** 2 / 2) - centre) / unit
    if plan.grades or plan.pass_fail:
        cuts = PASS_CUT if plan.pass_fail else GRADE_CUTS
        return (ndtr((latent[..., None] - cuts) / noise).sum(axis=-1) - centre) / unit
    return latent


def written(seen: np.ndarray, plan: Scenario, rng: np.random.Generator) -> np.ndarray:
    """Return what inspectors write down for the noisy levels that they saw."""
    if plan.counts:
        return rng.poisson(FAULTS * np.exp(-FAULT_SLOPE * seen))
    if plan.grades or plan.pass_fail:
        return np.digitize(seen, PASS_CUT if plan.pass_fail else GRADE_CUTS)
    if plan.slips:
        seen = seen + (rng.random(len(seen)) < plan.slips) * rng.normal(0, 4, len(seen))
    centre, unit = units(plan)
    return np.round(centre + unit * seen)


def inspectors(centres: np.ndarray, plan: Scenario, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return who made each visit, given where it was, and how that moves its score. Each has a territory."""
    count = 12
    homes = centres[rng.integers(len(centres), size=count)]
    nearest = np.linalg.norm(centres[:, None] - homes, axis=-1).argmin(axis=1)
    who = np.where(rng.random(len(centres)) < 0.7, nearest, rng.integers(count, size=len(centres)))
    strictness = rng.normal(0, plan.inspectors, count)[who]
    return who, strictness - strictness.mean()
