"""Real exports, where URBAN_BAYES_DATA names a folder of them. They are not part of the project."""

import os
from pathlib import Path

import pandas as pd
import pytest
import shapely

import urban_bayes as ub
from urban_bayes.city.placing import containing

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("URBAN_BAYES_DATA", ROOT / "data"))
pytestmark = [
    pytest.mark.skipif(not (DATA / "formats").is_dir(), reason="no real data"),
    pytest.mark.filterwarnings("ignore::urban_bayes.DataWarning"),
]
RODENTS = {"date": "inspection_date", "type": "result", "site_id": "bbl"}
NYC = {"date": "created_date", "type": "complaint_type"}
# The keys, and roughly where the city is.
SAMPLES = {
    "baltimore_311.csv": ({"date": "CreatedDate", "type": "SRType", "location": "GeoLocation"}, -76.6, 39.3),
    "bloomington_open311.json": ({}, -86.5, 39.2),
    "boston_311.csv": ({"date": "OPEN_DT"}, -71.1, 42.3),
    "chicago_lights_state_plane.csv": (
        {"date": "Created Date", "x": "x_coord", "y": "y_coord", "crs": 3435},
        -87.7,
        41.8,
    ),
    "chicago_open311.json": ({}, -87.7, 41.9),
    "los_angeles_311.csv": ({"date": "CreatedDate", "type": "RequestType"}, -118.3, 34.1),
    "nyc_311_api.csv": (NYC | {"location": "location"}, -73.9, 40.7),
    "nyc_311_portal.csv": (
        NYC | {"x": "x_coordinate_state_plane", "y": "y_coordinate_state_plane", "crs": 2263},
        -73.9,
        40.7,
    ),
    "nyc_restaurant_api.csv": ({"date": "inspection_date", "label": "Food"}, -73.9, 40.7),
    "nyc_rodent_api_2026.csv": (RODENTS | {"location": "location"}, -73.9, 40.7),
    "nyc_rodent_portal.csv": (RODENTS, -73.9, 40.7),
    "san_diego_311.csv": ({"date": "date_requested"}, -117.1, 32.8),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_each_publishers_export(name):
    (keys, lon, lat), path = SAMPLES[name], DATA / "formats" / name
    rows, raw = (
        ub.read_reports(path, **keys),
        pd.read_json(path) if name.endswith("json") else pd.read_csv(path, dtype=str),
    )
    left_out = dict(rows.attrs["urban_bayes.tally"])
    assert left_out.pop("read") == len(raw) == len(rows) + sum(left_out.values())
    assert "without a readable date" not in left_out
    assert rows[["lon", "lat"]].median().tolist() == pytest.approx([lon, lat], abs=0.12)
    column = next(
        each
        for each in raw
        if each.lower().replace(" ", "_") == keys.get("date", "requested_datetime").lower().replace(" ", "_")
    )
    assert set(rows["date"].dt.date) <= {pd.Timestamp(each).date() for each in raw[column].unique()}


def test_census_tables_and_park_sites():
    from urban_bayes.city.covariates import measured
    from urban_bayes.io.tables import Column, read_table

    for path in (DATA / "formats/census").iterdir():
        name = path.name.split(".")[1][:6] + "_001E"
        raw = pd.read_csv(path, dtype=str)[name][1:].str.replace(r"[,+-]", "", regex=True)
        assert (
            measured(read_table(path, {"value": Column(name)}).rows["value"][1:], "it").sum()
            == pd.to_numeric(raw).sum()
        )
    assert read_table(DATA / "formats/nyc_park_sites_portal.csv", {"id": Column("prop_id")}).rows["id"].nunique() == 100


def test_chicagos_points_land_in_the_publishers_tracts():
    path = DATA / "chicago/reports_sanitation.csv.gz"
    areas = ub.read_areas(DATA / "chicago/tracts.geojson", "geoid")
    rows = pd.read_csv(path, dtype={"geoid": str}).dropna(subset="geoid")
    rows = rows[rows["geoid"].isin(areas["area_id"])]
    found = containing(rows["lon"].to_numpy(), rows["lat"].to_numpy(), areas.geometry.to_numpy())
    # One point in twenty lies on a border, to within 10 cm, where either tract is right.
    theirs = areas.set_index("area_id").geometry[rows["geoid"]].to_numpy()
    on_border = shapely.dwithin(shapely.boundary(theirs), shapely.points(rows[["lon", "lat"]].to_numpy()), 1e-6)
    assert ((found >= 0) & (on_border | (areas["area_id"].to_numpy()[found] == rows["geoid"]))).mean() > 0.999


def test_bostons_default_point():
    areas = ub.read_areas(DATA / "boston/tracts.geojson", "geoid")
    city = ub.build_city(areas, DATA / "boston/reports_2015.csv.gz")
    assert city.audit.rows["reports"]["at a geocoder's default point"] == 17_070


def test_the_new_york_extracts_gaps():
    areas = ub.read_areas(DATA / "nyc/tracts/nyct2020.shp", "GEOID")
    city = ub.build_city(areas, ub.read_reports(DATA / "nyc/rodent_reports_2022_2024/*.gz", **NYC))
    found = [
        (pd.Series(gap.area_ids).str[:5].mode()[0], gap.start.year, gap.end.year)
        for gap in city.coverage_gaps().itertuples()
    ]
    assert found == [("36047", 2022, 2025), ("36061", 2022, 2024)]
    assert "at a geocoder's default point" not in city.audit.rows["reports"]
