"""Tables from Socrata and from the Census API, each checked for completeness."""

import json
import re
from pathlib import Path

import httpx
import pandas as pd

from urban_bayes.errors import FetchError, listing
from urban_bayes.io.fetch.client import CENSUS_KEY, LOOPBACK, SOCRATA_TOKEN, WebPageError, download, key_from, parsed
from urban_bayes.io.spec import Census, Socrata

PAGE_ROWS = 50_000
RECOUNTS = 3
# What a Socrata address may say that the paging says again. `row_filter` keeps its condition.
OUR_PARAMETERS = ("$select", "$where", "$order", "$limit", "$offset", "$query", "query", "pageNumber", "pageSize")
CENSUS_VARIABLES = 49  # and GEO_ID makes the API's limit of 50


def row_filter(source: Socrata) -> str:
    """Join the condition in a source's address, if it has one, with its `where`."""
    params = parsed(source.url).params
    in_query = re.search(
        r"(?is)\bwhere\b(.*?)(?:\b(?:order by|group by|limit)\b[^'\"]*)?$",
        params.get("query") or params.get("$query") or "",
    )
    parts = [each.strip() for each in (params.get("$where"), in_query and in_query[1], source.where) if each]
    return " AND ".join(f"({each})" for each in parts) if parts[1:] else "".join(parts)


def socrata_table(client: httpx.Client, source: Socrata, where: str, scratch: Path) -> pd.DataFrame:
    """Page through the rows in the order of a unique key, since Socrata has no order of its own."""
    address, token = parsed(source.url), key_from(SOCRATA_TOKEN)
    soda3 = "/api/v3/" in address.path
    if soda3 and not token:
        raise FetchError(f"{source.url} is a SODA3 address, which needs an app token. Set {SOCRATA_TOKEN}.")
    kept = [(name, value) for name, value in address.params.multi_items() if name not in OUR_PARAMETERS]
    url = str(
        address.copy_with(
            path=re.sub(
                r"(/export)?\.(?:csv|json|geojson)$", lambda end: "/query.csv" if end[1] else ".csv", address.path
            ),
            params=kept,
        )
    )

    def get(select: str, offset: int | None = None) -> pd.DataFrame:
        """Ask for the page at an offset or, without one, for a count."""
        clauses = {"select": select, "where": where, "order": "" if offset is None else source.key}
        if soda3:
            text = " ".join(
                f"{word.upper().replace('ORDER', 'ORDER BY')} {each}" for word, each in clauses.items() if each
            )
            query = {"query": text, "pageNumber": str(-(-(offset or 0) // PAGE_ROWS) + 1), "pageSize": str(PAGE_ROWS)}
        else:
            query = {f"${word}": each for word, each in clauses.items() if each}
            query |= {} if offset is None else {"$limit": str(PAGE_ROWS), "$offset": str(offset)}
        download(client, url, scratch, query=query, token=token)
        try:
            return pd.read_csv(scratch, dtype=str, keep_default_na=False, compression=None)
        except ValueError:
            raise FetchError(f"{source.url} did not send CSV.") from None

    columns = list(dict.fromkeys([source.key, *source.columns]))
    for _ in range(RECOUNTS):
        count = get("count(*)")
        if count.shape != (1, 1) or not count.iat[0, 0].isdigit():
            raise FetchError(f"{source.url} did not send a row count. Its address should end in .csv.")
        expected, pages = int(count.iat[0, 0]), [pd.DataFrame(columns=columns, dtype=str)]
        while (offset := sum(map(len, pages))) < expected:
            page = get(",".join(columns), offset)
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
