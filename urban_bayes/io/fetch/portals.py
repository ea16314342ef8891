"""Tables from Socrata and from the Census API, each checked for completeness."""

import json
from pathlib import Path

import httpx
import pandas as pd

from urban_bayes.errors import FetchError, listing
from urban_bayes.io.fetch.client import CENSUS_KEY, LOOPBACK, SOCRATA_TOKEN, WebPageError, download, key_from, parsed
from urban_bayes.io.spec import Census, Socrata

PAGE_ROWS = 50_000
RECOUNTS = 3
CENSUS_VARIABLES = 49  # and GEO_ID makes the API's limit of 50


def socrata_table(client: httpx.Client, source: Socrata, where: str, scratch: Path) -> pd.DataFrame:
    """Page through the rows in the order of a unique key, since Socrata has no order of its own."""

    def get(query: dict[str, str]) -> pd.DataFrame:
        download(
            client,
            source.url,
            scratch,
            query=query | ({"$where": where} if where else {}),
            token=key_from(SOCRATA_TOKEN),
        )
        try:
            return pd.read_csv(scratch, dtype=str, keep_default_na=False, compression=None)
        except ValueError as error:
            raise FetchError(f"{source.url} did not send CSV: {error}") from None

    columns = list(dict.fromkeys([source.key, *source.columns]))
    for _ in range(RECOUNTS):
        count = get({"$select": "count(*)"})
        if count.shape != (1, 1) or not count.iat[0, 0].isdigit():
            raise FetchError(f"{source.url} did not send a row count. Its address should end in .csv.")
        expected, pages = int(count.iat[0, 0]), [pd.DataFrame(columns=columns, dtype=str)]
        while (offset := sum(map(len, pages))) < expected:
            page = get(
                {"$select": ",".join(columns), "$order": source.key, "$limit": str(PAGE_ROWS), "$offset": str(offset)}
            )
            if page.empty:
                break
            if missing := set(columns) - set(page.columns):
                raise FetchError(f"{source.url} did not send the columns {listing(sorted(missing))}.")
            pages.append(page)
        rows = pd.concat(pages, ignore_index=True)
        if len(rows) == rows[source.key].nunique() == expected:
            return rows[source.columns]
    raise FetchError(
        f"{source.url} counts {expected:,} rows{f' where {where}' if where else ''}, but sent {len(rows):,} with "
        f"{rows[source.key].nunique():,} distinct values of {source.key}. The key must be unique, "
        "and the data may be being updated."
    )


def census_table(client: httpx.Client, source: Census, scratch: Path) -> pd.DataFrame:
    """Return `GEO_ID` and the variables for every tract of the counties."""
    host, key = parsed(source.url).host, key_from(CENSUS_KEY)
    if not key:
        raise FetchError(
            f"The Census API needs a key. Get one at https://api.census.gov/data/key_signup.html and set {CENSUS_KEY}."
        )
    if not host.endswith(".census.gov") and host not in LOOPBACK:
        raise FetchError(f"{source.url} is not the Census Bureau's, so your key will not be sent to it.")
    parts = []
    for first in range(0, len(source.variables), CENSUS_VARIABLES):
        names = source.variables[first : first + CENSUS_VARIABLES]
        query = {
            "get": ",".join(["GEO_ID", *names]),
            "for": "tract:*",
            "in": f"state:{source.state} county:{','.join(source.counties)}",
        }
        try:
            download(client, source.url, scratch, query=query | {"key": key}, retry_pages=False)
            header, *rows = json.loads(scratch.read_bytes())
            table = pd.DataFrame(rows, columns=header)
            parts.append(table.set_index("GEO_ID")[names])
        except WebPageError:
            raise FetchError(
                f"{source.url} sent a web page, as it does for a wrong or inactive {CENSUS_KEY}."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise FetchError(f"{source.url} did not send a table of {listing(names, 3)}.") from None
        if absent := set(source.counties) - set(table.get("county", source.counties)):
            raise FetchError(f"{source.url} sent no tract for the counties {listing(sorted(absent))}.")
    return pd.concat(parts, axis=1).reset_index()
