"""From a `City` to a `Fit`, or to its NumPyro model."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
import xarray as xr
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from threadpoolctl import threadpool_limits

from urban_bayes.city.city import City
from urban_bayes.city.counts import Counts
from urban_bayes.errors import ConvergenceWarning, require
from urban_bayes.inference.device import computing_on, describe, find_device
from urban_bayes.inference.draws import Posterior
from urban_bayes.inference.nuts import fit_nuts
from urban_bayes.inference.resuming import with_types
from urban_bayes.inference.svi import Approximation, fit_svi
from urban_bayes.interrupts import interruptible
from urban_bayes.model.basis import Basis, graph_basis
from urban_bayes.model.guide.rough_fit import RoughFit
from urban_bayes.model.urban import compose
from urban_bayes.posterior import checks, score_checks
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.groups import Grouping, covariate_distances, groups_of
from urban_bayes.posterior.labelling import label_cells, label_densities, label_draws
from urban_bayes.posterior.matching import matching_distance
from urban_bayes.posterior.spans import Span
from urban_bayes.posterior.timeline import Timeline, timeline_data
from urban_bayes.posterior.training import Training, variant_counts
from urban_bayes.progress import progress_bar, wanted
from urban_bayes.settings import ModelSettings, NutsSettings, RunSettings, SviSettings, model_settings, split_keywords

# The share of two windows, and of the types, that must be the same, for one fit to be a good start for another.
MOSTLY = 0.7


class Problem(NamedTuple):
    """A city made ready for the model."""

    city: City
    counts: Counts
    training: Training
    basis: Basis
    settings: ModelSettings


def numpyro_model(
    city: City, *, observed: bool = True, extend: Sequence[Any] = (), **settings: Any
) -> Callable[[], None]:
    """Return a city's generative model, as a NumPyro model that takes no arguments.

    It works with `Predictive`, `condition`, `render_model`, NUTS and any autoguide. ``docs/extending.md`` lists
    its sites.

    Parameters
    ----------
    observed
        Whether the sites `scores`, `inspected`, `site_reports` and `area_reports` hold the city's data. Otherwise
        they are drawn, for the same visits and periods.
    extend, **settings
        Components of your own and the attributes of `ModelSettings`, as for `run_svi`.
    """
    problem = prepare(city, model_settings(settings))
    model = compose(problem.counts, problem.basis, problem.settings, extend, collapsed=False, observed=observed)[0]
    model = jax.device_put(model)

    def urban() -> None:
        model()

    return urban


def run_svi(
    city: City,
    *,
    seed: int = 0,
    progress: bool | None = None,
    extend: Sequence[Any] = (),
    start_from: Fit | None = None,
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
    extend
        Components of your own: see `Component`. Their sites' draws are in the fit's `posterior`.
    start_from
        An earlier fit of this city, such as before the last month's data. The result is that of a fresh fit, in a
        fraction of the steps. A fit by version 0.1.0, or of mostly other types or dates, saves none.
    explanation_penalty, groups
        A cost, for each area, on the Explanation Loss between two groups of areas. See `fairness_audit`.
    **settings
        The attributes of `ModelSettings` (`variant`, `priors`, `embedding_size`, `basis_size`,
        `site_covariate`, `selection`, `epoch`) and of `SviSettings` (`device`, `max_steps`, `tolerance`, `draws`).

    Warns
    -----
    ConvergenceWarning
        If it stops at `max_steps`. The fit's `converged` is then False, and stays so when it is saved.
    """
    model, run = split_keywords(SviSettings, settings)
    find_device(run.device)  # a missing GPU is named before the city is counted
    with interruptible(), threadpool_limits(1, "blas"):
        problem = prepare(city, model, seed)
    penalty = _penalty(problem.training, explanation_penalty, groups)
    fit = fit_problem(problem, run, seed, progress, extend, penalty, _guide_of(start_from, problem.training))
    return _warned(replace(fit, settings=fit.settings | {"explanation_penalty": float(explanation_penalty)}))


