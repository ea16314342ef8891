import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import toy
from hypothesis import given
from hypothesis import strategies as st
from toy import centre, day, grid

import urban_bayes as ub
from urban_bayes.city.overview import type_overview


def left_out(city, table="reports"):
    return {reason: count for reason, count in city.audit.rows[table].items() if reason != "read"}


def reports_at(*places):
    return pd.DataFrame([{"date": day(0), "type": "Rats", **place} for place in places])


def test_neighbours_share_a_border_and_not_just_a_corner(tiny):
    assert set(tiny.graph["05"]) == {"02", "04", "06", "08"}
    assert tiny.graph.number_of_edges() == 12


def test_borders_without_shared_vertices_islands_and_components():
    boxes = [
        (0, 0, 1000, 3000),
        (1001, 500, 2000, 1500),
        (5000, 0, 6000, 1000),
        (6000, 0, 7000, 1000),
        (0, 9000, 500, 9500),
    ]
    shapes = [shapely.box(*(np.array(each) + [440_000, 4_630_000] * 2)) for each in boxes]
    city = ub.build_city(
        gpd.GeoDataFrame({"area_id": range(5)}, geometry=shapes, crs=32616), reports_at({"area_id": 0})
    )
    assert sorted(city.graph.edges) == [("0", "1"), ("2", "3")]
    assert city.islands == ["4"]
    assert sorted(city.bridges.tolist()) == [[0, 4], [1, 2]]


def test_every_row_is_placed_or_counted():
    border = {"lon": toy.WEST + toy.STEP, "lat": toy.SOUTH + 0.005}
    places = [
        centre(4),
        border,
        centre(0) | {"area_id": "9"},
        {"area_id": "77"},
        {"lon": 0, "lat": 0},
        {"lon": -88, "lat": 42},
    ]
    rows = reports_at(*places, {"lon": "n/a", "lat": 41.8}, {"lon": -87.1, "lat": 41.3}, centre(1) | {"date": "soon"})
    with pytest.warns(ub.DataWarning, match="6 of 9 reports were unusable"):
        city = ub.build_city(grid(), rows)
    assert city.reports["area"].tolist() == [4, 0, 8]
    assert left_out(city) == {
        "without a readable date": 1,
        "without a location": 1,
        "with an area_id that matches no area": 1,
        "at placeholder coordinates": 2,
        "outside every area": 1,
    }


@given(st.integers(0, 1000))
def test_points_go_where_geopandas_puts_them(seed):
    from urban_bayes.city.placing import containing
    from urban_bayes.simulate.maps import random_map

    rng = np.random.default_rng(seed)
    areas = random_map(40, rng)
    x, y = rng.uniform(areas.total_bounds[:2], areas.total_bounds[2:], (500, 2)).T
    joined = gpd.GeoDataFrame(geometry=shapely.points(x, y), crs=4326).sjoin(areas)
    assert (containing(x, y, areas.geometry.to_numpy())[joined.index] == joined["index_right"]).all()


@pytest.mark.parametrize(("spot", "dropped"), [({}, 150), ({"type": "Fireworks"}, 0), ({"date": day(3)}, 0)])
def test_a_default_point_is_dropped_and_a_real_hot_spot_is_kept(spot, dropped):
    reports = toy.events(reports=900)[0].dropna().drop(columns="id")
    city = ub.build_city(grid(), pd.concat([reports, reports[:150].assign(**centre(3), **spot)]), find_gaps=False)
    assert left_out(city).get("at a geocoder's default point", 0) == dropped


def test_a_partial_week_counts_for_its_share():
    rows = pd.DataFrame(
        {"date": [day(3), day(8), day(9), day(14)], "type": "Rats", "area_id": ["01", "02", "02", "03"]}
    )
    counts = (city := ub.build_city(grid(), rows, start=day(3), end=day(14))).counts()
    assert left_out(city) == {"outside the window": 1}
    np.testing.assert_allclose(counts.hits[0, :3], [1, 1, 0])
    np.testing.assert_allclose(counts.trials[0, :3], [2, 1 + 4 / 7, 1 + 4 / 7])


@pytest.mark.parametrize(("period", "periods"), [("day", 56), ("week", 8), ("month", 2)])
def test_periods(period, periods):
    reports = toy.events()[0]
    city = ub.build_city(grid(), reports, period=period)
    labels = reports["date"].dt.to_period(period[0].upper())
    here = (reports["type"] == "Rats") & reports["site_id"].isna()
    assert (len(city.calendar), city.counts().hits[2, 8]) == (periods, labels[here].nunique())


def test_a_stray_date_does_not_stretch_the_window():
    reports = toy.events()[0]
    reports.loc[0, "date"] = pd.Timestamp("1900-01-01")
    city = ub.build_city(grid(), reports)
    assert (len(city.calendar), left_out(city)) == (8, {"outside the window": 1})


