"""Does the fit follow a city through time? python analysis/drift.py [PART ...] [--data DIR] [--cities 10]"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy
from tasks.definitions import new_york, older_sightings

import urban_bayes as ub
from urban_bayes.evaluation.recovery import (
    blocks_of,
    change_recovery,
    coverage,
    district_coverage,
    missing_coverage,
    rating_correlation,
)

MODELS = Path(__file__).parents[1] / "models"
CITIES = {
    "drifting": {"drift": 0.4},
    "three years, slowly, with seasons": {"drift": 0.25, "weeks": 156, "seasons": 0.5},
    "pass or fail": {"drift": 0.4, "pass_fail": True},
    "still": {},
    "still, with an app": {"app": 0.7},
}
YEAR, MONTH = pd.Timedelta(weeks=52), pd.Timedelta(weeks=4)


def intervals(args: argparse.Namespace) -> None:
    """Coverage of the present rating and of the last year's change, and the ranking beside two static fits."""
    for name, scenario in CITIES.items():
        rows = []
        for city, truth in (ub.simulate_city(1000 + at, **scenario) for at in range(args.cities)):
            fits = {
                "drift": ub.run_svi(city),
                "static": ub.run_svi(city, epoch="none"),
                "last year": ub.run_svi(city.window(city.end - YEAR), epoch="none"),
            }
            ranks = [
                rating_correlation(fit, truth).drop("inspected").add_prefix(f"r, {key}, ") for key, fit in fits.items()
            ]
            found = coverage(fits["drift"], truth), change_recovery(fits["drift"], truth, city.end - YEAR, city.end)
            rows.append(pd.concat([*found, *ranks]))
        print(name, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def districts(args: argparse.Namespace) -> None:
    """Coverage for 16 districts of uneven population."""
    for name in ("still", "still, pass or fail", "drifting"):
        scenario, rows = CITIES[name.split(",")[0]] | {"exposure": 1.0, "pass_fail": "pass" in name}, []
        for city, truth in (ub.simulate_city(1000 + at, **scenario) for at in range(args.cities)):
            fit, blocks = ub.run_svi(city), blocks_of(city, 4)
            rows.append(district_coverage(fit, truth, blocks, city.end - YEAR))
            for level, by in (("areas", None), ("districts", blocks)):
                found = pd.concat(ub.missing_reports(fit, kind, by) for kind in city.rated_types)
                rows[-1]["missing reports", level] = missing_coverage(found, truth, by)
        print(name, pd.DataFrame(rows).mean().round(3).to_dict(), flush=True)


def effects(args: argparse.Namespace) -> None:
    """A planted improvement, and none in the 30 areas that scored worst in the year before the date."""
    rows = []
    for at in range(2 * args.cities):
        city, truth = ub.simulate_city(1000 + at, drift=0.3, improvement=0.4, weeks=156)
        fit, date = ub.run_svi(city), pd.Timestamp(truth.improved_on)
        for kind in city.rated_types:
            found = ub.intervention_effect(fit, kind, truth.improved, date).iloc[0]
            size = 0.4 * 10 / city.rating_scale()["sd"][kind]  # the simulator's scores have a unit of 10
            rows.append(("planted", size, found["mean"], np.nan, found["lower"] <= size <= found["upper"]))
        city = ub.simulate_city(1000 + at, drift=0.3, weeks=156)[0]
        fit = ub.run_svi(city)
        for kind in city.rated_types:
            visits = city.inspections[city.inspections["type"] == city.types.index(kind)]
            days = (visits["day"].to_numpy().astype("datetime64[D]") - date.to_datetime64()) / YEAR
            before, after = (
                visits[part].groupby("area")["rating"].mean() for part in ((days < 0) & (days >= -1), days >= 0)
            )
            chosen = before.nsmallest(30).index
            change = (after - before) / visits["rating"].std()
            naive = change.reindex(chosen).mean() - change.drop(chosen).mean()
            found = ub.intervention_effect(fit, kind, city.areas["area_id"][chosen], date).iloc[0]
            rows.append(("chosen for a bad year", 0, found["mean"], naive, found["lower"] <= 0 <= found["upper"]))
    table = pd.DataFrame(rows, columns=["case", "truth", "estimate", "difference in differences", "covered"])
    print(table.groupby("case").mean().round(3).to_string(), flush=True)


def updates(args: argparse.Namespace) -> None:
    """Take in four more weeks, and compare with a fresh fit."""
    cities = {
        "small": ub.simulate_city(1000, drift=0.3)[0],
        "paper": ub.simulate_city(1000, size="paper", drift=0.3)[0],
        "Chicago": ub.load_city(MODELS / "chicago.toml", args.data / "chicago").window("2011-10-01", "2013-04-01"),
    }
    for name, city in cities.items():
        fresh, update = ub.run_svi(city), ub.run_svi(city, start_from=ub.run_svi(city.window(end=city.end - MONTH)))
        found = {"steps": [int(each.history["step"].iloc[-1]) for each in (update, fresh)]}
        for table in ("ratings", "coefficients"):
            ours, theirs = (getattr(each, table)() for each in (update, fresh))
            gaps = ((ours["mean"] - theirs["mean"]) / theirs["sd"]).abs()
            found[f"{table}, RMS and largest"] = np.round([np.sqrt(np.mean(gaps**2)), gaps.max()], 2).tolist()
        print(name, found, flush=True)


def forecasts(args: argparse.Namespace) -> None:
    """The log loss of whether each tract has a rat sighting in a month, from each quarter of 2012 to mid 2014."""
    areas = new_york(args.data)
    reports = older_sightings(args.data, areas)
    city = ub.build_city(
        areas, reports, covariates=list(areas.columns[3:]), start="2010-01-01", end="2014-09-01", period="month"
    )
    months = pd.date_range(city.start, city.end, freq="MS")
    seen = np.zeros((len(months), len(city.areas)))
    seen[city.calendar.index(city.reports["day"].to_numpy()), city.reports["area"]] = 1
    rows = []
    for cut in range(24, len(months) - 3, 3):
        fit = ub.run_svi(city.window(end=months[cut]))
        own = (seen[:cut].sum(axis=0) + seen[:cut].mean()) / (cut + 1)
        for month in (cut, cut + 2):
            last_year = seen[month - 12]
            # As a bare 0 or 1, last year's month would have an endless loss. So it gets the rates that followed each.
            earlier, later = seen[: cut - 12].ravel(), seen[12:cut].ravel()
            chances = {
                "posterior": fit.reports(at=(months[month], months[month + 1]))["mean"].to_numpy(),
                "last year's month": np.where(last_year, later[earlier == 1].mean(), later[earlier == 0].mean()),
                "own mean": own,
                "own mean, times last year's season": np.minimum(own * last_year.mean() / own.mean(), 0.98),
            }
            losses = {
                key: -np.mean(xlogy(seen[month], p) + xlogy(1 - seen[month], 1 - p)) for key, p in chances.items()
            }
            rows.append({"months ahead": month - cut + 1, **losses})
    print(len(rows) // 2, "cuts", pd.DataFrame(rows).groupby("months ahead").mean().round(4).to_string(), flush=True)


def recent_rats(args: argparse.Namespace) -> None:
    """What New York's rodent requests of 2022 to 2024 say of change, by borough."""
    areas = new_york(args.data)
    reports = ub.read_reports(args.data / "nyc/rodent_reports_2022_2024/*.csv.gz", date="created_date", label="Rodent")
    fit = ub.run_svi(ub.build_city(areas, reports, covariates=list(areas.columns[3:])))
    years = [(f"{year}-01-01", f"{year + 1}-01-01") for year in (2022, 2024)]
    rows = fit.change(*years).assign(missing=fit.training.missing[0])
    rows = rows.assign(clear=(rows["lower"] > 0) | (rows["upper"] < 0), county=rows["area_id"].str[:5])
    for year in years:
        rows[f"chance in {year[0][:4]}"] = fit.reports(at=year)["mean"]
    print(fit, rows.groupby("county").mean(numeric_only=True).round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (intervals, districts, effects, updates, forecasts, recent_rats)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--cities", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ub.DataWarning)
    for part in arguments.parts:
        parts[part](arguments)