def fit_problem(
    problem: Problem,
    run: SviSettings,
    seed: int,
    progress: bool | None = False,
    extend: Sequence[Any] = (),
    penalty: np.ndarray | None = None,
    earlier: xr.Dataset | None = None,
) -> Fit:
    """Fit a prepared city by SVI."""
    device = find_device(run.device)
    with progress_bar("Fitting", progress) as report, fitting_on(device):
        embedding = earlier["embedding"].to_numpy() if earlier else None
        model, rough = compose(
            problem.counts, problem.basis, problem.settings, extend, penalty=penalty, embedding=embedding
        )
        guide = Approximation(model, rough, seed, earlier)
        history, converged = fit_svi(guide, run, report)
        found = guide.draws(run.draws or guide.default_draws())
    fit = labelled_fit(
        problem, rough, found, guide.units, 1, record("svi", seed, device, problem.settings, run), history
    )
    return _with_convergence(
        replace(fit, guide=guide.ending()), checks.svi_convergence(history, converged, run.tolerance)
    )


def run_nuts(
    city: City, *, seed: int = 0, progress: bool | None = None, extend: Sequence[Any] = (), **settings: Any
) -> Fit:
    """Fit the same model by MCMC, as a check.

    It takes `extend` and the attributes of `ModelSettings`, like `run_svi`, and those of `NutsSettings` (`chains`,
    `warmup`, `draws`, `target_accept`, `max_tree_depth`, `device`).
    """
    model, run = split_keywords(NutsSettings, settings)
    device = find_device(run.device)
    with interruptible(), fitting_on(device):
        problem = prepare(city, model, seed)
        composed, rough = compose(problem.counts, problem.basis, model, extend)
        guide = Approximation(composed, rough, seed)
        fit_svi(guide, SviSettings())
        found, diverging = fit_nuts(guide, run, wanted(progress))
    history = pd.DataFrame({"chain": range(run.chains), "divergences": diverging.sum(axis=1)})
    fit = labelled_fit(
        problem, rough, found, guide.units, run.chains, record("nuts", seed, device, model, run), history
    )
    watched = [fit.coefficient_draws()[1], *found.draws["extras"].values()]
    watched += [] if watched[0].size else [found.draws["within" if problem.counts.rated.any() else "rough"]]
    draws = np.concatenate([each.reshape(run.chains, run.draws, -1) for each in watched if each.size], axis=-1)
    draws = draws[..., np.ptp(draws, axis=(0, 1)) > 0] if np.ptp(draws, axis=1).any() else draws
    with np.errstate(all="ignore"):
        diagnostics = split_gelman_rubin(draws).max(), np.abs(effective_sample_size(draws)).min(), diverging.mean()
    return _warned(_with_convergence(fit, checks.nuts_convergence(*diagnostics)))


@contextmanager
def fitting_on(device: Any) -> Iterator[None]:
    """Run on a device with one BLAS thread. Its idle threads spin, and would take a core from each step."""
    with computing_on(device), threadpool_limits(1, "blas"):
        yield


def prepare(city: City, model: ModelSettings, seed: int = 0) -> Problem:
    """Collapse a city, and find its graph's eigenvectors meanwhile."""
    with ThreadPoolExecutor(1) as pool:
        finding = pool.submit(lambda: graph_basis(city.links, city.centres, model.basis_size))
        counts, training = variant_counts(city, model.variant, seed, model.epoch)
    return Problem(city, counts, training, finding.result(), model)


def record(method: str, seed: int, device: Any, *settings: ModelSettings | RunSettings) -> dict[str, Any]:
    """Return what a result keeps about how it was made."""
    values = {name: value for each in settings for name, value in asdict(each).items()}
    return values | {"method": method, "seed": int(seed), "device": describe(device), "version": version("urban-bayes")}


