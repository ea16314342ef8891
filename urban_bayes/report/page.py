"""One HTML file that works offline."""

import base64
import hashlib
import re
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from urban_bayes.city.calendar import iso
from urban_bayes.decisions.fairness import fairness_audit
from urban_bayes.decisions.inspecting import inspect_next
from urban_bayes.decisions.priorities import DRAWS, checked_k, priorities, reliability, shortlist
from urban_bayes.decisions.reporting import odds_ratios, under_reporting
from urban_bayes.evaluation.agreement import check_same_data
from urban_bayes.evaluation.compare import AVERAGE, group_columns, headline
from urban_bayes.io.files import PathLike, atomic
from urban_bayes.posterior.estimates import Estimates, half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.report import palette
from urban_bayes.report.drawing import draw_areas
from urban_bayes.report.findings import BLURRED, MOST_TYPES, findings, type_order

METRIC_LABELS = {
    "rating_correlation": "Rating correlation ↑",
    "rating_rmse": "Rating error ↓",
    "coverage": "Interval coverage",
    "crps": "CRPS ↓",
    "top_20": "Worst 20 found ↑",
    "report_correlation": "Report correlation ↑",
    "report_rmse": "Report error ↓",
}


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
    by_type = dict(tuple((all_priorities(fit, k) if ranked is None else ranked).groupby("type", sort=False)))
    drawing = draw_areas(training.areas)
    folder = files("urban_bayes.report") / "templates"
    script, style = ((folder / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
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
        forest=_forest(fit, gnn),
        fairness=_fairness(fit, k),
        visit_effects=_largest_effects(fit),
        has_gnn=gnn is not None,
        comparison=None if comparison is None else _comparison(comparison),
        data=_data(fit, by_type, k) | {"centres": drawing.centres},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=style,
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", newline="\n")


def _largest_effects(fit: Fit) -> list[dict[str, Any]]:
    """Return the kinds of visit that move a score, and the range over a column with many levels.

    Such a column is likely to name inspectors, and the page is meant to be handed on.
    """
    rows = []
    for (kind, column), part in fit.visit_effects().groupby(["type", "column"], sort=False):
        if len(part) <= 8 and not re.search("inspector|officer|sanitarian", column, re.IGNORECASE):
            ranges = [f"{row.mean:+.2f} ({row.lower:+.2f} to {row.upper:+.2f})" for row in part.itertuples()]
            rows += part.assign(effect=ranges).to_dict("records")
        else:
            spread = f"from {part['mean'].min():+.2f} to {part['mean'].max():+.2f}"
            rows.append(
                {
                    "type": kind,
                    "column": column,
                    "level": f"all {len(part):,}",
                    "visits": part["visits"].sum(),
                    "effect": spread,
                }
            )
    return rows


def _packed(values: Any) -> dict[str, Any]:
    """Pack a value for each area into 16 bits. The lowest stands for a missing one."""
    values = np.asarray(values, float)
    largest = np.abs(np.nan_to_num(values)).max()
    step = 1.0 if largest < 32767 and (values == np.round(values)).all() else float(largest / 32767 + 1e-12)
    whole = np.nan_to_num(np.round(values / step), nan=-32768).astype("<i2")
    return {"step": step, "bytes": base64.b64encode(whole.tobytes()).decode()}


def _data(fit: Fit, by_type: dict[str, pd.DataFrame], k: int) -> dict[str, Any]:
    training, resolved, bases = fit.training, reliability(fit), fit.bases()
    ids = pd.Index(training.areas["area_id"])
    reporters = fit.cells["reporter"].to_numpy().tolist() if "propensity" in fit.cells else []
    types, missing = [], training.missing
    for place, name in enumerate(type_order(fit)):
        at, rows = training.types.index(name), by_type[name]
        data, cells, area = (
            training.data.isel(type=at),
            fit.cells[["rating", "rating_sd"]].isel(type=at),
            ids.get_indexer(rows["area_id"]),
        )
        chance = np.full(len(ids), np.nan)
        chance[area] = rows["p_worst"]
        layers = {
            "rating": cells["rating"],
            "sd": cells["rating_sd"],
            "worst": chance,
            "reports": data["reports"],
            "inspections": data["inspections"],
        }
        if training.rated[at]:  # the page works out the other types' intervals, which are symmetric
            layers["lower"], layers["upper"] = fit.ratings_at(at, np.array([[-1.0], [1.0]]) * half_width(0.9))
        layers |= {"missing": missing[at]} if missing[at].any() else {}
        sign, detailed = -1 if data["lower_is_better"] else 1, place < MOST_TYPES or bool(training.rated[at])
        types.append(
            {
                "name": name,
                "basis": bases[at],
                "blurred": bool(resolved[name] < BLURRED),
                "reported": bool(training.reported[at]),
                "units": [sign * float(data["rating_mean"]), sign * float(data["rating_sd"])]
                if training.rated[at]
                else None,
                "layers": {key: _packed(values) for key, values in layers.items()},
                "list": np.column_stack([area[:k], rows[["rank_lower", "rank_upper", "report_rank"]].head(k)]).tolist(),
                "next": ids.get_indexer(inspect_next(fit, name, min(5, k), k)["area_id"]).tolist() if detailed else [],
                "serves": _serves(fit, name, k) if detailed else [],
                "reporter": reporters.index(name) if name in reporters else 0,
            }
        )
    odds = [under_reporting(fit, name).set_index("area_id").reindex(ids) for name in reporters]
    return {
        "ids": ids.tolist(),
        "names": training.areas["name"].tolist(),
        "uninhabited": np.flatnonzero(~training.inhabited).tolist(),
        "k": k,
        "reach": half_width(0.9),
        "types": types,
        "odds": [{key: _packed(np.log(table[key])) for key in ("odds", "lower", "upper")} for table in odds],
        "colours": {
            "diverging": palette.swatches(palette.WORSE_TO_BETTER),
            "amount": palette.swatches(palette.LITTLE_TO_MUCH),
            "chance": palette.swatches(palette.UNLIKELY_TO_LIKELY),
            "empty": palette.EMPTY,
        },
    }


def _serves(fit: Fit, name: str, k: int) -> list[str]:
    """Say whom each list serves, by income and race where the city has them."""
    serves = shortlist(fit, name, k).serves.dropna()
    labels = {
        "posterior": "on this list",
        "report counts": "by report counts",
        "truly worst": "in the truly worst areas",
    }
    return [
        f"“{covariate}” against the city's average: "
        + "; ".join(
            f"{row.ratio:.2f} times {labels[row.list]} ({row.lower:.2f} to {row.upper:.2f})"
            for row in rows.itertuples()
        )
        + "."
        for covariate, rows in serves[serves["covariate"].isin(_sensitive(fit))].groupby("covariate", sort=False)
    ]


def _forest(fit: Fit, gnn: Estimates | None) -> dict[str, list[dict[str, Any]]]:
    """Return each type's coefficients, with positions in per cent along one shared axis."""
    table = fit.coefficients().merge(odds_ratios(fit), on=["type", "term"])
    points = pd.DataFrame(columns=["type", "term", "mean"]) if gnn is None else gnn.coefficients()
    table = table.merge(points[["type", "term", "mean"]].rename(columns={"mean": "gnn"}), "left", on=["type", "term"])
    values = table[["mean", "lower", "upper", "gnn"]].astype(float)
    table = table.join((50 + 47 * values / values.abs().max(axis=None)).round(1).add_suffix("_at"))
    table = table.astype(object).where(table.notna(), None)
    return {name: rows.to_dict("records") for name, rows in table.groupby("type", sort=False)}


def _fairness(fit: Fit, k: int) -> dict[str, list[dict[str, Any]]]:
    """Audit the rated types between the outer terciles of income and race, or else of the first covariate."""
    if not fit.training.rated.any():
        return {}
    types = [name for name in type_order(fit) if fit.training.rated[fit.training.types.index(name)]][: 2 * MOST_TYPES]
    areas = fit.training.areas[fit.training.inhabited]
    varied = [name for name in _sensitive(fit) if areas[name].quantile(2 / 3) < areas[name].max()]
    return {name: fairness_audit(fit, name, types, k).to_dict("records") for name in varied}


def _sensitive(fit: Fit) -> list[str]:
    return list(group_columns(fit.training.covariates, None).values()) or fit.training.covariates[:1]


def _comparison(comparison: pd.DataFrame) -> dict[str, Any]:
    values = headline(comparison)
    averages = comparison[comparison["type"] == AVERAGE].set_index(["model", "metric"])

    def cell(model: str, metric: str) -> dict[str, Any]:
        row = averages.loc[(model, metric)]
        if np.isnan(row["value"]):
            return {"value": "", "notes": []}
        gap = "" if np.isnan(row["lower"]) else f"{row['lower']:+.3f} to {row['upper']:+.3f}"
        return {
            "value": f"{row['value']:.3f}",
            "notes": [gap, f"{row['types']:.0f} type{'s' * bool(row['types'] != 1)}"],
        }

    return {
        "labels": [METRIC_LABELS[name] for name in values],
        "rows": {model: [cell(model, name) for name in values] for model in values.index},
    }
