"""Six tasks on real records. Each predicts areas' mean scores over inspections that were held out."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd

import urban_bayes as ub


class Fold(NamedTuple):
    """What a model sees, and the `truth` by area that it is scored on."""

    areas: gpd.GeoDataFrame
    reports: pd.DataFrame | None
    visits: pd.DataFrame
    window: tuple[pd.Timestamp, pd.Timestamp]
    adjust: list[str]
    truth: pd.Series

    @property
    def covariates(self) -> list[str]:
        return self.areas.columns.drop(["area_id", "population", "geometry"]).tolist()

    def city(self) -> ub.City:
        return ub.build_city(self.areas, self.reports, self.visits, self.covariates, *self.window, adjust=self.adjust)


def areas_with(shapes: Path, key: str, table: Path, income: str, *others: str, people: str = "population") -> Any:
    """Return areas with the logs of their density and income, and some other covariates."""
    areas = ub.read_areas(shapes, key)[["area_id", "geometry"]]
    facts = areas[["area_id"]].merge(pd.read_csv(table, dtype={key: str}), left_on="area_id", right_on=key)
    areas = areas[areas["area_id"].isin(facts["area_id"])].reset_index(drop=True)
    size = areas.to_crs(areas.estimate_utm_crs()).area
    logs = {
        "density": (facts[people] / size).where(facts[people] > 0),
        "income": facts[income].where(facts[income] > 1),
    }
    return areas.assign(population=facts[people], **np.log(pd.DataFrame(logs)), **facts[list(others)])


def events(rows: pd.DataFrame, areas: gpd.GeoDataFrame, date: str, lon: str, lat: str, **columns: Any) -> pd.DataFrame:
    """Return the rows that lie in an area, under the library's names."""
    table = pd.DataFrame(
        {"date": pd.to_datetime(rows[date], format="mixed"), "lon": rows[lon], "lat": rows[lat], **columns}
    )
    points = gpd.GeoDataFrame(geometry=gpd.points_from_xy(table["lon"], table["lat"]), index=table.index, crs=4326)
    return table.join(points.sjoin(areas)["area_id"], how="inner").assign(type="all").reset_index(drop=True)


def fold(areas: Any, reports: Any, visits: pd.DataFrame, train: Any, test: Any, window: Any, least: int) -> Fold:
    """Cut out one fold. An area needs `least` test visits to be scored."""
    scores = visits[test].groupby("area_id")["target" if "target" in visits else "rating"]
    during = None if reports is None else reports[reports["date"].between(*window, "left")]
    adjust = [name for name in ("kind", "inspector") if name in visits]
    return Fold(areas, during, visits[train], window, adjust, scores.mean()[scores.size() >= least])


def ahead(
    areas: Any,
    reports: Any,
    visits: pd.DataFrame,
    cuts: list[str],
    months: tuple[int, int],
    least: int,
    seen: Any = True,
) -> list[Fold]:
    """Train on some months before each cut, and test on some after it."""
    folds = []
    for cut in map(pd.Timestamp, cuts):
        first, last = cut - pd.DateOffset(months=months[0]), cut + pd.DateOffset(months=months[1])
        train, test = visits["date"].between(first, cut, "left") & seen, visits["date"].between(cut, last, "left")
        folds.append(fold(areas, reports, visits, train, test, (first, cut), least))
    return folds


def new_york(data: Path) -> gpd.GeoDataFrame:
    shares = "households_renteroccupied_pct", "race_white_nh_pct"
    return areas_with(
        data / "nyc/tracts/nyct2020.shp", "GEOID", data / "nyc/demographics.csv", "income_median", *shares
    )


def older_sightings(data: Path, areas: gpd.GeoDataFrame) -> pd.DataFrame:
    return events(
        pd.read_csv(data / "nyc/rat_sightings_2010_2014.csv.gz"), areas, "Created Date", "Longitude", "Latitude"
    )


def rat_sweeps(data: Path) -> list[Fold]:
    """Six weeks of every kind of rodent visit predict the sweeps of a quarter of the swept tracts."""
    areas, rows = new_york(data), pd.read_csv(data / "nyc/rodent_inspections_2026.csv")
    rows = rows[rows["inspection_type"].isin(["Initial", "Compliance"])]
    passed = rows["result"].eq("Passed").astype(float)
    visits = events(
        rows, areas, "inspection_date", "longitude", "latitude", rating=passed, kind=rows["inspection_type"]
    )
    reports = events(pd.read_csv(data / "nyc/rat_sightings_2026.csv"), areas, "created_date", "longitude", "latitude")
    swept = (batch_sizes(visits) > 20) & (visits["kind"] == "Initial")
    tracts = np.random.default_rng(0).permutation(np.sort(visits["area_id"][swept].unique()))
    window = pd.Timestamp("2025-12-29"), pd.Timestamp("2026-03-02")
    held = (visits["area_id"].isin(tracts[at::4]) for at in range(4))
    return [fold(areas, reports, visits, ~each, each & swept, window, 20) for each in held]


