"""Maps of the areas. Worse is always orange."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from urban_bayes.city.calendar import iso
from urban_bayes.decisions.clusters import area_clusters
from urban_bayes.decisions.reporting import under_reporting
from urban_bayes.errors import require
from urban_bayes.plots.figure import Z_UNITS, panels
from urban_bayes.posterior.estimates import Estimates
from urban_bayes.posterior.fit import Fit
from urban_bayes.posterior.spans import When, span_of
from urban_bayes.report import palette


def rating_map(fit: Estimates, type: str) -> Figure:
    """Map a type's ratings."""
    at = fit.training.position(type)
    values = fit.cells["rating"].to_numpy()[at]
    reach = np.quantile(np.abs(values - values.mean()), 0.98) + 1e-9
    norm = Normalize(values.mean() - reach, values.mean() + reach)
    label = f"worse  ←  rating, in {Z_UNITS}  →  better"
    return _map(fit, values, f"{type}: condition (from {fit.bases()[at]})", label, palette.WORSE_TO_BETTER, norm, type)


def change_map(fit: Fit, type: str, start: When = None, end: When = None, prob: float = 0.9) -> Figure:
    """Map a type's change between two dates, by default over the window. Areas whose interval holds 0 are faint."""
    calendar, at = fit.training.calendar, fit.training.position(type)
    require(isinstance(fit, Fit) and fit.timeline is not None, "This result has one value for its whole window.")
    rows = fit.change(start, end, prob).iloc[at * len(fit.training.areas) :][: len(fit.training.areas)]
    values, unsure = rows["mean"].to_numpy(), ((rows["lower"] <= 0) & (rows["upper"] >= 0)).to_numpy()
    reach = max(np.quantile(np.abs(values), 0.98), rows["sd"].median()) + 1e-9
    first, last = (
        span_of(iso(day) if each is None else each, calendar)
        for each, day in ((start, calendar.start), (end, calendar.end))
    )
    against = "" if fit.training.rated[at] else ", against the city"
    title, label = (
        f"{type}: change from {first} to {last}{against}",
        f"got worse  ←  change, in {Z_UNITS}  →  got better",
    )
    return _map(fit, values, title, label, palette.WORSE_TO_BETTER, Normalize(-reach, reach), type, unsure)


def uncertainty_map(fit: Fit, type: str) -> Figure:
    """Map the posterior SD of a type's ratings."""
    require(fit.has_intervals, "A point estimate has no uncertainty to map.")
    values = fit.cells["rating_sd"].to_numpy()[fit.training.position(type)]
    return _map(
        fit,
        values,
        f"{type}: uncertainty",
        f"posterior SD, in {Z_UNITS}",
        palette.LITTLE_TO_MUCH,
        Normalize(values.min(), values.max()),
        type,
    )


def under_reporting_map(fit: Fit, type: str = "pooled") -> Figure:
    """Map each area's odds of reporting, against an average area in the same condition."""
    odds = under_reporting(fit, type).set_index("area_id")["odds"].reindex(fit.training.areas["area_id"]).to_numpy()
    reach = np.exp(np.nanquantile(np.abs(np.log(odds)), 0.98) + 0.01)
    title = f"{'All inspected types' if type == 'pooled' else type}: who reports"
    figure = _map(
        fit,
        odds,
        title,
        "under-reports  ←  odds ratio  →  reports more",
        palette.WORSE_TO_BETTER,
        LogNorm(1 / reach, reach),
        type,
    )
    bar = figure.axes[-1].xaxis
    bar.set(
        ticks=reach ** np.linspace(-1, 1, 5),
        major_formatter=FormatStrFormatter("%.2f"),
        minor_formatter=NullFormatter(),
    )
    return figure


def cluster_map(fit: Estimates, count: int = 4) -> Figure:
    """Map the clusters of areas."""
    cluster = area_clusters(fit, count).areas.set_index("area_id")["cluster"].reindex(fit.training.areas["area_id"])
    colours = ListedColormap([palette.CATEGORIES[at % len(palette.CATEGORIES)] for at in range(count)])
    figure = _map(
        fit,
        cluster.to_numpy(),
        "Areas with like ratings",
        "cluster, from the worst on average",
        colours,
        Normalize(-0.5, count - 0.5),
    )
    figure.axes[-1].set_xticks(range(count))
    return figure


def _map(
    fit: Estimates,
    values: np.ndarray,
    title: str,
    label: str,
    colours: Any,
    norm: Normalize,
    type: str = "pooled",
    unsure: np.ndarray | None = None,
) -> Figure:
    figure, (axes,) = panels(height=7.0)
    areas = fit.training.areas
    shown = pd.Series(values).where(fit.training.inhabited)
    fills = colours.with_extremes(bad=palette.EMPTY)(norm(np.ma.masked_invalid(shown)))
    faint = shown.notna().to_numpy() & (False if unsure is None else unsure)
    fills[faint] = 1 - 0.25 * (1 - fills[faint])
    areas.plot(
        ax=axes,
        color=fills,
        edgecolor="#555555",
        linewidth=min(0.4, 150 / len(areas)),
    )
    figure.colorbar(ScalarMappable(norm, colours), ax=axes, location="bottom", shrink=0.7, pad=0.01, label=label)
    missing = fit.training.missing
    missing = (
        missing.min(axis=0, where=fit.training.reported[:, None], initial=1)
        if type == "pooled"
        else missing[fit.training.position(type)]
    )
    gapped = missing > missing.min() + 0.001
    if gapped.any():
        areas[gapped].plot(ax=axes, facecolor="none", edgecolor="#333333", linewidth=0, hatch="////")
    keys = ["Grey: uninhabited"] * bool(shown.isna().any()) + ["Hatched: a gap in the reports"] * bool(gapped.any())
    if faint.any():
        keys.append("No area's change is clear" if faint.sum() == shown.count() else "Faint: no clear change")
    axes.set_title("\n".join([title, *([". ".join(keys)] if keys else [])]))
    axes.set_axis_off()
    return figure
