"""Columns that group the areas into neighbourhoods, wards or boroughs."""

import pandas as pd

from urban_bayes.errors import require
from urban_bayes.io.areas import column_of
from urban_bayes.io.guessing import groups_areas
from urban_bayes.io.values import labels_of

DISTRICT = "district"
MOST_GROUPINGS = 20


def groupings(areas: pd.DataFrame, districts: str | None, taken: list[str]) -> dict[str, pd.Series]:
    """Return the named `districts` as "district", and the other columns that group the areas, as text."""
    others = [name for name in areas if isinstance(name, str) and name not in taken and groups_areas(areas[name])]
    found = {name: labels_of(areas[name]) for name in others[:MOST_GROUPINGS]}
    if districts is not None:
        require(DISTRICT not in taken, f"A covariate is called {DISTRICT!r}. Give it another name to use districts.")
        found[DISTRICT] = labels_of(column_of(areas, districts, "the areas"))
        require(found[DISTRICT].ne("").any(), f"The districts' column {districts!r} is empty.")
    return found
