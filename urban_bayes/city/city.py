"""A city: its areas and their graph, and its reports and inspections over a window."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import geopandas as gpd
import numpy as np
import pandas as pd

from urban_bayes.city.audit import Audit
from urban_bayes.city.calendar import Calendar, iso, to_day
from urban_bayes.city.collapse import Reported, area_reports, collapse
from urban_bayes.city.counts import Counts
from urban_bayes.city.covariates import given_errors, z_scores
from urban_bayes.city.gaps import Gap, declared_gap, inside_gaps
from urban_bayes.city.hierarchy import Edges, Hierarchy, hierarchy_edges
from urban_bayes.city.scales import Scale, scale_of
from urban_bayes.city.silence import find_gaps
from urban_bayes.city.visits import Adjustment
from urban_bayes.errors import listing, require, unknown
from urban_bayes.io.columns import as_list
from urban_bayes.io.limits import MOST_GAPS
from urban_bayes.io.tally import Tally
from urban_bayes.settings import FamilyName

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True, eq=False, repr=False)
class City:
    """Everything that a fit needs. Make one with `build_city`, `load_city` or `simulate_city`.

    Attributes
    ----------
    areas
        `area_id`, `name`, `population`, the covariates in their own units, labels that group them, and polygons,
        sorted by id.
    covariates, logged
        The covariates' names, and those that enter the model as logs.
    types, lower_is_better
        The types' names, and those whose scores were negated so that higher is better.
    edges, bridges
        Pairs of areas that share a border, and the links that join islands to the rest.
    reports, inspections
        One row for each: `day`, the positions of its `type`, `area` and `site`, and `x` and `y` in metres
        where a site may be matched by them. Reports have a `caller`, a coarse hash of their place. Inspections have
        a `rating`, and the position of their level in each of the `adjustments`.
    gaps
        Where and when reports were not collected. See `coverage_gaps`.
    hierarchy
        The (child, parent) links above the types.
    reports_observed, inspections_observed
        For each (type, area), whether its rows are here. A split by area or type clears some.
    audit
        What was read, left out and filled in.
    adjustments, families
        The columns that move a score, and the types whose family of scores was given and is not to be chosen.
    exposure
        What each area has to report on, where that is not its population.
    errors
        The standard errors of the covariates that have any, in their own units, with a column for each.
    site_reports_only
        Whether an inspected cell has only its sites' reports, as in the paper's released table.
    """

    name: str
    areas: gpd.GeoDataFrame
    covariates: tuple[str, ...]
    logged: tuple[str, ...]
    types: tuple[str, ...]
    lower_is_better: tuple[str, ...]
    centres: np.ndarray
    edges: np.ndarray
    bridges: np.ndarray
    calendar: Calendar
    reports: pd.DataFrame
    inspections: pd.DataFrame
    site_shapes: pd.Series
    match_distances: np.ndarray
    reports_observed: np.ndarray
    inspections_observed: np.ndarray
    audit: Audit
    gaps: tuple[Gap, ...] = ()
    hierarchy: Edges = ()
    finds_gaps: bool = True
    simulated: bool = False
    site_reports_only: bool = False
    adjustments: tuple[Adjustment, ...] = ()
    families: dict[str, FamilyName] = field(default_factory=dict)
    exposure: np.ndarray | None = None
    errors: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def start(self) -> pd.Timestamp:
        """The window's first day."""
        return pd.Timestamp(iso(self.calendar.start))

    @property
    def end(self) -> pd.Timestamp:
        """The day after the window's last."""
        return pd.Timestamp(iso(self.calendar.end))

    @property
    def rated_types(self) -> tuple[str, ...]:
        """The types that have inspections."""
        return tuple(self.types[at] for at in np.unique(self.inspections["type"]))

    @property
    def islands(self) -> list[str]:
        """The ids of the areas that share no border."""
        return self.areas["area_id"].drop(np.unique(self.edges)).tolist()

    @property
    def graph(self) -> "nx.Graph":
        """The areas that share a border, keyed by `area_id`."""
        import networkx as nx

        ids = self.areas["area_id"].to_numpy()
        graph = nx.empty_graph(ids.tolist())
        graph.add_edges_from(ids[self.edges].tolist())
        return graph

    @property
    def links(self) -> np.ndarray:
        """The pairs of areas that the model joins: the `edges`, and then the `bridges`."""
        return np.vstack([self.edges, self.bridges])

    @cached_property
    def by_period(self) -> Reported:
        """The reports, counted by period."""
        return area_reports(self)

    def coverage_gaps(self) -> pd.DataFrame:
        """Return each gap's `start`, `end`, `area_ids` and `types` (None for all), and whether it was `declared`."""

        def named(at: list[int] | None, names: Sequence[str]) -> list[str] | None:
            return None if at is None else [names[each] for each in at]

        ids = self.areas["area_id"].tolist()
        rows = [
            (
                pd.Timestamp(iso(gap.start)),
                pd.Timestamp(iso(gap.end)),
                named(gap.areas, ids),
                named(gap.types, self.types),
                gap.declared,
            )
            for gap in self.gaps
            if gap.start < self.calendar.end and gap.end > self.calendar.start
        ]
        return pd.DataFrame(rows, columns=["start", "end", "area_ids", "types", "declared"])

    def silences(self) -> list[Gap]:
        """Find silence that chance cannot explain, beyond the gaps that the city has. `with_gaps` takes them."""
        return find_gaps(
            self.reports,
            self.calendar,
            self.links,
            self.areas["population"].to_numpy(),
            self.gaps,
        )

    def with_gaps(self, gaps: Sequence[dict[str, Any] | Gap]) -> "City":
        """Declare gaps, each with any of `areas`, `types`, `start` and `end`. Reports inside them are left out."""
        ids, gaps = self.areas["area_id"], [gaps] if isinstance(gaps, dict) else gaps
        count = len(self.gaps) + len(gaps)
        require(count <= MOST_GAPS, f"There are {count:,} gaps, and the limit is {MOST_GAPS:,}.")
        new = [gap if isinstance(gap, Gap) else declared_gap(gap, ids, self.types, self.calendar) for gap in gaps]
        tally = Tally(self.audit.rows["reports"])
        inside = inside_gaps(self.reports, [gap for gap in new if gap.declared], self.reports_observed.shape)
        reports = tally.without(self.reports, inside, "inside a declared gap").reset_index(drop=True)
        names = ids.tolist()
        audit = Audit(
            self.audit.rows | {"reports": dict(tally)},
            self.audit.notes + tuple(gap.describe(names, self.types) for gap in new),
        )
        return replace(self, reports=reports, gaps=(*self.gaps, *new), audit=audit)

    def with_hierarchy(self, hierarchy: Hierarchy | None) -> "City":
        """Let related types borrow from each other.

        Give a table with a column for each level, from the top down to `type`, or a mapping from each type or
        group to its parents. None removes the hierarchy.
        """
        return replace(self, hierarchy=() if hierarchy is None else hierarchy_edges(hierarchy, self.types))

    def covariate_scale(self) -> pd.DataFrame:
        """Return each covariate's `mean` and `sd` over areas, after its log where it is `logged`."""
        logged = np.isin(self.covariates, self.logged)
        _, mean, sd = z_scores(self.areas[list(self.covariates)], logged)
        return pd.DataFrame({"mean": mean, "sd": sd, "logged": logged}, index=list(self.covariates))

    def design(self) -> np.ndarray:
        """Return the covariates as z-scores, (area, covariate)."""
        return z_scores(self.areas[list(self.covariates)], np.isin(self.covariates, self.logged))[0]

    def uncertain_design(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected true covariates as z-scores, and their SDs, given the `errors`."""
        values, scale = self.areas[list(self.covariates)], self.covariate_scale()
        errors = self.errors.reindex(index=values.index, columns=values.columns).fillna(0.0).to_numpy(float)
        errors = errors / np.where(scale["logged"], values, 1) / scale["sd"].to_numpy()
        return given_errors(self.design(), errors, self.links)

    def log_exposure(self) -> np.ndarray:
        """Return the log of what each area has to report on, less its mean. A park has a tenth of the median."""
        sizes = pd.Series(self.areas["population"] if self.exposure is None else self.exposure, dtype=float)
        if not (sizes > 0).any():
            return np.zeros(len(sizes))
        typical = sizes[sizes > 0].median()
        logs = np.log(sizes.fillna(typical).clip(typical / 10).to_numpy())
        return (logs - logs.mean()) * (logs.std() > 1e-6)

    def rating_scale(self) -> pd.DataFrame:
        """Return each type's `mean` and `sd` over this city's inspections, missing where it has none."""
        by_type = self.inspections.groupby("type")["rating"]
        scale = pd.DataFrame({"mean": by_type.mean(), "sd": by_type.std(ddof=0)}).reindex(range(len(self.types)))
        return scale.set_axis(list(self.types))

    def scales(self) -> dict[str, Scale]:
        """Return each rated type's scale, with its family of scores."""
        too_few = self.barely_rated()
        rated = {self.types[at]: rows for at, rows in self.inspections.groupby("type") if at not in too_few}
        return {
            name: scale_of(rows, name, self.families.get(name), name in self.lower_is_better)
            for name, rows in rated.items()
        }

    def barely_rated(self) -> list[int]:
        """Return the types with under five inspections, all alike. Beside a type that varies, they count as unrated."""
        ratings = self.inspections.groupby("type")["rating"].agg(["size", "min", "max"])
        alike = ratings["min"] == ratings["max"]
        return [] if alike.all() else ratings.index[alike & (ratings["size"] < 5)].tolist()

    def last_quarter(self) -> str:
        """Return the default date for a split: three quarters of the way to the last inspection."""
        last = self.inspections["day"].max() + 1 if len(self.inspections) else self.calendar.end
        calendar = replace(self.calendar, end=int(last))
        return iso(calendar.bounds()[max(1, 3 * len(calendar) // 4)])

    def check_ratings_vary(self) -> None:
        """Refuse a type whose inspections all gave one rating, since it has no z-scores."""
        ratings = self.inspections.groupby("type")["rating"]
        distinct = 1 + (ratings.min() < ratings.max())
        constant = [self.types[at] for at in distinct.index[distinct == 1].difference(self.barely_rated())]
        require(
            not constant,
            f"The rating is constant for {listing(constant)} from {self.calendar}, so it cannot tell areas apart. "
            "Check the score column, or leave those inspections out.",
        )

    def counts(self, *, inspections: bool = True, reports: bool = True) -> Counts:
        """Collapse the events, or only one kind of them, to the counts that a fit reads."""
        if inspections:
            self.check_ratings_vary()
        return collapse(self, inspections, reports)

    def window(self, start: Any = None, end: Any = None) -> "City":
        """Return the city from `start`, included, to `end`, not included."""
        first = self.calendar.start if start is None else to_day(start)
        last = self.calendar.end if end is None else to_day(end)
        require(
            max(first, self.calendar.start) < min(last, self.calendar.end),
            f"The window {iso(first)} to {iso(last)} is empty: the city runs from {self.calendar}.",
        )
        calendar = Calendar(max(first, self.calendar.start), min(last, self.calendar.end), self.calendar.period)
        reports, inspections = (
            rows[rows["day"].between(first, last - 1)].reset_index(drop=True)
            for rows in (self.reports, self.inspections)
        )
        require(len(reports) + len(inspections), f"The window {calendar} is empty: it has no report or inspection.")
        return replace(self, calendar=calendar, reports=reports, inspections=inspections)

    def split(
        self,
        date: Any = None,
        *,
        areas: Iterable[str] | None = None,
        types: Iterable[str] | None = None,
        keep_reports: bool = False,
    ) -> tuple["City", "City"]:
        """Split into a training and a test city. Both keep every area, every type and the whole graph.

        Scaling constants and the matching of reports to sites come from each half's own rows.

        Parameters
        ----------
        date
            The test city's first day.
        areas, types
            The area ids, or the types, to hold out. Give one of `date`, `areas` and `types`.
        keep_reports
            Hold out only their inspections, and leave their reports in the training city.
        """
        require(sum(each is not None for each in (date, areas, types)) == 1, "Split by one of date, areas and types.")
        if date is not None:
            require(not keep_reports, "keep_reports goes with a split by areas or types.")
            train = self.window(end=date)
            if self.finds_gaps:  # what counts as silence must not depend on the test period
                train = replace(train, gaps=tuple(gap for gap in self.gaps if gap.declared))
                train = replace(train, gaps=(*train.gaps, *train.silences()))
            return train, self.window(start=date)
        held = np.zeros_like(self.reports_observed)
        if areas is not None:
            held[:, positions_of("area", areas, self.areas["area_id"].tolist())] = True
        if types is not None:
            held[positions_of("type", types, self.types)] = True
        require(
            held.any() and (keep_reports or not held.all()), "A split must hold out some areas or types, and not all."
        )
        held_reports = held & (not keep_reports)
        return self._only(~held_reports, ~held), self._only(held_reports, held)

    def with_covariates(self, covariates: Sequence[str]) -> "City":
        """Return the city with only some of its covariates."""
        names = tuple(self.covariates[at] for at in positions_of("covariate", covariates, self.covariates))
        return replace(self, covariates=names, logged=tuple(name for name in self.logged if name in names))

    def subsample(self, size: int | float, *, types: Iterable[str] | None = None, seed: int = 0) -> "City":
        """Keep a random number (an int) or share (a float) of the inspections of each type, or of some types."""
        require(
            size > 0 and (isinstance(size, int | np.integer) or size <= 1), f"Cannot keep {size} of the inspections."
        )
        thinned = range(len(self.types)) if types is None else positions_of("type", types, self.types)
        kind = self.inspections["type"]
        rank = pd.Series(np.random.default_rng(seed).random(len(kind))).groupby(kind).rank(pct=isinstance(size, float))
        return replace(self, inspections=self.inspections[(rank <= size) | ~kind.isin(thinned)].reset_index(drop=True))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the prepared city to one file, which `load_city` opens without the exports."""
        from urban_bayes.city.storage import save_city

        save_city(self, path)

    def __repr__(self) -> str:
        return (
            f"<City {self.name!r}: {len(self.areas):,} areas, {len(self.types):,} types "
            f"({len(self.rated_types)} rated), "
            f"{self.calendar} in {len(self.calendar):,} {self.calendar.period}s\n"
            f" {len(self.reports):,} reports, {len(self.inspections):,} inspections of "
            f"{self.inspections['site'].nunique():,} sites, "
            f"{self.audit.left_out()['rows'].sum():,} rows left out (see .audit)\n"
            f" covariates: {', '.join(self.covariates) or 'none'}>"
        )

    def _only(self, reports: np.ndarray, inspections: np.ndarray) -> "City":
        def kept(rows: pd.DataFrame, cells: np.ndarray) -> pd.DataFrame:
            return rows[cells[rows["type"], rows["area"]]].reset_index(drop=True)

        return replace(
            self,
            reports=kept(self.reports, reports),
            inspections=kept(self.inspections, inspections),
            reports_observed=self.reports_observed & reports,
            inspections_observed=self.inspections_observed & inspections,
        )


def positions_of(what: str, names: Iterable[str], known: Sequence[str]) -> list[int]:
    """Return where some names are among the known ones, or say which is unknown."""
    lookup = {name: at for at, name in enumerate(known)}
    wanted = [str(name) for name in as_list(names)]
    for name in wanted:
        if name not in lookup:
            raise unknown(what, name, known)
    return [lookup[name] for name in wanted]
