"""A file at a URL, which is kept only if it is the whole answer."""

import json
import re
from pathlib import Path
from typing import Any

import httpx
import pandas as pd

from urban_bayes.errors import FetchError
from urban_bayes.io.fetch.client import LOOPBACK, SOCRATA_TOKEN, download, key_from, parsed
from urban_bayes.io.records import is_continued, is_error

SOCRATA_PATH = re.compile(r"/(resource|api/views|api/v3/views|api/geospatial)/[a-z0-9]{4}-[a-z0-9]{4}\b")
SOCRATA_DEFAULT_LIMIT = 1000


def whole_file(client: httpx.Client, url: str, target: Path) -> None:
    """Download a file. ArcGIS's pages are joined, and an answer that Socrata has cut at its limit is refused."""
    address = parsed(url)
    socrata = SOCRATA_PATH.match(address.path)
    safe = address.scheme == "https" or address.host in LOOPBACK
    download(client, url, target, token=key_from(SOCRATA_TOKEN) if socrata and safe else "")
    content = _json_in(target, url)
    if isinstance(content, dict) and is_continued(content):
        target.write_text(json.dumps(_all_pages(client, address, content, target)), encoding="utf-8")
    if socrata and socrata[1] == "resource" and "$offset" not in address.params:
        if content is None:
            content = pd.read_csv(target, usecols=[0], compression=None) if address.path.endswith(".csv") else []
        rows = len(content.get("features", []) if isinstance(content, dict) else content)
        if str(rows) == address.params.get("$limit", str(SOCRATA_DEFAULT_LIMIT)):
            raise FetchError(f"{url} sent {rows:,} rows, which is its limit. Raise $limit, or use socrata to page.")


def _json_in(path: Path, url: str) -> Any:
    """Return what a JSON answer holds, or None for any other. A server's error is raised."""
    with path.open("rb") as file:
        if not file.read(100).lstrip().startswith((b"{", b"[")):
            return None
    try:
        content = json.loads(path.read_bytes())
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":  # a record on each line
            return None
        raise FetchError(f"{url} sent JSON that is damaged or cut short.") from None
    if isinstance(content, dict) and is_error(content):
        raise FetchError(f"{url} answered with error {content['error'].get('code')}: {content['error'].get('message')}")
    return content


def _all_pages(client: httpx.Client, address: httpx.URL, first: dict[str, Any], scratch: Path) -> dict[str, Any]:
    features, page = list(first["features"]), first
    while is_continued(page):
        offset = int(address.params.get("resultOffset", 0)) + len(features)
        download(client, str(address), scratch, query={"resultOffset": str(offset)})
        page = _json_in(scratch, str(address))
        new = page.get("features") if isinstance(page, dict) else None
        if new is None or (new[:1] == features[:1]) or (not new and is_continued(page)):
            raise FetchError(f"{address} stopped at {len(features):,} rows (exceededTransferLimit), and sends no more.")
        features += new
    return {key: value for key, value in first.items() if key not in ("exceededTransferLimit", "properties")} | {
        "features": features
    }