def batch_sizes(visits: pd.DataFrame) -> pd.Series:
    """Return how many visits of its kind each visit's area had that week."""
    return visits.groupby(["area_id", "kind", visits["date"].dt.to_period("W")])["rating"].transform("size")


def restaurant_rats(data: Path, thinning: int = 1) -> list[Fold]:
    """Whether rats were cited at a restaurant's first inspection of a cycle."""
    areas, rows = (
        new_york(data),
        pd.read_csv(data / "nyc/restaurant_inspections_2011_2016.csv.gz", dtype={"camis": str}),
    )
    rows = rows[rows["inspection_type"] == "Cycle Inspection / Initial Inspection"]
    visits = events(
        rows, areas, "inspection_date", "long", "lat", site_id=rows["camis"], rating=1.0 - rows["violation_04K"]
    )
    sites = np.sort(visits["site_id"].unique())
    seen = visits["site_id"].isin(np.random.default_rng(0).choice(sites, len(sites) // thinning, replace=False))
    return ahead(areas, older_sightings(data, areas), visits, ["2013-07-01", "2014-07-01"], (18, 18), 10, seen)


def chicago_critical(data: Path) -> list[Fold]:
    """Whether a food inspection found a critical violation, scored net of each cluster of inspectors' own rate."""
    here = data / "chicago"
    areas = areas_with(
        here / "tracts.geojson", "geoid", here / "demographics.csv", "median_income", "pct_renter", "pct_white_nh"
    )
    rows = pd.read_csv(here / "inspections.csv").merge(pd.read_csv(here / "inspector_clusters.csv.gz"))
    columns = {"site_id": rows["license"].astype(str), "rating": rows["n_critical"].eq(0).astype(float)}
    visits = events(rows, areas, "date", "lon", "lat", **columns, inspector=rows["inspector_cluster"])
    usual = visits.groupby(["inspector", visits["date"].dt.year])["rating"].transform("mean")
    rows = pd.read_csv(here / "complaint_visits.csv.gz")
    reports = events(rows, areas, "Inspection_Date", "Longitude", "Latitude", site_id=rows["License"].astype(str))
    return ahead(
        areas, reports, visits.assign(target=visits["rating"] - usual), ["2012-09-01", "2013-03-01"], (12, 12), 8
    )


def scorecard(data: Path) -> list[Fold]:
    """The monthly share of acceptably clean streets, in community districts."""
    here = data / "nyc/scorecard"
    areas = areas_with(
        here / "districts.geojson", "BoroCD", here / "demographics.csv", "income_median", "race_white_nh_pct"
    )
    names = {"BoroCD": "area_id", "Cleaning Section": "site_id", "Acceptable Streets %": "rating"}
    rows = pd.read_csv(here / "ratings.csv.gz", dtype={"BoroCD": str})
    middle = pd.to_datetime(rows["Month"], format="%Y / %m") + pd.Timedelta(days=14)
    visits = rows[list(names)].rename(columns=names).assign(date=middle, type="all").dropna()
    reports = older_sightings(data, areas).drop(columns=["lon", "lat"])
    return ahead(areas, reports, visits, ["2013-01-01", "2014-01-01"], (36, 6), 1)


def roads(data: Path) -> list[Fold]:
    """Syracuse's road ratings, with no reports."""
    here = data / "syracuse"
    areas = areas_with(
        here / "tracts.geojson", "GEOID10", here / "demographics.csv", "MEDIANHOUSEINCOME", people="TOTAL"
    )
    rows = pd.read_csv(here / "road_ratings.csv.gz", dtype={"streetID": str})
    visits = events(rows, areas, "month", "Longitude", "Latitude", site_id=rows["streetID"], rating=rows["overall"])
    return ahead(areas, None, visits, ["2009-01-01", "2013-01-01"], (96, 24), 10)


TASKS: dict[str, Callable[[Path], list[Fold]]] = {
    "rat sweeps": rat_sweeps,
    "restaurant rats": restaurant_rats,
    "sparse restaurant rats": lambda data: restaurant_rats(data, thinning=10),
    "Chicago critical": chicago_critical,
    "scorecard": scorecard,
    "roads": roads,
}
