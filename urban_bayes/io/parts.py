"""What every format is turned into: a header, and rows that DuckDB can scan."""

from collections.abc import Sequence
from typing import NamedTuple

import duckdb
import pandas as pd
import pyarrow as pa

from urban_bayes.io.headers import find_column


class Part(NamedTuple):
    """One file, sheet or frame of a table.

    Attributes
    ----------
    rows
        Its columns are in the order of the `header`.
    commas
        Whether its separator rules out a decimal comma.
    member
        Its name inside a workbook or an archive, which may hold other tables too.
    unended
        Whether its last line has no line end, as when a download was cut.
    continued
        Whether the server marked it as one page of a longer answer.
    sparse
        Whether its format omits a column that is empty in every row.
    """

    header: list[str]
    rows: duckdb.DuckDBPyRelation
    commas: bool = True
    member: str | None = None
    unended: bool = False
    continued: bool = False
    sparse: bool = False


class Reading(NamedTuple):
    """What a format's reader needs to know. `wanted` is the columns' names, or empty for all of them."""

    connection: duckdb.DuckDBPyConnection
    where: str
    wanted: Sequence[str] = ()
    encoding: str = "utf-8"
    layer: str | None = None
    crs: str | int | None = None


def frame_part(frame: pd.DataFrame, reading: Reading) -> Part:
    """Hand a frame's wanted columns to DuckDB, without its empty rows."""
    header = [str(name) for name in frame.columns]
    used = {find_column(name, header) for name in reading.wanted} if reading.wanted else set(range(len(header)))
    if header and frame.iloc[:, 0].hasnans:
        frame = frame.dropna(how="all")

    def plain(column: pd.Series) -> pa.Array:
        if isinstance(column.dtype, pd.DatetimeTZDtype):  # DuckDB would move it to the machine's own zone
            column = column.dt.strftime("%Y-%m-%dT%H:%M%z")
        typed = column.dtype.kind in "biufM" or isinstance(column.dtype, pd.CategoricalDtype)
        return pa.array(column if typed else column.astype("str"), from_pandas=True)

    unused = pa.nulls(len(frame))
    arrays = {f"c{at}": plain(frame.iloc[:, at]) if at in used else unused for at in range(max(len(header), 1))}
    return Part(header, reading.connection.from_arrow(pa.table(arrays)))
