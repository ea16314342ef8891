"""From tables to a `City`."""

import inspect
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import shapely

from urban_bayes.city import filters, graph, placing, sites
from urban_bayes.city.audit import Audit
from urban_bayes.city.calendar import Period
from urban_bayes.city.callers import REPEAT, number_callers
from urban_bayes.city.city import City
from urban_bayes.city.covariates import fill_covariates, measured
from urban_bayes.city.districts import groupings
from urban_bayes.city.filters import Tables
from urban_bayes.city.hierarchy import Hierarchy
from urban_bayes.city.visits import ADJUST, Adjustment, coded
from urban_bayes.errors import DataWarning, listing, require, unknown
from urban_bayes.io.areas import Shapes, column_of, read_areas, timezone_of
from urban_bayes.io.columns import InspectionColumns, ReportColumns, as_list
from urban_bayes.io.readers import ADJUSTED, NOTES, TALLY, tidied
from urban_bayes.io.sources import Source
from urban_bayes.io.tally import READ, Tally
from urban_bayes.io.validation import validate
from urban_bayes.io.values import fold
from urban_bayes.settings import FamilyName

MATCH_DISTANCE = 30.0


def build_city(
    areas: Shapes,
    reports: Source | None = None,
    inspections: Source | None = None,
    covariates: Sequence[str] = (),
    start: Any = None,
    end: Any = None,
    **options: Any,
) -> City:
    """Build a city from frames or files.

    Parameters
    ----------
    areas
        Polygons with an `area_id` and the covariates, and perhaps a `name` and a `population`.
    reports
        Rows with `date`, `type`, and `lon` and `lat` or an `area_id`, which wins if it names an area. They
        may have a `site_id` and an `id`. For other column names, see `read_reports`.
    inspections
        The same, with a `rating` where higher is better. A `geometry` column makes sites lines or polygons.
    covariates
        Columns of `areas`. A missing value is filled with the mean of the neighbours, with a warning.
    start, end
        The window, which includes `start` and not `end`. By default it is the span of the data.
    **options
        adjust : columns of the inspections that move a score, such as the inspector or the kind of visit. As a
            mapping, it also names the level of each that counts as routine, or None for the average.
        exposure : a column of `areas` with what each has to report on, such as buildings. By default its population.
        districts : a column of `areas` with each one's neighbourhood, ward or borough, for `Fit.aggregate`. Other
            columns that group the areas are kept too.
        family : "normal", "student", "binary", "ordinal" or "count", or a mapping from type to one of these. By
            default it is chosen from each type's scores.
        margins : a mapping from covariates to columns of `areas` with their 90% margins of error.
        period : "day", "week" or "month". By default a week, or a month for reports that are dated by month.
        log : the covariates that enter as logs.
        lower_is_better : the types whose ratings are worse when higher.
        match_distance : metres from a report to its site, 30 by default, or a mapping from type to metres.
        match_by_distance : the types whose reports go to the nearest site even if they have a `site_id`.
        min_frequency : leave out unrated types with a report in no more than this share of area-periods.
        proactive : the types whose inspections count only if they were part of a sweep.
        default_points : whether to leave out rows at a geocoder's default point. True by default.
        gaps : where reports were not collected, as for `City.with_gaps`.
        find_gaps : whether silence that chance cannot explain counts as a gap. True by default.
        hierarchy : the groups above the types, as for `City.with_hierarchy`.
        name : the city's name.

    Returns
    -------
    City
        Its `audit` counts every row that was left out, with the reason.
    """
    known = [name for name, each in inspect.signature(assemble).parameters.items() if each.kind == each.KEYWORD_ONLY]
    for name in set(options) - set(known):
        raise unknown("option", name, known)
    areas, tables = read_areas(areas), {}
    zone = timezone_of(areas)
    if reports is not None:
        tables["reports"] = tidied(reports, ReportColumns(), zone)
    if inspections is not None:
        adjust = options.setdefault(
            "adjust", inspections.attrs.get(ADJUSTED) if isinstance(inspections, pd.DataFrame) else None
        )
        columns = validate(InspectionColumns, {"adjust": as_list(adjust)}, "build_city")
        tables["inspections"] = tidied(inspections, columns, zone)
    return assemble(areas, tables, as_list(covariates), start, end, **options)


