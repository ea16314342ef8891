"""Stochastic variational inference: rounds of steps, until the answers stop moving."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr

from urban_bayes.inference import resuming
from urban_bayes.inference.draws import BATCH, Posterior, Totals, collect
from urban_bayes.inference.guide import first_messages
from urban_bayes.inference.leave_out import units_of
from urban_bayes.inference.program import CHUNK, Frame, Inputs, program_for
from urban_bayes.model.arrays import padded
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.observe.scores import Scores
from urban_bayes.model.observe.site_reports import SiteReports
from urban_bayes.model.urban import Model
from urban_bayes.settings import MOST_LOST, SviSettings

Report = Callable[[int, int], None]
COEFFICIENTS = ("alpha", "theta", "pooled_alpha", "pooled_theta")
# How far a single coefficient may move, as a multiple of the tolerance.
LARGEST_DRIFT = 3.5
# A fit that goes on from another takes chunks of this many steps, at the learning rate of this step.
SHORT_CHUNK, RESUMED_AT = 10, 4 * CHUNK
STEPS, DRAWS = range(2)


def standard_normals(seed: int, use: int, index: int, shape: tuple[int, int]) -> np.ndarray:
    """Return a fit's `index`th block of noise for its `STEPS` or its `DRAWS`.

    JAX's generator would be compiled into every kernel that uses a draw. NumPy's costs no compilation, is faster
    on a CPU, and runs while a GPU works.
    """
    return np.random.Generator(np.random.SFC64([seed, use, index])).standard_normal(shape, np.float32)


class Approximation:
    """A model with its guide, on the device. `position` is the guide's, once it has been fitted."""

    def __init__(self, model: Model, fit: RoughFit, seed: int, earlier: xr.Dataset | None = None) -> None:
        self.starts, self.seed, self.units = first_messages(model, fit), seed, units_of(fit.counts)
        frame, self.embedding = Frame.of(self.starts), fit.embedding
        self.inputs, self.padded_units = jax.device_put((Inputs(model, frame), padded(self.units, 256)))
        self.program = program_for(self.inputs, self.starts, self.padded_units)
        self.position, squares, near = resuming.resumed(self.starts, frame.step, earlier or xr.Dataset())
        self.chunk = SHORT_CHUNK if near else CHUNK
        self.optimiser = jax.device_put(self.program.first_state(self.position, squares, RESUMED_AT * near))
        self.program.compile(self.inputs, self.optimiser, self.padded_units)

    def step(self, index: int) -> tuple[Any, Any]:
        """Start a chunk of steps. Return its mean position, and the steps lost so far, once the device has them."""
        noise = np.zeros((CHUNK // 2, self.program.noise_size), np.float32)
        noise[: self.chunk // 2] = standard_normals(self.seed, STEPS, index, (self.chunk // 2, noise.shape[1]))
        self.optimiser, mean = self.program.stepping(
            jax.block_until_ready(self.optimiser), noise, np.int32(self.chunk), self.inputs
        )
        return mean, self.optimiser[1][1].lost

    def ending(self) -> xr.Dataset:
        """Return what a later fit needs to go on from here."""
        step, squares = jax.device_get((self.inputs.frame.step, self.optimiser[1][1].adam.nu["position"]))
        return resuming.ending(self.starts, step, self.position, squares, self.embedding)

    def draws(self, size: int, given: np.ndarray | None = None) -> Posterior:
        """Draw from the guide or, with `given` noise for the fitted sites, from wherever that came from."""
        position = jax.device_put(self.position)

        def batch(totals: Totals, index: int) -> Any:
            noise = standard_normals(self.seed, DRAWS, index, (BATCH, self.program.draw_noise_size))
            if given is not None:
                rows = given[index * BATCH :][:BATCH]
                noise[: len(rows), : rows.shape[1]] = rows
            totals = jax.block_until_ready(totals)  # at most two batches' noise at a time
            return self.program.drawing(totals, noise, np.int32(size), position, self.padded_units, self.inputs)

        found = collect(batch, size, self.inputs.model)
        found.draws["log_likelihood"] = found.draws["log_likelihood"][:, : len(self.units)]
        return found

    def work(self) -> int:
        """Return about how many terms a step adds up."""
        model = self.inputs.model
        scores, sites = model.find(Scores), model.find(SiteReports)
        visits = sum(3 * len(each.site) for each in scores.rows) if scores else 0
        return model.layout.sizes.types * model.layout.sizes.areas + visits + (sites.rows.trials.size if sites else 0)

    def default_draws(self) -> int:
        """Return 1,000, or fewer where each takes long."""
        return 1000 if self.work() < 100_000 else 400 if self.work() < 400_000 else 200


class SviRun(NamedTuple):
    """A row of `history` for each chunk and any check after it, and whether the last check passed."""

    history: pd.DataFrame
    converged: bool


def fit_svi(guide: Approximation, settings: SviSettings, report: Report = lambda *_: None) -> SviRun:
    """Fit the guide. `report` hears the steps taken and the steps planned.

    The answers come from an average of the iterates, which cancels most of their noise. At each check, the
    average over the last third of the steps is compared with that over the middle third, on the same random
    numbers and in posterior SDs.
    """
    chunks: list[tuple[Any, Any]] = []
    size, first = guide.chunk, guide.position

    def average(begin: int, end: int) -> Approximation:
        guide.position = np.mean([np.asarray(mean) for mean, _ in chunks[begin:end]], axis=0)
        return guide

    # Where steps are cheap, take more of them before the first check: they buy a little precision.
    most = -(-settings.max_steps // size)
    planned, history = min(most, int(np.clip(2.4e6 // guide.work(), 6, 30))), []
    while True:
        while len(chunks) < planned:
            report(len(chunks) * size, planned * size)
            chunks.append(guide.step(len(chunks)))
        third, cut = planned // 3, 2 * planned // 3
        before = average(min(third, max(cut - 1, 0)), max(cut, 1)).draws(BATCH)
        row = _drift(before, average(cut, planned).draws(BATCH), np.asarray(guide.inputs.model.layout.rated_at))
        lost = [0, *(int(count) for _, count in chunks)]
        row["lost"] = (lost[-1] - lost[third]) / (size * (planned - third))
        history.append({"step": planned * size, **row})
        limits = {"coefficients": 1, "ratings": 1, "largest": LARGEST_DRIFT}
        still = all(row[name] <= limit * settings.tolerance for name, limit in limits.items())
        stuck = row["lost"] > MOST_LOST
        converged = planned >= 3 and still and not stuck
        if converged or stuck or planned == most:
            report(planned * size, planned * size)
            average(planned // 2, planned)
            path = pairwise([first, *(np.asarray(mean) for mean, _ in chunks)])
            movement = [np.sqrt(np.mean((new - old) ** 2)) for old, new in path]
            every = pd.DataFrame({"step": size * (np.arange(planned) + 1), "movement": movement})
            return SviRun(every.merge(pd.DataFrame(history), "left"), converged)
        planned = min(most, planned * 3 // 2)


def _drift(before: Posterior, after: Posterior, rated: np.ndarray) -> dict[str, float]:
    """Measure how far the answers moved, in posterior SDs. A value that is not finite fails every limit."""
    names = COEFFICIENTS if "alpha" in after.draws else ["beta", "mu"] if len(rated) else ["effects", "exposure"]

    def coefficients(posterior: Posterior) -> np.ndarray:
        watched = [*(posterior.draws[name] for name in names), *posterior.draws["extras"].values()]
        return np.hstack([each.reshape(BATCH, -1) for each in watched])

    moved = np.abs(coefficients(after).mean(axis=0) - coefficients(before).mean(axis=0))
    moved /= coefficients(after).std(axis=0) + 1e-12
    cells = ((after.mean["rating"] - before.mean["rating"]) / after.sd["rating"]) ** 2
    parts = cells[rated], np.delete(cells, rated, axis=0)
    return {
        "coefficients": float(np.sqrt(np.mean(moved**2))),
        "largest": float(moved.max() if len(moved) < 200 else np.quantile(moved, 0.99)),
        "ratings": float(np.sqrt(np.max([part.mean() for part in parts if part.size]))),
    }
