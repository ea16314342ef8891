"""Made-up cities that are small enough to work out by hand."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

WEST, SOUTH, STEP = -87.7, 41.8, 0.01
START = pd.Timestamp("2024-01-01")  # a Monday
METRE = 1 / 111_070  # of latitude


def grid(side=3, **columns):
    """Square areas "01", "02" and so on, row by row from the south-west."""
    corners = [(WEST + STEP * (at % side), SOUTH + STEP * (at // side)) for at in range(side**2)]
    table = {"area_id": [f"{at + 1:02}" for at in range(side**2)], "income": 1000.0 * np.arange(1, side**2 + 1) ** 1.5}
    return gpd.GeoDataFrame(
        table | columns, geometry=[shapely.box(x, y, x + STEP, y + STEP) for x, y in corners], crs=4326
    )


def centre(at, side=3, north=0.0):
    return {"lon": WEST + STEP * (at % side + 0.5), "lat": SOUTH + STEP * (at // side + 0.5) + north * METRE}


def day(number):
    return START + pd.Timedelta(days=int(number))


def events(seed=0, side=3, weeks=8, reports=500, sites=30):
    """Reports of three types, and repeat inspections of two of them, at sites with ids."""
    rng = np.random.default_rng(seed)
    home = rng.integers(side**2 - 1, size=sites)  # the last area is never inspected

    def rows(size, types):
        site = rng.integers(sites, size=size)
        return pd.DataFrame(
            {
                "date": START + pd.to_timedelta(rng.integers(7 * weeks, size=size), "D"),
                "type": rng.choice(types, size),
                "lon": np.round(WEST + STEP * (home[site] % side + rng.uniform(0.1, 0.9, size)), 6),
                "lat": np.round(SOUTH + STEP * (home[site] // side + rng.uniform(0.1, 0.9, size)), 6),
                "site_id": [f"s{each}" for each in site],
            }
        )

    asked = rows(reports, ["Noise", "Potholes", "Rats"]).assign(id=[f"r{at}" for at in range(reports)])
    asked.loc[::7, ["lon", "site_id"]] = centre(side**2 - 1, side)["lon"], None
    asked.loc[::7, "lat"] = np.round(centre(side**2 - 1, side)["lat"] + rng.uniform(-0.004, 0.004, len(asked[::7])), 6)
    return asked, rows(3 * sites, ["Potholes", "Rats"]).assign(rating=rng.integers(0, 4, 3 * sites) + 0.5)


def assert_same_city(first, second):
    assert (first.types, first.calendar, first.gaps) == (second.types, second.calendar, second.gaps)
    pd.testing.assert_frame_equal(first.inspections, second.inspections)
    ours, theirs = first.counts(), second.counts()
    for name in ("hits", "trials", "covariates", "links", "ancestry"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    pd.testing.assert_frame_equal(ours.spells, theirs.spells)


def left_out(rows):
    """The reasons that a reader gave."""
    return {reason: count for reason, count in rows.attrs["urban_bayes.tally"].items() if reason != "read"}


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, rows in sheets.items():
            rows.to_excel(book, sheet_name=name, index=False)
    return path


def assert_same_rows(found, expected):
    def plain(rows):
        rows = rows[list(expected)].astype(dict.fromkeys(expected.select_dtypes("category"), "str"))
        return rows.round({"lon": 6, "lat": 6}).sort_values(list(rows), ignore_index=True)

    pd.testing.assert_frame_equal(plain(found), plain(expected))


def points(rows):
    return gpd.GeoDataFrame(rows.drop(columns=["lon", "lat"]), geometry=shapely.points(rows[["lon", "lat"]]), crs=4326)
