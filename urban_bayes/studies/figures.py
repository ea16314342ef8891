"""The URBAN paper's figures 2 to 7, for the posterior and the GNN."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from urban_bayes.city.proactive import in_sweeps
from urban_bayes.decisions.clusters import area_clusters, type_clusters
from urban_bayes.evaluation.predictions import held_out
from urban_bayes.plots.figure import panels
from urban_bayes.report.palette import CATEGORIES
from urban_bayes.studies.paper import METHODS, VARIANTS, Reproduction
from urban_bayes.studies.running import mean_intervals
from urban_bayes.studies.tables import rated_scores, recovered, sparse_scores

COLOURS = dict(zip(VARIANTS, (CATEGORIES[3], CATEGORIES[4], CATEGORIES[1]), strict=True))
NAMES = {"svi": "posterior", "gnn": "GNN"}


def figures(found: Reproduction) -> Iterator[tuple[str, Figure]]:
    """Yield each figure with its file name. Figures 3 and 4 need real inspections."""
    yield "figure2_semi_synthetic", _results(found, "semi-synthetic")
    if found.city.rated_types:
        yield "figure3_real", _results(found, "real")
        yield "figure4_sweeps", _sweeps(found)
    yield "figure5_errors", _errors(found)
    yield "figure6_area_clusters", _area_clusters(found)
    yield "figure7_type_frequency", _type_frequency(found)


def _spread(rows: pd.DataFrame) -> np.ndarray:
    return (rows["upper"] - rows["mean"]).fillna(0).to_numpy()


def _results(found: Reproduction, data: str) -> Figure:
    columns = 3 if data == "semi-synthetic" else 2
    figure, axes = panels(2 * columns, 4.6, 3.8, columns)
    by_type = mean_intervals(
        rated_scores(found, data).query("metric == 'rating_correlation'"), ["method", "variant", "type"]
    )
    types, sparse, coefficients = list(by_type["type"].unique()), sparse_scores(found, data), recovered(found)
    for at, method in enumerate(METHODS):
        bars, lines = axes[at * columns : at * columns + 2]
        for offset, variant in enumerate(VARIANTS):
            style: dict[str, Any] = {"color": COLOURS[variant], "label": variant.replace("_", " ")}
            rows = (
                by_type[(by_type["method"] == method) & (by_type["variant"] == variant)]
                .set_index("type")
                .reindex(types)
            )
            bars.barh(np.arange(len(types)) + 0.27 * (offset - 1), rows["mean"], 0.27, xerr=_spread(rows), **style)
            rows = sparse[(sparse["method"] == method) & (sparse["variant"] == variant)]
            if len(rows):
                lines.errorbar(
                    np.log10(rows["ratings"]), rows["mean"], _spread(rows), marker="os"[offset], capsize=3, **style
                )
        bars.set(
            yticks=range(len(types)),
            yticklabels=[name[:24] for name in types],
            xlabel="correlation with test ratings",
            title=f"(a) {NAMES[method]}",
        )
        lines.set(
            xlabel="log10 of the ratings kept",
            ylabel="correlation with test ratings",
            title=f"(b) {NAMES[method]}: {''.join(sparse['type'][:1])[:24]}",
        )
        if at:
            bars.sharex(axes[0])
            lines.sharey(axes[1])
            bars.autoscale()
            lines.autoscale()
        if columns == 3:
            rows, points = coefficients[coefficients["method"] == method], axes[at * columns + 2]
            points.axline((0, 0), slope=1, color="grey", linewidth=0.8)
            points.scatter(rows["truth"], rows["estimate"], s=12, color=COLOURS["full"])
            points.set(xlabel="true coefficient", ylabel="estimate", title=f"(c) {NAMES[method]}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.suptitle(f"{found.city.name}: {data} ratings, with 95% intervals over replicates")
    return figure


def _map(found: Reproduction, axes: Axes, title: str, **style: object) -> None:
    found.city.areas.plot(ax=axes, edgecolor="#555555", linewidth=0.2, **style)
    axes.set_title(title)
    axes.set_axis_off()


def _sweeps(found: Reproduction) -> Figure:
    """Counts by area, and not points, since an inspection's location may be a home."""
    city = found.city
    visits = city.inspections[city.inspections["type"] == city.inspections["type"].mode()[0]]
    early = visits["day"] < visits["day"].min() + 56
    figure, axes = panels(2, 4.5, 5.5)
    counts = [
        np.bincount(visits["area"][early & kept], minlength=len(city.areas))
        for kept in (~in_sweeps(visits), in_sweeps(visits))
    ]
    for each, values, title in zip(axes, counts, ("Scattered visits", "Part of a sweep"), strict=True):
        _map(
            found,
            each,
            title,
            column=values,
            cmap="Blues",
            vmax=np.max(counts),
            legend=True,
            legend_kwds={"shrink": 0.5, "label": "inspections"},
        )
    figure.suptitle(f"{city.types[visits['type'].iloc[0]]}: the first eight weeks of the city's inspections")
    return figure


