"""The URBAN paper's experiments on any city."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.io.files import PathLike
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.simulate.semi_synthetic import rated_positions
from urban_bayes.studies import designs
from urban_bayes.studies.running import StudyResult, run_study
from urban_bayes.studies.trial import Trial

METHODS = ("svi", "gnn")
VARIANTS = ("full", "ratings_only", "reports_only")
# The paper's own settings for its full model on subsampled ratings.
SPARSE_GNN = {
    "semi-synthetic": {"rating_weight": 10.0},
    "real": {"rating_weight": 10.0, "theta_penalty": 0.1, "alpha_penalty": 0.1, "coefficient_gradient": 0.6},
}


@dataclass(frozen=True)
class Protocol:
    """How much of the paper's protocol to run. The defaults are all of it.

    Attributes
    ----------
    windows, step_months
        The most rolling windows, and the months between them. A city shorter than two years is split once.
    trials, sparse_trials, sizes
        The semi-synthetic data sets, those of them that are subsampled, and the ratings that are kept.
    theta
        The semi-synthetic coefficients' means, as for `semi_synthetic`.
    """

    windows: int = 13
    step_months: int = 1
    trials: int = 20
    sparse_trials: int = 5
    sizes: tuple[int, ...] = (100, 500, 1000, 10_000, 100_000)
    theta: Mapping[str, float] | None = None


QUICK = Protocol(windows=1, trials=1, sparse_trials=1, sizes=(100,))


class Reproduction(NamedTuple):
    """A city, and its study. The trials are labelled by `data`, `experiment`, `method` and `variant`."""

    city: City
    study: StudyResult

    def rows(self, **wanted: Any) -> pd.DataFrame:
        """Return the scores whose columns have these values."""
        scores = self.study.scores
        return scores[
            np.all(
                [scores[name].isin(value if isinstance(value, tuple) else [value]) for name, value in wanted.items()],
                axis=0,
            )
        ]

    def first(self, method: str, variant: str = "full") -> tuple[Trial, Estimates] | None:
        """Return the first main trial of a model that finished, on real ratings if there are any."""
        found = self.rows(experiment="main", method=method, variant=variant).sort_values(["data", "trial"])["trial"]
        return (self.study.trials[found.iloc[0]], self.study.fit(found.iloc[0])) if len(found) else None


def reproduce(
    city: City,
    store: PathLike,
    protocol: Protocol | None = None,
    settings: Mapping[str, Any] | None = None,
    **running: Any,
) -> Reproduction:
    """Run the experiments. `settings` go to `run_svi`, and other keywords to `run_study`."""
    return Reproduction(
        city, run_study(city, paper_trials(city, protocol or Protocol(), settings or {}), store, **running)
    )


def paper_trials(city: City, protocol: Protocol, settings: Mapping[str, Any]) -> list[Trial]:
    """List the trials. A city without inspections gets only the semi-synthetic ones."""
    long_enough = pd.date_range(city.start, city.end, freq="MS").size > 24
    windows = (
        designs.rolling_windows(city, step_months=protocol.step_months)[: protocol.windows]
        if long_enough
        else designs.by_date(city)
    )
    train = windows[0].cities(city)[0]
    rated = [city.types[at] for at in rated_positions(train, None)]
    synthetic = designs.repeated(windows[:1], protocol.trials, rated=rated, theta=protocol.theta)
    real = windows if city.rated_types else []

    def models(trials: Sequence[Trial], data: str, experiment: str, variants: Sequence[str]) -> list[Trial]:
        def keywords(method: str, variant: str) -> dict[str, Any]:
            own = (
                settings if method == "svi" else SPARSE_GNN[data] if (experiment, variant) == ("sparse", "full") else {}
            )
            return {**own, "variant": variant}

        labels = {"data": data, "experiment": experiment, "ratings": np.nan}
        return [
            replace(
                trial,
                labels=labels | trial.labels | {"method": method, "variant": variant},
                method=method,
                settings=keywords(method, variant),
            )
            for method in METHODS
            for variant in variants
            for trial in trials
        ]

    trials = []
    for data, base, count in (("semi-synthetic", synthetic, protocol.sparse_trials), ("real", real, len(real))):
        trials += models(base, data, "main", VARIANTS)
        if base:
            # As in the paper, one type is thinned and the others keep their ratings. It is the most reported.
            inspections = base[0].cities(city)[0].inspections["type"]
            kind = max(inspections.unique(), key=train.by_period.hits.sum(axis=1).__getitem__)
            sizes = [size for size in protocol.sizes if size < np.sum(inspections == kind)]
            trials += models(designs.subsampled(base[:count], sizes, [city.types[kind]]), data, "sparse", VARIANTS[:2])
    alone = [replace(trial, covariates=(name,)) for name in city.covariates for trial in real]
    return trials + models(alone, "real", "univariate", VARIANTS[:1])
