"""Tables and sentences for the terminal. Users' text is never read as markup or as control codes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    import pandas as pd

    from urban_bayes.posterior.fit import Fit

COLOURS = {"pass": "green", "review": "yellow", "fail": "bold red"}
SHOWN_TYPES, SHOWN_AREAS, SHOWN_EFFECTS = 5, 5, 10


def plain(value: object) -> str:
    """Return text without the characters that would steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(value))


def say(text: object = "", style: str = "", *, error: bool = False) -> None:
    """Print a line."""
    Console(stderr=error).print(Text(plain(text), style), soft_wrap=True)


def show(title: str, rows: "pd.DataFrame", digits: int = 2) -> None:
    """Print a table."""

    def cell(value: Any) -> Text:
        if isinstance(value, float):
            return Text("n/a" if value != value else f"{value:.{digits}f}")
        return Text(f"{value:,}" if isinstance(value, int) else plain(value), COLOURS.get(str(value), ""))

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, column in rows.items():
        table.add_column(
            Text(plain(name).replace("_", " ")),
            justify="left" if column.dtype.kind == "O" else "right",
            overflow="fold",
            no_wrap=name == "model",
        )
    for row in rows.itertuples(index=False):
        table.add_row(*map(cell, row))
    say(f"\n{title}", "bold")
    Console().print(table)


def show_fit(fit: "Fit", k: int | None) -> None:
    """Print the coefficients, the worst areas and the checks."""
    import pandas as pd

    from urban_bayes.decisions.priorities import checked_k, priorities
    from urban_bayes.report.findings import most_reported, type_order
    from urban_bayes.report.wording import shown

    coefficients = fit.coefficients().drop(columns="basis")
    coefficients = coefficients[coefficients["type"].isin(["pooled", *type_order(fit)[:SHOWN_TYPES]])]
    if len(coefficients):
        show("Coefficients: log odds of a report per SD, with 90% intervals", coefficients)
    types = type_order(fit)[: min(SHOWN_TYPES, int(fit.training.rated.sum()) or SHOWN_TYPES)]
    if fit.training.rated.any():
        worst, words = (
            priorities(fit, types, k).groupby("type", sort=False).head(SHOWN_AREAS),
            {name: shown(fit, name) for name in types},
        )
        worst["condition"] = [
            words[row.type].against_city(row.mean) + " (gap in reports)" * (row.gap > 0.1) for row in worst.itertuples()
        ]
        labels = {"name": "area", "p_worst": f"P(worst {checked_k(fit, k)})"}
        show("Worst areas", worst[["type", "name", "condition", "p_worst", "inspections"]].rename(columns=labels))
    else:
        rows = pd.concat(most_reported(fit, name, SHOWN_AREAS) for name in types)
        show("Most reports. Without inspections, these need not be the worst areas", rows[["type", "name", "reports"]])
    if len(effects := fit.visit_effects()):
        largest = effects.loc[effects["mean"].abs().nlargest(SHOWN_EFFECTS).index.sort_values()]
        show("The largest effects of a visit, against a routine one: SDs of a score", largest.drop(columns="sd"))
    show("Checks", fit.checks())


def show_comparison(comparison: "pd.DataFrame") -> None:
    """Print the main averages, and each model's distance from the first in rating correlation."""
    from urban_bayes.evaluation.compare import AVERAGE, on_common_types

    labels = {
        "rating_correlation": "rating r",
        "rating_rmse": "rating RMSE",
        "report_correlation": "report r",
        "report_rmse": "report RMSE",
    }
    table = on_common_types(comparison)[0].drop(columns="top_20", errors="ignore").rename(columns=labels)
    show("On held-out data, with each column averaged over the same types", table.reset_index(), 3)
    gaps = comparison[(comparison["type"] == AVERAGE) & (comparison["metric"] == "rating_correlation")].dropna()
    if len(gaps):
        title = f"Rating correlation less that of {comparison['model'].iloc[0]}, with 90% bootstrap intervals"
        show(title, gaps[["model", "types", "difference", "lower", "upper"]], 3)


def show_files(paths: Sequence[Path]) -> None:
    """Say what was written."""
    say(f"\nWrote {', '.join(path.name for path in paths)} to {paths[0].parent}")
