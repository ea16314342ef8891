"""Records in JSON and XML: plain lists, Open311's and SeeClickFix's wrappers, and ArcGIS's answers."""

import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd

from urban_bayes.errors import InputError, listing, require
from urban_bayes.io.delimited import as_utf8
from urban_bayes.io.layers import geoframe_part, read_features
from urban_bayes.io.parts import Part, Reading, frame_part
from urban_bayes.io.sources import open_text

WRAPPERS = ("service_requests", "requests", "issues", "records", "results", "rows", "data", "result", "request")


def json_parts(path: Path, reading: Reading) -> Iterator[Part]:
    """Yield a list of records, a record on each line, or the records inside one object."""
    with as_utf8(path, reading.encoding) as file:
        with open_text(file, "utf-8") as text:
            head = text.read(1 << 20).lstrip()
        require(head, f"{reading.where} is empty.")
        if re.match(r"\[\s*\]", head):  # the empty page that ends an Open311 feed
            yield records_part([], reading)
        elif head.startswith("[") or re.match(r"\{.*\}\s*\n\s*\{", head):
            name = glob.escape(str(file))
            header = reading.connection.read_json(name, sample_size=-1, maximum_depth=2).columns
            # As text, since DuckDB would move a local time to UTC and so perhaps to another day.
            rows = reading.connection.read_json(name, columns=dict.fromkeys(header, "VARCHAR"))
            yield Part(header, rows, sparse=True)
        else:
            yield from _object_parts(file, reading)


def _object_parts(file: Path, reading: Reading) -> Iterator[Part]:
    content = json.loads(file.read_text(encoding="utf-8"))
    require(isinstance(content, dict), f"{reading.where} holds no records.")
    require(not is_error(content), f"{reading.where} holds a server's error, and no records. Download it again.")
    features = content.get("features")
    if features is None:
        yield records_part(_unwrapped(content, reading.where), reading)
    elif any(each.get("geometry") for each in features):
        yield geoframe_part(read_features(file, content, reading.where), reading)._replace(
            continued=is_continued(content)
        )
    else:
        records = [each.get("attributes") or each.get("properties") or {} for each in features]
        yield records_part(records, reading)._replace(continued=is_continued(content))


def is_error(content: dict[str, Any]) -> bool:
    """Tell the error that ArcGIS sends with status 200."""
    return isinstance(content.get("error"), dict) and "features" not in content


def is_continued(content: dict[str, Any]) -> bool:
    """Tell an ArcGIS answer, in its own JSON or in GeoJSON, that stops short of the whole."""
    return bool(content.get("exceededTransferLimit") or (content.get("properties") or {}).get("exceededTransferLimit"))


def _unwrapped(content: Any, where: str) -> list[dict[str, Any]]:
    if isinstance(content, list):
        require(all(isinstance(each, dict) for each in content), f"The rows of {where} have no names for their cells.")
        return content
    if known := [key for key in WRAPPERS if isinstance(content.get(key), list | dict)]:
        return _unwrapped(content[known[0]], where)
    lists = [key for key, value in content.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) > 1:
        raise InputError(f"{where} holds several lists of records: {listing(lists)}. Save the one that you want.")
    return _unwrapped(content[lists[0]], where) if lists else [content]


def xml_parts(path: Path, reading: Reading) -> Iterator[Part]:
    """Yield the repeated elements under the root, as in Open311's `service_requests`."""
    with open_text(path, reading.encoding) as text:  # the bytes, since XML declares its own encoding
        parent = ElementTree.parse(text.buffer).getroot()
    require(_tag(parent).lower() not in ("html", "errors"), f"{reading.where} holds a server's page, and no records.")
    while len(parent) == 1 and len(parent[0]) and all(len(child) for child in parent[0]):
        parent = parent[0]

    def record(element: ElementTree.Element) -> dict[str, Any]:
        cells = {
            _tag(cell): record(cell) if len(cell) or (cell.attrib and not cell.text) else cell.text for cell in element
        }
        return element.attrib | cells

    yield records_part([record(element) for element in parent], reading)


def _tag(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def records_part(records: list[dict[str, Any]], reading: Reading) -> Part:
    """Lay records out as a table. An object inside one is kept whole, and its values get columns like "a.b"."""

    def flat(record: dict[str, Any]) -> dict[str, Any]:
        nested = {key: value for key, value in record.items() if isinstance(value, dict)}
        return record | {f"{key}.{name}": each for key, value in nested.items() for name, each in value.items()}

    return frame_part(pd.DataFrame(list(map(flat, records)), dtype=object), reading)._replace(sparse=True)
