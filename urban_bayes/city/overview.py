"""What a city holds, type by type."""

import numpy as np
import pandas as pd

from urban_bayes.city.city import City
from urban_bayes.city.sites import match_reports


def type_overview(city: City) -> pd.DataFrame:
    """Return each `type`'s `reports`, `inspections`, `sites`, `areas_inspected` and `reports_at_sites`.

    The last counts those that teach the coefficients: the reports after the period of a site's first inspection.
    """
    site = match_reports(city.reports, city.inspections, city.site_shapes, city.match_distances)
    opened = city.inspections.groupby("site")["day"].min().reindex(site, fill_value=city.calendar.end).to_numpy()
    used = city.calendar.index(city.reports["day"].to_numpy()) > city.calendar.index(opened)
    kinds, size = city.reports["type"].to_numpy(), len(city.types)
    by_type = city.inspections.groupby("type").agg(
        inspections=("site", "size"), sites=("site", "nunique"), areas_inspected=("area", "nunique")
    )
    table = pd.DataFrame({"type": city.types, "reports": np.bincount(kinds, minlength=size)})
    table = table.join(by_type.reindex(table.index, fill_value=0)).assign(
        reports_at_sites=np.bincount(kinds[used], minlength=size)
    )
    return table.sort_values(["inspections", "reports"], ascending=False, ignore_index=True)
