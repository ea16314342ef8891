"""A fit's results as files, for spreadsheets and for GIS."""

import re
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pyogrio

from urban_bayes.city.districts import DISTRICT
from urban_bayes.decisions.missing import missing_reports
from urban_bayes.decisions.priorities import checked_k
from urban_bayes.decisions.reporting import odds_ratios, under_reporting
from urban_bayes.io.files import PathLike, atomic, staged, write_csv
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.report.findings import type_order
from urban_bayes.report.page import all_priorities, write_report
from urban_bayes.report.wording import last_year, with_scores

MOST_FIELDS = 1980  # SQLite allows 2,000 columns
OPTIONAL_FILES = (
    "gnn.nc",
    "comparison.csv",
    "visit_effects.csv",
    "grades.csv",
    "change.csv",
    "districts.csv",
    "missing_reports.csv",
    "district_missing_reports.csv",
)
MEASURES = ("mean", "lower", "upper", "p_worst")


def write_outputs(
    fit: Fit,
    folder: PathLike,
    *,
    k: int | None = None,
    gnn: Estimates | None = None,
    comparison: pd.DataFrame | None = None,
) -> list[Path]:
    """Write `fit.nc`, the CSV tables, `ratings.gpkg` and `report.html`, and return their paths.

    Earlier files are replaced only once all the new ones are written, and an earlier run's other files, such as
    `comparison.csv`, move to the subfolder `earlier`. The tables of a fit that did not
    converge have a `converged` column that says so. `change.csv` is over the window's last year.
    """
    k = checked_k(fit, k)
    ranked, ratings = all_priorities(fit, k), fit.ratings()
    listed, districts = ranked[ranked["rank"] <= k], fit.aggregate() if DISTRICT in fit.training.areas else None
    if fit.training.rated.any():
        scores = fit.ratings(units="inspector")
        ratings, listed = (with_scores(fit, each, scores) for each in (ratings, listed))
        districts = None if districts is None else with_scores(fit, districts, fit.aggregate(units="inspector"))
    reporters = fit.cells["reporter"].to_numpy().tolist() if "propensity" in fit.cells else []
    tables = {
        "coefficients": fit.coefficients().merge(
            odds_ratios(fit).set_index(["type", "term"]).add_prefix("odds_"), on=["type", "term"]
        ),
        "ratings": ratings,
        "priorities": listed,
        "under_reporting": pd.concat(
            [under_reporting(fit, name) for name in reporters] or [pd.DataFrame(columns=["area_id", "type", "odds"])]
        ),
        "checks": fit.checks(),
    }
    tables |= {"visit_effects": fit.visit_effects()} if len(fit.training.effects) else {}
    tables |= {"grades": fit.grades()} if "share" in fit.cells else {}
    tables |= {} if districts is None else {"districts": districts}
    if "propensity_errors" in fit.cells:
        groups = {"missing_reports": None} | ({} if districts is None else {"district_missing_reports": DISTRICT})
        tables |= {key: pd.concat(missing_reports(fit, name, by) for name in reporters) for key, by in groups.items()}
    if fit.timeline is not None:
        start, end = last_year(fit)
        tables["change"] = fit.change(start, end).assign(start=start, end=end)
    with staged(folder, outdated=OPTIONAL_FILES) as scratch:
        fit.save(scratch / "fit.nc")
        for name, table in tables.items():
            write_csv(table if fit.converged else table.assign(converged=False), scratch / f"{name}.csv")
        if gnn is not None:
            gnn.save(scratch / "gnn.nc")
        if comparison is not None:
            write_csv(comparison, scratch / "comparison.csv")
        write_geopackage(fit, scratch / "ratings.gpkg", ranked=ranked)
        write_report(fit, scratch / "report.html", k=k, gnn=gnn, comparison=comparison, ranked=ranked)
        return [Path(folder) / file.name for file in sorted(scratch.iterdir())]


def write_geopackage(fit: Fit, path: PathLike, *, ranked: pd.DataFrame | None = None) -> None:
    """Write a `ratings` layer, with a polygon for each area and fields for each type.

    Field names are cut down to what ArcGIS accepts, and the `fields` table gives each one's type and measure.
    `ranked` is a table of `priorities` for every type, by default with the default k.
    """
    areas, types = fit.training.areas, type_order(fit)[:MOST_FIELDS]
    ranked = all_priorities(fit) if ranked is None else ranked
    cells = fit.ratings().merge(ranked[["area_id", "type", "p_worst"]], "left", on=["area_id", "type"])
    measures = MEASURES[: MOST_FIELDS // len(types)]
    wide = cells.pivot(index="area_id", columns="type", values=list(measures)).reindex(areas["area_id"])
    columns, fields = {name: areas[name].to_numpy() for name in ("area_id", "name", "population")}, []
    if "propensity" in fit.cells:
        columns["reporting_odds"] = (
            under_reporting(fit).set_index("area_id")["odds"].reindex(areas["area_id"]).to_numpy()
        )
    if not fit.converged:
        columns["converged"] = False
    bases = dict(zip(fit.training.types, fit.bases(), strict=True))
    for at, name in enumerate(types):
        stem = re.sub("[^a-z0-9]+", "_", name.lower()).strip("_")[:45]
        if not stem[:1].isalpha() or any(f"{stem}_{measure}" in columns for measure in measures):
            stem = f"type_{at + 1}_{stem}"
        columns |= {f"{stem}_{measure}": wide[measure, name].to_numpy() for measure in measures}
        fields += [(f"{stem}_{measure}", name, measure, bases[name]) for measure in measures]
    layer = gpd.GeoDataFrame(columns, geometry=areas.geometry)
    legend = pd.DataFrame(fields, columns=["field", "type", "measure", "basis"])
    with atomic(path) as scratch:
        try:
            options = {"promote_to_multi": True, "dataset_options": {"VERSION": "1.2"}}
            pyogrio.write_dataframe(layer, scratch, layer="ratings", driver="GPKG", **options)
            pyogrio.write_dataframe(legend, scratch, layer="fields", driver="GPKG")
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise OSError(f"Cannot write {Path(path).name}. Is the disk full?") from error
