"""Sizes past which a city is refused at once. All lie well above any real city's."""

from urban_bayes.errors import require

MOST_AREAS = 100_000
MOST_TYPES = 2_000
MOST_CELLS = 20_000_000
MOST_COVARIATES = 50
MOST_GAPS = 5_000
MOST_PERIODS = 5_000
MOST_YEARS = 50


def check_size(areas: int, types: int = 1) -> None:
    """Refuse too many areas, types, or pairs of them."""
    require(areas <= MOST_AREAS, f"There are {areas:,} areas, and the limit is {MOST_AREAS:,}. Use larger areas.")
    require(
        types <= MOST_TYPES,
        f"There are {types:,} types, and the limit is {MOST_TYPES:,}. Is the type column an id or free text?",
    )
    require(
        areas * types <= MOST_CELLS,
        f"{areas:,} areas by {types:,} types is past the limit of {MOST_CELLS:,} pairs. Set min_frequency.",
    )
