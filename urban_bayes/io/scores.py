"""Inspections' scores: labels turned into numbers, and the numbers that cannot be scores."""

import numpy as np
import pandas as pd

from urban_bayes.errors import require
from urban_bayes.io.columns import InspectionColumns
from urban_bayes.io.values import NO_VALUE, among, clean_id, fold, is_code, parse_numbers, quoted

# "None" may be a count of violations, and "unknown" a grade, so each needs a score or a filter.
NO_SCORE = [each for each in NO_VALUE if each not in ("none", "unknown")]
FEWEST_TO_JUDGE, WILD_SHARE = 20, 0.01


def read_scores(labels: pd.Series, where: str, columns: InspectionColumns, commas: bool) -> pd.Series:
    """Return each label's score, or NaN where it has none. Any other label is an error."""
    scores = {fold(label): score for label, score in (columns.scores or {}).items()}
    found = [scores.get(fold(label), scores.get(fold(clean_id(label)), np.nan)) for label in labels.cat.categories]
    values = pd.Series(np.array([*found, scores.get("", np.nan)])[labels.cat.codes], labels.index)
    # Where scores only names words such as "None", a column that is otherwise numbers keeps them.
    if not any(label.replace(".", "").lstrip("-").isdigit() for label in scores):
        rest = labels[values.isna() & ~among(labels, NO_SCORE)]
        numbers = parse_numbers(rest, where, columns.decimal, commas)
        if not scores or numbers.nunique() > 1:
            values = values.fillna(numbers)
    unread = labels[values.isna() & ~among(labels, NO_SCORE)]
    counts = unread.value_counts()
    advice = "Add them to scores" if scores else "Give those labels numbers with scores"
    require(
        unread.empty,
        f"{len(unread):,} rows have no score for their label in {where}: {quoted(counts.index[counts > 0], 30)}. "
        f"{advice}, or leave those rows out with drop.",
    )
    return values


def is_wild(scores: pd.Series) -> pd.Series:
    """Mark one type's codes such as 999, and its few scores that stand far beyond a gap from all the others.

    A long tail has no such gap, so it stays.

    >>> is_wild(pd.Series([*range(70, 100), 850, 8])).sum().item()
    2
    >>> is_wild(pd.Series([0] * 90 + [1, 2, 4, 9])).sum().item()
    0
    """
    wild = is_code(scores)
    if len(scores) < FEWEST_TO_JUDGE:
        return wild
    most = max(2, int(WILD_SHARE * len(scores)))
    for _ in range(2):  # one on each side, where the further would hide the nearer
        for sign in (1, -1):
            ordered = np.sort(sign * scores[~wild].to_numpy())
            # The widest gap among the last few, against the spread of all that lie below it.
            gaps = np.diff(ordered[-most - 1 :])
            rest, gap = ordered[: len(ordered) - len(gaps) + gaps.argmax()], gaps.max()
            spread, fine = np.ptp(rest), len(np.unique(rest)) >= 10
            if spread and (gap > 4 * spread or (fine and gap > spread and not _has_tail(rest))):
                wild |= sign * scores > rest[-1]
    return wild


def _has_tail(ordered: np.ndarray) -> bool:
    """Say whether sorted values already reach far above their bulk, as counts of violations do."""
    low, middle, high = np.quantile(ordered, [0.1, 0.5, 0.9])
    return bool(ordered[-1] - middle > 2 * (high - low))
