"""CSV and TSV files, through DuckDB's strict parser. What it cannot read whole is refused with its line."""

import codecs
import csv
import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from urban_bayes.errors import require
from urban_bayes.io.headers import HEADER_LINES, best_header
from urban_bayes.io.parts import Part, Reading
from urban_bayes.io.sources import open_text

# From this size a UTF-8 file is parsed where it lies, since a copy would take longer than the parsing.
LARGE_FILE = 64_000_000
EMPTY_ROW = re.compile(r'(?:[\s,;|]|"")+')
ENCODING_ADVICE = 'Save it as UTF-8, or set encoding, as in "cp1252" or "utf-16".'
# DuckDB's own messages quote the row, which may hold a resident's address. These stand in for them.
CAUSES = {
    "unterminated quote": 'a quote (") opens a cell and does not close it. Close it, or remove it.',
    "Maximum line size": 'a row runs on for megabytes. Does a quote (") open a cell and never close?',
    "Invalid unicode": f"the text is in another encoding. {ENCODING_ADVICE}",
    "invalid state": "its line ends are mixed, or a quote is out of place. Save it again with one kind of line end.",
    "GZIP": "it is damaged or cut short. Download it again.",
}


def delimited_parts(path: Path, reading: Reading) -> Iterator[Part]:
    """Yield the table under a file's header."""
    with open_text(path, reading.encoding) as text:
        lines = [line[:100_000].lstrip("\ufeff") for line in islice(text, HEADER_LINES)]
    head, where = "".join(lines), reading.where
    require(head.strip(), f"{where} is empty.")
    require(head.count("\0") < len(head) / 500 + 2, f"{where} is not {reading.encoding} text. {ENCODING_ADVICE}")
    require(not head.lstrip().lower().startswith(("<!doctype", "<html")), f"{where} is a web page, not a table.")
    layouts = [(skip, delimiter) for skip in range(len(lines)) for delimiter in ",;\t|"]
    headers = [
        [cell.strip() for cell in next(csv.reader([lines[skip]], delimiter=delimiter), [])]
        for skip, delimiter in layouts
    ]
    best = best_header(headers, reading.wanted)
    header, (skip, delimiter) = headers[best], layouts[best]
    require(not re.search("[\udc80-\udcff]", lines[skip]), f"{where} is not {reading.encoding} text. {ENCODING_ADVICE}")
    with as_utf8(path, reading.encoding, EMPTY_ROW) as file:
        rows = reading.connection.read_csv(
            glob.escape(str(file)),
            columns={f"c{at}": "VARCHAR" for at in range(len(header))},
            auto_detect=False,
            header=True,
            skiprows=skip,
            delimiter=delimiter,
            quotechar='"',
            escapechar='"',
        )
        yield Part(header, rows, commas=delimiter == ",", unended=_is_unended(file))


@contextmanager
def as_utf8(path: Path, encoding: str, empty: re.Pattern[str] | None = None) -> Iterator[Path]:
    """Yield the text as a UTF-8 file with one kind of line end. Lines that match `empty` are blanked."""
    if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig") and path.stat().st_size >= LARGE_FILE:
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "text"
        with (
            open_text(path, encoding) as text,
            copy.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as file,
        ):
            file.write(text.read(1).lstrip("\ufeff") + text.readline())
            file.writelines("\n" if empty and empty.fullmatch(line) else line for line in text)
        yield copy


def _is_unended(path: Path) -> bool:
    if path.suffix.lower() == ".gz":  # its checksum shows a cut
        return False
    with path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        return file.read() not in b'\r\n"'


def explain(message: str) -> str:
    """Turn one of DuckDB's errors into the line's number and the cause, with none of the file's text."""
    line = re.search(r"Error on Line: (\d+)", message)
    counts = re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message)
    cause = next((cause for words, cause in CAUSES.items() if words in message), "it is damaged or cut short.")
    if counts and int(counts[2]) < int(counts[1]):
        cause = (
            f"a row has {counts[2]} cells and the header has {counts[1]}. Was the download cut short, "
            "or is that a footer, or a line break in unquoted text?"
        )
    elif counts:
        cause = f"a row has more cells than the header's {counts[1]}. Is a separator inside unquoted text?"
    return f"at line {line[1]}, {cause}" if line else cause
