"""The page's fixed tables."""

import re
from typing import Any

import numpy as np
import pandas as pd

from urban_bayes.decisions.fairness import fairness_audit
from urban_bayes.decisions.reporting import odds_ratios
from urban_bayes.evaluation.compare import AVERAGE, group_columns, on_common_types
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.report.findings import MOST_TYPES, type_order
from urban_bayes.report.wording import MODELS, natural_step, plain_name

METRIC_LABELS = {
    "rating_correlation": "Rating correlation ↑",
    "rating_rmse": "Rating error ↓",
    "coverage": "Interval coverage",
    "crps": "Forecast error (CRPS) ↓",
    "top_20": "Worst 20 found ↑",
    "report_correlation": "Report correlation ↑",
    "report_rmse": "Report error ↓",
}


def visit_effects(fit: Fit) -> list[dict[str, Any]]:
    """Return the kinds of visit that move a score, and the range over a column with many levels.

    Such a column is likely to name inspectors, and the page is meant to be handed on.
    """
    rows = []
    for (kind, column), part in fit.visit_effects().groupby(["type", "column"], sort=False):
        if len(part) <= 8 and not re.search("inspector|officer|sanitarian", column, re.IGNORECASE):
            ranges = [f"{row.mean:+.2f} ({row.lower:+.2f} to {row.upper:+.2f})" for row in part.itertuples()]
            rows += part.assign(effect=ranges, column=plain_name(column)).to_dict("records")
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


def forest(fit: Fit, gnn: Estimates | None) -> dict[str, list[dict[str, Any]]]:
    """Return each type's coefficients, with positions in per cent along one shared axis."""
    table = fit.coefficients().merge(odds_ratios(fit), on=["type", "term"])
    points = pd.DataFrame(columns=["type", "term", "mean"]) if gnn is None else gnn.coefficients()
    table = table.merge(points[["type", "term", "mean"]].rename(columns={"mean": "gnn"}), "left", on=["type", "term"])
    values = table[["mean", "lower", "upper", "gnn"]].astype(float)
    table = table.join((50 + 47 * values / values.abs().max(axis=None)).round(1).add_suffix("_at"))
    # The rating is always shown per point better, whichever way the inspector's scale runs.
    rating = table["term"] == "rating"
    flipped = rating & table["type"].map(fit.training.data["lower_is_better"].to_series()).eq(True)
    steps = [
        ("one point better" if unit else "") if term == "rating" else natural_step(fit, term, unit)
        for term, unit in zip(table["term"], table["unit"], strict=True)
    ]
    table = table.assign(
        per_unit=table["per_unit"] ** np.where(flipped, -1, 1),
        unit=steps,
        term=table["term"].map(plain_name).mask(rating, "better condition"),
    )
    table = table.astype(object).where(table.notna(), None)
    return {
        name: rows.to_dict("records")
        for name, rows in sorted(table.groupby("type"), key=lambda each: (each[0] != "pooled", each[0].casefold()))
    }


def fairness(fit: Fit, k: int) -> dict[str, list[dict[str, Any]]]:
    """Audit the rated types between the outer terciles of income and race, or else of the first covariate."""
    if not fit.training.rated.any():
        return {}
    types = [name for name in type_order(fit) if fit.training.rated[fit.training.types.index(name)]][: 2 * MOST_TYPES]
    areas = fit.training.areas[fit.training.inhabited]
    varied = [name for name in sensitive_covariates(fit) if areas[name].quantile(2 / 3) < areas[name].max()]
    return {plain_name(name): fairness_audit(fit, name, types, k).to_dict("records") for name in varied}


def sensitive_covariates(fit: Fit) -> list[str]:
    """Return the covariates for income and race, or else the first."""
    return list(group_columns(fit.training.covariates, None).values()) or fit.training.covariates[:1]


def comparison_table(comparison: pd.DataFrame) -> dict[str, Any]:
    """Set the models side by side, each column over the same types."""
    values, counts = on_common_types(comparison)
    averages = comparison[comparison["type"] == AVERAGE].set_index(["model", "metric"])

    def cell(model: str, metric: str) -> tuple[str, str]:
        value, row = values.loc[model, metric], averages.loc[(model, metric)]
        # The stored interval is over the types that a model shares with the first, which may be more than these.
        same = min(row["types"], averages.loc[(values.index[0], metric), "types"]) == counts[metric]
        gap = f"({row['lower']:+.3f} to {row['upper']:+.3f})" if same and np.isfinite(value + row["lower"]) else ""
        return "n/a" if np.isnan(value) else f"{value:.3f}", gap

    return {
        "labels": [(METRIC_LABELS[name], f"{counts[name]} type{'s' * bool(counts[name] != 1)}") for name in values],
        "rows": [(MODELS.get(model, model), [cell(model, name) for name in values]) for model in values.index],
    }
