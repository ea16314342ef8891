"""Plots, each returned as a matplotlib figure."""

from urban_bayes.plots.charts import calibration, convergence, forest, predicted_observed, trajectory, type_components
from urban_bayes.plots.maps import change_map, cluster_map, rating_map, uncertainty_map, under_reporting_map

__all__ = [
    "calibration",
    "change_map",
    "cluster_map",
    "convergence",
    "forest",
    "predicted_observed",
    "rating_map",
    "trajectory",
    "type_components",
    "uncertainty_map",
    "under_reporting_map",
]
