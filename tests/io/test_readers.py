import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

import urban_bayes as ub
from urban_bayes.io.dates import parse_dates
from urban_bayes.io.values import parse_numbers

REPORTS, INSPECTIONS = toy.events(reports=60)
CLEAN = ub.read_inspections(INSPECTIONS)


def plain(rows):
    return rows.astype(dict.fromkeys(rows.select_dtypes("category"), "str"))


def text(rows=INSPECTIONS, **options):
    return rows.to_csv(index=False, **options)


SAVED = {
    "semicolons.csv": text(sep=";", decimal=","),
    "tabs.tsv": text(sep="\t"),
    "bom.csv": "\ufeff" + text(lineterminator="\r\n"),
    "title.csv": "Inspections, 2024\n\nExported today,,,,,\n" + text(),
    "empty rows.csv": text().replace("\n", "\n,,,,,\n\n", 3),
    "upper [1].csv": text(INSPECTIONS.rename(columns=str.upper)),
    "mixed line ends.csv": text().replace("\n", "\r\n", 9),
    "accounting.csv": text(INSPECTIONS.assign(lon=[f"({-each})" for each in INSPECTIONS["lon"]])),
    "index.csv": INSPECTIONS.to_csv(),
    "blank lines.csv": text().replace("\n", '\n  \n,,\n"",""\n', 3),
    "no last line end.csv": text().rstrip(),
    "newlines.csv": text(INSPECTIONS.assign(note='a "b",\nc')),
    "packed.csv.gz": text(),
    **{
        f"date {at}.csv": text(date_format=form)
        for at, form in enumerate(
            [
                "%m/%d/%Y %I:%M:%S %p",
                "%d.%m.%Y",
                "%d-%b-%y",
                "%Y %b %d 10:48:03 PM",
                "%Y-%m-%dT23:15:22.000-06:00",
                "%Y%m%d",
                "%y-%m-%d",
                "%d/%m/%y",
                "%Y%m%dT100000",
                "%a %b %d 18:00:00 UTC %Y",
                "%d.%m.%Y 10.30",
                "%A, %B %d, %Y",
            ]
        )
    },
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, tmp_path):
    data = SAVED[name].encode()
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    pd.testing.assert_frame_equal(plain(ub.read_inspections(tmp_path / name)), plain(CLEAN))


def test_parquet_and_excel(tmp_path):
    INSPECTIONS.to_parquet(tmp_path / "a.parquet")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["made up"]}).to_excel(book, sheet_name="Notes")
        INSPECTIONS.to_excel(book, sheet_name="Data", startrow=2, index=False)
    for name in ("a.parquet", "a.xlsx"):
        pd.testing.assert_frame_equal(plain(ub.read_inspections(tmp_path / name)), plain(CLEAN))


def test_a_time_zone_in_parquet_keeps_the_local_day(tmp_path):
    late = (INSPECTIONS["date"] + pd.Timedelta(hours=23)).dt.tz_localize("America/Chicago")
    INSPECTIONS.assign(date=late).to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_series_equal(ub.read_inspections(tmp_path / "a.parquet")["date"], CLEAN["date"])


def test_open311_needs_no_column_names(tmp_path):
    first = {
        "service_request_id": "1",
        "service_name": "Graffiti",
        "requested_datetime": "2012-12-01T23:14:27-06:00",
        "lat": 41.9,
        "long": -87.7,
    }
    (tmp_path / "a.json").write_text(
        json.dumps([first, first, {"service_name": "Rats", "requested_datetime": "2012-12-02T01:00:00-06:00"}])
    )
    rows = ub.read_reports(tmp_path / "a.json")
    assert (rows["date"].dt.day.tolist(), rows["type"].tolist(), rows["lon"][0]) == (
        [1, 2],
        ["Graffiti", "Rats"],
        -87.7,
    )


@pytest.mark.parametrize(
    "location",
    [
        "(41.8, -87.6)",
        "1 Main St\nChicago 60601\n(41.8, -87.6)",
        "POINT (-87.6 41.8)",
        "\n,  \n(41.8, -87.6)",
        "{'latitude': '41.8', 'longitude': '-87.6'}",
    ],
)
def test_one_location_column(location):
    rows = ub.read_reports(
        pd.DataFrame({"date": "2024-01-01", "type": "a", "Point": [location, "unknown"]}), location="Point"
    )
    np.testing.assert_array_equal(rows[["lon", "lat"]], [[-87.6, 41.8], [np.nan, np.nan]])


def test_projected_coordinates_with_thousands_separators():
    x, y = pyproj.Transformer.from_crs(4326, 3435, always_xy=True).transform(REPORTS["lon"], REPORTS["lat"])
    rows = REPORTS[["date", "type"]].assign(east=[f"{each:,.2f}" for each in x], north=y)
    np.testing.assert_allclose(
        ub.read_reports(rows, x="east", y="north", crs="EPSG:3435")[["lon", "lat"]], REPORTS[["lon", "lat"]], atol=1e-6
    )


