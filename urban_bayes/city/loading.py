"""From a specification to a `City`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from pandas.api.types import union_categoricals

from urban_bayes.city.build import assemble
from urban_bayes.city.city import City
from urban_bayes.city.joining import EXPOSURE, MARGIN, areas_of, paths_of
from urban_bayes.city.storage import open_city
from urban_bayes.errors import listing, require
from urban_bayes.io.areas import column_of, read_shapes, timezone_of
from urban_bayes.io.columns import as_list
from urban_bayes.io.files import PathLike
from urban_bayes.io.locations import NO_SHAPE
from urban_bayes.io.readers import LEVEL, NOTES, TALLY, read_events
from urban_bayes.io.spec import InspectionSource, ReportSource, ShapeSource, Spec, data_folder, read_spec
from urban_bayes.io.tally import Tally
from urban_bayes.io.values import clean_ids, fold, masked, positions, relabel


def is_saved_city(path: PathLike) -> bool:
    """Tell a prepared city from a specification, by the signature of netCDF-4's container."""
    require(Path(path).is_file(), f"There is no specification or saved city at {path}.")
    with Path(path).open("rb") as file:
        return file.read(4) == b"\x89HDF"


def settings_of(path: PathLike) -> dict[str, Any]:
    """Return a specification's keywords for `run_svi`. A saved city has none."""
    return {} if is_saved_city(path) else read_spec(path).settings()


def load_city(path: PathLike, data: PathLike | None = None) -> City:
    """Build a city from a TOML specification, or open one that `City.save` wrote.

    Parameters
    ----------
    path
        The specification or the saved city.
    data
        The folder that holds the specification's files. By default it is the specification's own.
    """
    if is_saved_city(path):
        return open_city(path)
    spec, folder = read_spec(path), data_folder(path, data)
    areas, notes = areas_of(spec, folder)
    aliases = {fold(alias): name for name, others in spec.types.items() for alias in [name, *as_list(others)]}
    for name, others in spec.types.items():
        twice = [alias for alias in as_list(others) if aliases[fold(alias)] != name]
        require(not twice, f"In [types], {listing(twice)} is merged into two types.")
    seen: set[str] = set()

    def read(source: ReportSource | InspectionSource) -> pd.DataFrame:
        # Ids have done their work within a source, and two sources may each count from 1.
        rows = read_events(paths_of(source, folder), source, timezone_of(areas)).drop(columns="id", errors="ignore")
        notes.extend(rows.attrs.pop(NOTES))
        seen.update(map(fold, rows["type"].cat.categories))
        return rows.assign(type=relabel(rows["type"], lambda label: aliases.get(fold(label), label)))

    inspections = [_with_sites(read(source), source, folder) for source in spec.inspections]
    tables = {"inspections": _stacked(inspections)} if inspections else {}
    options = _type_options(spec, inspections)
    if spec.reports:
        tables["reports"] = _stacked([read(source) for source in spec.reports])
    levels = [name for name in tables.get("reports", {}) if name.startswith(LEVEL)]
    require(
        not (levels and spec.hierarchy), "Give the hierarchy as columns of the reports or as [hierarchy], and not both."
    )
    options["hierarchy"] = tables["reports"][[*levels, "type"]].drop_duplicates() if levels else spec.hierarchy or None
    if unused := [alias for others in spec.types.values() for alias in as_list(others) if fold(alias) not in seen]:
        notes.append(f"These names in [types] match no row: {listing(unused)}.")
    return assemble(
        areas,
        tables,
        list(spec.covariates),
        spec.start,
        spec.end,
        period=spec.period,
        log=[name for name, covariate in spec.covariates.items() if covariate.log],
        exposure=EXPOSURE if spec.exposure else None,
        districts=spec.areas.districts,
        margins={name: name + MARGIN for name in spec.covariates if name + MARGIN in areas},
        min_frequency=spec.min_frequency,
        default_points=spec.default_points,
        gaps=[gap.model_dump() for gap in spec.gaps],
        find_gaps=spec.find_gaps,
        name=spec.name or Path(path).stem,
        notes=notes,
        **options,
    )


