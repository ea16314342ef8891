"""Dates as exports spell them. pandas reads the spellings, and this module settles the order and the time zone."""

import re
import warnings
from collections.abc import Callable
from typing import Literal

import numpy as np
import pandas as pd

from urban_bayes.errors import InputError, require, unknown

Period = Literal["day", "week", "month"]
DateOrder = Literal["mdy", "dmy", "ymd"]
ORDERS: tuple[DateOrder, ...] = ("mdy", "dmy", "ymd")
FORMATS = {"mdy": ("%m %d %Y", "%m %d %y"), "dmy": ("%d %m %Y", "%d %m %y"), "ymd": ("%y %m %d",)}
# A time of day with its zone, wherever it stands: "T10:00:00Z", "T100000", " 10:00 UTC 2023", " at 3 pm".
TIME = re.compile(
    r"(?P<before>.*?)(?:(?<=\d)t(?=\d\d)|[\s,]+(?:at\s+)?(?=\d\d?(?::|h\d|\s*[ap]\.?m))"
    r"|(?<=\d{4})(?::|\s(?=\d\d?\.\d\d)))"
    r"(?P<hour>\d\d?)(?:[:.h]?(?P<minute>\d\d))?(?:[:.]?\d\d(?:[.,]\d+)?)?\s*(?:(?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>[a-z]{1,5}\b)?\s*(?:(?P<hours>[-+]\d\d?):?(?P<minutes>\d\d)?)?\s*(?:[(\[].*[)\]])?(?P<after>.*)"
)
NAMED_MONTH = (
    r"\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|\d(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
)
EXCEL_EPOCH = pd.Timestamp("1899-12-30")


def parse_dates(
    text: pd.Series,
    where: str,
    order: DateOrder | None = None,
    timezone: str | None = None,
    city_timezone: Callable[[], str | None] = lambda: "UTC",
) -> pd.Series:
    """Return each value's local day, or NaT.

    Whether 01/02/2024 is in January is settled by the column's other dates, or else by `order`. A time in UTC
    moves to the `timezone`, or else to the city's. One with another offset is local already, and moves only
    to a `timezone` that is given.

    >>> [str(day.date()) for day in parse_dates(pd.Series(["1-Apr-12", "13/04/2012", "02/04/2012"]), "")]
    ['2012-04-01', '2012-04-13', '2012-04-02']
    >>> str(parse_dates(pd.Series(["Sat Jul 01 02:00:00 UTC 2023"]), "", timezone="America/Chicago")[0].date())
    '2023-06-30'
    """
    if order not in (None, *ORDERS):
        raise unknown("date_order", order, ORDERS)
    codes, distinct = pd.factorize(text)
    values = pd.Series(distinct.astype("str")).str.normalize("NFKC").str.strip().str.lstrip("'").str.lower()
    unix = values.str.fullmatch(r"\d{9,10}(?:\.\d+)?|\d{12,13}(?:\.0)?") & ~values.str.fullmatch(r"20\d{10}")
    times = values[~unix].str.extract(TIME).reindex(values.index)
    day_codes, spellings = pd.factorize((times["before"] + " " + times["after"]).fillna(values).mask(unix, ""))
    days = _days(pd.Series(spellings).str.strip(), where, order).to_numpy("datetime64[s]")[day_codes]

    # Minutes after the day's start in UTC, for the times that say where they are.
    hour, minute, hours, minutes = (times[key].astype(float) for key in ("hour", "minute", "hours", "minutes"))
    clock = 60 * hour.mask(times["half"].notna(), hour % 12 + 12 * (times["half"] == "p")) + minute.fillna(0)
    offset = (60 * hours + np.copysign(minutes.fillna(0), hours)).mask(
        hours.isna() & times["zone"].isin(["z", "utc", "gmt"]), 0
    )
    instants = (pd.Series(days) + pd.to_timedelta((clock - offset).fillna(0), "min")).where(offset.notna())
    if unix.any():
        seconds = values[unix].astype(float)
        instants[unix] = pd.to_datetime(seconds.where(seconds < 1e11, seconds / 1000).round(), unit="s")
        days[unix] = instants[unix].dt.normalize()
    in_utc = (unix | (offset == 0)) & instants.notna()
    if (instants[in_utc] == instants[in_utc].dt.normalize()).all():  # midnight throughout is how plain days are stored
        instants, in_utc = instants.mask(in_utc), in_utc & False
    if (moving := instants.notna() if timezone else in_utc).any():
        zone = timezone or city_timezone()
        require(zone, f'The times in {where} are in UTC. Set timezone to the city\'s, such as "America/Chicago".')
        days[moving] = instants[moving].dt.tz_localize("UTC").dt.tz_convert(zone).dt.tz_localize(None).dt.normalize()
    return pd.Series(np.append(days, np.datetime64("NaT", "s"))[codes], index=text.index)


