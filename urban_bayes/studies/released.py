"""Finding the results that version 0.1.0 stored. Its keys hashed its own source, and a city that had fewer parts."""

from pathlib import Path

from urban_bayes.city.city import City
from urban_bayes.studies.trial import Trial, city_digest

# That source with NumPyro 0.22.0, and JAX 0.10.2, 0.12.1 or 0.12.2.
CODE_DIGESTS = (
    "9f81cad0a59b6d3621f29140c45a3099df92db030889187ff11221ee03bf7ff2",
    "cba7f79904bbe72110deaf234222209b47fe5b9742d0c526e449a080445cd0e4",
    "a651f5af65a1d9c718b8c7b7ff874380cfffbf3cc544cca2759bd179880a9532",
)
LATER_PARTS = ("adjustments", "families", "exposure", "errors", "caller")


def released_files(city: City, trials: list[Trial], store: Path) -> list[Path | None]:
    """Return the file of each trial that version 0.1.0 finished in a store."""
    if city.adjustments or city.families or city.exposure is not None:
        return [None] * len(trials)
    digest = city_digest(city, LATER_PARTS)
    files = ((store / f"{trial.key(digest, code)}.nc" for code in CODE_DIGESTS) for trial in trials)
    return [next((file for file in each if file.exists()), None) for each in files]