def _errors(found: Reproduction) -> Figure:
    figure, axes = panels(4, 4.6, 3.8, 2)
    for at, method in enumerate(METHODS):
        errors = {}
        for variant in VARIANTS[:2]:
            if first := found.first(method, variant):
                rows = held_out(first[1], first[0].cities(found.city)[1])
                rows = rows[rows["type"].isin(np.array(first[1].training.types)[first[1].training.rated])]
                errors[variant] = np.sqrt(((rows["mean"] - rows["observed"]) ** 2).groupby(rows["area_id"]).mean())
        table, (histogram, points) = (
            pd.DataFrame(errors).reindex(columns=list(VARIANTS[:2])),
            axes[2 * at : 2 * at + 2],
        )
        for variant, values in errors.items():
            histogram.hist(
                values, 30, range=(0, 3), histtype="step", color=COLOURS[variant], label=variant.replace("_", " ")
            )
        histogram.set(xlabel="an area's RMSE, in SDs of a score", ylabel="areas", title=f"(a) {NAMES[method]}")
        points.axline((0, 0), slope=1, color="grey", linewidth=0.8)
        points.scatter(table["ratings_only"], table["full"], s=8, color=COLOURS["full"])
        points.set(xlabel="RMSE, ratings only", ylabel="RMSE, full", title=f"(b) {NAMES[method]}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    return figure


def _area_clusters(found: Reproduction) -> Figure:
    figure, axes = panels(4, 3.6, 5.0)
    figure.set_layout_engine("compressed")  # maps keep their shape, which the usual layout does not allow for
    for each, (method, variant) in zip(
        axes, ((method, variant) for method in METHODS for variant in VARIANTS[:2]), strict=True
    ):
        if first := found.first(method, variant):
            clusters = area_clusters(first[1])
            colours = (
                clusters.areas.set_index("area_id")["cluster"]
                .map(CATEGORIES.__getitem__)
                .reindex(found.city.areas["area_id"], fill_value="#d9d9d9")
            )
            _map(
                found,
                each,
                f"{NAMES[method]}, {variant.replace('_', ' ')}\n{clusters.neighbours_alike:.0%} of neighbours alike",
                color=colours.tolist(),
            )
    figure.suptitle("Four clusters of areas, from the worst on average (dark orange) to the best (dark blue)\n")
    return figure


def _type_frequency(found: Reproduction) -> Figure:
    figure, axes = panels(2, 4.6, 3.8)
    for each, method in zip(axes, METHODS, strict=True):
        if first := found.first(method):
            types = type_clusters(first[1]).dropna()
            each.scatter(np.log10(types["frequency"]), types["pc1"], s=14, color=COLOURS["full"])
            each.set(
                xlabel="log10 of a type's report frequency", ylabel="first principal component", title=NAMES[method]
            )
    return figure
