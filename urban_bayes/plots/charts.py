"""Charts of coefficients, trajectories, held-out scores and convergence."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from urban_bayes.city.calendar import iso
from urban_bayes.city.city import City
from urban_bayes.decisions.clusters import type_clusters
from urban_bayes.errors import require
from urban_bayes.evaluation.predictions import held_out
from urban_bayes.plots.figure import Z_UNITS, panels
from urban_bayes.posterior.estimates import Estimates, Units, half_width
from urban_bayes.posterior.fit import Fit
from urban_bayes.report import palette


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


def trajectory(fit: Fit, type: str, area_id: str, prob: float = 0.9, *, units: Units = "z") -> Figure:
    """Plot one area's rating through the window and for an epoch beyond it, with each epoch's inspections."""
    rows, calendar = fit.trajectories(type, area_id, prob, units=units), fit.training.calendar
    require(rows["start"].is_unique, "Plot one type in one area.")
    days = calendar.start, calendar.end, calendar.end + min((calendar.end - calendar.start) // len(rows), 365)
    ends = pd.concat(
        fit.ratings(prob, units=units, at=iso(day)).merge(rows[["area_id", "type"]][:1]) for day in days
    ).assign(date=pd.to_datetime([iso(day) for day in days]))
    rows = rows.assign(date=rows["start"] + (rows["end"] - rows["start"]) / 2)
    figure, (axes,) = panels(width=7.5, height=4.2)
    for part, style, label in ((pd.concat([ends[:1], rows, ends[1:2]]), "-", "rating"), (ends[1:], "--", "forecast")):
        band = {"alpha": 0.2, "label": f"{prob:.0%} interval"} if style == "-" else {"alpha": 0.08}
        axes.fill_between(part["date"], part["lower"], part["upper"], color=palette.POSTERIOR, linewidth=0, **band)
        axes.plot(part["date"], part["mean"], style, color=palette.POSTERIOR, label=label)
    if len(seen := rows[rows["inspections"] > 0]):
        axes.plot(seen["date"], seen["score"], "o", color=palette.RIVAL, label="inspections: mean score, and how many")
        for row in seen.itertuples():
            axes.annotate(str(row.inspections), (row.date, row.score), (5, 3), textcoords="offset points", fontsize=8)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    label = f"rating, in {Z_UNITS} (higher is better)" if units == "z" else "expected score of a routine visit"
    axes.set(title=f"{type} in {rows['name'][0]}", ylabel=label)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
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
        axes.plot(history["step"], history["movement"], color="#777777", label="the guide's move in a chunk of steps")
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