def _type_options(spec: Spec, tables: Sequence[pd.DataFrame]) -> dict[str, Any]:
    """Gather what each inspection source says about its types."""
    pairs = [
        (name, source) for source, rows in zip(spec.inspections, tables, strict=True) for name in rows["type"].unique()
    ]
    flipped = {name for name, source in pairs if source.lower_is_better}
    mixed = flipped & {name for name, source in pairs if not source.lower_is_better}
    require(not mixed, f"The sources of {listing(sorted(mixed))} disagree on lower_is_better.")
    adjust: dict[str, str | None] = {}
    for source in spec.inspections:
        adjust |= source.adjust if isinstance(source.adjust, dict) else dict.fromkeys(as_list(source.adjust)) | adjust
    return {
        "adjust": adjust,
        "family": {name: source.family for name, source in pairs if source.family},
        "lower_is_better": sorted(flipped),
        "match_by_distance": sorted({name for name, source in pairs if source.match_by == "distance"}),
        "proactive": sorted({name for name, source in pairs if source.proactive}),
        "match_distance": {
            name: spec.match_distance if source.match_distance is None else source.match_distance
            for name, source in pairs
        },
    }


def _stacked(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Join the sources' rows and their tallies."""
    tally = Tally()
    for part in parts:
        tally.update(part.attrs[TALLY])
    rows = parts[0]
    if len(parts) > 1:
        types = union_categoricals([part["type"] for part in parts])
        rows = pd.concat([part.drop(columns="type") for part in parts], ignore_index=True).assign(type=types)
        rows = rows.astype({name: "category" for name in ("area_id", "site_id") if name in rows})
    rows.attrs[TALLY] = dict(tally)
    return rows


def _with_sites(rows: pd.DataFrame, source: InspectionSource, folder: Path) -> pd.DataFrame:
    """Give inspections their sites' shapes, and combine those of one site on one day."""
    tally = Tally(rows.attrs[TALLY])
    if source.sites:
        rows = _with_shapes(rows, source.sites, folder)
    if source.same_day != "each":
        place = ["site_id"] if "site_id" in rows else [name for name in ("lon", "lat") if name in rows]
        require(place, "same_day needs a site_id or coordinates, to tell which rows are of one site.")
        same = rows.groupby(["type", "date", *place], observed=True)
        how = "max" if source.same_day == "min" and source.lower_is_better else source.same_day
        rows = rows.assign(rating=same["rating"].transform(how).fillna(rows["rating"]))
        rows = tally.without(rows, same.cumcount() > 0, "combined with another of the same site and day")
    rows.attrs[TALLY] = dict(tally)
    return rows


def _with_shapes(rows: pd.DataFrame, source: ShapeSource, folder: Path) -> pd.DataFrame:
    """Find each inspection's site by its id or, without one, as the shape that holds its point."""
    shapes = read_shapes(paths_of(source, folder), source.crs, source.layer, source.encoding)
    ids = clean_ids(column_of(shapes, source.id, listing(as_list(source.path))), "the sites").astype("str")
    sites = shapes[["geometry"]].assign(site=ids).dropna().dissolve("site").reset_index()
    outlines = sites.geometry.to_numpy()
    if "site_id" in rows:
        site = positions(rows["site_id"], sites["site"])
    else:
        require("lon" in rows, "Inspections need a site_id or coordinates to be joined to their sites.")
        points, site = shapely.points(rows[["lon", "lat"]].to_numpy()), np.full(len(rows), -1)
        found, nearest = shapely.STRtree(outlines).query_nearest(points, max_distance=1e-4, all_matches=False)
        site[found] = nearest
        rows = rows.assign(site_id=pd.Categorical.from_codes(site, sites["site"]))
    require(
        (site >= 0).any() or rows.empty,
        f"No inspection matches a site in {listing(as_list(source.path))}, whose ids look "
        f"like {listing(sites['site'][:1].map(masked))}.",
    )
    centres = np.append(shapely.point_on_surface(outlines), NO_SHAPE)[site]
    located = pd.DataFrame({"lon": shapely.get_x(centres), "lat": shapely.get_y(centres)}, rows.index)
    located = located.fillna(rows[["lon", "lat"]]) if "lon" in rows else located
    return rows.assign(
        **located,
        geometry=np.append(np.where(shapely.get_dimensions(outlines) > 0, outlines, NO_SHAPE), NO_SHAPE)[site],
    )
