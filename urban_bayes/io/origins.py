"""Whether the files and sheets of one source are parts of one table."""

import re

from urban_bayes.errors import InputError, listing, require
from urban_bayes.io.headers import header_keys
from urban_bayes.io.tables import Column, Origin, Table

# The ways to place a row, by the keys of their columns.
PLACES = ({"lon", "lat"}, {"x", "y"}, {"location"}, {"shape"}, {"area_id"})
OF_INSPECTIONS = re.compile("rating|score|grade|result|violation|inspect|visit", re.IGNORECASE)
# A format that omits empty cells may lack a whole column in a page of so few rows.
FEW_RECORDS = 5


def check_origins(table: Table, columns: dict[str, Column], chosen: bool) -> list[str]:
    """Refuse sheets that hold different tables, and a file that lacks a column it needs. Return notes on the rest.

    Sheets that the user has `chosen` are taken for one table.
    """
    _check_sheets([origin for origin in table.origins if origin.member and not chosen], "rating0" in columns)
    notes = []
    keys = frozenset.union(*(origin.keys for origin in table.origins))
    for origin in table.origins:
        lacking = listing(columns[key].names[0] for key in sorted(keys - origin.keys - {"shape"}))
        if keys == origin.keys or (origin.sparse and origin.size <= FEW_RECORDS):
            continue
        placed = any(way <= origin.keys for way in PLACES) or not any(way <= keys for way in PLACES)
        require(
            placed,
            f"{origin.name} has nothing to place its rows by: it lacks {lacking}, which the rest of {table.where} "
            "has. Rename its columns, or give it a source of its own.",
        )
        if keys - origin.keys - {"shape"}:
            notes.append(f"{origin.name} lacks {lacking}, which the other files have, so its rows go without.")
    return notes


def _check_sheets(sheets: list[Origin], inspections: bool) -> None:
    def names(sheet: Origin) -> set[str]:
        return {min(header_keys(name)) for name in sheet.header} - {""}

    def looks_inspected(sheet: Origin) -> bool:
        own = names(sheet) - set.intersection(*map(names, sheets))
        return not inspections and any(map(OF_INSPECTIONS.search, [sheet.member or "", *own]))

    for sheet in sheets[1:]:
        alike = len(names(sheet) & names(sheets[0])) >= len(names(sheet) | names(sheets[0])) / 2
        if not alike or looks_inspected(sheet) != looks_inspected(sheets[0]):
            raise InputError(
                f"{sheets[0].name} and {sheet.name} look like different tables. Set sheet to those that you want "
                f"of {listing(dict.fromkeys(each.member for each in sheets), 20)}."
            )
