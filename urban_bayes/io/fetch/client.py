"""HTTP with bounded retries, and keys that stay out of every message."""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, quote_plus

import httpx

from urban_bayes.errors import FetchError

SOCRATA_TOKEN, CENSUS_KEY = "SOCRATA_APP_TOKEN", "CENSUS_API_KEY"
ATTEMPTS = 6
FIRST_WAIT, LONGEST_WAIT = 1.0, 60.0
RETRIED = (202, 408, 429, 500, 502, 503, 504)
KEY_IN_URL = re.compile(r"(?i)([?&][\w$%]*(?:key|token)=|://[^/\s:@]+:(?=[^/\s@]+@))[^&\s\"'@]+")
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def without_keys(text: str) -> str:
    """Blank the keys out of what a server or a library said."""
    for secret in filter(None, map(key_from, (SOCRATA_TOKEN, CENSUS_KEY))):
        for form in (secret, quote(secret, safe=""), quote_plus(secret)):
            text = text.replace(form, "***")
    return " ".join(KEY_IN_URL.sub(r"\1***", text).split())[:800]


@contextmanager
def connected() -> Iterator[httpx.Client]:
    """Yield a client. While it is open, no key reaches httpx's log or an error."""

    def blank(record: logging.LogRecord) -> bool:
        record.msg, record.args = without_keys(record.getMessage()), ()
        return True

    loggers = [logging.getLogger(name) for name in ("httpx", "httpcore.http11")]
    for logger in loggers:
        logger.addFilter(blank)
    try:
        with httpx.Client(timeout=httpx.Timeout(300, connect=20)) as client:
            yield client
    except FetchError as error:
        raise FetchError(without_keys(str(error))) from None
    finally:
        for logger in loggers:
            logger.removeFilter(blank)


class WebPageError(FetchError):
    """The server sent a web page in place of data."""


def key_from(variable: str) -> str:
    """Read a key from the environment."""
    return os.environ.get(variable, "").strip()


def parsed(url: str) -> httpx.URL:
    """Read an HTTP address."""
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise FetchError(f"{url} is not a URL: {error}") from None
    if address.scheme not in ("http", "https") or not address.host:
        raise FetchError(f"{url} is not an http or https URL.")
    return address


def download(
    client: httpx.Client,
    url: str,
    target: Path,
    *,
    query: dict[str, str] | None = None,
    token: str = "",
    retry_pages: bool = True,
) -> None:
    """Stream a response to a file. No key follows a redirect, which would hand it on."""
    address, problem, wait = parsed(url).copy_merge_params(query or {}), "", 0.0
    secret = bool(token) or "key" in (query or {})
    if secret and address.scheme != "https" and address.host not in LOOPBACK:
        raise FetchError(f"{url} is not https, so your key will not be sent to it.")
    if not (token.isascii() and token.isprintable()):
        raise FetchError(f"{SOCRATA_TOKEN} holds characters that no token has.")
    page = False
    for attempt in range(ATTEMPTS):
        time.sleep(min(wait, LONGEST_WAIT))
        wait, page = FIRST_WAIT * 2**attempt, False
        try:
            with client.stream(
                "GET", address, headers={"X-App-Token": token} if token else {}, follow_redirects=not secret
            ) as response:
                status, asked = response.status_code, response.headers.get("Retry-After", "")
                if status in RETRIED:
                    problem, wait = f"status {status}", float(asked) if asked.isdigit() else wait
                    continue
                if token and response.next_request:
                    return download(client, str(response.next_request.url), target, retry_pages=retry_pages)
                if status != 200:
                    kind = WebPageError if response.is_redirect else FetchError
                    raise kind(
                        f"{url} answered with status {status}: {without_keys(response.read().decode(errors='replace'))}"
                    )
                with target.open("wb") as file:
                    file.writelines(response.iter_bytes())
        except httpx.HTTPError as error:
            problem = without_keys(f"{type(error).__name__}: {error}")
            continue
        with target.open("rb") as file:
            page = file.read(512).lstrip(b"\xef\xbb\xbf \t\r\n").lower().startswith((b"<!doctype", b"<html"))
        if not page and "html" not in response.headers.get("Content-Type", ""):
            return
        problem, page = "a web page in place of data", True
        if not retry_pages:
            break
    raise (WebPageError if page else FetchError)(f"{url} failed after {attempt + 1} attempts, the last with {problem}.")
