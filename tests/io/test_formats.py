"""What portals export reads like the clean table."""

import json
import shutil
import zipfile

import pandas as pd
import pytest
import shapely
import toy
from toy import assert_same_rows

import urban_bayes as ub

REPORTS = toy.events(reports=40)[0].drop(columns="site_id").replace({"type": {"Noise": "Ruído €"}})
CLEAN = ub.read_reports(REPORTS)
TEXT = REPORTS.assign(date=REPORTS["date"].dt.strftime("%FT22:00:00-06:00"))
OPEN311 = TEXT.rename(
    columns={"date": "requested_datetime", "type": "service_name", "lon": "long", "id": "service_request_id"}
)


@pytest.mark.parametrize("encoding", ["cp1252", "windows-1252", "utf-16", "utf-8-sig", "mac_roman"])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.csv.zip"])
def test_any_encoding(tmp_path, name, encoding):
    REPORTS.to_csv(tmp_path / name, encoding=encoding)
    assert_same_rows(ub.read_reports(tmp_path / name, encoding=encoding), CLEAN)


def test_an_unknown_encoding_is_named():
    with pytest.raises(ub.InputError, match="'ansii' is no known encoding"):
        ub.read_reports(REPORTS, encoding="ansii")


def test_an_archive_with_notes_and_a_lock_file_beside_a_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("export/311.csv", REPORTS.to_csv())
        archive.writestr("export/dictionary.csv", "column,meaning\nlon,east")
        archive.writestr("README.txt", 'About, "these\nfiles')
        archive.writestr("__MACOSX/export/._311.csv", b"\0\5")
    assert_same_rows(ub.read_reports(tmp_path / "a.zip"), CLEAN)
    toy.workbook(tmp_path / "a.xlsx", Data=REPORTS)
    (tmp_path / "~$a.xlsx").write_bytes(b"\5owner")
    assert_same_rows(ub.read_reports(tmp_path / "*.xlsx"), CLEAN)


def test_a_shapefile_in_an_archives_subfolder(tmp_path):
    for name, layer in (("areas", toy.grid()), ("points", toy.points(TEXT))):
        (tmp_path / name / "inner").mkdir(parents=True)
        layer.to_crs(3435).to_file(tmp_path / name / "inner/a.shp")
        shutil.make_archive(tmp_path / name, "zip", tmp_path / name)
    toy.assert_same_city(
        ub.build_city(tmp_path / "areas.zip", tmp_path / "points.zip"), ub.build_city(toy.grid(), REPORTS)
    )


@pytest.mark.parametrize("name", ["a.geojson", "a.json", "a.gpkg", "a.fgb", "a.gml", "a.parquet"])
@pytest.mark.parametrize("crs", [4326, 3435])
def test_point_layers(tmp_path, name, crs):
    layer = toy.points(TEXT).to_crs(crs)
    (layer.to_parquet if name.endswith("parquet") else layer.to_file)(tmp_path / name)
    assert_same_rows(ub.read_reports(tmp_path / name), CLEAN)


@pytest.mark.parametrize("wrapper", ["service_requests", "requests"])
def test_open311_pages(tmp_path, wrapper):
    (tmp_path / "1.json").write_text(json.dumps({wrapper: OPEN311[:20].to_dict("records")}))
    OPEN311[20:].to_xml(tmp_path / "2.xml", index=False, root_name=wrapper, row_name="request", parser="etree")
    for name, empty in (("3.json", "[]"), ("4.json", json.dumps({wrapper: []})), ("5.xml", f"<{wrapper}/>")):
        (tmp_path / name).write_text(empty)
    assert_same_rows(ub.read_reports(tmp_path / "*"), CLEAN)


def test_arcgis_json(tmp_path):
    layer = toy.points(REPORTS).to_crs(3857)
    evening = (layer["date"] + pd.Timedelta(hours=22)).dt.tz_localize("America/Chicago")
    features = [
        {
            "attributes": {"id": key, "type": kind, "date": int(1000 * when.timestamp())},
            "geometry": {"x": at.x, "y": at.y},
        }
        for key, kind, when, at in zip(layer["id"], layer["type"], evening, layer.geometry, strict=True)
    ]
    fields = [
        {"name": name, "type": f"esriFieldType{kind}"}
        for name, kind in (("id", "String"), ("type", "String"), ("date", "Date"))
    ]
    bare = {"spatialReference": {"wkid": 102100, "latestWkid": 3857}, "features": features}
    for answer in (bare, {"geometryType": "esriGeometryPoint", "fields": fields} | bare):
        (tmp_path / "a.json").write_text(json.dumps(answer))
        assert_same_rows(ub.read_reports(tmp_path / "a.json"), CLEAN)
    (tmp_path / "a.json").write_text(json.dumps(answer | {"exceededTransferLimit": True}))
    with pytest.raises(ub.InputError, match="only the first rows"):
        ub.read_reports(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("crs", "write"),
    [
        (4326, lambda point: shapely.to_wkb(shapely.set_srid(point, 4326), hex=True, include_srid=True)),
        (3435, lambda point: shapely.to_wkb(shapely.set_srid(point, 3435), hex=True, include_srid=True)),
        (3435, lambda point: f"SRID=3435;{point.wkt}"),
        (4326, lambda point: json.dumps({"lat": point.y, "lon": point.x})),
        (4326, shapely.to_geojson),
    ],
)
def test_locations(crs, write):
    rows = REPORTS.drop(columns=["lon", "lat"]).assign(
        place=[write(each) for each in toy.points(REPORTS).to_crs(crs).geometry]
    )
    assert_same_rows(ub.read_reports(rows, location="place"), CLEAN)


def test_a_ring_that_is_not_closed(tmp_path):
    content = json.loads(toy.grid().to_json())
    content["features"][0]["geometry"]["coordinates"][0].pop()
    (tmp_path / "a.geojson").write_text(json.dumps(content))
    assert ub.read_areas(tmp_path / "a.geojson").geometry[0].equals(toy.grid().geometry[0])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.xml", b"<requests><request><address>9 Invented Ave</address></request></requests>"),
        ("a.xml", b"<requests><request><address>9 Invented Ave</addr"),
        ("a.csv", b"<requests><request><address>9 Invented Ave</address></request></requests>"),
        ("a.csv", b"2024-01-01,Rats,9 Invented Ave,-87.65,41.81\n" * 3),
        ("a.csv", b"date,type,area_id\n9 Invented Ave,Rats,1\n"),
        ("a.csv", b"date,type,area_id\n2024-01-01,9 Invented Av\xe9,1\n"),
        ("a.json", b'[{"date": "2024-01-01", "address": "9 Invented Ave'),
        ("a.geojson", b'{"type": "FeatureCollection", "features": [{"properties": {"a": "9 Invented Ave'),
    ],
)
def test_no_error_quotes_a_row(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ub.InputError, match=name) as caught:
        ub.read_reports(tmp_path / name)
    assert "Invented" not in str(caught.value)


def test_a_feature_that_gdal_would_pass_over_is_refused(tmp_path):
    (tmp_path / "a.geojson").write_text(toy.grid().to_json().replace('"Feature"', '"feature"', 1))
    with pytest.raises(ub.InputError, match=r"1 features of .* are malformed"):
        ub.read_areas(tmp_path / "a.geojson")
