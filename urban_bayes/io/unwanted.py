"""Requests that are no resident's report: those that staff made, and those that the portal flags as duplicates."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from urban_bayes.io.columns import as_list
from urban_bayes.io.headers import find_column
from urban_bayes.io.sources import files_of, within
from urban_bayes.io.spec import Spec
from urban_bayes.io.tables import previews

SAMPLE_ROWS = 200_000
STAFF, DUPLICATES = "made by staff", "flagged as duplicates"
# For each kind, the columns that may show it and the labels that do.
SIGNS = (
    (
        STAFF,
        r"source|channel|origin|method",
        r"employee|staff|worker|crew|internal|inspector|(self|driver).?(initiated|report)|proactive",
    ),
    (DUPLICATES, r"status|resolution|closure|outcome", r"\bdup(licate[ds]?)?\b"),
    (DUPLICATES, r"duplicate", r"^(true|yes|y|1)$"),
)


class Unwanted(NamedTuple):
    """The labels in a column that mark such rows, and their share of the rows."""

    kind: str
    column: str
    labels: list[str]
    share: float


def unwanted_rows(rows: pd.DataFrame) -> Iterator[Unwanted]:
    """Find them in a table's first rows. A column of free text is passed over, so that none of it is quoted."""
    for kind, names, marks in SIGNS:
        for at, name in enumerate(rows):
            if re.search(names, name, re.IGNORECASE) and len(counts := rows.iloc[:, at].value_counts()) <= 60:
                labels = [each for each in counts.index if len(each) <= 40 and re.search(marks, each, re.IGNORECASE)]
                if labels and (share := counts[labels].sum() / len(rows)) < 0.95:
                    yield Unwanted(kind, name, labels, float(share))


def unwanted_advice(spec: Spec, folder: Path) -> list[str]:
    """Point out such rows in each source of reports that has no filter on their column."""
    advice = []
    for source in spec.reports:
        path = files_of([within(folder, each) for each in as_list(source.path)])[0]
        for sheet, rows in previews(path, source.encoding, SAMPLE_ROWS, source.layer).items():
            chosen = not source.sheet or sheet in as_list(source.sheet)
            for kind, column, labels, share in unwanted_rows(rows) if chosen else ():
                if find_column(column, [*source.keep, *source.drop]) is None:
                    advice.append(
                        f"About {share:.0%} of the reports in {path.name!r} look {kind}, and say little about who "
                        f"reports. To leave them out, add: drop = {{ {column!r} = {labels!r} }}"
                    )
    return advice