def test_renamed_portal_headers_pairs_filters_and_rebuilt_ids():
    rows = pd.DataFrame(
        {
            "Created Date": "2024-01-01",
            "Problem (formerly Complaint Type)": ["Noise", "Noise", "Rats"],
            "Agency": ["DEP", None, "X"],
        }
    )
    rows = rows.assign(boro=1, block=442.0, lot="7")
    keys = {
        "date": "created_date",
        "type": ["complaint_type", "agency"],
        "site_id": ["boro", "block", "lot"],
        "site_id_widths": [1, 5, 4],
    }
    read = ub.read_reports(rows, drop={"agency": "x"}, **keys)
    assert (read["type"].tolist(), read["site_id"][0]) == (["Noise (DEP)", "Noise"], "1004420007")


def test_a_label_missing_from_the_scores_is_listed():
    rows = INSPECTIONS[:3].assign(rating=["PASSED", "Rat Activity", "Failed for Other Reason"])
    with pytest.raises(ub.InputError, match=r"1 rows have no score.*'Failed for Other Reason'"):
        ub.read_inspections(rows, scores={"Passed": 2, "Rat Activity": 0})
    assert ub.read_inspections(rows[:2], scores={"Passed": 2, "Rat Activity": 0})["rating"].tolist() == [2, 0]


def test_ambiguity_names_the_setting_that_settles_it():
    dates = pd.Series(["01/02/2024", "03/04/2024"])
    with pytest.raises(ub.InputError, match=r"'01/02/2024' could have the day or the month first.*date_order"):
        parse_dates(dates, "a file")
    assert parse_dates(dates, "", "dmy").dt.month.tolist() == [2, 4]
    with pytest.raises(ub.InputError, match=r"'52\.000' could hold.*decimal"):
        parse_numbers(pd.Series(["52.000", "7"]), "a file", commas=False)
    assert parse_numbers(pd.Series(["52.000", "1.250,5"]), "", commas=False).tolist() == [52000, 1250.5]


def test_shortened_ids_are_refused_for_areas_and_merge_no_requests():
    with pytest.raises(ub.InputError, match="shortened by a spreadsheet"):
        ub.read_reports(REPORTS.assign(area_id="6.03E+10"))
    assert len(ub.read_reports(REPORTS.assign(id="1.01E+11"))) == len(REPORTS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>", "web page"),
        ("date,type,area_id\n2024-01-01,Café,1".encode("latin-1"), "encoding"),
        (b"date,type,area_id\n2024-01-01,a,1,b,c\n", "Cannot read"),
    ],
)
def test_unreadable_files(content, message, tmp_path):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(ub.InputError, match=message):
        ub.read_reports(tmp_path / "a.csv")


@pytest.mark.parametrize("name", ["a.geojson", "a.shp", "a.gpkg", "a.parquet", "a.csv"])
def test_areas_in_any_format_and_projection(name, tmp_path):
    areas, path = toy.grid().rename(columns={"area_id": "GEOID"}).to_crs(3435), tmp_path / name
    {".parquet": areas.to_parquet, ".csv": areas.to_csv}.get(path.suffix, areas.to_file)(path)
    read = ub.read_areas(path, "geoid", crs=3435 if path.suffix == ".csv" else None)
    assert read["area_id"].tolist() == toy.grid()["area_id"].tolist()
    np.testing.assert_allclose(read.bounds, toy.grid().bounds, atol=1e-7)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_splitting_a_file_does_not_change_a_city(seed, count):
    reports, inspections = toy.events(seed)
    with tempfile.TemporaryDirectory() as folder:
        for at in range(count):  # the parts overlap, and differ in their columns' order
            part = pd.concat([reports[at::count], reports[:9]]).sample(frac=1, axis=1, random_state=at)
            part.to_csv(Path(folder) / f"{at}.csv", index=False, sep=",;"[at % 2])
        toy.assert_same_city(
            ub.build_city(toy.grid(), f"{folder}/*.csv", inspections), ub.build_city(toy.grid(), reports, inspections)
        )


@pytest.mark.filterwarnings("ignore:.*pickl")
@pytest.mark.parametrize("hdf", [False, True])
def test_the_released_table(hdf, tmp_path):
    weeks = np.arange(4)
    site = {
        "GEOID": 1,
        "typeagency": "Rats",
        "finegrained_id": "a",
        "finegrained_reported": [0, 1, 0, 1],
        "real_rating_observed": True,
    }
    area = {
        "GEOID": 2,
        "typeagency": "Rats",
        "finegrained_id": "",
        "finegrained_reported": [1, 1, 1, 0],
        "real_rating_observed": False,
    }
    site |= {"normalized_rating": [-1, -1, -1, 1.0], "rating_week": [0, 0, 0, 3]}
    table = pd.concat([pd.DataFrame(each).assign(report_week=weeks) for each in (site, area)], ignore_index=True)
    table.to_hdf(tmp_path / "a.h5", key="df", format="table")
    counts = ub.load_released(tmp_path / "a.h5" if hdf else table, toy.grid()).counts()
    assert counts.spells[["score", "hits", "trials"]].to_numpy().tolist() == [[-1, 1, 3], [1, 1, 1]]
    assert (counts.hits[0, :2].tolist(), counts.trials[0, :2].tolist()) == ([0, 3], [0, 4])
