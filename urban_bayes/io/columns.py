"""What a user can say about one export: which columns hold what, and which rows to keep."""

from collections.abc import Iterable
from typing import Annotated
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from urban_bayes.errors import InputError
from urban_bayes.io.dates import DateOrder
from urban_bayes.io.values import Decimal

Names = str | list[str]
Labels = dict[str, list[str | int | float] | str | int | float]


def known_encoding(name: str) -> str:
    """Refuse a name that is none of Python's text codecs."""
    try:
        "a".encode(name)
    except LookupError:
        raise InputError(
            f'{name!r} is no known encoding. Some are "utf-8", "cp1252", "latin-1" and "utf-16".'
        ) from None
    return name


Encoding = Annotated[str, AfterValidator(known_encoding)]


class Strict(BaseModel):
    """A frozen group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def as_list(names: Iterable[str] | None) -> list[str]:
    """Return one name or several as a list."""
    return (
        [] if names is None else list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    )


class ReportColumns(Strict):
    """The columns of a table of reports. See ``docs/specification.md`` for each key."""

    date: str = "date"
    type: Names | None = None
    label: str | None = None
    lon: str | None = None
    lat: str | None = None
    x: str | None = None
    y: str | None = None
    crs: str | int | None = None
    location: str | None = None
    area_id: str | None = None
    site_id: Names | None = None
    site_id_widths: list[int] | None = None
    id: Names | None = None
    hierarchy: Names | None = None
    keep: Labels = {}
    drop: Labels = {}
    date_order: DateOrder | None = None
    decimal: Decimal | None = None
    encoding: Encoding = "utf-8"
    timezone: str | None = None
    sheet: Names | None = None
    layer: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "ReportColumns":
        if self.label == "TODO":
            raise ValueError("replace the label TODO with the type of these rows")
        if self.timezone and self.timezone not in available_timezones():
            raise ValueError(f'{self.timezone!r} is no time zone. Write it like "America/Chicago"')
        if (self.x is None) != (self.y is None):
            raise ValueError("x and y go together")
        if self.x is not None and self.crs is None:
            raise ValueError('x and y need a crs, such as "EPSG:2263"')
        if self.site_id_widths and len(self.site_id_widths) != len(as_list(self.site_id)):
            raise ValueError("site_id_widths needs one width for each site_id column")
        return self


class InspectionColumns(ReportColumns):
    """The columns of a table of inspections."""

    rating: Names = "rating"
    scores: dict[str, float] | None = None
    adjust: Names | dict[str, str] | None = None
    score_range: tuple[float, float] | None = None
