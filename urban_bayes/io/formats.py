"""Which reader opens which file, and what is said when it fails."""

import errno
import glob
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import ParseError

import duckdb
import geopandas as gpd
import pandas as pd

from urban_bayes.errors import InputError
from urban_bayes.io import sources
from urban_bayes.io.delimited import ENCODING_ADVICE, delimited_parts, explain
from urban_bayes.io.headers import find_column
from urban_bayes.io.layers import geoframe_part, is_geoparquet, layer_parts
from urban_bayes.io.parts import Part, Reading, frame_part
from urban_bayes.io.records import json_parts, xml_parts
from urban_bayes.io.workbooks import workbook_parts


def parts_of(source: pd.DataFrame | Path, reading: Reading) -> Iterator[Part]:
    """Yield the tables in a frame or a file. Each can be scanned until the next is asked for."""
    if isinstance(source, pd.DataFrame):
        located = isinstance(source, gpd.GeoDataFrame) and source.active_geometry_name in source
        yield geoframe_part(source, reading) if located else frame_part(source, reading)
        return
    suffix = sources.suffix_of(source)
    if suffix == ".zip":
        yield from _archive_parts(source, reading)
    elif suffix in sources.WORKBOOKS:
        yield from workbook_parts(source, reading)
    elif suffix in sources.LAYERS and suffix != ".geojson":
        yield from layer_parts(source, reading)
    elif suffix in sources.PARQUET:
        yield from layer_parts(source, reading) if is_geoparquet(source) else _parquet_parts(source, reading)
    elif suffix in (*sources.JSON, ".geojson"):
        yield from json_parts(source, reading)
    elif suffix == ".xml":
        yield from xml_parts(source, reading)
    else:
        yield from delimited_parts(source, reading)


def _archive_parts(path: Path, reading: Reading) -> Iterator[Part]:
    with sources.unzipped(path) as members:
        for name, member in members.items():
            where = f"{name} in {reading.where}"
            with readable(where):
                for part in parts_of(member, reading._replace(where=where)):
                    yield part._replace(member=part.member or name)


def _parquet_parts(path: Path, reading: Reading) -> Iterator[Part]:
    rows = reading.connection.read_parquet(glob.escape(str(path)))
    if any("TIME ZONE" in str(kind) for kind in rows.types):  # only pandas knows the zone it was saved in
        used = {find_column(name, rows.columns) for name in reading.wanted}
        names = [name for at, name in enumerate(rows.columns) if at in used or not reading.wanted]
        yield frame_part(pd.read_parquet(path, columns=names).reindex(columns=rows.columns), reading)
    else:
        yield Part(rows.columns, rows)


@contextmanager
def readable(where: str) -> Iterator[None]:
    """Turn a library's error into one that names the file and the line, and quotes none of its text."""
    try:
        yield
    except (InputError, MemoryError, ImportError):
        raise
    except duckdb.OutOfMemoryException:
        raise MemoryError from None
    except UnicodeError:
        raise InputError(f"Cannot read {where}: the text is in another encoding. {ENCODING_ADVICE}") from None
    except (json.JSONDecodeError, ParseError) as error:
        line = error.lineno if isinstance(error, json.JSONDecodeError) else error.position[0]
        raise InputError(f"Cannot read {where}: at line {line}, it is damaged or cut short.") from None
    except Exception as error:  # each format's library has its own errors for a damaged file
        if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            raise
        raise InputError(f"Cannot read {where}: {explain(str(error))}") from None
