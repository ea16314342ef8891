"""What the fitting commands do. It is imported only once one of them runs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import typer

import urban_bayes as ub
from urban_bayes.city.city import City
from urban_bayes.city.loading import settings_of
from urban_bayes.cli.printing import say, show_comparison, show_files, show_fit
from urban_bayes.errors import InputError, require
from urban_bayes.evaluation.compare import compare
from urban_bayes.evaluation.predictions import check_fair, from_table
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.report.exports import write_outputs

NOT_CONVERGED = 3


def check_folder(out: Path) -> None:
    """Find out before the fit, and not after it, that the results cannot be written."""
    nearest = next(each for each in (out, *out.resolve().parents) if each.exists())
    require(
        nearest.is_dir() and os.access(nearest, os.W_OK),
        f"Cannot write to {out}: {nearest} is not a folder that you may write to.",
    )


def open_posterior(path: Path) -> Fit:
    """Open a saved posterior, or the one in a folder of results."""
    path = path / "fit.nc" if path.is_dir() else path
    opened = ub.load_fit(path)
    if not isinstance(opened, Fit):
        raise InputError(f"{path} is a point estimate, and this needs a posterior.")
    return opened


def city_and_settings(
    spec: Path, data: Path | None, start: str | None, end: str | None, **given: Any
) -> tuple[City, dict[str, Any]]:
    """Load a city, and join its specification's settings with those given on the command line."""
    settings = settings_of(spec)
    city = ub.load_city(spec, data)
    city = city.window(start, end) if start or end else city
    say(city)
    return city, settings | {name: value for name, value in given.items() if value is not None}


def finish(
    fit: Fit, out: Path, k: int | None, gnn: Estimates | None = None, comparison: pd.DataFrame | None = None
) -> None:
    """Write and print the results."""
    paths = write_outputs(fit, out, k=k, gnn=gnn, comparison=comparison)
    show_fit(fit, k)
    if comparison is not None:
        show_comparison(comparison)
    show_files(paths)
    if not fit.converged:
        say("The fit did not converge, and its files say so.", "bold red", error=True)
        raise typer.Exit(NOT_CONVERGED)


def fit_and_compare(
    city: City,
    split: str | None,
    settings: dict[str, Any],
    out: Path,
    k: int | None,
    *,
    others: Sequence[str] = (),
    variants: bool = False,
    scoring: Any = "inspections",
) -> None:
    """Fit the posterior and the GNN before a date, and score them and the baselines after it."""
    train, test = city.split(split or city.last_quarter())
    given = dict(_named(each, test) for each in others)
    say(f"Training on {train.calendar}, testing on {test.calendar}.")
    shared = {name: settings[name] for name in ("seed", "device") if name in settings}
    fit, gnn = ub.run_svi(train, **settings), ub.fit_gnn(train, **shared)
    models: dict[str, Any] = {"svi": fit, "gnn": gnn}
    if variants and fit.training.rated.any() and fit.training.reported.any():
        models |= {
            f"gnn_{variant}": ub.fit_gnn(train, variant=variant, **shared)
            for variant in ("ratings_only", "reports_only")
        }
    finish(fit, out, k, gnn, compare(models | given, test, train=train, baselines="all", scoring=scoring))


def _named(option: str, test: City) -> tuple[str, Estimates | Path]:
    """Read NAME=FILE, and check the file before anything is fitted."""
    name, file = (Path(option).stem, option) if Path(option).is_file() or "=" not in option else option.split("=", 1)
    require(name not in ("svi", "gnn"), f"The name {name!r} is taken. Give another, as in mine={file}.")
    if Path(file).suffix != ".nc":
        from_table(name, file, test)
        return name, Path(file)
    model = ub.load_fit(file)
    check_fair(name, model.training, test)
    return name, model
