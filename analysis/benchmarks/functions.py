"""Time the public functions on one size of city, for benchmark.py."""

import io
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import urban_bayes as ub
from urban_bayes.evaluation.recovery import coverage, rating_correlation

SEED = 2000
CITIES = {"small": {}, "paper": {"size": "paper"}, "large": {"size": "paper", "areas": 23_000, "sites": 4_000_000}}
size, folder, skip = sys.argv[1], Path(sys.argv[2]), sys.argv[3]


def timed(name: str, call: Callable[[], Any]) -> Any:
    if re.fullmatch(skip, name):
        return None
    began, result = time.perf_counter(), call()
    print(f"{name:<24}{time.perf_counter() - began:7.2f} s", flush=True)
    return result


def export(city: ub.City, files: Path) -> None:
    files.mkdir()
    city.areas.to_file(files / "areas.gpkg")
    for name, rows in (("reports", city.reports), ("inspections", city.inspections)):
        labels = {
            key: pd.Categorical.from_codes(rows[column], known)
            for key, column, known in (("type", "type", city.types), ("area_id", "area", city.areas["area_id"]))
        }
        table = rows.filter(["rating"]).assign(date=rows["day"].to_numpy().astype("datetime64[D]"), **labels)
        table.assign(site_id=rows["site"].astype("Int32").where(rows["site"] >= 0)).to_parquet(
            files / f"{name}.parquet"
        )


city, truth = timed("simulate_city", lambda: ub.simulate_city(SEED, **CITIES[size]))
files, kind = folder / "files", city.rated_types[0]
export(city, files)
timed("read_areas", lambda: ub.read_areas(files / "areas.gpkg"))
timed("read_reports", lambda: ub.read_reports(files / "reports.parquet"))
timed("read_inspections", lambda: ub.read_inspections(files / "inspections.parquet"))
timed(
    "build_city",
    lambda: ub.build_city(
        files / "areas.gpkg", files / "reports.parquet", files / "inspections.parquet", city.covariates
    ),
)
timed("City.save", lambda: city.save(folder / "city.nc"))
timed("load_city", lambda: ub.load_city(folder / "city.nc"))
train, test = timed("City.split", lambda: city.split("2023-04-03"))
fit = timed("run_svi", lambda: ub.run_svi(train))
timed("run_svi again", lambda: ub.run_svi(train, seed=1).ratings())
print(
    f"  {fit.history['step'].iloc[-1]} steps, converged {fit.converged}; r "
    f"{rating_correlation(fit, truth).round(3).to_dict()}"
)
print(f"  coverage {coverage(fit, truth).round(3).to_dict()}")
for method in ("ratings", "reports", "coefficients", "summary", "to_arviz", "fill_gaps", "change"):
    timed(f"Fit.{method}", getattr(fit, method))
timed("Fit.trajectories", lambda: fit.trajectories(kind))
timed("Fit.at", lambda: fit.at("2023-06-01"))
timed("intervention_effect", lambda: ub.intervention_effect(fit, kind, city.areas["area_id"][:30], "2022-10-03"))
timed("run_svi, start_from", lambda: ub.run_svi(city.window(end="2023-05-01"), start_from=fit))
timed("Fit.save", lambda: fit.save(folder / "fit.nc"))
timed("load_fit", lambda: ub.load_fit(folder / "fit.nc"))
gnn = timed("fit_gnn", lambda: ub.fit_gnn(train))
if gnn:
    print(f"  r {rating_correlation(gnn, truth).round(3).to_dict()}")
    timed("agreement", lambda: ub.agreement(fit, gnn))
timed("compare", lambda: ub.compare({"svi": fit} | ({"gnn": gnn} if gnn else {}), test))
if size != "large":  # past kriging's limit
    timed("fit_baseline, kriging", lambda: ub.fit_baseline(train, "kriging"))
timed("priorities, one type", lambda: ub.priorities(fit, kind))
timed("shortlist", lambda: ub.shortlist(fit, kind))
timed("inspect_next", lambda: ub.inspect_next(fit, kind, 20))
for name in ("under_reporting", "odds_ratios", "area_clusters", "type_clusters"):
    timed(name, lambda name=name: getattr(ub, name)(fit))
timed("fairness_audit", lambda: ub.fairness_audit(fit, "income"))
timed("semi_synthetic", lambda: ub.semi_synthetic(train, test))
timed("plots.rating_map", lambda: ub.plots.rating_map(fit, kind).savefig(io.BytesIO()))
timed("write_report", lambda: ub.write_report(fit, folder / "report.html"))
if (folder / "report.html").exists():
    print(
        f"  report.html {(folder / 'report.html').stat().st_size / 1e6:.1f} MB, fit.nc "
        f"{(folder / 'fit.nc').stat().st_size / 1e6:.1f} MB"
    )
timed("write_outputs", lambda: ub.write_outputs(fit, folder / "out"))
if size == "small":  # elsewhere these are the time of a fit, many times over
    timed("covariate_effects", lambda: ub.covariate_effects(train))
    timed("fairness_tradeoff", lambda: ub.fairness_tradeoff(train, test, "income"))
    timed("run_nuts", lambda: ub.run_nuts(train))
