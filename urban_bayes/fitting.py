"""From a `City` to a `Fit`."""

import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from threadpoolctl import threadpool_limits

from urban_bayes.city.city import City
from urban_bayes.city.counts import Counts
from urban_bayes.decisions.groups import Grouping, covariate_distances, groups_of
from urban_bayes.errors import ConvergenceWarning, require
from urban_bayes.inference.device import describe, find_device, running_on
from urban_bayes.inference.nuts import fit_nuts
from urban_bayes.inference.posterior import Posterior, shared_patterns
from urban_bayes.inference.svi import fit_svi
from urban_bayes.model.basis import graph_basis
from urban_bayes.model.inputs import Inputs, model_inputs
from urban_bayes.posterior import checks
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.labelling import label_cells, label_draws
from urban_bayes.posterior.matching import matching_distance
from urban_bayes.posterior.training import Training, variant_counts
from urban_bayes.progress import progress_bar, wanted
from urban_bayes.settings import ModelSettings, NutsSettings, RunSettings, SviSettings, split_keywords

# NumPyro keeps its handlers in one global stack, so fits on different threads take turns.
_ONE_FIT = threading.RLock()


class Problem(NamedTuple):
    """A city made ready for the model."""

    city: City
    counts: Counts
    training: Training
    inputs: Inputs
    slots: np.ndarray
    patterns: np.ndarray


def run_svi(
    city: City,
    *,
    seed: int = 0,
    progress: bool | None = None,
    explanation_penalty: float = 0.0,
    groups: Grouping | None = None,
    **settings: Any,
) -> Fit:
    """Fit the model by stochastic variational inference.

    Parameters
    ----------
    city
        From `build_city`, `load_city` or `simulate_city`.
    seed
        On a CPU, the same seed gives the same fit.
    progress
        Whether to show a bar. By default it shows on a terminal or in a notebook.
    explanation_penalty, groups
        A cost, for each area, on the Explanation Loss between two groups of areas. See `fairness_audit`.
    **settings
        The attributes of `ModelSettings` (`variant`, `priors`, `embedding_size`, `basis_size`,
        `site_covariate`) and of `SviSettings` (`device`, `max_steps`, `tolerance`, `draws`).

    Warns
    -----
    ConvergenceWarning
        If it stops at `max_steps`. The fit's `converged` is then False, and stays so when it is saved.
    """
    model, run = split_keywords(SviSettings, settings)
    device = find_device(run.device)
    with progress_bar("Fitting", progress) as report, computing_on(device):
        problem = prepare(city, model, seed)
        inputs = _with_penalty(problem, explanation_penalty, groups)
        found = fit_svi(inputs, problem.patterns, model, run, seed, report)
    convergence = checks.svi_convergence(found.history, found.converged, run.tolerance)
    made = record("svi", seed, device, model, run) | {"explanation_penalty": float(explanation_penalty)}
    fit = labelled_fit(problem, found.posterior, 1, made, found.history)
    return _with_convergence(fit, convergence)


def run_nuts(city: City, *, seed: int = 0, progress: bool | None = None, **settings: Any) -> Fit:
    """Fit the same model by MCMC, as a check on small cities.

    It takes the attributes of `ModelSettings`, like `run_svi`, and of `NutsSettings` (`chains`, `warmup`,
    `draws`, `target_accept`, `max_tree_depth`, `device`).
    """
    model, run = split_keywords(NutsSettings, settings)
    device = find_device(run.device)
    with computing_on(device):
        problem = prepare(city, model, seed)
        found = fit_nuts(problem.inputs, problem.patterns, model, run, seed, wanted(progress))
    history = pd.DataFrame({"chain": range(run.chains), "divergences": found.diverging.sum(axis=1)})
    fit = labelled_fit(problem, found.posterior, run.chains, record("nuts", seed, device, model, run), history)
    draws = fit.coefficient_draws()[1]
    draws = (
        draws if draws.size else found.posterior.draws["within" if problem.counts.rated.any() else "rough"]
    ).reshape(run.chains, run.draws, -1)
    with np.errstate(all="ignore"):
        diagnostics = (
            split_gelman_rubin(draws).max(),
            np.abs(effective_sample_size(draws)).min(),
            found.diverging.mean(),
        )
    return _with_convergence(fit, checks.nuts_convergence(*diagnostics))


@contextmanager
def computing_on(device: Any) -> Iterator[None]:
    """Run on a device with one BLAS thread. Its idle threads spin, and would take a core from each step."""
    with _ONE_FIT, running_on(device), threadpool_limits(1, "blas"):
        yield


def prepare(city: City, model: ModelSettings, seed: int = 0) -> Problem:
    """Collapse a city and lay it out for the model."""
    with ThreadPoolExecutor(1) as pool:
        finding = pool.submit(lambda: graph_basis(city.links, city.centres, model.basis_size))
        counts, training = variant_counts(city, model.variant, seed)
    basis = finding.result()
    inputs = model_inputs(counts, basis, model)
    return Problem(city, counts, training, inputs, basis.slots, shared_patterns(inputs, basis))


def record(method: str, seed: int, device: Any, *settings: ModelSettings | RunSettings) -> dict[str, Any]:
    """Return what a result keeps about how it was made."""
    values = {name: value for each in settings for name, value in asdict(each).items()}
    return values | {"method": method, "seed": int(seed), "device": describe(device), "version": version("urban-bayes")}


def _with_penalty(problem: Problem, penalty: float, groups: Grouping | None) -> Inputs:
    require(0 <= penalty <= 100, "explanation_penalty must be from 0 to 100.")
    if groups is None:
        require(not penalty, "explanation_penalty needs groups.")
        return problem.inputs
    training = problem.training
    require(training.covariates, "Explanation Loss is about covariates, and this city has none.")
    return problem.inputs._replace(
        penalty=penalty * len(training.areas) * covariate_distances(training, groups_of(training, groups))
    )


def labelled_fit(
    problem: Problem, found: Posterior, chains: int, settings: dict[str, Any], history: pd.DataFrame
) -> Fit:
    """Label a posterior, and run every check but that of convergence."""
    city, counts, training = problem[:3]
    cells, smooth = label_cells(found, training, counts, problem.slots, problem.patterns)
    fit = Fit(training, cells, label_draws(found.draws, training, counts, chains), settings, history)
    graded = (
        checks.identification(training, cells["coefficient_basis"].to_numpy()),
        checks.predictive_fit(training, counts, smooth, cells, fit.posterior),
        checks.spatial_residuals(training, counts, smooth),
        checks.saturation(training, counts),
        matching_distance(city, counts, fit.coefficients()),
    )
    return replace(fit, graded=graded)


def _with_convergence(fit: Fit, convergence: checks.Check) -> Fit:
    if not all(np.isfinite(fit.cells[name]).all() for name in ("rating", "rating_sd", "chance")):
        convergence = checks.Check(
            "convergence", "fail", "Some estimates are not numbers. Check the priors and the ratings' scale."
        )
    if convergence.grade == "fail":
        warnings.warn(convergence.detail, ConvergenceWarning, stacklevel=3)
    return replace(fit, graded=(convergence, *fit.graded))
