from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import toy

import urban_bayes as ub
from urban_bayes.evaluation.recovery import blocks_of, district_coverage, missing_coverage
from urban_bayes.io.guessing import district_column


@pytest.fixture(scope="module")
def wards(simulated):
    return blocks_of(simulated[0], 3)


def test_a_district_is_the_weighted_mean_of_joint_draws(fit, wards):
    table, people = fit.aggregate(wards).set_index(["district", "type"]), fit.training.population
    for kind in ("Rodent", "Noise"):
        inside = (wards == "4").to_numpy()
        draws = np.average(fit.rating_draws(kind, 20_000, seed=5)[:, inside], axis=1, weights=people[inside])
        expected = draws.mean(), draws.std(), *np.quantile(draws, [0.05, 0.95])
        np.testing.assert_allclose(
            table.loc["4", kind][["mean", "sd", "lower", "upper"]], expected, atol=0.15 * draws.std()
        )
    assert table["reports"].sum() == fit.training.data["reports"].sum()


def test_districts_of_one_area_are_the_areas(fit):
    alone = pd.Series(fit.training.areas["area_id"].to_numpy(), fit.training.areas["area_id"])
    for ours, theirs in (
        (
            fit.aggregate(alone, None, units="inspector", at="2022-05-01"),
            fit.ratings(units="inspector", at="2022-05-01"),
        ),
        (fit.change(by=alone, weights=None), fit.change()),
    ):
        np.testing.assert_allclose(ours["mean"], theirs["mean"], atol=1e-4)
        np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.12)
    ranked = ub.priorities(fit, "Rodent", by=alone).rename(columns={"district": "area_id"})
    pd.testing.assert_frame_equal(
        ranked.drop(columns="sd"), ub.priorities(fit, "Rodent").drop(columns=["name", "sd"]), atol=1e-5
    )


def test_a_column_a_mapping_and_polygons_agree(fit, wards, tmp_path):
    areas = fit.training.areas.assign(district=wards.to_numpy())
    replace(fit, training=replace(fit.training, areas=areas)).save(tmp_path / "fit.nc")
    expected, polygons = fit.aggregate(wards), areas[["district", "geometry"]].dissolve("district").to_crs(3857)
    for found in (
        ub.load_fit(tmp_path / "fit.nc").aggregate(),
        fit.aggregate(wards[::-1].to_dict()),
        fit.aggregate(polygons),
    ):
        pd.testing.assert_frame_equal(found, expected, atol=1e-4)


def test_polygons_share_out_an_area_that_they_cut(fit):
    west, south, east, north = fit.training.areas.total_bounds
    middle = (west + east) / 2
    halves = [shapely.box(west, south, middle, north), shapely.box(middle, south, east, north)]
    found = fit.aggregate(gpd.GeoDataFrame({"side": ["west", "east"]}, geometry=halves, crs=4326))
    assert found["reports"].sum() == pytest.approx(int(fit.training.data["reports"].sum()), rel=0.005)
    assert set(found["district"]) == {"west", "east"}


def test_a_city_keeps_the_columns_that_group_its_areas():
    areas = toy.grid(Ward=[1.0, 1, 1, 2, 2, 2, 3, 3, np.nan], BoroName=list("aaaaabbbb"), remark=list("rstuvwxyz"))
    city = ub.build_city(areas, toy.events()[0], districts="ward")
    assert list(city.areas) == ["area_id", "name", "population", "Ward", "BoroName", "district", "geometry"]
    assert city.areas["district"].tolist() == [*"11122233", ""]
    assert district_column(areas) == "BoroName"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "has no districts"),
        (("borough",), "borough"),
        ((pd.Series(["a"], ["nowhere"]),), "indexed by area_id"),
        ((pd.Series(["a", "b"], ["00001", "00001"]),), "listed twice"),
        (({"00001": "a"}, {"00001": -1.0}), "weight of 0 or more"),
    ],
)
def test_bad_districts_are_named(fit, arguments, message):
    with pytest.raises(ub.InputError, match=message):
        fit.aggregate(*arguments)


def test_missing_reports_follow_the_odds_and_add_up(fit, wards, simulated):
    areas, whole = ub.missing_reports(fit, "Rodent"), (fit.training.calendar.start, fit.training.calendar.end)
    odds = ub.under_reporting(fit, "Rodent", at=[np.datetime64(day, "D") for day in whole])
    rows = areas.merge(odds, on="area_id", suffixes=("", "_odds")).query("reports > 30")
    assert np.corrcoef(rows["mean"], rows["reports"] * (1 / rows["odds"] - 1))[0, 1] > 0.97
    assert (rows["lower"] > 0).eq(rows["upper_odds"] < 1).mean() > 0.9
    by_ward = ub.missing_reports(fit, "Rodent", wards).set_index("district")["mean"].sort_index()
    np.testing.assert_allclose(by_ward, areas.groupby(areas["area_id"].map(wards))["mean"].sum())
    each = sum(ub.missing_reports(fit, kind)["mean"].sum() for kind in simulated[0].rated_types)
    assert ub.missing_reports(fit)["mean"].sum() == pytest.approx(each)


def test_an_airport_with_two_residents_is_not_listed_as_silent(fit):
    quietest, areas = ub.under_reporting(fit)["area_id"][0], fit.training.areas
    areas = areas.assign(population=areas["population"].mask(areas["area_id"] == quietest, 2))
    fit = replace(fit, training=replace(fit.training, areas=areas))
    assert quietest not in {*ub.under_reporting(fit)["area_id"], *ub.missing_reports(fit)["area_id"]}


@pytest.mark.slow
def test_districts_intervals_hold_the_truth():
    cities = (ub.simulate_city(4400 + at, exposure=1.0, drift=0.3) for at in range(8))
    rows = []
    for city, truth in cities:
        fit, blocks = ub.run_svi(city), blocks_of(city, 4)
        rows.append(district_coverage(fit, truth, blocks, city.start))
        missing = pd.concat(ub.missing_reports(fit, kind, blocks) for kind in city.rated_types)
        rows[-1]["missing", "reports"] = missing_coverage(missing, truth, blocks)
    # A city's districts err together, so eight cities leave a standard error of about 0.025.
    assert pd.DataFrame(rows).mean().between(0.8, 0.97).all()
