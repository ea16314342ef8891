"""Named columns out of a DataFrame, or out of every file, sheet and archive that a source names."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

from urban_bayes.errors import InputError, listing, require, unknown
from urban_bayes.io.formats import parts_of, readable
from urban_bayes.io.headers import find_column, missing_column
from urban_bayes.io.parts import Part, Reading
from urban_bayes.io.sources import Source, files_of
from urban_bayes.io.values import fold

Kind = Literal["label", "literal", "text", "date", "degrees"]

_AS_TEXT = "CAST({0} AS VARCHAR)"
# Trimming every value would take as long as reading the file, so only those with a space at an end are.
_PADDED = " OR ".join(f"{end}({_AS_TEXT}, '{space}')" for end in ("prefix", "suffix") for space in " \u00a0")
_TEXT = (
    f"CASE WHEN {_PADDED} THEN nullif(nullif(trim({_AS_TEXT}), ''), 'NA') "
    f"WHEN {_AS_TEXT} NOT IN ('', 'NA') THEN {_AS_TEXT} END"
)
_TO_THE_HOUR = f"split_part({_AS_TEXT}, ':', 1) || ':00'"
SELECT: dict[Kind, str] = {
    "label": _TEXT,
    "literal": f"nullif(trim({_AS_TEXT}), '')",
    "text": _TEXT,
    # So that few distinct values are left to parse, a local time is cut to its hour, and any other to its minute.
    "date": (
        f"CASE WHEN NOT contains({_AS_TEXT}, ':') THEN {_TEXT} "
        f"WHEN suffix({_AS_TEXT}, 'M') THEN {_TO_THE_HOUR} "
        f"WHEN regexp_full_match({_AS_TEXT}, '[^:]*[0-9:.]*') THEN {_TO_THE_HOUR} "
        f"ELSE regexp_replace({_AS_TEXT}, '(:[0-9][0-9]):[0-9][0-9]([.,][0-9]+)?', '\\1') END"
    ),
    # Failing a plain number: a decimal comma, full-width digits, or a minus as accounting formats write it.
    "degrees": "coalesce(TRY_CAST({0} AS DOUBLE), TRY_CAST(regexp_replace(translate(trim(CAST({0} AS VARCHAR)), "
    f"'{''.join(map(chr, range(0xFF10, 0xFF1A)))}\uff0e\uff0d,\u2212()\u00b0''', '0123456789.-.--'), "
    "'^-?([0-9.]+)-$', '-\\1') AS DOUBLE))",
}


class Column(NamedTuple):
    """A column to read. Degrees come back as floats, text as it is, and the rest categorical.

    R's "NA" is a missing value, except in a literal column.
    """

    name: str | tuple[str, ...]  # or the first of several that the file has
    kind: Kind = "label"
    required: bool = True

    @property
    def names(self) -> tuple[str, ...]:
        """Its names, in order of preference."""
        return (self.name,) if isinstance(self.name, str) else self.name

    def find(self, header: Sequence[str]) -> int | None:
        """Return its position in a header."""
        return next((at for name in self.names if (at := find_column(name, header)) is not None), None)


class Origin(NamedTuple):
    """The file or sheet that a run of rows came from, and the keys of the columns that it had."""

    name: str
    size: int
    header: list[str]
    keys: frozenset[str]
    member: str | None
    sparse: bool
    cut: bool  # whether its last row looks cut short


class Table(NamedTuple):
    """The columns that were found. The rows' index counts through the `origins` in order.

    `commas` says whether the files' own separator rules out a decimal comma, and `skipped` names the sheets
    and archived files that hold something else.
    """

    rows: pd.DataFrame
    where: str
    commas: bool
    origins: list[Origin]
    skipped: list[str]

    @property
    def ends(self) -> np.ndarray:
        """The index after each origin's last row."""
        return np.cumsum([origin.size for origin in self.origins])

    def origin_of(self, index: Any) -> np.ndarray:
        """Return the position of each row's origin."""
        return np.searchsorted(self.ends, index, side="right")

    def name_row(self, index: int) -> str:
        """Say where a row is, counting from the first under its header."""
        at = self.origin_of(index)
        return f"row {index - self.ends[at] + self.origins[at].size + 1:,} of {self.origins[at].name}"


