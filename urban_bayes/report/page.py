"""One HTML file that works offline."""

import base64
import hashlib
from importlib.resources import files

import jinja2
import numpy as np
import pandas as pd

from urban_bayes.city.calendar import iso
from urban_bayes.decisions.priorities import DRAWS, checked_k, priorities
from urban_bayes.evaluation.agreement import check_same_data
from urban_bayes.io.files import PathLike, atomic
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.report import tables
from urban_bayes.report.drawing import draw_areas
from urban_bayes.report.findings import findings
from urban_bayes.report.payload import payload

# The script's modules, which share one scope, in the order in which they run.
MODULES = ("data", "text", "layers", "paint", "map", "search", "details", "tables", "lists", "main")


def all_priorities(fit: Fit, k: int | None = None) -> pd.DataFrame:
    """Rank every type's areas, with fewer draws for the unrated types of a large city."""
    types, rated = np.array(fit.training.types), fit.training.rated
    fewer = int(np.clip(100_000_000 // fit.cells["rating"].size, 200, DRAWS))
    groups = ((types[rated].tolist(), DRAWS), (types[~rated].tolist(), fewer))
    table = pd.concat([priorities(fit, names, k, draws=draws) for names, draws in groups if names])
    return table.sort_values("type", key=pd.Index(types).get_indexer, kind="stable", ignore_index=True)


def write_report(
    fit: Fit,
    path: PathLike,
    *,
    k: int | None = None,
    gnn: Estimates | None = None,
    comparison: pd.DataFrame | None = None,
    ranked: pd.DataFrame | None = None,
) -> None:
    """Write a report for people who don't read Python.

    Parameters
    ----------
    k
        How many areas each priority list holds.
    gnn
        A GNN fitted to the same data, whose coefficients are marked.
    comparison
        A table from `compare`.
    ranked
        The table of `priorities` for every type, where it has been made already.
    """
    k, training = checked_k(fit, k), fit.training
    if gnn is not None:
        check_same_data(fit, gnn)
    by_type = {}
    if training.rated.any():
        by_type = dict(tuple((all_priorities(fit, k) if ranked is None else ranked).groupby("type", sort=False)))
    drawing = draw_areas(training.areas)
    folder = files("urban_bayes.report") / "templates"
    script = "\n".join(
        ['"use strict";', *((folder / "script" / f"{name}.js").read_text(encoding="utf-8") for name in MODULES)]
    )
    style = (folder / "report.css").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("urban_bayes.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    page = environment.get_template("report.html").render(
        fit=fit,
        city=training,
        dates=(iso(training.calendar.start), iso(training.calendar.end - 1)),
        totals={name: int(training.data[name].sum()) for name in ("reports", "inspections")},
        k=k,
        findings=findings(fit, {name: rows.head(k) for name, rows in by_type.items()}, comparison),
        drawing=drawing,
        forest=tables.forest(fit, gnn),
        fairness=tables.fairness(fit, k),
        visit_effects=tables.visit_effects(fit),
        has_gnn=gnn is not None,
        comparison=None if comparison is None else tables.comparison_table(comparison),
        data=payload(fit, by_type, k) | {"centres": drawing.centres, "labels": drawing.labels},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=style,
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")