def assemble(
    areas: gpd.GeoDataFrame,
    tables: Tables,
    covariates: Sequence[str],
    start: Any,
    end: Any,
    *,
    period: Period | None = None,
    log: Sequence[str] = (),
    adjust: Sequence[str] | Mapping[str, str | None] | None = None,
    exposure: str | None = None,
    districts: str | None = None,
    family: FamilyName | Mapping[str, FamilyName] | None = None,
    margins: Mapping[str, str] | None = None,
    lower_is_better: Sequence[str] = (),
    match_distance: float | Mapping[str, float] = MATCH_DISTANCE,
    match_by_distance: Sequence[str] = (),
    min_frequency: float = 0.0,
    proactive: Sequence[str] = (),
    default_points: bool = True,
    gaps: Sequence[dict[str, Any]] = (),
    find_gaps: bool = True,
    hierarchy: Hierarchy | None = None,
    name: str = "city",
    notes: Sequence[str] = (),
) -> City:
    """Build a city from tables that the readers have already tidied."""
    tallies = {what: Tally(rows.attrs[TALLY]) for what, rows in tables.items()}
    notes = [*notes, *(note for rows in tables.values() for note in rows.attrs.get(NOTES, []))]
    require(tables, "A city needs reports or inspections, and there are none.")
    tables = {what: tables.get(what, _no_rows(what)) for what in ("reports", "inspections")}
    tallies = {what: tallies.get(what, Tally({READ: 0})) for what in tables}
    notes = [*notes, *filters.one_spelling(tables)]
    calendar = filters.settle_window(tables, tallies, start, end, period)

    polygons = graph.in_metres(areas)
    contacts = graph.contacts(polygons)
    overlaps = graph.check_overlaps(contacts, areas["area_id"])
    centres, edges = shapely.get_coordinates(shapely.centroid(polygons)), graph.shared_borders(contacts)
    bridges = graph.bridges(edges, centres)
    filled, errors, fill_notes = fill_covariates(
        areas, covariates, as_list(log), np.vstack([edges, bridges]), margins or {}
    )

    for what in tables:
        tables[what], unmatched = placing.place(tables[what], areas, what, default_points)
        notes += unmatched
    notes += sites.without_placeholder_ids(tables)
    located = tables["inspections"]
    for what in tables:
        tables[what] = placing.without_unplaced(sites.borrow_areas(tables[what], located), tallies[what])
    filters.require_rows(tables, tallies, "lies in an area", " ".join(notes))
    types = filters.number_types(tables, tallies, min_frequency, calendar, len(areas))

    def positions(names: Sequence[str] | Mapping[str, float]) -> list[int]:
        folded = [fold(each) for each in types]
        for each in as_list(names):
            if fold(each) not in folded:
                raise unknown("type", each, types)
        return [folded.index(fold(each)) for each in as_list(names)]

    for kind in positions(proactive):
        notes.append(filters.keep_sweeps(tables, tallies["inspections"], kind, types[kind]))
    distances = np.full(len(types), MATCH_DISTANCE if isinstance(match_distance, Mapping) else float(match_distance))
    if isinstance(match_distance, Mapping):
        distances[positions(match_distance)] = list(match_distance.values())
    require(((distances >= 0) & (distances <= 5000)).all(), "match_distance must be from 0 to 5,000 metres.")
    flipped = sorted(set(positions(lower_is_better)))
    adjustments = _code_adjustments(tables, adjust)
    families = dict.fromkeys(types, family) if isinstance(family, str) else family or {}
    for each in set(families.values()) - set(get_args(FamilyName)):
        raise unknown("family", each, get_args(FamilyName))
    tables["reports"] = tables["reports"].assign(caller=number_callers(tables["reports"]))
    if repeated := np.count_nonzero(tables["reports"]["caller"] == REPEAT):
        notes.append(
            f"{repeated:,} reports repeat those of addresses far busier than any others, and count only at their sites."
        )
    if "site_id" in (rows := tables["reports"]):
        tables["reports"] = rows.assign(site_id=rows["site_id"].mask(rows["type"].isin(positions(match_by_distance))))
    reports, inspections, shapes = _events(tables, flipped, graph.local_crs(areas))

    if len(bridges):
        notes.append(
            f"The areas fall into {len(bridges) + 1:,} groups that share no border, "
            f"{len(areas) - len(np.unique(edges)):,} of them single islands. Each is linked to its nearest neighbour."
        )
    for note in (
        overlaps
        + fill_notes
        + [filters.heavy_loss(what, tally) for what, tally in tallies.items() if filters.heavy_loss(what, tally)]
    ):
        warnings.warn(note, DataWarning, stacklevel=3)
    observed = np.ones((len(types), len(areas)), bool)
    city = City(
        name=name,
        areas=_area_table(areas, filled, districts),
        covariates=tuple(covariates),
        logged=tuple(as_list(log)),
        types=types,
        lower_is_better=tuple(types[kind] for kind in flipped),
        centres=centres,
        edges=edges,
        bridges=bridges,
        calendar=calendar,
        reports=reports,
        inspections=inspections,
        site_shapes=shapes,
        match_distances=distances,
        finds_gaps=find_gaps,
        adjustments=adjustments,
        families={types[at]: each for at, each in zip(positions(list(families)), families.values(), strict=True)},
        exposure=None if exposure is None else _exposure(areas, exposure),
        errors=errors,
        reports_observed=observed & np.isin(np.arange(len(types)), reports["type"].unique())[:, None],
        inspections_observed=observed,
        audit=Audit({what: dict(tally) for what, tally in tallies.items()}, tuple(notes + overlaps + fill_notes)),
    )
    city.check_ratings_vary()
    if families:  # a family that does not suit its scores is refused now, and not in the fit
        city.scales()
    if too_few := city.barely_rated():
        note = (
            "These types have too few inspections to compare areas, and count as unrated: "
            f"{listing(types[at] for at in too_few)}."
        )
        city = replace(city, audit=replace(city.audit, notes=(*city.audit.notes, note)))
    city = city.with_hierarchy(hierarchy).with_gaps(gaps)
    found = city.silences() if find_gaps else []
    if found:
        message = (
            f"The reports have {len(found):,} silences that chance cannot explain, which count as "
            "unobserved. The audit lists them."
        )
        warnings.warn(message, DataWarning, stacklevel=3)
    return city.with_gaps(found)