def _days(spellings: pd.Series, where: str, order: DateOrder | None) -> pd.Series:
    """Read dates that have no time of day. A month alone is its first day."""
    numbers = spellings.str.findall(r"\d+").str.join(" ").astype("str")
    named, plain = spellings.str.contains(NAMED_MONTH), spellings.str.fullmatch(r"\d+(?:[.,]\d+)?")
    whole = numbers.str.replace(r" .*", "", regex=True)

    def read(values: pd.Series, *formats: str, **options: bool) -> pd.Series:
        found = pd.Series(pd.NaT, spellings.index, "datetime64[s]")
        for each in formats:
            found = found.fillna(pd.to_datetime(values, format=each, errors="coerce", **options).astype(found.dtype))
        return found

    digits = numbers[~named & ~plain]
    sure = read(digits[digits.str.match(r"\d{4} ")], "%Y %m %d", "%Y %m").fillna(read(digits, "%m %Y"))
    sure = sure.fillna(read(whole[plain & whole.str.len().isin([8, 12, 14])].str[:8], "%Y%m%d"))
    sure = sure.fillna(EXCEL_EPOCH + pd.to_timedelta(whole[plain & (whole.str.len() == 5)].astype(int), "D"))
    readings = {each: read(digits, *FORMATS[each]) for each in ORDERS}
    with warnings.catch_warnings(action="ignore"):  # about words that it takes for time zones
        sure = sure.fillna(read(spellings[named & numbers.str.fullmatch(r"(?:\d\d? )?\d{4}|\d{4} \d\d?")], "mixed"))
        short = spellings[named & numbers.str.fullmatch(r"\d\d? \d\d")]  # 1-Apr-12 or 12-Apr-01
        for each in ORDERS:
            found = read(short, "mixed", yearfirst=each == "ymd", dayfirst=each != "ymd")
            readings[each] = readings[each].fillna(found)
    options = pd.DataFrame(readings).dropna(how="all")
    if options.empty:
        return sure
    return sure.fillna(options[order or _order(options, spellings, named, where)])


def _order(options: pd.DataFrame, spellings: pd.Series, named: pd.Series, where: str) -> DateOrder:
    """Return the one order that the dates allow, given each one's reading in every order."""
    fix = 'Set date_order to "mdy", "dmy" or "ymd".'
    support = options.notna().sum()
    if support["ymd"] > support[["mdy", "dmy"]].max():
        return "ymd"
    month_first, day_first = (
        spellings[options.index[options[one].notna() & options[other].isna()]]
        for one, other in (ORDERS[:2], ORDERS[1::-1])
    )
    year_last: DateOrder = "dmy" if len(day_first) > len(month_first) else "mdy"
    if support["ymd"] == support[year_last] and not options["ymd"].equals(options[year_last]):
        # A day of the month that is taken for the year scatters the dates over decades.
        if _is_scattered(options[year_last], options["ymd"]):
            return "ymd"
        if not _is_scattered(options["ymd"], options[year_last]) and not named[options.index].all():
            raise InputError(f"In {where}, {spellings[options.index[0]]!r} could have the year first or last. {fix}")
    if len(month_first) and len(day_first):
        raise InputError(f"The dates in {where} mix {month_first.iloc[0]!r} with {day_first.iloc[0]!r}. {fix}")
    either = spellings[options.index[options["mdy"].notna() & (options["mdy"] != options["dmy"])]]
    if len(either) and not len(month_first) and not len(day_first):
        raise InputError(f"In {where}, {either.iloc[0]!r} could have the day or the month first. {fix}")
    return year_last


def _is_scattered(reading: pd.Series, other: pd.Series) -> bool:
    """Say whether a reading spreads over far more years than the other, and is no series of months' first days."""
    years, fewer = reading.dt.year.nunique(), other.dt.year.nunique()
    return years >= max(6, 2 * fewer) and (reading.dt.day > 1).any()
