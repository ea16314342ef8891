"""One fit of a study: which data it sees, how it is fitted, and how it is scored."""

import hashlib
import json
import warnings
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely

import urban_bayes
from urban_bayes.city.city import City
from urban_bayes.errors import ConvergenceWarning, DataWarning, unknown
from urban_bayes.evaluation.baselines import BASELINES, fit_baseline
from urban_bayes.evaluation.compare import compare
from urban_bayes.gnn.fitting import fit_gnn
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fitting import run_nuts, run_svi
from urban_bayes.simulate.semi_synthetic import semi_synthetic

METHODS: dict[str, Any] = {"svi": run_svi, "nuts": run_nuts, "gnn": fit_gnn}
COEFFICIENT, COEFFICIENT_TRUTH = "coefficient: ", "true coefficient: "


@dataclass(frozen=True)
class Trial:
    """Everything that decides one fit. The steps apply in the order of the attributes.

    Attributes
    ----------
    labels
        What sets its results apart in the study's tables. Trials that differ only in `replicate` are averaged.
    start, end, covariates
        The part of the city to use.
    split
        The keywords of `City.split`.
    synthetic
        The keywords of `semi_synthetic`, to replace the ratings.
    subsample
        The keywords of `City.subsample`, for the training city.
    method, settings, seed
        "svi", "nuts", "gnn" or a baseline's name, and its keywords.
    scoring
        As for `compare`.
    """

    labels: dict[str, Any] = field(default_factory=dict)
    replicate: str = ""
    start: str | None = None
    end: str | None = None
    covariates: tuple[str, ...] | None = None
    split: dict[str, Any] = field(default_factory=dict)
    synthetic: dict[str, Any] | None = None
    subsample: dict[str, Any] | None = None
    method: str = "svi"
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    scoring: Any = "inspections"

    def __post_init__(self) -> None:
        if self.method not in (*METHODS, *BASELINES):
            raise unknown("method", self.method, (*METHODS, *BASELINES))

    def key(self, city_digest: str, code_digest: str | None = None) -> str:
        """Name its stored result. Any change in the data, the trial or the library's code changes the name."""
        recipe = {name: value for name, value in asdict(self).items() if name not in ("labels", "replicate")}
        text = json.dumps([city_digest, code_digest or _code_digest(), recipe], sort_keys=True, default=_plain)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def cities(self, city: City) -> tuple[City, City, pd.DataFrame | None]:
        """Return the training and test cities, and the true coefficients if the ratings are synthetic."""
        city = city.window(self.start, self.end)
        train, test = (city if self.covariates is None else city.with_covariates(self.covariates)).split(**self.split)
        truth = None
        if self.synthetic is not None:
            train, test, truth = semi_synthetic(train, test, **self.synthetic)
        return train.subsample(**self.subsample) if self.subsample else train, test, truth


class Outcome(NamedTuple):
    """A trial's result with its `metric`, `type` and `value` rows, or else what went wrong."""

    result: Estimates | None
    scores: pd.DataFrame | None
    error: str = ""


def run_trial(city: City, trial: Trial) -> Outcome:
    """Fit and score. A failure, or a fit that does not converge, is returned and never raised."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.simplefilter("ignore", DataWarning)
            train, test, truth = trial.cities(city)
            if trial.method in METHODS:
                result = METHODS[trial.method](train, seed=trial.seed, progress=False, **trial.settings)
            else:
                result = fit_baseline(train, trial.method, **trial.settings)
            if not getattr(result, "converged", True):
                return Outcome(None, None, result.graded[0].detail)
            scores = compare({"model": result}, test, train=train, baselines=(), scoring=trial.scoring, bootstrap=0)
    except Exception as error:  # one trial must not take the others with it
        return Outcome(None, None, f"{type(error).__name__}: {error}")
    coefficients = result.coefficients()
    tables = [
        scores,
        coefficients.assign(metric=COEFFICIENT + coefficients["term"].astype("str"), value=coefficients["mean"]),
    ]
    tables += [] if truth is None else [truth.assign(metric=COEFFICIENT_TRUTH + truth["term"])]
    return Outcome(
        result, pd.concat([table[["metric", "type", "value"]] for table in tables if len(table)], ignore_index=True)
    )


def city_digest(city: City, without: Collection[str] = ()) -> str:
    """Hash everything in a city that can change a result, but for some attributes and columns."""
    digest = hashlib.sha256()
    for name in (each.name for each in fields(city) if each.name not in ("audit", *without)):
        value = getattr(city, name)
        digest.update(name.encode())
        for key, part in value.items() if isinstance(value, pd.DataFrame) else [("", value)]:
            if name == "reports" and key in without:
                continue
            if key == "geometry" or name == "site_shapes":
                digest.update(b"".join(shapely.to_wkb(part.to_numpy())))
            elif isinstance(part, pd.Series | np.ndarray) and part.dtype.kind != "O":
                digest.update(np.ascontiguousarray(part).tobytes())
            else:
                digest.update(repr(part.tolist() if isinstance(part, pd.Series) else part).encode())
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else sorted(value) if isinstance(value, set) else repr(value)


@cache
def _code_digest() -> str:
    sources = sorted(Path(urban_bayes.__file__).parent.rglob("*.py"))
    libraries = " ".join(version(name) for name in ("jax", "numpyro"))
    return hashlib.sha256(b"".join([libraries.encode(), *(path.read_bytes() for path in sources)])).hexdigest()
