"""Excel and OpenDocument workbooks."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from urban_bayes.errors import require
from urban_bayes.io.headers import HEADER_LINES, best_header
from urban_bayes.io.parts import Part, Reading, frame_part


def workbook_parts(path: Path, reading: Reading) -> Iterator[Part]:
    """Yield the table under each sheet's header."""
    with warnings.catch_warnings(action="ignore"):  # pandas calls calamine in a way that it has deprecated
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="calamine", na_filter=False)
    require(any(len(sheet) for sheet in sheets.values()), f"{reading.where} is empty.")
    for name, sheet in sheets.items():
        if len(sheet):
            headers = [[str(cell).strip() for cell in row] for row in sheet[:HEADER_LINES].to_numpy()]
            best = best_header(headers, reading.wanted)
            rows = sheet.iloc[best + 1 :].set_axis(headers[best], axis=1)
            yield frame_part(rows[rows.ne("").any(axis=1)], reading)._replace(member=str(name))
