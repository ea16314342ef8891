"""Columns out of CSV, Parquet, Excel and JSON files or a DataFrame, streamed through DuckDB."""

import csv
import glob
import gzip
import io
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import duckdb
import pandas as pd
import pyarrow as pa

from urban_bayes.errors import InputError, listing, require, unknown

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Kind = Literal["label", "text", "date", "degrees"]

HEADER_LINES = 50
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_AS_TEXT = "CAST({0} AS VARCHAR)"
# Trimming every value would take as long as reading the file, so only those with a space at an end are.
_PADDED = " OR ".join(f"{end}({_AS_TEXT}, '{space}')" for end in ("prefix", "suffix") for space in " \u00a0")
_TEXT = (
    f"CASE WHEN {_PADDED} THEN nullif(nullif(trim({_AS_TEXT}), ''), 'NA') "
    f"WHEN {_AS_TEXT} NOT IN ('', 'NA') THEN {_AS_TEXT} END"
)
SELECT: dict[Kind, str] = {
    "label": _TEXT,
    "text": _TEXT,
    # Cut at the minutes, so that few distinct values are left to parse.
    "date": f"CASE WHEN contains({_AS_TEXT}, ':') THEN split_part({_AS_TEXT}, ':', 1) || ':' ELSE {_TEXT} END",
    # Failing a plain number: a decimal comma, or a minus as accounting formats write it.
    # Failing a plain number: a decimal comma, or a minus as accounting formats write it.
    "degrees": "coalesce(TRY_CAST({0} AS DOUBLE), TRY_CAST(regexp_replace(translate(trim(CAST({0} AS VARCHAR)), "
    "',\u2212()', '.--'), '^-?([0-9.]+)-$', '-\\1') AS DOUBLE))",
}


class Column(NamedTuple):
    """A column to read. Labels and dates come back categorical, degrees as floats, and text as it is."""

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


class Table(NamedTuple):
    """The columns that were found, and whether the file's own separator rules out a decimal comma."""

    rows: pd.DataFrame
    where: str
    commas: bool


class Layout(NamedTuple):
    """Where a text file's header is, and what it says."""

    skip: int
    delimiter: str
    names: list[str]


@lru_cache(maxsize=4096)
def header_keys(name: str) -> frozenset[str]:
    """Return the forms in which a header is compared. A portal's "New (formerly Old)" answers to both.

    >>> sorted(header_keys("Problem (formerly Complaint Type)"))
    ['complainttype', 'problem']
    """
    return frozenset(re.sub(r"[\W_]", "", part) for part in name.casefold().split("(formerly "))


def find_column(name: str, header: Sequence[str]) -> int | None:
    """Return a column's position, preferring its exact name."""
    if name in header:
        return list(header).index(name)
    return next((at for at, each in enumerate(header) if header_keys(name) & header_keys(each)), None)


def within(folder: Path, pattern: str) -> str:
    """Put a path or a glob under a folder, whose own name is never a pattern."""
    path = folder / Path(pattern).expanduser()
    return str(path if path.exists() else glob.escape(str(folder)) / Path(pattern).expanduser())


def files_of(source: Source, folders: bool = False) -> list[Path]:
    """Expand paths and globs to files, and to `folders` for the formats that are one."""
    files = []
    for pattern in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(pattern).expanduser()
        found = [path] if path.is_file() else sorted(map(Path, glob.glob(str(path), recursive=True)))
        found = [each for each in found if folders or each.is_file()]
        hint = f" It is a folder: name its files, as in {path / '*.csv'}." if path.is_dir() else ""
        require(found, f"No file matches {path}.{hint}")
        files += found
    return list(dict.fromkeys(files))


def read_table(source: Source, columns: dict[str, Column], encoding: str = "utf-8") -> Table:
    """Read the columns, under their keys, from a frame or from every file that `source` names."""
    parts: Sequence[pd.DataFrame | Path] = [source] if isinstance(source, pd.DataFrame) else files_of(source)
    where = "the table" if isinstance(source, pd.DataFrame) else listing((Path(part).name for part in parts), 2)
    tables, commas = [], True
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false; SET autoinstall_known_extensions = false")
        connection.execute("SET streaming_buffer_size = '200MB'")  # with the default, one thread does all the reading
        for part in parts:
            table, delimiter = _read_part(connection, part, columns, encoding)
            tables.append(table)
            commas &= delimiter == ","
    joined = pa.concat_tables(tables, promote_options="default")
    del tables, table
    return Table(joined.to_pandas(split_blocks=True, self_destruct=True), where, commas)


