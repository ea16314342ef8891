"""A city's TOML specification. ``docs/specification.md`` describes every key."""

import datetime
import tomllib
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator, model_validator

from urban_bayes.errors import InputError, require
from urban_bayes.io.columns import Encoding, InspectionColumns, Names, ReportColumns, Strict
from urban_bayes.io.dates import Period
from urban_bayes.io.files import PathLike
from urban_bayes.io.validation import validate
from urban_bayes.io.values import Decimal
from urban_bayes.settings import FamilyName, ModelSettings, SviSettings


class Download(Strict):
    """A file at a URL."""

    url: str


class Socrata(Strict):
    """A Socrata data set, month by month if it has a `date` column."""

    url: str
    columns: list[str]
    date: str | None = None
    where: str | None = None
    key: str = ":id"


class Census(Strict):
    """Variables of a Census data set, for the tracts of some counties."""

    url: str
    variables: list[str]
    state: str
    counties: list[str]


class Source(Strict):
    """Files, and where `fetch` gets them."""

    path: Names
    download: Download | None = None
    socrata: Socrata | None = None
    census: Census | None = None


class ShapeSource(Source):
    """A file of geometries with ids."""

    id: str = "area_id"
    crs: str | int | None = None
    layer: str | None = None
    encoding: Encoding = "utf-8"


class AreaSource(ShapeSource):
    """The areas' polygons."""

    name: str | None = None
    population: str | None = None
    districts: str | None = None


class TableSource(Source):
    """A table with a row for each area."""

    id: str = "area_id"
    decimal: Decimal | None = None
    encoding: Encoding = "utf-8"
    sheet: Names | None = None


class Covariate(Strict):
    """Columns added up, perhaps as a share of others or by the square kilometre."""

    column: Names
    over: Names | None = None
    per_km2: bool = False
    log: bool = False
    margin: Names | None = None
    missing: list[float] = Field(default_factory=list)


class ReportSource(ReportColumns, Source):
    """Files of reports."""


class InspectionSource(InspectionColumns, Source):
    """Files of inspections."""

    lower_is_better: bool = False
    family: FamilyName | None = None
    proactive: bool = False
    same_day: Literal["each", "mean", "min"] = "each"
    match_by: Literal["id", "distance"] = "id"
    match_distance: float | None = None
    sites: ShapeSource | None = None


class DeclaredGap(Strict):
    """Where and when reports were not collected."""

    areas: Names | None = None
    types: Names | None = None
    start: datetime.date | None = None
    end: datetime.date | None = None


class Spec(Strict):
    """A whole specification."""

    name: str | None = None
    start: datetime.date | None = None
    end: datetime.date | None = None
    period: Period | None = None
    exposure: str | None = None
    adjust: Names | dict[str, str] | None = None
    match_distance: float = 30.0
    min_frequency: float = 0.0
    default_points: bool = True
    find_gaps: bool = True
    areas: AreaSource
    tables: list[TableSource] = Field(default_factory=list)
    covariates: dict[str, Covariate] = Field(default_factory=dict)
    types: dict[str, Names] = Field(default_factory=dict)
    reports: list[ReportSource] = Field(default_factory=list)
    inspections: list[InspectionSource] = Field(default_factory=list)
    gaps: list[DeclaredGap] = Field(default_factory=list)
    hierarchy: dict[str, Names] = Field(default_factory=dict)
    model: ModelSettings = ModelSettings()
    fit: SviSettings = SviSettings()

    @field_validator("tables", "reports", "inspections", "gaps", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @field_validator("covariates", mode="before")
    @classmethod
    def _bare_columns(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {name: each if isinstance(each, dict) else {"column": each} for name, each in value.items()}

    @model_validator(mode="after")
    def _has_events(self) -> "Spec":
        if not self.reports and not self.inspections:
            raise ValueError("it needs a [[reports]] or an [[inspections]] table")
        return self

    @model_validator(mode="before")
    @classmethod
    def _adjust_every_source(cls, values: Any) -> Any:
        """At the top level, `adjust` is the default of each source of inspections."""
        sources = values.get("inspections", [])
        if "adjust" not in values or not isinstance(sources, list | dict):
            return values
        listed = [sources] if isinstance(sources, dict) else sources
        return values | {"inspections": [{"adjust": values["adjust"]} | each for each in listed]}

    def settings(self) -> dict[str, Any]:
        """Return the keywords for `run_svi`."""
        return vars(self.model) | vars(self.fit)


def read_spec(path: PathLike) -> Spec:
    """Read and validate a specification."""
    require(Path(path).is_file(), f"There is no specification at {path}.")
    try:
        values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    return validate(Spec, values, str(path))


def data_folder(spec_path: PathLike, data: PathLike | None) -> Path:
    """Return the folder that a specification's paths start from: `data`, or else its own."""
    return Path(spec_path).parent if data is None else Path(data)
