import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy

import urban_bayes as ub
from urban_bayes.io.drafting import draft_spec
from urban_bayes.io.spec import read_spec
from urban_bayes.io.unwanted import unwanted_advice

MODELS = Path(__file__).parents[2] / "models"
IDS = [f"060370001{at:02}" for at in range(9)]
SPEC = """
[areas]
path = "tracts.geojson"
id = "GEOID"
population = "B01003_001E"
[[tables]]
path = "acs.csv"
id = "GEO_ID"
[covariates]
income = { column = "B19013_001E", log = true }
density = { column = "B01003_001E", per_km2 = true }
renter = { column = "B25003_003E", over = "B01003_001E" }
[types]
Streets = ["Potholes", "noise"]
[[reports]]
path = "311.csv"
[[inspections]]
path = "visits.csv"
rating = ["rating", "extra"]
lower_is_better = true
[model.priors]
reach = 3
"""


@pytest.fixture
def folder(tmp_path):
    reports, inspections = toy.events()
    toy.grid(area_id=IDS).rename(columns={"area_id": "GEOID"}).drop(columns="income").to_file(
        tmp_path / "tracts.geojson"
    )
    reports.to_csv(tmp_path / "311.csv", index=False)
    inspections.assign(extra=1).to_csv(tmp_path / "visits.csv", index=False)
    incomes = ["250,000+", "2,500-", *range(30_000, 100_000, 10_000)]
    lines = ['\ufeff"GEO_ID","B01003_001E","B19013_001E","B25003_003E",', '"Geography","Total","Median","Renter",']
    lines += [f'"1400000US{each}","{1000 + 100 * at}","{incomes[at]}","500",' for at, each in enumerate(IDS)]
    (tmp_path / "acs.csv").write_text("\n".join([*lines, '"1400000US06037000199","1","-","1",']), encoding="utf-8")
    (tmp_path / "city.toml").write_text(SPEC)
    return tmp_path


