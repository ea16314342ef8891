"""From paths, globs and ZIP archives to files."""

import glob
import gzip
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO, TypeAlias

import pandas as pd

from urban_bayes.errors import InputError, require

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

DELIMITED = (".csv", ".tsv", ".txt", ".tab", ".psv")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq", ".geoparquet")
JSON = (".json", ".jsonl", ".ndjson")
LAYERS = (
    ".geojson", ".geojsonl", ".geojsons", ".topojson", ".shp", ".gpkg", ".gdb", ".fgb", ".kml", ".kmz", ".gml",
    ".gpx", ".mif", ".sqlite",
)  # fmt: skip
DATA_FILES = (*DELIMITED, *WORKBOOKS, *PARQUET, *JSON, *LAYERS, ".xml")


def suffix_of(path: Path) -> str:
    """Return the ending that names a file's format, under any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_litter(path: Path) -> bool:
    """Tell the files that programs leave beside real ones: Excel's locks, hidden files and shapefiles' metadata."""
    return path.name.startswith(("~$", ".")) or "__MACOSX" in path.parts or path.name.lower().endswith(".shp.xml")


def within(folder: Path, pattern: str) -> str:
    """Put a path or a glob under a folder, whose own name is never a pattern."""
    path = folder / Path(pattern).expanduser()
    return str(path if path.exists() else glob.escape(str(folder)) / Path(pattern).expanduser())


def files_of(source: Source, folders: bool = False) -> list[Path]:
    """Expand paths and globs to files, and to `folders` for the formats that are one."""
    files = []
    for pattern in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(pattern).expanduser()
        if path.is_file():
            files.append(path)
            continue
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)))
        found = [
            each for each in matches if each.is_file() or folders or suffix_of(each) == ".gdb" if not is_litter(each)
        ]
        hint = f" It is a folder: name its files, as in {path / '*.csv'}." if path.is_dir() else ""
        require(found, f"No file matches {path}.{hint}")
        files += found
    return list(dict.fromkeys(files))


def data_files(folder: Path, endings: Sequence[str] = DATA_FILES) -> list[Path]:
    """Return the files in and under a folder that are in a format with a reader."""
    found = [each for each in sorted(folder.rglob("*")) if suffix_of(each) in endings]
    return [each for each in found if not any(is_litter(Path(part)) for part in each.relative_to(folder).parts)]


@contextmanager
def unzipped(path: Path) -> Iterator[dict[str, Path]]:
    """Unpack an archive into a scratch folder, and yield its data files by their names inside it."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                require(size < shutil.disk_usage(scratch).free, f"There is no room to unpack {path} ({size:,} bytes).")
                archive.extractall(scratch)
        except (zipfile.BadZipFile, RuntimeError):
            raise InputError(f"Cannot unpack {path}: it is damaged, cut short or locked with a password.") from None
        files = data_files(Path(scratch))
        require(files, f"{path} holds no table or layer.")
        if any(suffix_of(each) not in (".txt", ".xml") for each in files):  # then those are its documentation
            files = [each for each in files if suffix_of(each) not in (".txt", ".xml")]
        yield {each.relative_to(scratch).as_posix(): each for each in files}


def open_text(path: Path, encoding: str) -> TextIO:
    """Open a file, gzipped or not. Bytes that are not in the encoding are kept, for the parser to refuse by line."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding, errors="surrogateescape")
