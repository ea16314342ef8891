"""Do the answers hold up on real cities? python analysis/real_checks.py DIR [new_york] [boston] [chicago_nuts]"""

import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import urban_bayes as ub
from urban_bayes.city.adjacency import adjacency

MODELS = Path(__file__).parents[1] / "models"


def new_york(data: Path) -> None:
    """Pass or fail on the rodent files, with and without the follow-up visits."""
    text = (
        (MODELS / "nyc_rodents.toml")
        .read_text()
        .replace('"Passed" = 2, "Failed for Other R" = 1', '"Passed" = 1, "Failed for Other R" = 0')
    )
    worst = []
    for kinds in ('"Initial", "Compliance"', '"Initial"'):
        with tempfile.TemporaryDirectory() as folder:
            (spec := Path(folder, "city.toml")).write_text(text.replace('"Initial", "Compliance"', kinds))
            fit = ub.run_svi(ub.load_city(spec, data / "nyc"))
        rows, scale = fit.ratings(units="inspector"), fit.training.scales["Rodent"]
        rows["own"] = scale.mean + scale.sd * fit.training.data["score"][0].to_numpy()
        worst.append(set(ub.shortlist(fit, "Rodent", 30).areas["area_id"]))
        outside = np.sum((rows["lower"] < 0) | (rows["upper"] > 1))
        print(f"{kinds}: the mean tract fails {1 - rows['mean'].mean():.0%}; {outside} intervals leave the scale")
        print(
            rows[rows["inspections"] >= 60].nsmallest(3, "own").round(2).to_string(),
            fit.visit_effects().round(2),
            sep="\n",
        )
        print([(each.check, each.grade) for each in fit.graded if each.grade != "pass"])
    print(f"The two lists of 30 share {len(worst[0] & worst[1])} tracts", flush=True)


def boston(data: Path) -> None:
    """Covariates that are pure noise, half of them smooth over the map, three to a fit."""
    city, rng = ub.load_city(MODELS / "boston.toml", data / "boston"), np.random.default_rng(1000)
    graph, names, rows = adjacency(city.links, len(city.areas)), ("first", "second", "third"), []
    for at in range(10):
        noise = rng.normal(size=(len(city.areas), 3))
        for _ in range(4 * (at % 2)):
            noise = (noise + graph @ noise) / (1 + graph.sum(axis=1))[:, None]
        areas = city.areas.assign(**dict(zip(names, noise.T, strict=True)))
        table = ub.run_svi(replace(city, areas=areas, covariates=names, logged=())).coefficients()
        rows.append(
            table.assign(
                smooth=bool(at % 2), pooled=table["type"] == "pooled", holds=(table["lower"] < 0) & (table["upper"] > 0)
            )
        )
    print(pd.concat(rows).groupby(["pooled", "smooth"])["holds"].agg(["mean", "size"]).round(2), flush=True)


def chicago_nuts(data: Path) -> None:
    """Two chains on Chicago's first window, without drift."""
    city = ub.load_city(MODELS / "chicago.toml", data / "chicago").window("2011-10-01", "2013-04-01")
    began, fit, reference = (
        time.perf_counter(),
        ub.run_svi(city, epoch="none"),
        ub.run_nuts(city, warmup=150, draws=350, max_tree_depth=7, target_accept=0.8, epoch="none"),
    )
    shift = ((fit.cells["rating"] - reference.cells["rating"]) / reference.cells["rating_sd"]) ** 2
    ratio = (fit.cells["rating_sd"] / reference.cells["rating_sd"]).median()
    print(f"{time.perf_counter() - began:.0f} s. {reference.graded[0].detail}")
    print(f"Ratings differ by {float(shift.mean()) ** 0.5:.2f} SDs, with an SD ratio of {float(ratio):.2f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (new_york, boston, chicago_nuts):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part(Path(sys.argv[1]))