def _code_adjustments(
    tables: Tables, adjust: Sequence[str] | Mapping[str, str | None] | None
) -> tuple[Adjustment, ...]:
    """Give the inspections a numbered column of levels for each name in `adjust`."""
    rows, adjustments = tables["inspections"], []
    for at, name in enumerate(as_list(adjust)):
        require(name in rows, f"adjust names {name!r}, and there are no inspections with such a column.")
        adjustment, codes = coded(name, rows[name], adjust[name] or None if isinstance(adjust, Mapping) else None)
        adjustments.append(adjustment)
        tables["inspections"] = tables["inspections"].assign(**{f"{ADJUST}{at}": codes})
    return tuple(adjustments)


def _exposure(areas: gpd.GeoDataFrame, name: str) -> np.ndarray:
    sizes = measured(column_of(areas, name, "the areas"), f"the exposure {name!r}")
    require(
        not (sizes < 0).any() and (sizes > 0).mean() > 0.5,
        f"The exposure {name!r} must be positive in most areas, and negative in none.",
    )
    return sizes.to_numpy()


def _no_rows(what: str) -> pd.DataFrame:
    rows = pd.DataFrame(
        {"date": pd.Series(dtype="datetime64[s]"), "type": pd.Categorical([], pd.Index([], dtype="str"))}
    )
    return rows.assign(rating=0.0) if what == "inspections" else rows


def _events(tables: Tables, flipped: list[int], crs: pyproj.CRS) -> tuple[pd.DataFrame, pd.DataFrame, pd.Series]:
    """Return the reports and inspections with their sites, in an order of their own, and the sites' shapes."""
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    rated = tables["inspections"]["type"].unique()

    def with_metres(rows: pd.DataFrame) -> pd.DataFrame:
        metres = np.full((2, len(rows)), np.nan, np.float32)
        if "lon" in rows:  # only a rated type's coordinates are ever needed again
            at = np.flatnonzero(rows["type"].isin(rated) & rows["lon"].abs().le(180) & rows["lat"].abs().le(90))
            metres[:, at] = project(rows["lon"].to_numpy()[at], rows["lat"].to_numpy()[at])
            metres[:, at[~np.isfinite(metres[:, at]).all(axis=0)]] = np.nan
        return rows.assign(x=metres[0], y=metres[1]).reset_index(drop=True)

    reports, inspections = with_metres(tables.pop("reports")), with_metres(tables.pop("inspections"))
    inspections["site"] = sites.number_sites(inspections)
    inspections["rating"] *= np.where(inspections["type"].isin(flipped), -1, 1)
    reports["site"] = sites.sites_by_id(reports, inspections)
    columns = ["day", "type", "area", "site", "x", "y"]
    adjusted = [name for name in inspections if name.startswith(ADJUST)]
    inspections = inspections.sort_values(["site", "day", "rating", "x", "y", *adjusted], ignore_index=True)
    shapes = pd.Series(dtype=object)
    if "geometry" in inspections:
        shaped = inspections.dropna(subset="geometry").drop_duplicates("site")
        shapes = pd.Series(
            shapely.transform(shaped["geometry"].to_numpy(), project, interleaved=False), shaped["site"].to_numpy()
        )
    return reports[[*columns, "caller"]], inspections[[*columns, "rating", *adjusted]], shapes


def _area_table(areas: gpd.GeoDataFrame, covariates: pd.DataFrame, districts: str | None) -> gpd.GeoDataFrame:
    ids = areas["area_id"]
    names = areas["name"].astype("str").fillna(ids) if "name" in areas else ids
    table = {
        "area_id": ids,
        "name": names.mask(names.duplicated(keep=False), names + " (" + ids + ")"),
        "population": measured(areas["population"], "the population") if "population" in areas else np.nan,
    }
    table |= dict(covariates.items())
    return gpd.GeoDataFrame(
        table | groupings(areas, districts, [*table, "geometry"]), geometry=areas.geometry, crs=areas.crs
    )