def read_table(source: Source, columns: dict[str, Column], sheets: Sequence[str] = (), **options: Any) -> Table:
    """Read the columns, under their keys. `sheets` picks sheets or archived files, and `options` go to `Reading`."""
    wanted = [name for each in columns.values() for name in each.names]
    files: Sequence[pd.DataFrame | Path] = [source] if isinstance(source, pd.DataFrame) else files_of(source)
    where = "the table" if isinstance(source, pd.DataFrame) else listing((Path(file).name for file in files), 2)
    tables, origins, parts, skipped = [], [], [], list[str]()
    with _connection() as connection:
        for file in files:
            label = "the table" if isinstance(file, pd.DataFrame) else repr(file.name)
            reading = Reading(connection, label, wanted, **options)
            with readable(label), closing(_chosen(file, reading, columns, sheets, skipped)) as chosen:
                for name, part, found in chosen:
                    with readable(name):
                        table = _scan(part, found, columns)
                        cut = part.unended and len(part.header) - 1 in found.values() and _looks_cut(part)
                    parts.append((part.commas, part.continued))
                    if len(table):
                        tables.append(table)
                        origins.append(
                            Origin(name, len(table), part.header, frozenset(found), part.member, part.sparse, cut)
                        )
    require(tables, f"There are no rows in {where}.")
    commas, continued = np.all(parts, axis=0)
    require(
        not continued, f"{where} holds only the first rows: ArcGIS marked it exceededTransferLimit. Fetch the rest."
    )
    joined = pa.concat_tables(tables, promote_options="default")
    del tables, table
    return Table(joined.to_pandas(split_blocks=True, self_destruct=True), where, bool(commas), origins, skipped)


def previews(
    path: Path, encoding: str = "utf-8", rows: int = 2000, layer: str | None = None
) -> dict[str | None, pd.DataFrame]:
    """Return the first rows, as text, of a file or of each of its sheets or archived files."""
    found, where = {}, repr(path.name)
    with _connection() as connection, readable(where):
        for part in parts_of(path, Reading(connection, where, encoding=encoding, layer=layer)):
            if part.header:
                text = ", ".join(SELECT["literal"].format(f"#{at + 1}") for at in range(len(part.header)))
                table = part.rows.limit(rows).select(text).to_arrow_table()
                found[part.member] = (
                    table.rename_columns([str(at) for at in range(len(part.header))])
                    .to_pandas()
                    .set_axis(part.header, axis=1)
                )
    return found


@contextmanager
def _connection() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")
        connection.execute("SET streaming_buffer_size = '200MB'")  # with the default, one thread does all the reading
        yield connection


def _chosen(
    file: pd.DataFrame | Path, reading: Reading, columns: dict[str, Column], sheets: Sequence[str], skipped: list[str]
) -> Generator[tuple[str, Part, dict[str, int]], None, None]:
    """Yield the name, the part and the columns' positions of each part of a file that belongs to the table.

    A sheet or an archived file that has hardly any of the columns holds something else, and goes in `skipped`.
    One that has several, or is as wide, may be more of the table under other names or none, and is refused.
    """
    members, errors, widths = [], [], set()
    for part in parts_of(file, reading):
        members.append(part.member)
        if sheets and part.member and not any(_answers_to(part.member, each) for each in sheets):
            continue
        name = f"{part.member!r} in {reading.where}" if part.member else reading.where
        found = {key: at for key, each in columns.items() if (at := each.find(part.header)) is not None}
        lacking = [each.names[0] for key, each in columns.items() if each.required and key not in found]
        if not lacking or not part.header:
            widths.add(len(part.header))
            yield name, part, found
        elif not part.member or sheets:
            raise missing_column(lacking[0], part.header, name)
        else:
            errors.append((len(found), len(part.header), missing_column(lacking[0], part.header, name)))
            skipped.append(name)
    for sheet in sheets:
        if any(members) and not any(_answers_to(member, sheet) for member in members if member):
            raise unknown(f"sheet in {reading.where}:", sheet, members)
    for count, width, error in sorted(errors, key=lambda each: -each[0]):
        if count >= 2 or width in widths or not widths:
            advice = f" Set sheet to those that you want of {listing(members, 20)}." if members[1:] else ""
            raise InputError(f"{error}{advice}")


def _answers_to(member: str, name: str) -> bool:
    return fold(name) in (fold(member), fold(Path(member).name))


def _scan(part: Part, found: dict[str, int], columns: dict[str, Column]) -> pa.Table:
    def compact(batch: pa.RecordBatch) -> pa.Table:
        arrays = {
            key: array if columns[key].kind in ("text", "degrees") else array.dictionary_encode()
            for key, array in zip(batch.schema.names, batch.columns, strict=True)
        }
        return pa.table(arrays)

    if not found:
        return pa.table({})
    select = [f'{SELECT[columns[key].kind].format(f"#{at + 1}")} AS "{key}"' for key, at in found.items()]
    reader = part.rows.select(", ".join(select)).to_arrow_reader(1_000_000)
    empty = pa.RecordBatch.from_pylist([], reader.schema)
    return pa.concat_tables([compact(empty), *map(compact, reader)])


def _looks_cut(part: Part) -> bool:
    """Judge the last cell of a file that has no final line end, as many whole files have none.

    It looks cut if no other row has its value, and it is shorter than nearly all of theirs or, as text, begins one.
    """
    cells = part.rows.select(f"#{len(part.header)}").to_arrow_table().column(0).to_pandas()
    if len(cells) < 10 or pd.isna(last := cells.iloc[-1]):
        return False
    others = cells[:-1].dropna()
    short = (others.str.len() <= len(last)).mean() <= 0.02
    return not (others == last).any() and bool(
        short or (last[0].isalpha() and not last[-1].isdigit() and others.str.startswith(last).any())
    )