def preview(path: Path, encoding: str = "utf-8", rows: int = 2000) -> pd.DataFrame:
    """Return a file's first rows, as text."""
    with duckdb.connect() as connection:
        relation, names, _ = next(_relations(connection, path, [], encoding))
        text = ", ".join(_TEXT.format(f"#{position + 1}") for position in range(len(names)))
        return relation.limit(rows).select(text).df().set_axis(names, axis=1)


def _read_part(
    connection: duckdb.DuckDBPyConnection, part: pd.DataFrame | Path, columns: dict[str, Column], encoding: str
) -> tuple[pa.Table, str]:
    where = "the table" if isinstance(part, pd.DataFrame) else str(part)
    problem, wanted = "", [name for each in columns.values() for name in each.names]
    try:
        for relation, names, delimiter in _relations(connection, part, wanted, encoding):
            found = {key: each.find(names) for key, each in columns.items()}
            for key, position in found.items():
                if position is None and columns[key].required:
                    raise unknown(f"column in {where}:", columns[key].names[0], names)
            select = [
                f'{SELECT[columns[key].kind].format(f"#{position + 1}")} AS "{key}"'
                for key, position in found.items()
                if position is not None
            ]
            try:
                return _stream(relation.select(", ".join(select)), columns), delimiter
            except (duckdb.Error, OSError) as error:
                problem = str(error)
    except InputError:
        raise
    except Exception as error:  # each format's library has its own errors for a damaged file
        problem = str(error)
    if "unicode" in problem.lower():
        raise InputError(f'{where} is not {encoding} text. Save it as UTF-8, or set encoding to "latin-1" or "utf-16".')
    # DuckDB quotes the offending line, which may hold a resident's address.
    lines = [line for line in problem.split("Possible")[0].splitlines() if not line.startswith("Original Line")]
    raise InputError(f"Cannot read {where}: {' '.join(lines)[:300]}")


def _stream(relation: duckdb.DuckDBPyRelation, columns: dict[str, Column]) -> pa.Table:
    def compact(batch: pa.RecordBatch) -> pa.Table:
        arrays = {
            key: array.dictionary_encode() if columns[key].kind in ("label", "date") else array
            for key, array in zip(batch.schema.names, batch.columns, strict=True)
        }
        return pa.table(arrays)

    reader = relation.to_arrow_reader(1_000_000)
    empty = pa.RecordBatch.from_pylist([], reader.schema)
    return pa.concat_tables([compact(empty), *map(compact, reader)])


def _relations(
    connection: duckdb.DuckDBPyConnection, part: pd.DataFrame | Path, wanted: list[str], encoding: str
) -> Iterator[tuple[duckdb.DuckDBPyRelation, list[str], str]]:
    """Yield ways to scan a file, fastest first, each with its header and its separator."""
    if isinstance(part, pd.DataFrame):
        yield _from_frame(connection, part, wanted), [str(name) for name in part.columns], ","
        return
    suffix, name = Path(part.name.lower().removesuffix(".gz")).suffix, glob.escape(str(part))
    if suffix in EXCEL:
        frame = _worksheet(part, wanted)
        yield _from_frame(connection, frame, wanted), list(frame.columns), ","
    elif suffix in (".parquet", ".pq"):
        relation = connection.read_parquet(name)
        if any("TIME ZONE" in str(kind) for kind in relation.types):  # only pandas knows the zone it was saved in
            needed = {
                relation.columns[at] for each in wanted if (at := find_column(each, relation.columns)) is not None
            }
            frame = pd.read_parquet(part, columns=[each for each in relation.columns if each in needed or not wanted])
            yield _from_frame(connection, frame, wanted), list(frame.columns), ","
        yield relation, relation.columns, ","
    elif suffix in (".json", ".jsonl", ".ndjson"):
        # As text, since DuckDB would move a local time to UTC and so perhaps to another day.
        names = connection.read_json(name, sample_size=-1, maximum_depth=2).columns
        yield connection.read_json(name, columns=dict.fromkeys(names, "VARCHAR")), names, ","
    else:
        skip, delimiter, names = _layout(part, wanted, encoding)
        text = {f"c{position}": "VARCHAR" for position in range(len(names))}
        options: dict[str, Any] = {"auto_detect": False, "quotechar": '"', "escapechar": '"', "encoding": encoding}
        options |= {"delimiter": delimiter, "skiprows": skip, "header": True}
        yield connection.read_csv(name, columns=text, **options), names, delimiter
        # The slow way reads short rows and mixed line ends. A spare column still catches a row that has slipped.
        options |= {"null_padding": True, "parallel": False, "strict_mode": False}
        loose = connection.read_csv(name, columns=text | {"spare": "VARCHAR"}, **options)
        slipped = "error('a row has more cells than the header. Is a separator inside unquoted text?')"
        yield loose.filter(f"CASE WHEN trim(coalesce(spare, '')) = '' THEN true ELSE {slipped} END"), names, delimiter


