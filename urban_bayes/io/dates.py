"""Dates as exports spell them."""

import re
from datetime import date, datetime, timedelta
from typing import Literal

import numpy as np
import pandas as pd

from urban_bayes.errors import InputError, unknown

Period = Literal["day", "week", "month"]
DateOrder = Literal["mdy", "dmy", "ymd"]
MONTHS = {name: number for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)}  # noqa: SIM905
TIME = re.compile(r"(?:(?<=\d)t|[\s,]+(?:at\s+)?)\d{1,2}(?::.*|\s*[ap]\.?m\.?)$")
EXCEL_EPOCH = date(1899, 12, 30)


def parse_dates(text: pd.Series, where: str, order: DateOrder | None = None) -> pd.Series:
    """Return the calendar day written in each value, or NaT. Times and time zones are dropped.

    Whether 01/02/2024 is in January is settled by the column's other dates, or else by `order`.

    >>> [str(day.date()) for day in parse_dates(pd.Series(["1-Apr-12", "13/04/2012", "02/04/2012"]), "")]
    ['2012-04-01', '2012-04-13', '2012-04-02']
    """
    if order not in (None, "mdy", "dmy", "ymd"):
        raise unknown("date_order", order, ("mdy", "dmy", "ymd"))
    codes, values = pd.factorize(text)
    day_codes, spellings = pd.factorize(pd.Series([TIME.sub("", value.strip().lower()) for value in values], dtype=str))
    readings = [_readings(spelling) for spelling in spellings]
    order = order or _order(readings, list(spellings), where)
    days = [reading.get("any", reading.get(order)) for reading in readings]
    table = np.append(np.array(days, "datetime64[D]")[day_codes], np.datetime64("NaT", "D"))
    return pd.Series(table.astype("datetime64[s]")[codes], index=text.index)


def _order(readings: list[dict[str, date]], spellings: list[str], where: str) -> DateOrder:
    open_ = [(each, text) for each, text in zip(readings, spellings, strict=True) if each and "any" not in each]
    support = {order: sum(order in each for each, _ in open_) for order in ("mdy", "dmy", "ymd")}
    # A two-digit year comes last unless the dates rule that out.
    if support["ymd"] > max(support["mdy"], support["dmy"]):
        return "ymd"
    month_first = [text for each, text in open_ if "mdy" in each and "dmy" not in each]
    day_first = [text for each, text in open_ if "dmy" in each and "mdy" not in each]
    either = [text for each, text in open_ if each.get("mdy") != each.get("dmy")]
    fix = 'Set date_order to "mdy" or "dmy".'
    if month_first and day_first:
        raise InputError(f"The dates in {where} mix {month_first[0]!r} with {day_first[0]!r}. {fix}")
    if either and not month_first and not day_first:
        raise InputError(f"In {where}, {either[0]!r} could have the day or the month first. {fix}")
    return "dmy" if day_first else "mdy"


def _readings(text: str) -> dict[str, date]:
    """Return the dates that a spelling could mean, by order, or under "any" if the order cannot matter."""
    if re.fullmatch(r"\d+([.,]\d+)?", text):
        return _valid({"any": _from_number(re.split("[.,]", text)[0])})
    numbers = re.findall(r"\d+", text)
    named = [MONTHS[word[:3]] for word in re.findall(r"[a-z]{3,}", text) if word[:3] in MONTHS]
    if named and len(numbers) == 2:
        day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
        return _valid({"any": _date(year, str(named[0]), day)})
    if named or len(numbers) != 3:
        return {}
    first, second, third = numbers
    if len(first) == 4:
        return _valid({"any": _date(first, second, third)})
    year_first = _date(first, second, third) if len(third) <= 2 else None
    return _valid({"mdy": _date(third, first, second), "dmy": _date(third, second, first), "ymd": year_first})


def _from_number(digits: str) -> date | None:
    """Read 20240131, a spreadsheet's serial day, or Unix seconds or milliseconds."""
    if len(digits) in (8, 14):
        return _date(digits[:4], digits[4:6], digits[6:8])
    if len(digits) == 5:
        return EXCEL_EPOCH + timedelta(int(digits))
    return (datetime(1970, 1, 1) + timedelta(seconds=int(digits[:10]))).date() if len(digits) in (10, 13) else None


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except (ValueError, OverflowError):
        return None


def _valid(readings: dict[str, date | None]) -> dict[str, date]:
    return {order: day for order, day in readings.items() if day is not None}
