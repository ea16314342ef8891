"""No date or score is misread."""

import numpy as np
import pandas as pd
import pytest
import toy
from toy import left_out

import urban_bayes as ub
from urban_bayes.io.dates import parse_dates
from urban_bayes.io.scores import is_wild

VISITS = toy.events()[1].assign(rating=60.0 + np.arange(90) % 37)


def days(*dates, **keys):
    rows = ub.read_reports(pd.DataFrame({"date": dates, "type": "Rats", **toy.centre(0)}), **keys)
    return rows["date"].dt.strftime("%F").tolist()


@pytest.mark.parametrize(
    "spelling",
    [
        "20230701T100000",
        "20230702T030000Z",
        "Sat Jul 01 10:00:00 UTC 2023",
        "Sun Jul 02 03:00:00 UTC 2023",
        "Sat Jul  1 23:00:00 CDT 2023",
        "Sun, 02 Jul 2023 04:59:59 GMT",
        "Sat Jul 01 2023 23:00:00 GMT-0500 (Central Daylight Time)",
        "2023-07-02T04:59:00.000Z",
        "2023/07/02 04:59:00+00",
        "2023-07-01T23:30:00-05:00",
        "2023-07-01T00:00:00Z",
        "7/2/2023 12:30:00 AM UTC",
        "July 1st, 2023 at 3 pm",
        "01JUL2023:10:00:00",
        "1688266800000",
        "1688266800",
        "45108",
        "202307011000",
        "2023-07",
        pd.Timestamp("2023-07-02 03:00", tz="UTC"),
    ],
)
def test_each_spelling_of_the_first_of_july_in_chicago(spelling):
    assert days(spelling, date_order="mdy") == ["2023-07-01"]


def test_a_time_zone_can_be_given_and_is_needed_without_coordinates():
    assert days("2023-07-02T03:00:00Z", timezone="UTC") == ["2023-07-02"]
    rows = pd.DataFrame({"date": ["2024-01-02T03:00:00Z"], "type": "Rats", "area_id": "01"})
    assert ub.build_city(toy.grid(), rows).start == pd.Timestamp("2024-01-01")
    with pytest.raises(ub.InputError, match="Set timezone"):
        ub.read_reports(rows)


@pytest.mark.parametrize("form", ["%y-%m-%d", "%y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y", "%y-%b-%d"])
@pytest.mark.parametrize("span", [("2023-01-01", "2023-03-01"), ("2012-06-01", "2021-03-01")])
def test_the_order_of_dates_with_two_digit_years(form, span):
    dates = pd.Series(pd.date_range(*span, freq="3D"))
    assert (parse_dates(dates.dt.strftime(form), "") == dates).all()


def test_dates_that_could_have_the_year_first_or_last_are_refused():
    with pytest.raises(ub.InputError, match=r"year first or last.*date_order"):
        days("23-01-02", "23-01-03")
    assert days("23-01-02", "now", "2023-01-03", date_order="ymd") == ["2023-01-02", "2023-01-03"]


def test_a_label_that_scores_names_is_never_missing(tmp_path):
    VISITS[:4].assign(rating=["NA", "RA", "null", "N/A"]).to_csv(tmp_path / "a.csv")
    found = ub.read_inspections(tmp_path / "a.csv", scores={"NA": 2, "RA": 0, "NULL": 1})
    assert (found["rating"].tolist(), left_out(found)) == ([2, 0, 1], {"without a rating": 1})


def test_none_among_counts_needs_a_score():
    rows = VISITS[:3].assign(rating=["2", "None", "5"])
    with pytest.raises(ub.InputError, match=r"no score for their label.*'None'"):
        ub.read_inspections(rows)
    assert ub.read_inspections(rows, scores={"None": 0})["rating"].tolist() == [2, 0, 5]


@pytest.mark.parametrize(("value", "count"), [(999, 1), (-999, 1), (999, 30), (850, 1), (8, 1), (-1, 9)])
def test_wild_scores_are_left_out_and_named(value, count):
    rows = VISITS.assign(
        type="Rats", rating=VISITS["rating"].mask((VISITS.index >= 4) & (VISITS.index < 4 + count), value)
    )
    with pytest.warns(ub.DataWarning, match=f"{value} in row 5 of the table"):
        assert left_out(ub.read_inspections(rows)) == {"with a wild score": count}
    assert len(ub.read_inspections(rows, score_range=[-1000, 1000])) == 90


def test_real_tails_are_not_wild():
    rng = np.random.default_rng(0)
    for size in (30, 300, 3000):
        for scores in (
            rng.normal(size=size),
            rng.poisson(0.3, size),
            rng.negative_binomial(1, 0.1, size),
            100 - rng.gamma(1, 5, size).round(),
        ):
            assert not is_wild(pd.Series(scores)).any()