def _guide_of(earlier: Fit | None, training: Training) -> xr.Dataset | None:
    """Return where an earlier fit of the same city ended, if it is of use."""
    if earlier is None:
        return None
    require(isinstance(earlier, Fit), f"start_from must be a fit by run_svi, and not a {type(earlier).__name__}.")
    then = earlier.training
    require(
        then.has_map(training.areas) and then.simulated == training.simulated and set(then.types) & set(training.types),
        f"start_from is a fit of another city ({then.name!r}): its areas or types are not those of {training.name!r}.",
    )
    days = [(each.calendar.start, each.calendar.end) for each in (then, training)]
    shared = min(end for _, end in days) - max(start for start, _ in days)
    # Short chunks of steps are enough only if most of the data are the same.
    alike = len(set(then.types) & set(training.types)) >= MOSTLY * len(training.types)
    if not (
        earlier.guide and earlier.converged and alike and all(shared >= MOSTLY * (end - start) for start, end in days)
    ):
        return None
    # The arrays have a row for each type, for each and the shared drift, for each unrated type or for each rated one.
    rows = [
        [each.types, [*each.types, ""], *(np.array(each.types)[part].tolist() for part in (~each.rated, each.rated))]
        for each in (then, training)
    ]
    return with_types(earlier.guide, list(zip(*rows, strict=True)))


def _penalty(training: Training, penalty: float, groups: Grouping | None) -> np.ndarray | None:
    """Return the cost of one unit of each covariate's effect on a rating."""
    require(0 <= penalty <= 100, "explanation_penalty must be from 0 to 100.")
    if groups is None:
        require(not penalty, "explanation_penalty needs groups.")
        return None
    require(training.covariates, "Explanation Loss is about covariates, and this city has none.")
    return penalty * len(training.areas) * covariate_distances(training, groups_of(training, groups))


def labelled_fit(
    problem: Problem,
    rough: RoughFit,
    found: Posterior,
    units: np.ndarray,
    chains: int,
    settings: dict[str, Any],
    history: pd.DataFrame,
) -> Fit:
    """Label a posterior, and run every check but that of convergence."""
    city, counts, training = problem[:3]
    cells, posterior = (
        label_cells(found, training, counts, city.edges),
        label_draws(found.draws, training, counts, chains),
    )
    fit = Fit(training, cells, posterior, settings, history, densities=label_densities(found.draws, units, chains))
    smooth = checks.Smooth.of(found, counts)
    graded = (
        checks.identification(training, cells["coefficient_basis"].to_numpy()),
        *checks.predictive_fit(training, counts, smooth),
        *score_checks.score_checks(training, counts, found),
        checks.spatial_residuals(training, counts, smooth),
        checks.saturation(training, counts),
        matching_distance(city, counts, fit.coefficients()),
        *score_checks.selection_check(training, found),
        *score_checks.prior_check(posterior, found, problem.settings.priors, counts.reported[counts.rated]),
    )
    if counts.history is not None and np.isfinite(cells["rating"]).all():
        fit = replace(fit, timeline=Timeline(timeline_data(rough, counts.history, found.draws), cells))
    with threadpool_limits(1, "blas"):
        return replace(fit.during(Span(city.calendar.end, city.calendar.end), ratings=True, draws=True), graded=graded)


def _with_convergence(fit: Fit, convergence: checks.Check) -> Fit:
    if convergence.grade != "fail" and not all(
        np.isfinite(fit.cells[name]).all()
        for name in ("rating", "rating_sd", "chance")[: 2 + int(fit.training.reported.any())]
    ):
        convergence = checks.Check(
            "convergence", "fail", "Some estimates are not numbers. Check the priors and the ratings' scale."
        )
    return replace(fit, graded=(convergence, *fit.graded))


def _warned(fit: Fit) -> Fit:
    if not fit.converged:
        warnings.warn(fit.graded[0].detail, ConvergenceWarning, stacklevel=3)
    return fit
