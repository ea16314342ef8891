"""Plots, each returned as a matplotlib figure. On maps, worse is always orange."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from urban_bayes.city.city import City
from urban_bayes.decisions.clusters import area_clusters, type_clusters
from urban_bayes.decisions.reporting import under_reporting
from urban_bayes.errors import require
from urban_bayes.evaluation.predictions import held_out
from urban_bayes.posterior.estimates import Estimates, half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.report import palette

__all__ = [
    "calibration",
    "cluster_map",
    "convergence",
    "forest",
    "predicted_observed",
    "rating_map",
    "type_components",
    "uncertainty_map",
    "under_reporting_map",
]
Z_UNITS = "SDs of a score"


class Plot(Figure):
    """A figure that shows in a notebook without pyplot, and prints a name such as "$x$" as it is."""

    def draw(self, renderer: Any) -> None:
        """Draw, with no text taken for mathematics."""
        for text in self.findobj(Text):
            text.set_parse_math(False)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        self.savefig(image := BytesIO(), format="png")
        return image.getvalue()


def panels(
    count: int = 1, width: float = 6.5, height: float = 5.0, most: int = 4, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes, up to `most` in a row."""
    columns = min(count, most)
    rows = -(-count // columns)
    figure = Plot(figsize=(width * columns, height * rows), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def rating_map(fit: Estimates, type: str) -> Figure:
    """Map a type's ratings."""
    at = fit.training.position(type)
    values = fit.cells["rating"].to_numpy()[at]
    reach = np.quantile(np.abs(values - values.mean()), 0.98) + 1e-9
    norm = Normalize(values.mean() - reach, values.mean() + reach)
    label = f"worse  ←  rating, in {Z_UNITS}  →  better"
    return _map(fit, values, f"{type}: condition (from {fit.bases()[at]})", label, palette.WORSE_TO_BETTER, norm, type)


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


def type_components(fit: Estimates) -> Figure:
    """Plot each type's first principal component against its frequency, coloured by cluster."""
    types = type_clusters(fit).dropna()
    figure, (axes,) = panels(height=4.5)
    for cluster, part in types.groupby("cluster"):
        axes.scatter(np.log10(part["frequency"]), part["pc1"], color=palette.CATEGORIES[cluster], label=str(cluster))
    axes.set(
        xlabel="log10 of the share of area-periods with a report", ylabel="first principal component of the ratings"
    )
    axes.legend(title="cluster", frameon=False)
    return figure


def forest(fit: Fit, gnn: Estimates | None = None, prob: float = 0.9) -> Figure:
    """Plot each coefficient's interval, with the GNN's estimate marked. At most 11 types are shown."""
    table = fit.coefficients(prob)
    require(fit.has_intervals and len(table), "This result has no coefficient intervals.")
    types, terms = table["type"].unique()[:12], list(table["term"].unique())
    figure, axes = panels(len(types), 3.0 if len(types) > 1 else 6.0, 1.6 + 0.35 * len(terms), sharex=True, sharey=True)
    for each, kind in zip(axes, types, strict=True):
        rows = table[table["type"] == kind]
        each.axvline(0, color="grey", linewidth=0.8)
        each.hlines(
            range(len(terms)),
            rows["lower"],
            rows["upper"],
            color=palette.POSTERIOR,
            linewidth=2.5,
            label=f"{prob:.0%} interval",
        )
        each.plot(rows["mean"], range(len(terms)), "o", color=palette.POSTERIOR, label="posterior mean")
        if gnn is not None:
            points = gnn.coefficients().query("type == @kind").set_index("term")["mean"].reindex(terms)
            each.plot(points, range(len(terms)), "x", color=palette.RIVAL, label="GNN")
        each.set(
            title=kind,
            yticks=range(len(terms)),
            yticklabels=terms,
            ylim=(len(terms) - 0.5, -0.5),
            xlabel="log odds of a report, per SD",
        )
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def predicted_observed(fit: Estimates, test: City) -> Figure:
    """Plot each area's predicted rating against its mean score in a test city, for at most 12 types."""
    by_type = list(held_out(fit, test).groupby("type"))[:12]
    figure, axes = panels(len(by_type), 3.6, 3.8)
    for each, (kind, rows) in zip(axes, by_type, strict=True):
        each.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        each.scatter(rows["mean"], rows["observed"], s=9, alpha=0.5, color=palette.POSTERIOR, linewidths=0)
        each.set(title=kind, xlabel=f"predicted ({Z_UNITS})", ylabel=f"observed ({Z_UNITS})")
    figure.suptitle("Held-out inspections: lower is worse")
    return figure


def calibration(fits: Estimates | Mapping[str, Estimates], test: City) -> Figure:
    """Plot how often predictive intervals hold a test city's mean scores, against how often they should."""
    figure, (axes,) = panels(width=5.0)
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.8)
    levels = np.linspace(0.05, 0.95, 19)
    named = fits if isinstance(fits, Mapping) else {fits.settings["method"]: fits}
    for (name, fit), colour in zip(named.items(), palette.CATEGORIES[3:] * len(named), strict=False):
        require(fit.has_intervals, f"{name!r} is a point estimate, with no intervals to check.")
        rows = held_out(fit, test)
        distance = ((rows["observed"] - rows["mean"]) / rows["sd"]).abs()
        axes.plot(levels, [(distance <= half_width(level)).mean() for level in levels], "o-", color=colour, label=name)
    axes.set(
        xlabel="probability in the interval",
        ylabel="share of areas inside it",
        xlim=(0, 1),
        ylim=(0, 1),
        title="Calibration",
    )
    axes.legend(frameon=False)
    return figure


def convergence(fit: Estimates) -> Figure:
    """Plot SVI's movement, with the drift at each check against its tolerance, the GNN's loss, or NUTS's traces."""
    history, method = fit.history, fit.settings["method"]
    require(method in ("svi", "gnn", "nuts"), f"The baseline {method!r} has no steps to plot.")
    figure, (axes,) = panels(height=4.0)
    if method == "gnn":
        axes.plot(history["step"], history["loss"], color=palette.POSTERIOR)
        axes.set(xlabel="step", ylabel="loss for each row")
        return figure
    if method == "nuts":
        name = next(iter(sorted(fit.posterior.data_vars, key=lambda each: each != "pooled_alpha")))
        for chain, values in enumerate(fit.posterior[name].to_numpy()):
            axes.plot(
                values.reshape(len(values), -1)[:, 0],
                linewidth=0.6,
                color=palette.CATEGORIES[(2 * chain + 1) % 8],
                label=f"chain {chain}",
            )
        axes.set(xlabel="draw", ylabel=name)
    else:
        axes.plot(history["step"], history["movement"], color="#777777", label="the guide's move in 50 steps")
        history = history.dropna(subset="coefficients")
        for name, colour, marker in (
            ("coefficients", palette.POSTERIOR, "o-"),
            ("ratings", palette.CATEGORIES[1], "s-"),
        ):
            axes.plot(history["step"], history[name], marker, color=colour, label=name)
        axes.axhline(fit.settings["tolerance"], color="grey", linestyle="--", label="tolerance")
        axes.set(xlabel="step", ylabel="drift, in posterior SDs", xlim=(0, None), ylim=(0, None))
    axes.set_title("Converged" if isinstance(fit, Fit) and fit.converged else "NOT CONVERGED")
    axes.legend(frameon=False)
    return figure


def _map(
    fit: Estimates, values: np.ndarray, title: str, label: str, colours: Any, norm: Normalize, type: str = "pooled"
) -> Figure:
    figure, (axes,) = panels(height=7.0)
    areas = fit.training.areas
    shown = pd.Series(values).where(fit.training.inhabited)
    areas.plot(
        ax=axes,
        color=colours.with_extremes(bad=palette.EMPTY)(norm(np.ma.masked_invalid(shown))),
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
    axes.set_title("\n".join([title, *([". ".join(keys)] if keys else [])]))
    axes.set_axis_off()
    return figure
