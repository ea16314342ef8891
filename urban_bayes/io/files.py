"""Writing files so that an interrupted run leaves the earlier ones whole."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, csv

from urban_bayes.errors import require
from urban_bayes.interrupts import all_or_nothing, interruptible

PathLike = str | os.PathLike[str]
EARLIER = "earlier"


@contextmanager
def staged(folder: PathLike, outdated: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace those in `folder` only once all of them are written.

    Any of the `outdated` files that they do not replace moves to the subfolder `EARLIER`.
    """
    target = Path(folder)
    require(not target.is_file(), f"{target} is a file, and a folder is needed.")
    target.mkdir(parents=True, exist_ok=True)
    with interruptible(), tempfile.TemporaryDirectory(prefix=".partial-", dir=target) as scratch:
        yield Path(scratch)
        files = sorted(Path(scratch).iterdir())
        for file in files:
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        with all_or_nothing():
            for name in outdated:
                if (target / name).exists() and Path(scratch) / name not in files:
                    (target / EARLIER).mkdir(exist_ok=True)
                    (target / name).replace(target / EARLIER / name)
            for file in files:
                file.replace(target / file.name)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only once it is written."""
    require(not Path(path).is_dir(), f"{path} is a folder, and a file name is needed.")
    with staged(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table, to float32's precision. Text that a spreadsheet would run gets a leading apostrophe."""

    def cells(column: pd.Series) -> pa.Array:
        if column.dtype.kind in "iuf":
            return pa.array(column.astype("float32") if column.dtype.kind == "f" else column)
        text = pa.array(column.astype("string"), pa.large_string())
        return compute.replace_substring_regex(text, r"^([\s\pZ]*[=+\-@]|[\t\r])", r"'\1")

    names = cells(table.columns.to_series().astype("str")).to_pylist()
    csv.write_csv(pa.table([cells(column) for _, column in table.items()], names), os.fspath(path))
