"""The paper's filter for inspections that were part of a sweep, and so not made in answer to a report."""

import numpy as np
import pandas as pd

from urban_bayes.city.calendar import MONDAY


def in_sweeps(inspections: pd.DataFrame) -> pd.Series:
    """Within each week, rank the inspections by how many their area had, and mark the upper half."""
    week = (inspections["day"] - MONDAY) // 7
    in_area = week.groupby([week, inspections["area"]]).transform("size")
    return in_area >= in_area.groupby(week).transform("median")


def validation(inspections: pd.DataFrame, kept: pd.Series, reports: pd.DataFrame) -> pd.DataFrame:
    """Return the paper's three checks, for the inspections `left_out` and `kept`.

    If the filter works, those left out score worse, also against other weeks in the same area, and follow
    a report of the type in their area sooner.
    """
    rows = inspections[["day", "area", "rating"]].assign(group=np.where(kept, "kept", "left_out"))
    earlier = reports[["day", "area"]].assign(reported=reports["day"]).sort_values("day")
    rows = pd.merge_asof(rows.sort_values("day"), earlier, on="day", by="area")
    groups = ["left_out", "kept"]
    by_area = rows.pivot_table("rating", "area", "group").reindex(columns=groups).dropna()
    figures = {
        "mean rating": rows.groupby("group")["rating"].mean(),
        "mean rating in areas with both": by_area.mean(),
        "weeks since the area's last report": ((rows["day"] - rows["reported"]) / 7).groupby(rows["group"]).mean(),
    }
    return pd.DataFrame(figures).reindex(groups).T
