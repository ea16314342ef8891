"""Numbers, labels and ids as exports spell them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np
import pandas as pd

from urban_bayes.errors import InputError, listing, require

Decimal = Literal[".", ","]
NO_VALUE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
SHORTENED = r"\d(?:[.,]\d+)?[eE]\+\d+"
# What surveys and old databases write for a missing number.
CODES = [-1, -8, -9, *(sign * int(digit * width) for sign in (1, -1) for digit in "89" for width in range(2, 10))]
# A street address, an email address or a sentence.
PRIVATE = re.compile(r"\d+\w?,? +\w{2,}.*|.*\w{3,},? +\d+\w?\b.*|.*@.*|.{60,}", re.DOTALL)
THOUSANDS = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def fold(label: object) -> str:
    """Return the form in which labels are compared: letter case and width, spacing and a full stop aside."""
    return re.sub(r"(?<=[^\W\d])\.$", "", unicodedata.normalize("NFKC", tidy_label(str(label))).casefold())


def tidy_label(label: str) -> str:
    """Compose a label's accents, and drop its spare and invisible spaces."""
    return " ".join(re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFC", label)).split())


def masked(value: object) -> str:
    """Show a value's form and not its content.

    >>> masked("12 Elm St")
    '99 xxx xx'
    """
    return re.sub(r"\d", "9", re.sub(r"[^\W\d]", "x", str(value)[:30]))


def quoted(labels: Iterable[object], most: int = 8) -> str:
    """List labels for a message. A wrong column's cells may be private, so those that look it are masked."""
    return listing((masked(each) if PRIVATE.fullmatch(str(each)) else each for each in labels), most)


def relabel(labels: pd.Series, rename: Callable[[str], str | None]) -> pd.Series:
    """Rename each distinct label once. The result is categorical, and missing where `rename` gives None."""
    labels = labels.astype("category")
    codes, names = pd.factorize(pd.Series([rename(each) for each in labels.cat.categories], dtype="str"))
    merged = np.append(codes, -1).astype(np.int32)[labels.cat.codes]
    return pd.Series(pd.Categorical.from_codes(merged, names), index=labels.index)


def among(labels: pd.Series, wanted: Iterable[object]) -> np.ndarray:
    """Say which labels are wanted. An empty string stands for a missing label, and for R's "NA"."""
    folded = {fold(each) for each in wanted}
    folded |= {"na"} if "" in folded else set()
    found = [
        fold(each) in folded or re.sub(r"(?<=\d)[.,]0+$", "", fold(clean_id(each))) in folded
        for each in labels.cat.categories
    ]
    return np.array([*found, "" in folded])[labels.cat.codes]


def clean_id(value: object) -> str:
    """Undo what pandas and data.census.gov do to an id.

    >>> clean_id("1400000US06037101110"), clean_id(17031842400.0)
    ('06037101110', '17031842400')
    """
    return re.sub(r"^\d{7}US(?=\d)|(?<=\d)\.0$", "", str(value).strip())


def id_key(value: str) -> str:
    """Return the form in which ids are compared: spreadsheets drop leading zeros."""
    return (value.lstrip("0") or "0") if value.isdigit() else fold(value)


def clean_ids(ids: pd.Series, where: str) -> pd.Series:
    """Clean a column of area or site ids, and refuse those that a spreadsheet has shortened."""
    ids = relabel(ids, clean_id)
    shortened = ids.cat.categories[ids.cat.categories.str.fullmatch(SHORTENED)]
    require(
        shortened.empty,
        f"Ids in {where} were shortened by a spreadsheet, to the like of 6.03E+10, and have lost their digits. "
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
    point in a file that `commas` separate, and otherwise an error. A percentage is its number, or a share
    where the column's other values are shares.

    >>> parse_numbers(pd.Series(["$1,200", "250,000+", "-", "3.5"]), "").tolist()
    [1200.0, 250000.0, nan, 3.5]
    """
    codes, distinct = pd.factorize(text)
    values = pd.Series(distinct.astype("str")).str.normalize("NFKC").str.replace("\u2212", "-")
    percent = np.append(values.str.contains("%"), False)
    values = values.str.replace("[$€£%'\u2019\\s]|\\+$", "", regex=True)
    values = values.str.replace(r"^\((.*\d.*)\)$", r"-\1", regex=True).str.replace(r"^(.*\d)-$", r"-\1", regex=True)
    decimal = decimal or _decimal_mark(values, where, commas)
    values = values.str.replace("," if decimal == "." else ".", "").str.replace(",", ".")
    numbers = np.append(pd.to_numeric(values, errors="coerce").to_numpy(float), np.nan)
    bare = pd.Series(numbers[~percent & np.isfinite(numbers)])
    if percent.any() and 0 < bare[~is_code(bare)].abs().max() <= 1:
        numbers = np.where(percent, numbers / 100, numbers)
    return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan)[codes], index=text.index)


def is_code(values: pd.Series) -> pd.Series:
    """Mark codes for a missing value: 999 or -1 far from the other values, and -999 where none of them is negative.

    >>> is_code(pd.Series([0.2, 0.9, 999, -999])).tolist(), is_code(pd.Series([20, 1500, 999])).any().item()
    ([False, False, True, True], False)
    """
    suspect = values.isin(CODES)
    low, high = values[~suspect].min(), values[~suspect].max()
    far = (values > 2 * high - low) | (values < 2 * low - high) | ((values <= -88) & (low >= 0))
    return suspect & far & bool(high > low)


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


def labels_of(values: pd.Series) -> pd.Series:
    """Return a column as trimmed text, with 7.0 as "7" and a missing value as ""."""
    whole = values.dtype.kind == "f" and (values.dropna() % 1 == 0).all()
    return (values.astype("Int64") if whole else values).astype("str").str.strip().fillna("")