def test_reports_go_to_the_nearest_inspected_site_and_ratings_carry_forwards():
    inspections = pd.DataFrame([centre(0), centre(0, north=50), centre(0)]).assign(
        date=[day(7), day(0), day(21)], type="Rats", rating=[1, 2, 3]
    )
    offsets, days = [10, 10, 10, 28, -31], [0, 8, 22, 15, 16]
    reports = reports_at(
        *(centre(0, north=north) | {"date": day(when)} for north, when in zip(offsets, days, strict=True))
    )
    city = ub.build_city(grid(), reports, inspections, end=day(28))
    assert city.counts().spells[["hits", "trials"]].to_numpy().tolist() == [[1, 2], [1, 1], [1, 4]]
    assert type_overview(ub.build_city(grid(), reports, inspections, match_distance=15))["reports_at_sites"][0] == 1
    assert city.counts().site_reports()[["hits", "trials"]].to_numpy().tolist() == [[1, 2], [1, 3]]


def test_a_line_is_in_the_area_with_most_of_it_and_takes_reports_along_it():
    line = shapely.LineString([(toy.WEST + 0.008, 41.805), (toy.WEST + 0.019, 41.805)])
    visits = pd.DataFrame({"date": day(0), "type": "Rats", "site_id": "a", "rating": [1, 2], "wkt": line.wkt})
    near, far = ({"date": day(7), "lon": toy.WEST + 0.0085, "lat": 41.805 + metres * toy.METRE} for metres in (20, 40))
    city = ub.build_city(grid(), reports_at(near, far), ub.read_inspections(visits, location="wkt"))
    assert (city.inspections["area"].tolist(), type_overview(city)["reports_at_sites"][0]) == ([1, 1], 1)


def test_a_missing_covariate_is_filled_and_the_user_told():
    areas = grid(rent=[1.0, 2, 3, 4, -666666666, 6, 7, 12, 9])
    with pytest.warns(ub.DataWarning, match="rent was missing for 1 areas .'05'. and was filled with the mean"):
        city = ub.build_city(areas, toy.events()[0], covariates=["rent"])
    assert city.areas["rent"][4] == 6
    np.testing.assert_allclose([city.design().mean(), city.design().std()], [0, 1], atol=1e-12)


def test_the_proactive_filter_keeps_the_sweeps_and_gives_its_three_figures():
    visits = pd.DataFrame(
        {"area_id": ["01"] * 4 + ["02", "01"] + ["03"] * 3, "rating": [2, 2, 2, 1, 0, 1, 2, 2, 2], "type": "Rats"}
    )
    visits["date"] = [day(14)] * 5 + [day(21)] * 4
    city = ub.build_city(
        grid(), reports_at({"area_id": "01"}, {"area_id": "02", "date": day(7)}), visits, proactive=["Rats"]
    )
    assert left_out(city, "inspections") == {"not part of a sweep": 2}
    for figure in ("rating 0.50 against 1.86", "both 1.00 against 1.75", "report 2.00 against 2.00"):
        assert figure in city.audit.notes[0]


def test_rare_types_are_left_out_and_spellings_merged():
    reports = toy.events()[0]
    reports.loc[:1, "type"] = ["Swans", " RATS"]
    city = ub.build_city(grid(), reports, min_frequency=0.02)
    assert (city.types, left_out(city)) == (("Noise", "Potholes", "Rats"), {"of a type rarer than min_frequency": 1})


@given(st.integers(0, 1000))
def test_row_order_does_not_change_a_city(seed):
    reports, inspections = toy.events(seed)
    reports = pd.concat([reports, reports[:40].assign(type="Noise", date=day(20))])
    inspections.loc[::3, "site_id"] = None
    first, second = (
        ub.build_city(*(each.sample(frac=1, random_state=state) for each in (grid(), reports, inspections)), ["income"])
        for state in (seed, seed + 1)
    )
    toy.assert_same_city(first, second)
    assert left_out(first) == {"repeating an earlier id": 40}


REPORTS, INSPECTIONS = toy.events()


def test_ids_that_name_nothing_lose_no_rows_and_make_no_sites():
    inspections = INSPECTIONS.assign(id=INSPECTIONS["site_id"], site_id="0")
    city = ub.build_city(grid(), REPORTS.assign(id="N/A"), inspections.drop_duplicates(["id", "type", "date"]))
    assert (left_out(city), left_out(city, "inspections"), city.inspections["site"].is_unique) == ({}, {}, True)


def test_a_type_with_one_inspection_counts_as_unrated():
    city = ub.build_city(grid(), REPORTS, pd.concat([INSPECTIONS, INSPECTIONS[:1].assign(type="Noise")]))
    assert (city.counts().rated.tolist(), "count as unrated: 'Noise'" in str(city.audit)) == ([False, True, True], True)


