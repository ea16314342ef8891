"""Ten million rows of a 41-column export into a City, and into pandas with sjoin, for benchmark.py."""

import sys
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd

import urban_bayes as ub

ROWS, ADDRESSES, TYPES = 10_000_000, 1_000_000, 139
FORMAT = "%m/%d/%Y %I:%M:%S %p"
way, folder = sys.argv[1], Path(sys.argv[2])
export, tracts = folder / "311.csv", folder / "tracts.gpkg"

if way == "write":
    import duckdb

    from urban_bayes.simulate.maps import random_map

    rng = np.random.default_rng(2000)
    areas = random_map(2292, rng)
    areas.to_file(tracts)
    west, south, east, north = areas.total_bounds
    places = pd.DataFrame(
        {
            "place": np.arange(ADDRESSES),
            "lon": rng.uniform(west, east, ADDRESSES),
            "lat": rng.uniform(south, north, ADDRESSES),
        }
    )
    filler = ", ".join(f"'{'some text'[: 3 + at % 7]} ' || (n % {at + 3}) AS \"Other {at}\"" for at in range(35))
    duckdb.sql(
        f"""COPY (
            SELECT 50000000 + n AS "Unique Key",
                strftime(TIMESTAMP '2021-01-01' + to_seconds(hash(n) % 94600000), '{FORMAT}') AS "Created Date",
                'Complaint of kind ' || floor({TYPES} * pow(hash(n, 1) % 10000 / 10000, 2))::INT AS "Complaint Type",
                'The agency responded, and closed the request.' AS "Resolution", {filler},
                lat AS "Latitude", lon AS "Longitude"
            FROM range({ROWS}) AS rows(n) JOIN places ON place = hash(n, 2) % {ADDRESSES}
        ) TO '{export}'"""
    )
elif way == "ours":
    reports = ub.read_reports(
        export, date="Created Date", type="Complaint Type", lon="Longitude", lat="Latitude", id="Unique Key"
    )
    city = ub.build_city(tracts, reports)
    print(f"  {export.stat().st_size / 1e9:.1f} GB, {len(city.reports):,} reports placed")
else:
    rows = pd.read_csv(export, usecols=["Unique Key", "Created Date", "Complaint Type", "Latitude", "Longitude"])
    rows = rows.drop_duplicates("Unique Key").assign(
        date=lambda each: pd.to_datetime(each["Created Date"], format=FORMAT)
    )
    points = gpd.GeoDataFrame(rows, geometry=gpd.points_from_xy(rows["Longitude"], rows["Latitude"]), crs=4326)
    print(f"  {len(points.sjoin(gpd.read_file(tracts), predicate='intersects')):,} reports placed")
