"""Joint draws of the ratings, over areas and types.

A fit keeps some of the posterior's own draws of every map, as errors from the mean. A new draw is a random mixture
of those, with the same weights for every type, so any sum over areas or types has the posterior's spread. An unrated
type's rough part is independent between areas, and is added apart.
"""

import numpy as np

# Errors are stored in 8 bits, as this many steps to the SD.
STEPS = 28
# Past this many, further factors add time and little accuracy.
MOST_FACTORS = 400


def stored_errors(
    maps: np.ndarray, mean: np.ndarray, sd: np.ndarray, own_sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return (draw, type, area) `maps` as (type, factor, area) errors, and each variance's independent share."""
    own_share = np.minimum((own_sd / (sd + 1e-30)) ** 2, 1).astype(np.float32)
    scale = STEPS / (sd * np.sqrt(1 - own_share) + 1e-12)
    errors = np.empty((len(mean), len(maps), mean.shape[1]), np.int8)
    for at, drawn in enumerate(maps):
        errors[:, at] = np.rint(np.nan_to_num((drawn - mean) * scale).clip(-127, 127))
    return errors, own_share


def shared_factors(errors: np.ndarray, own_share: np.ndarray) -> np.ndarray:
    """Return one type's S (factor, area), where S'S is the correlation that its areas' ratings share."""
    factors = errors[:MOST_FACTORS].astype(np.float32)
    return factors * (np.sqrt(1 - own_share) / (np.linalg.norm(factors, axis=0) + 1e-12))


def standard_draws(errors: np.ndarray, own_share: np.ndarray, size: int, seed: int, position: int) -> np.ndarray:
    """Draw (draw, area) standard normals with one type's correlations. `position` is that type's among them all."""
    factors = shared_factors(errors, own_share)
    drawn = np.random.default_rng(seed).standard_normal((size, len(factors)), np.float32) @ factors
    if own_share.any():
        drawn += np.sqrt(own_share) * np.random.default_rng([seed, 1 + position]).standard_normal(
            drawn.shape, np.float32
        )
    return drawn
