"""Run a study's trials, here or on a Dask cluster, keeping each one as it finishes."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from urban_bayes.city.city import City
from urban_bayes.errors import DataWarning, InputError, require, unknown
from urban_bayes.evaluation.compare import AVERAGE
from urban_bayes.io.files import PathLike, atomic
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.storage import load_fit
from urban_bayes.progress import progress_bar
from urban_bayes.studies.released import released_files
from urban_bayes.studies.trial import Outcome, Trial, city_digest, run_trial

STORE_VERSION = 1
LOWER_IS_BETTER = ("rating_rmse", "report_rmse", "crps", "ece")


@dataclass(frozen=True, eq=False)
class StudyResult:
    """What a study found.

    Attributes
    ----------
    scores
        The trials' labels, `replicate`, `metric`, `type` and `value`, with the `trial`'s position. The metrics
        are those of `compare`, and "coefficient: TERM".
    failures
        The labels, `replicate`, `trial` and `error` of each trial that failed or did not converge.
    """

    trials: Sequence[Trial]
    scores: pd.DataFrame
    failures: pd.DataFrame
    files: Sequence[Path]

    def summary(self) -> pd.DataFrame:
        """Return each metric's `mean` over the `replicates`, with a 95% t interval from `lower` to `upper`."""
        return mean_intervals(
            self.scores, [name for name in self.scores if name not in ("replicate", "trial", "value")]
        )

    def best(self, metric: str = "rating_correlation") -> dict[str, Any]:
        """Return the settings whose trials have the best average of a metric."""
        rows = self.scores[self.scores["type"] == AVERAGE].dropna(subset="value")
        if metric not in set(rows["metric"]):
            raise unknown("metric", metric, rows["metric"].unique())
        rows = rows[rows["metric"] == metric]
        means = rows["value"].groupby([repr(self.trials[at].labels) for at in rows["trial"]]).transform("mean")
        return self.trials[rows["trial"][means.idxmin() if metric in LOWER_IS_BETTER else means.idxmax()]].settings

    def fit(self, trial: int) -> Estimates:
        """Open one trial's stored result."""
        return load_fit(self.files[trial])


def mean_intervals(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Average `value` within groups, with a 95% t interval where there are at least two values."""
    table = rows.groupby(list(keys), sort=False, dropna=False)["value"].agg(
        mean="mean", error="sem", replicates="count"
    )
    half = table.pop("error") * stats.t.ppf(0.975, np.maximum(table["replicates"] - 1, 1))
    return table.assign(lower=table["mean"] - half, upper=table["mean"] + half).reset_index()


def run_study(
    city: City, trials: Sequence[Trial], store: PathLike, *, client: Any = None, progress: bool | None = None
) -> StudyResult:
    """Fit and score every trial that the store does not hold yet.

    Parameters
    ----------
    store
        A folder. Each finished fit is written there at once, so a stopped study resumes.
    client
        A Dask `Client` or a scheduler's address, with the "dask" extra. By default trials run here, one by one.
        The workers need the same urban_bayes, and no shared disk.

    Warns
    -----
    DataWarning
        If some trials failed. They are in `failures`, and are tried again on the next run.
    """
    require(len(trials) and all(isinstance(each, Trial) for each in trials), "A study is a list of at least one Trial.")
    digest = city_digest(city)
    files = [Path(store) / f"{trial.key(digest)}.nc" for trial in trials]
    released = released_files(city, list(trials), Path(store))
    files = [old if old and _stored(old) is not None else new for old, new in zip(released, files, strict=True)]
    found = {file: scores for file in files if (scores := _stored(file)) is not None}
    waiting = {file: trial for file, trial in zip(files, trials, strict=True) if file not in found}
    if waiting and any(old in found for old in released):
        warnings.warn(
            f"{store} holds results of version 0.1.0, which will stand beside this one's. "
            "Use a new store to fit them all again.",
            DataWarning,
            stacklevel=2,
        )
    errors: dict[Path, str] = {}
    with progress_bar("Trials", progress) as report:
        outcomes = (
            ((file, run_trial(city, trial)) for file, trial in waiting.items())
            if client is None
            else _on_cluster(city, waiting, client)
        )
        for file, (result, scores, error) in outcomes if waiting else ():
            if result is None or scores is None:
                errors[file] = error
            else:
                result.save(file)
                with atomic(file.with_suffix(".json")) as scratch:
                    scratch.write_text(json.dumps({"version": STORE_VERSION, "scores": scores.to_dict("list")}))
                found[file] = scores
            report(len(found) + len(errors), len(set(files)))

    tags = [trial.labels | {"replicate": trial.replicate, "trial": at} for at, trial in enumerate(trials)]
    labels = pd.DataFrame(tags)
    failures = labels.assign(error=[errors.get(file) for file in files]).dropna(subset="error")
    if len(failures):
        warnings.warn(
            f"{len(failures)} of {len(trials)} trials failed. The first: {failures['error'].iloc[0]}",
            DataWarning,
            stacklevel=2,
        )
    rows = [found[file].assign(trial=at) for at, file in enumerate(files) if file in found]
    scores = labels.merge(
        pd.concat(rows) if rows else pd.DataFrame(columns=["metric", "type", "value", "trial"]), on="trial"
    )
    return StudyResult(list(trials), scores, failures, files)


def _stored(file: Path) -> pd.DataFrame | None:
    """Return a finished trial's scores. They are written last, so a trial without them is run again."""
    try:
        return pd.DataFrame(json.loads(file.with_suffix(".json").read_text())["scores"]) if file.exists() else None
    except (FileNotFoundError, ValueError, KeyError):
        return None


def _same(city: City) -> City:
    return city


def _checked_trial(city: City, trial: Trial, digest: str, key: str) -> Outcome:
    if trial.key(digest) != key:
        return Outcome(None, None, "The worker has another version of urban_bayes, JAX or NumPyro.")
    return run_trial(city, trial)


def _on_cluster(city: City, waiting: dict[Path, Trial], client: Any) -> Iterator[tuple[Path, Outcome]]:
    try:
        import distributed
    except ImportError:
        raise InputError('Running on a cluster needs the "dask" extra.') from None
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(distributed.Client(client, set_as_default=False))
        # As a task, and not scattered, the city can be made again when the worker that holds it is lost.
        digest = city_digest(city)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            shared = client.submit(_same, city, key=f"city-{digest}")
        futures = {
            client.submit(_checked_trial, shared, trial, digest, file.stem, pure=False): file
            for file, trial in waiting.items()
        }
        stack.callback(lambda: client.cancel(list(futures)))
        for future in distributed.as_completed(list(futures), loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:  # such as a trial that kills every worker it is tried on
                outcome = Outcome(None, None, f"{type(error).__name__}: {error}")
            future.release()
            yield futures.pop(future), outcome