def test_a_specification_with_census_tables(folder):
    city = ub.load_city(folder / "city.toml")
    assert (city.types, city.areas["area_id"].tolist(), city.logged) == (("Rats", "Streets"), IDS, ("income",))
    np.testing.assert_allclose(
        city.areas.loc[:1, ["income", "renter", "population"]], [[250_000, 0.5, 1000], [2500, 5 / 11, 1100]]
    )
    assert city.areas["density"][0] == pytest.approx(1000 / (1.111 * 0.831), rel=0.005)
    assert city.inspections["rating"].sum() == -(toy.events()[1]["rating"] + 1).sum()
    assert "another Census vintage" in city.audit.notes[0]
    assert read_spec(folder / "city.toml").settings()["priors"].reach == 3


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("lower_is_better", "lower_is_beter", r"'inspections\[1\].lower_is_beter'. Did you mean 'lower_is_better'"),
        ("per_km2", "per_km", r"'covariates.density.per_km'. Did you mean 'per_km2'"),
        ("reach", "raech", r"'model.priors.raech'. Did you mean 'reach'"),
        ("reach = 3", "reach = -3", "reach must be"),
        ("B25003_003E", "B25003_03E", "Did you mean 'B25003_003E'"),
        ('path = "311.csv"', "", r"reports\[1\].path: is missing"),
        ("311.csv", "312.csv", "No file matches"),
        ("[types]", "[types", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(folder, right, wrong, message):
    (folder / "city.toml").write_text(SPEC.replace(right, wrong))
    with pytest.raises(ub.InputError, match=message):
        ub.load_city(folder / "city.toml")


def test_a_drafted_specification_loads(folder):
    (folder / "city.toml").write_text(text := draft_spec([folder], folder))
    assert tomllib.loads(text)["inspections"][0]["path"] == "visits.csv"
    city = ub.load_city(folder / "city.toml")
    assert (city.covariates, city.rated_types, len(city.reports)) == (("density", "income"), ("Potholes", "Rats"), 500)


@pytest.mark.parametrize("name", sorted(path.name for path in MODELS.glob("*.toml")))
def test_the_shipped_specifications_are_valid(name):
    assert read_spec(MODELS / name).covariates


def test_the_new_york_specification_on_made_up_files_with_the_documented_columns(tmp_path):
    spec, rng = read_spec(MODELS / "nyc.toml"), np.random.default_rng(0)
    areas = toy.grid(area_id=IDS).rename(columns={"area_id": "geoid"}).assign(ntaname="Somewhere")
    shapes = areas.assign(prop_id=list("abcdefghi"), geometry=[each.buffer(-0.004) for each in areas.geometry])
    for name, table in (("tracts", areas), ("park_sites", shapes), ("blocks", shapes)):
        table.to_file(tmp_path / f"{name}.geojson")
    pd.DataFrame(
        {"GEO_ID": IDS} | {name: rng.integers(100, 900, 9) for name in spec.tables[0].census.variables}
    ).to_csv(tmp_path / "acs.csv")
    places = pd.DataFrame([toy.centre(at) for at in range(9)]).rename(columns={"lon": "longitude", "lat": "latitude"})
    dates = dict.fromkeys(
        ("created_date", "inspection_date", "date", "date_of_occurrence", "inspection"), "2021-03-15T00:00:00.000"
    )
    rows = places.assign(
        **dates,
        boro_code=1,
        block=2,
        lot=range(9),
        bbl=1000020000 + np.arange(9),
        camis=range(9),
        inspection_id=range(9),
    )
    rows = rows.assign(
        prop_id=shapes["prop_id"],
        inspection_type="Initial",
        overall_condition="A",
        oftcode=range(9),
        systemrating=[f"{each:.2f}" for each in range(9)],
    )
    labels = {
        "result": ["Passed", "Rat Activity"],
        "grade": ["A", "C"],
        "cleanliness": ["A", "U"],
        "inspection_status": ["Pass", "Fail"],
        "inspection_result": ["Pass", "Fail"],
    }
    rows = rows.assign(**{name: np.resize(values, 9) for name, values in labels.items()})
    rows = rows.assign(the_geom=[f"LINESTRING ({x - 0.001} {y}, {x + 0.001} {y})" for x, y in places.to_numpy()])
    kinds = [
        ("Rodent", "DOHMH"),
        ("Food Poisoning", "DOHMH"),
        ("Street Condition", "DOT"),
        ("Maintenance or Facility", "DPR"),
        ("Consumer Complaint", "DCA"),
    ]
    asked = pd.concat([rows.assign(complaint_type=kind, agency=agency) for kind, agency in kinds]).assign(
        unique_key=range(45)
    )
    for source in (each for each in (*spec.reports, *spec.inspections) if each.socrata):
        (path := tmp_path / source.path.replace("*", "2021-03")).parent.mkdir()
        (asked if source in spec.reports else rows)[source.socrata.columns].to_csv(path, index=False)
    with pytest.warns(ub.DataWarning, match="silences"):
        city = ub.load_city(MODELS / "nyc.toml", tmp_path)
    assert (len(city.types), len(city.rated_types), len(city.covariates)) == (5, 5, 6)
    assert city.counts().spells["hits"].tolist() == [1] * 44  # one street is not rated
    city.save(tmp_path / "city.nc")
    toy.assert_same_city(city, ub.load_city(tmp_path / "city.nc"))


def drafted(folder, **options):
    (folder / "city.toml").write_text(text := draft_spec([folder], folder, **options), encoding="utf-8")
    return tomllib.loads(text), ub.load_city(folder / "city.toml")


def test_init_takes_neither_points_for_areas_nor_demographics_for_reports(folder):
    toy.points(toy.events()[0]).to_file(folder / "311.geojson")
    (folder / "311.csv").unlink()
    dated = {"GEOID": IDS, "date": "2020-04-01", "type": "tract", "pct_renter": np.arange(9) / 10}
    pd.DataFrame(dated).to_csv(folder / "census.csv", index=False)
    spec, city = drafted(folder)
    assert (spec["areas"]["path"], [each["path"] for each in spec["reports"]]) == ("tracts.geojson", ["311.geojson"])
    assert (len(city.reports), "pct_renter" in city.covariates) == (500, True)


def test_init_drafts_seeclickfix_as_reports(folder):
    rows = toy.events()[0].rename(columns={"lon": "lng"}).drop(columns="site_id")
    issues = [
        row
        | {
            "created_at": f"{row.pop('date'):%F}T22:10:00-06:00",
            "request_type": {"title": row.pop("type")},
            "rating": 2,
        }
        for row in rows.to_dict("records")
    ]
    issues = [{key: value for key, value in each.items() if key not in ("date", "type")} for each in issues]
    (folder / "311.csv").unlink()
    (folder / "issues.json").write_text(json.dumps({"issues": issues, "metadata": {"page": 1}, "errors": {}}))
    spec, city = drafted(folder)
    assert (len(spec["inspections"]), len(city.reports), city.types) == (1, 500, ("Noise", "Potholes", "Rats"))


def test_init_names_an_encoding_and_quotes_no_row(folder):
    toy.events()[0].assign(type="Ruído").to_csv(folder / "311.csv", index=False, encoding="cp1252")
    text = draft_spec([folder], folder)
    assert ("--encoding" in text, "2024-01" in text.split("[areas]")[1]) == (True, False)
    assert "Ruído" in drafted(folder, encoding="cp1252")[1].types


def test_init_drafts_adjust_and_leaves_out_staff_and_duplicates(folder):
    reports, visits = toy.events()
    reports = reports.assign(Source=np.resize(["Phone", "App", "City Worker App", "Phone"], 500), Status="Closed")
    reports.assign(Status=reports["Status"].mask(reports.index < 4, "Completed - Dup")).to_csv(
        folder / "311.csv", index=False
    )
    visits.assign(extra=1, Inspector=np.resize(["a", "b"], 90)).to_csv(folder / "visits.csv", index=False)
    assert [line[:9] for line in unwanted_advice(read_spec(folder / "city.toml"), folder)] == ["About 25%", "About 1% "]
    city = drafted(folder)[1]
    assert (len(city.reports), city.adjustments[0].name) == (372, "Inspector")
    assert unwanted_advice(read_spec(folder / "city.toml"), folder) == []


def test_census_margins_and_exposure(folder):
    table = pd.DataFrame(
        {"GEO_ID": IDS, "B19013_001M": 3290, "B25003_003M": 50, "B01003_001M": 40, "lots": range(1, 10)}
    )
    table.to_csv(folder / "acs 2.csv", index=False)
    (folder / "city.toml").write_text('exposure = "lots"\n' + SPEC.replace('"acs.csv"', '"acs*.csv"'))
    city = ub.load_city(folder / "city.toml")
    np.testing.assert_allclose(city.errors.loc[0, ["income", "renter"]], [2000, np.sqrt(50**2 - 20**2) / 1645])
    assert city.exposure.tolist() == list(range(1, 10))
