"""Numbers, labels and ids as exports spell them."""

import re
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import pandas as pd

from urban_bayes.errors import InputError, require

Decimal = Literal[".", ","]
NO_VALUE = ("", "-", "n/a", "#n/a", "nan", "null", "none", "unknown")
SHORTENED = r"\d(?:[.,]\d+)?[eE]\+\d+"
THOUSANDS = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def fold(label: object) -> str:
    """Return the form in which labels are compared: letter case and spacing aside."""
    return " ".join(str(label).split()).casefold()


def relabel(labels: pd.Series, rename: Callable[[str], str | None]) -> pd.Series:
    """Rename each distinct label once. The result is categorical, and missing where `rename` gives None."""
    labels = labels.astype("category")
    codes, names = pd.factorize(pd.Series([rename(each) for each in labels.cat.categories], dtype="str"))
    merged = np.append(codes, -1).astype(np.int32)[labels.cat.codes]
    return pd.Series(pd.Categorical.from_codes(merged, names), index=labels.index)


def among(labels: pd.Series, wanted: Iterable[object]) -> np.ndarray:
    """Say which labels are wanted. An empty string stands for a missing label."""
    folded = {fold(each) for each in wanted}
    found = [fold(each) in folded or fold(clean_id(each)) in folded for each in labels.cat.categories]
    return np.array([*found, "" in folded])[labels.cat.codes]


def clean_id(value: object) -> str:
    """Undo what pandas and data.census.gov do to an id.

    >>> clean_id("1400000US06037101110"), clean_id(17031842400.0)
    ('06037101110', '17031842400')
    """
    return re.sub(r"^\d{7}US(?=\d)|(?<=\d)\.0$", "", str(value).strip())


def id_key(value: str) -> str:
    """Return the form in which ids are compared: spreadsheets drop leading zeros."""
    return (value.lstrip("0") or "0") if value.isdigit() else value.casefold()


def clean_ids(ids: pd.Series, where: str) -> pd.Series:
    """Clean a column of area or site ids, and refuse those that a spreadsheet has shortened."""
    ids = relabel(ids, clean_id)
    shortened = ids.cat.categories[ids.cat.categories.str.fullmatch(SHORTENED)]
    require(
        shortened.empty,
        f"The id {shortened[:1].tolist()} in {where} was shortened by a spreadsheet and has lost its digits. "
        "Export the file again with that column as text.",
    )
    return ids


def positions(ids: pd.Series, known: pd.Series) -> np.ndarray:
    """Return where each categorical id stands among the known ones, or -1."""
    loose = pd.Series(range(len(known)), index=[id_key(each) for each in known])
    lookup = loose[~loose.index.duplicated(keep=False)].to_dict()
    exact = {each: position for position, each in enumerate(known)}
    found = [exact.get(each, lookup.get(id_key(each), -1)) for each in ids.cat.categories]
    return np.array([*found, -1], np.int32)[ids.cat.codes]


def parse_numbers(text: pd.Series, where: str, decimal: Decimal | None = None, commas: bool = True) -> pd.Series:
    """Return the number in each value, or NaN.

    Currency and percent signs, thousands separators, "250,000+", and negatives such as "(5)" are read. The
    decimal mark is `decimal`, or what the column shows. Where it shows neither, as in "1,234", the mark is a
    point in a file that `commas` separate, and otherwise an error.

    >>> parse_numbers(pd.Series(["$1,200", "250,000+", "-", "3.5"]), "").tolist()
    [1200.0, 250000.0, nan, 3.5]
    """
    codes, distinct = pd.factorize(text)
    values = pd.Series(distinct.astype("str")).str.normalize("NFKC").str.replace("\u2212", "-")
    values = values.str.replace("[$€£%'\u2019\\s]|\\+$", "", regex=True)
    values = values.str.replace(r"^\((.*\d.*)\)$", r"-\1", regex=True).str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    decimal = decimal or _decimal_mark(values, where, commas)
    values = values.str.replace("," if decimal == "." else ".", "").str.replace(",", ".")
    numbers = np.append(pd.to_numeric(values, errors="coerce").to_numpy(float), np.nan)
    return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan)[codes], index=text.index)


def _decimal_mark(values: pd.Series, where: str, commas: bool) -> Decimal:
    values = values[values.str.fullmatch(r"[-+]?[\d.,]*[.,][\d.,]*(?:[eE][-+]?\d+)?")]
    grouped = values.str.fullmatch(THOUSANDS.format(",")) | values.str.fullmatch(THOUSANDS.format(r"\."))
    unclear = grouped & (values.str.count("[.,]") == 1)
    # The last mark is the decimal one, unless it only groups thousands.
    point = (values.str.rfind(".") > values.str.rfind(",")) != grouped
    points, others = values[~unclear & point], values[~unclear & ~point]
    fix = 'Set decimal to "." or ",".'
    if len(points) and len(others):
        raise InputError(f"The numbers in {where} mix {points.iloc[0]!r} with {others.iloc[0]!r}. {fix}")
    if unclear.any() and unclear.all() and not commas:
        raise InputError(f"In {where}, {values.iloc[0]!r} could hold a decimal mark or a thousands one. {fix}")
    return "," if len(others) else "."
