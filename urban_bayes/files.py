"""Writing files so that an interrupted run leaves the earlier ones whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from urban_bayes.errors import require

PathLike = str | os.PathLike[str]


@contextmanager
def staged(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder, whose files replace those in `folder` only once all of them are written."""
    target = Path(folder)
    require(not target.is_file(), f"{target} is a file, and a folder is needed.")
    target.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target) as scratch:
        yield Path(scratch)
        for file in sorted(Path(scratch).iterdir()):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        for file in sorted(Path(scratch).iterdir()):
            file.replace(target / file.name)


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path, which replaces `path` only once it is written."""
    require(not Path(path).is_dir(), f"{path} is a folder, and a file name is needed.")
    with staged(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(text: pd.Series) -> pd.Series:
        return text.astype("str").str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)

    text = {name: inert(column) for name, column in table.items() if column.dtype.kind == "O"}
    table.assign(**text).to_csv(
        path, index=False, header=inert(table.columns.to_series()).tolist(), float_format="%.6g"
    )
