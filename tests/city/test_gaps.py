from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import toy
from toy import day

import urban_bayes as ub
from urban_bayes.evaluation.recovery import silenced


def without(city, unwanted):
    return replace(city, reports=city.reports[~unwanted])


@pytest.mark.parametrize("seed", range(4))
def test_complete_cities_have_no_gaps(seed):
    assert ub.simulate_city(seed, types=25, sites=300, habit=0.7)[0].gaps == ()


def test_a_silent_quarter_is_found(simulated):
    city, ids = silenced(simulated[0], 0.25)
    assert sorted(ids) == city.coverage_gaps()["area_ids"][0]
    assert not city.counts().trials[:, city.areas["area_id"].isin(ids)].any()


def test_a_type_that_starts_late_and_a_block_that_stops_early(simulated):
    city = simulated[0]
    rows, middle, west = city.reports, city.calendar.start + 250, np.flatnonzero(city.centres[:, 0] < -1500)
    (gap,) = without(city, (rows["type"] == 6) & (rows["day"] < middle)).silences()
    assert (gap.types, gap.areas, gap.start) == ([6], None, city.calendar.start)
    assert 0 <= gap.end - middle <= 2
    (gap,) = without(city, rows["area"].isin(west) & (rows["day"] >= middle)).silences()
    assert (gap.areas, gap.end) == (west.tolist(), city.calendar.end)
    assert 0 <= middle - gap.start <= 2


@pytest.mark.parametrize("years", [1, 3])
def test_a_snow_types_summer_is_a_season_and_an_outage_in_winter_a_gap(years):
    rng, days = np.random.default_rng(0), np.arange(365 * years)
    snow = np.repeat(days, rng.poisson(100 * np.maximum(np.cos(2 * np.pi * days / 365), 0) ** 2))
    dates = np.append(snow[(snow < 10) | (snow > 30)], np.repeat(days, 5))
    rows = pd.DataFrame(
        {"date": toy.START + pd.to_timedelta(dates, "D"), "area_id": rng.choice(toy.grid()["area_id"], len(dates))}
    )
    rows["type"] = np.where(rows.index < len(dates) - 5 * len(days), "Snow", "Noise")
    with pytest.warns(ub.DataWarning, match="1 silences"):
        (gap,) = ub.build_city(toy.grid(), rows).coverage_gaps().itertuples()
    assert (gap.types, gap.start, gap.end) == (["Snow"], day(10), day(31))


def test_the_test_period_does_not_decide_the_training_gaps(simulated):
    city = simulated[0]
    sparse = without(city, (city.reports["day"] < city.calendar.start + 120) & (city.reports.index % 1000 > 0))
    sparse = sparse.with_gaps(sparse.silences())
    assert sparse.gaps
    assert sparse.split("2022-05-01")[0].gaps == ()


def test_parks_are_not_gaps(simulated):
    city = simulated[0]
    park = np.argsort(np.linalg.norm(city.centres, axis=1))[:12]
    quiet = without(city, city.reports["area"].isin(park))
    assert len(quiet.silences()) == 1
    assert (
        replace(quiet, areas=city.areas.assign(population=np.where(city.areas.index.isin(park), 0, 3000))).silences()
        == []
    )


def test_areas_seen_in_different_seasons_get_the_same_rate():
    rng, weeks = np.random.default_rng(0), np.arange(52)
    area, week = np.nonzero(rng.random((144, 52)) < np.where(weeks < 26, 0.1, 0.5))
    areas = toy.grid(12)
    rows = pd.DataFrame({"area_id": areas["area_id"][area], "date": [day(7 * each) for each in week], "type": "Rats"})
    city = ub.build_city(
        areas,
        rows,
        start=day(0),
        end=day(364),
        find_gaps=False,
        gaps=[{"areas": areas["area_id"][:50], "end": day(182)}],
    )
    counts, summer = city.counts(), city.areas["area_id"].isin(areas["area_id"][:50])
    rates = [counts.hits[0, part].sum() / counts.trials[0, part].sum() for part in (summer, ~summer)]
    np.testing.assert_allclose(rates, 0.3, atol=0.025)
    assert city.audit.rows["reports"]["inside a declared gap"] == np.sum((area < 50) & (week < 26))


@pytest.mark.parametrize(
    ("gap", "message"),
    [
        ({"areas": ["42"]}, "area in a gap: '42'"),
        ({"types": ["Rat"]}, "'Rat'. Did you mean 'Rats'"),
        ({"area": ["01"]}, "mean 'areas'"),
        ({}, "needs"),
    ],
)
def test_a_bad_gap_is_named(tiny, gap, message):
    with pytest.raises(ub.InputError, match=message):
        tiny.with_gaps([gap])


def redated(city, move, **options):
    """The city's reports again, with their dates moved."""
    rows = city.reports
    dates = move(pd.Series(rows["day"].to_numpy().astype("datetime64[D]")))
    reports = pd.DataFrame(
        {
            "date": dates,
            "type": np.array(city.types)[rows["type"]],
            "area_id": city.areas["area_id"].to_numpy()[rows["area"]],
        }
    )
    return ub.build_city(city.areas, reports, **options)


def wednesday(dates):
    return dates + pd.to_timedelta(2 - dates.dt.day_of_week, "D")


PATTERNS = {
    "Wednesdays": (wednesday, "week"),
    "closed at weekends": (lambda dates: dates - pd.to_timedelta((dates.dt.day_of_week - 4).clip(0), "D"), "week"),
    "closed Friday and Saturday": (
        lambda dates: dates.mask(dates.dt.day_of_week.isin([4, 5]), wednesday(dates)),
        "week",
    ),
    "months' first days": (lambda dates: dates.dt.to_period("M").dt.start_time, "month"),
    "months' last days": (lambda dates: dates + pd.offsets.MonthEnd(0), "month"),
    "weekly at first": (lambda dates: dates.mask(dates < "2022-10-03", wednesday(dates)), "week"),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_in_the_dates_is_no_gap_and_hides_none(simulated, name):
    (move, period), (city, ids) = PATTERNS[name], silenced(simulated[0].window(end="2023-05-01"), 0.25)
    with pytest.warns(ub.DataWarning, match="1 silences"):
        moved, plain = redated(city, move), redated(city, lambda dates: dates, period=period)
    assert (moved.calendar.period, moved.coverage_gaps()["area_ids"].tolist()) == (period, [sorted(ids)])
    rates = [each.by_period.hits.sum(axis=1) / each.by_period.trials.sum(axis=1) for each in (moved, plain)]
    np.testing.assert_allclose(*rates, rtol=0.02)


def test_a_week_that_a_weekly_table_lacks_is_a_gap(simulated):
    city = without(simulated[0], (simulated[0].reports["day"] - simulated[0].calendar.start) // 7 == 10)
    with pytest.warns(ub.DataWarning, match="1 silences"):
        (gap,) = redated(city, wednesday).gaps
    assert (gap.start - city.calendar.start, gap.end - gap.start) == (70, 7)
    with pytest.raises(ub.InputError, match=r'dated by week.*period = "week"'):
        redated(city, wednesday, period="day")


def test_too_many_gaps_are_refused_at_once(tiny):
    with pytest.raises(ub.InputError, match="5,001 gaps"):
        tiny.with_gaps([{"areas": ["01"]}] * 5001)
