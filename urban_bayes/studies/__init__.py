"""Studies: lists of independent fits, run here or on a Dask cluster. See ``docs/studies.md``."""

from urban_bayes.studies.designs import (
    by_date,
    held_out_areas,
    held_out_types,
    repeated,
    rolling_windows,
    search,
    subsampled,
    with_models,
)
from urban_bayes.studies.running import StudyResult, run_study
from urban_bayes.studies.trial import Trial

__all__ = [
    "StudyResult",
    "Trial",
    "by_date",
    "held_out_areas",
    "held_out_types",
    "repeated",
    "rolling_windows",
    "run_study",
    "search",
    "subsampled",
    "with_models",
]