def _from_frame(
    connection: duckdb.DuckDBPyConnection, frame: pd.DataFrame, wanted: list[str]
) -> duckdb.DuckDBPyRelation:
    names = [str(name) for name in frame.columns]
    used = {find_column(name, names) for name in wanted} if wanted else set(range(len(names)))

    def plain(column: pd.Series) -> pa.Array:
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            column = column.dt.tz_localize(None)
        typed = column.dtype.kind in "biufM" or isinstance(column.dtype, pd.CategoricalDtype)
        return pa.array(column if typed else column.astype("str"), from_pandas=True)

    unused = pa.nulls(len(frame))
    return connection.from_arrow(
        pa.table({f"c{at}": plain(frame.iloc[:, at]) if at in used else unused for at in range(len(names))})
    )


def _header_rank(cells: list[str], wanted: list[str]) -> tuple[int, int]:
    """A header holds the most of the wanted names, and then the most distinct cells."""
    return sum(find_column(name, cells) is not None for name in wanted), len({cell for cell in cells if cell})


def _best_header(candidates: list[list[str]], wanted: list[str]) -> int:
    ranks = [_header_rank(cells, wanted) for cells in candidates]
    found, width = max(ranks)
    # With no name to go by, the header is the first row that is about as wide as the widest.
    return next(
        at for at, rank in enumerate(ranks) if rank[0] == found and rank[1] >= (width if found else 0.7 * width)
    )


def _layout(path: Path, wanted: list[str], encoding: str) -> Layout:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=encoding, errors="replace") as file:
        head = file.read(1 << 18).lstrip("\ufeff")
    require(head.strip(), f"{path} is empty.")
    require("\0" not in head, f'{path} is not {encoding} text. Save it as CSV in UTF-8, or set encoding to "utf-16".')
    require(not head.lstrip().lower().startswith(("<!doctype", "<html")), f"{path} is a web page, not a table.")
    layouts = [
        Layout(skip, delimiter, [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter), [])])
        for skip, line in enumerate(islice(io.StringIO(head), HEADER_LINES))
        for delimiter in ",;\t|"
    ]
    return layouts[_best_header([layout.names for layout in layouts], wanted)]


def _worksheet(path: Path, wanted: list[str]) -> pd.DataFrame:
    """Return the rows under the best header on any sheet."""
    with warnings.catch_warnings(action="ignore"):  # pandas calls calamine in a way that it has deprecated
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, engine="calamine", na_filter=False)
    places = [(sheet, at) for sheet in sheets.values() for at in range(min(len(sheet), HEADER_LINES))]
    require(places, f"{path} is empty.")
    headers = [[str(cell).strip() for cell in sheet.iloc[at]] for sheet, at in places]
    best = _best_header(headers, wanted)
    sheet, at = places[best]
    # A long table may go on over several sheets with the same header.
    parts = [
        each.iloc[row + 1 :]
        for (each, row), header in zip(places, headers, strict=True)
        if header == headers[best] and (each is not sheet or row == at)
    ]
    return pd.concat(parts).set_axis(headers[best], axis=1)