def test_a_mistyped_filter_is_pointed_out():
    with pytest.warns(ub.DataWarning, match="Did you mean 'Potholes'"):
        ub.read_reports(REPORTS, keep={"type": ["Rats", "Pothles"]})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reports": REPORTS.drop(columns="date")}, "Unknown column.*'date'"),
        ({"inspections": INSPECTIONS.drop(columns="rating")}, "Unknown column.*'rating'"),
        ({"covariates": ["incom"]}, "Did you mean 'income'"),
        ({"areas": grid(flat=1.0), "covariates": ["flat"]}, "same in every area"),
        ({"inspections": INSPECTIONS.assign(rating=2)}, "constant for 'Potholes', 'Rats'"),
        ({"areas": grid(area_id=list("aabcdefgh"))}, "Duplicate area ids.*'a'"),
        ({"start": "2030-01-01"}, "is empty"),
        ({"start": "2020-01-01", "end": "2020-06-01"}, "is empty"),
        ({"start": "1900-01-01"}, "the limit is"),
        ({"reports": REPORTS.rename(columns={"lon": "lat", "lat": "lon"})}, "look swapped"),
        ({"reports": REPORTS.assign(lon=1e6, lat=2e6)}, "not degrees"),
        ({"reports": pd.concat([REPORTS] * 5).assign(type=range(2500), id=None)}, "2,502 types, and the limit"),
        ({"reports": None, "inspections": None}, "needs reports or inspections"),
        ({"period": "weak"}, "Did you mean 'week'"),
        ({"perod": "day"}, "Did you mean 'period'"),
    ],
)
def test_bad_input_names_its_cause(change, message):
    with pytest.raises(ub.InputError, match=message):
        ub.build_city(**{"areas": grid(), "reports": REPORTS, "inspections": INSPECTIONS} | change)


def test_an_unknown_area_id_goes_by_its_coordinates():
    city = ub.build_city(grid(), REPORTS.assign(area_id="99"))
    toy.assert_same_city(city, ub.build_city(grid(), REPORTS))
    assert "500 of their rows were placed by their coordinates" in str(city.audit)


@pytest.mark.parametrize("shape", [grid().union_all(), grid().geometry[4]])
def test_an_area_that_covers_others_is_named(shape):
    areas = pd.concat([grid(), grid()[:1].assign(area_id="county", geometry=shape)])
    with pytest.raises(ub.InputError, match=r"overlap: .*'county'"):
        ub.build_city(areas, REPORTS)


def test_areas_that_meet_only_at_points_are_not_neighbours():
    teeth = [(x, 1000 + 30 * (x % 200 == 0)) for x in range(0, 1001, 100)]
    shapes = [
        shapely.box(0, 0, 1000, 1000),
        shapely.Polygon([*teeth, (1000, 2000), (0, 2000)]),  # five teeth touch the first
        shapely.Polygon([(1000, 0), (1030, 900), (2000, 0)]),  # a sharp wedge leaves its corner
        shapely.box(0, -1000, 900, 0),
    ]
    areas = gpd.GeoDataFrame({"area_id": range(4)}, geometry=shapes, crs=32616)
    city = ub.build_city(areas.assign(geometry=areas.translate(440_000, 4_630_000)), reports_at({"area_id": 0}))
    assert sorted(city.graph.edges) == [("0", "3")]


@pytest.mark.parametrize("code", [-999, 999, -9999, -1])
def test_a_code_among_shares_is_missing(code):
    with pytest.warns(ub.DataWarning, match="rent was missing for 1 areas"):
        city = ub.build_city(grid(rent=[0.1, 0.2, 0.3, 0.4, code, 0.6, 0.7, 0.8, 0.9]), REPORTS, covariates=["rent"])
    assert city.areas["rent"][4] == pytest.approx(0.5)


def test_percentages_among_shares():
    shares = ["0.1", "20%", "0.3", "0.4", "50 %", "0.6", "0.7", "0.8", "0.9"]
    city = ub.build_city(grid(rent=shares), REPORTS, covariates=["rent"])
    np.testing.assert_allclose(city.areas["rent"], np.arange(1, 10) / 10)
    with pytest.raises(ub.InputError, match="mixes shares"):
        ub.build_city(grid(rent=[each.strip("%") for each in shares]), REPORTS, covariates=["rent"])


def test_composed_and_decomposed_accents_are_one_type():
    city = ub.build_city(grid(), REPORTS.assign(type="Ru\u00eddo"), INSPECTIONS.assign(type="Rui\u0301do"))
    assert city.types == ("Ru\u00eddo",)


def test_the_audit_quotes_no_site_id_or_address():
    city = ub.build_city(
        grid(), REPORTS.assign(area_id="9 Invented Ave"), INSPECTIONS.assign(site_id="12 Invented Ave")
    )
    assert ("name no one site" in str(city.audit), "Invented" in str(city.audit)) == (True, False)
