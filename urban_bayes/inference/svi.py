"""Stochastic variational inference: rounds of steps, until the answers stop moving."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array

from urban_bayes.inference.densities import guide_draw
from urban_bayes.inference.device import compiled
from urban_bayes.inference.noise import STEPS, noise_size, standard_normals
from urban_bayes.inference.packing import Packed
from urban_bayes.inference.patchy import Patches
from urban_bayes.inference.posterior import BATCH, Moments, Posterior, add_batch, batch_shape, collect, no_moments
from urban_bayes.inference.start import warm_start
from urban_bayes.inference.step import CHUNK, Chunk, first_state, run_chunk
from urban_bayes.model.inputs import Inputs
from urban_bayes.model.terms import sizes_of
from urban_bayes.settings import MOST_LOST, ModelSettings, SviSettings

Report = Callable[[int, int], None]
COEFFICIENTS = ("alpha", "theta", "pooled_alpha", "pooled_theta")
# How far a single coefficient may move, and the ELBO for each observed cell, as multiples of the tolerance.
LARGEST_DRIFT, ELBO_DRIFT = 3.5, 0.1


class SviRun(NamedTuple):
    """The posterior, a row of `history` for each chunk and any check after it, and whether the last check passed."""

    posterior: Posterior
    history: pd.DataFrame
    converged: bool


def fit_svi(
    data: Inputs,
    patterns: np.ndarray,
    model: ModelSettings,
    settings: SviSettings,
    seed: int,
    report: Report = lambda *_: None,
) -> SviRun:
    """Fit the guide. `report` hears the steps taken and the steps planned.

    The answers come from an average of the iterates, which cancels most of their noise. At each check, the
    average over the last third of the steps is compared with that over the middle third, on the same random
    numbers and in posterior SDs.
    """
    start = warm_start(data, model)
    carry, steps = first_state(start)
    first, noise_shape = carry.messages, (CHUNK // 2, noise_size(sizes_of(data, model)))
    observed = int(np.count_nonzero(data.trials) + np.count_nonzero(data.inspections.sites.sum(axis=1)))
    work = data.hits.size + data.site_reports.hits.size
    carry, patches, data, patterns = jax.device_put((carry, start.patches, data, patterns))
    with ThreadPoolExecutor(2) as pool:  # the shorter program compiles while the longer is traced
        noises = [jax.ShapeDtypeStruct(shape, np.float32) for shape in (batch_shape(data, model), noise_shape)]
        drawing = _batch.ahead(
            pool, no_moments(data), noises[0], first, np.int32(0), patterns, patches, data, settings=model
        )
        stepping = run_chunk.ahead(pool, carry, noises[1], steps, patches, data, settings=model)
    chunks: list[Chunk] = []

    def means(begin: int, end: int) -> list[np.ndarray]:
        return [np.asarray(chunk.mean) for chunk in chunks[begin:end]]

    def draws(begin: int, end: int, size: int = BATCH) -> Posterior:
        messages = first.holding(np.mean(means(begin, end), axis=0))
        arguments = jax.device_put((messages, np.int32(size), patterns, patches, data))
        return collect(lambda *state: drawing.result()(*state, *arguments), size, seed, data, model)

    # Where steps are cheap, take more of them before the first check: they buy a little precision.
    most = -(-settings.max_steps // CHUNK)
    planned, history = min(most, int(np.clip(2.4e6 // work, 6, 30))), []
    while True:
        while len(chunks) < planned:
            rates = steps * np.float32(max(0.2 / (1 + 0.35 * len(chunks)), 0.03))
            noise = standard_normals(seed, STEPS, len(chunks), noise_shape)  # while the last chunk runs
            jax.block_until_ready(carry)
            report(len(chunks) * CHUNK, planned * CHUNK)
            carry, chunk = stepping.result()(carry, noise, rates, patches, data)
            chunks.append(chunk)
        cut = 2 * planned // 3
        row = _drift(
            draws(min(planned // 3, max(cut - 1, 0)), max(cut, 1)), draws(cut, planned), len(data.sited), observed
        )
        row["lost"] = float(np.mean(jax.device_get([chunk.lost for chunk in chunks[planned // 3 :]])))
        history.append({"step": planned * CHUNK, **row})
        limits = {"coefficients": 1, "ratings": 1, "largest": LARGEST_DRIFT, "elbo_change": ELBO_DRIFT}
        still = all(row[name] <= limit * settings.tolerance for name, limit in limits.items())
        stuck = row["lost"] > MOST_LOST
        converged = planned >= 3 and still and not stuck
        if converged or stuck or planned == most:
            size = settings.draws or (1000 if work < 200_000 else 200)
            report(planned * CHUNK, planned * CHUNK)
            path = pairwise([first.vector, *means(0, planned)])
            movement = [np.sqrt(np.mean(((new - old) / steps) ** 2)) for old, new in path]
            every = pd.DataFrame({"step": CHUNK * (np.arange(planned) + 1), "movement": movement})
            return SviRun(draws(planned // 2, planned, size), every.merge(pd.DataFrame(history), "left"), converged)
        planned = min(most, planned * 3 // 2)


def _drift(before: Posterior, after: Posterior, rated: int, observed: int) -> dict[str, float]:
    """Measure how far the answers moved, in posterior SDs. A value that is not finite fails every limit."""

    def coefficients(posterior: Posterior) -> np.ndarray:
        return np.hstack(
            [posterior.draws[name].reshape(BATCH, -1) for name in (COEFFICIENTS if rated else ["effects"])]
        )

    moved = np.abs(coefficients(after).mean(axis=0) - coefficients(before).mean(axis=0)) / coefficients(after).std(
        axis=0
    )
    cells = ((after.mean["rating"] - before.mean["rating"]) / after.sd["rating"]) ** 2
    elbo, earlier = float(after.draws["elbo"].mean()), float(before.draws["elbo"].mean())
    return {
        "elbo": elbo,
        "elbo_change": abs(elbo - earlier) / (observed + 1000),
        "coefficients": float(np.sqrt(np.mean(moved**2))),
        "largest": float(moved.max() if rated else np.quantile(moved, 0.99)),
        "ratings": float(np.sqrt(np.max([part.mean() for part in np.split(cells, [rated]) if part.size]))),
    }


@compiled("settings")
def _batch(
    moments: Moments,
    noise: Array,
    messages: Packed,
    size: Array,
    patterns: Array,
    patches: Patches | None,
    data: Inputs,
    settings: ModelSettings,
) -> tuple[Moments, Packed]:
    def latents(_: Array, noise: Array) -> tuple[dict[str, Array], Array]:
        return guide_draw(messages, noise, patches, data, settings)

    return add_batch(moments, noise, latents, size, patterns, data, settings)
