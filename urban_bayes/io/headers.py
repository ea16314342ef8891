"""Finding a table's header, and its columns by name."""

import re
from collections.abc import Sequence
from functools import lru_cache

from urban_bayes.errors import InputError, unknown
from urban_bayes.io.values import fold

# How far down a file the header may be, under titles and notes.
HEADER_LINES = 50
# A number with decimals, a date, a street address or markup: cells of a row, and not names of columns.
NOT_A_NAME = re.compile(r"-?\d+[.,]\d+|\d{1,4}[-/.]\d\d?[-/.]\d.*|\d+\w? \w+ \w+.*|\s*[<{\[].*|.{100,}", re.DOTALL)


@lru_cache(maxsize=4096)
def header_keys(name: str) -> frozenset[str]:
    """Return the forms in which a header is compared. A portal's "New (formerly Old)" answers to both.

    >>> sorted(header_keys("Problem (formerly Complaint Type)"))
    ['complainttype', 'problem']
    """
    return frozenset(re.sub(r"[\W_]", "", part) for part in fold(name).split("(formerly "))


def find_column(name: str, header: Sequence[str]) -> int | None:
    """Return a column's position, preferring its exact name."""
    if name in header:
        return list(header).index(name)
    return next((at for at, each in enumerate(header) if header_keys(name) & header_keys(each)), None)


def missing_column(name: str, header: Sequence[str], where: str) -> InputError:
    """Build the error for a column that a table lacks. A first row that holds data is not quoted."""
    names = [each for each in header if not NOT_A_NAME.fullmatch(each)]
    if len(names) < len(header) and len(header) - len(names) >= 0.1 * len(header):
        return InputError(f"{where} has no column {name!r}. Its first row looks like data: is the header missing?")
    return unknown(f"column in {where}:", name, names)


def best_header(candidates: list[list[str]], wanted: Sequence[str]) -> int:
    """Return the position of the row that holds the most of the wanted names, and then the most distinct cells."""
    ranks = [
        (sum(find_column(name, cells) is not None for name in wanted), len({cell for cell in cells if cell}))
        for cells in candidates
    ]
    found, width = max(ranks)
    # With no name to go by, the header is the first row that is about as wide as the widest.
    return next(
        at for at, rank in enumerate(ranks) if rank[0] == found and rank[1] >= (width if found else 0.7 * width)
    )
