"""Fetching, against a local server that pages, throttles, fails halfway and answers 200 with HTML."""

import json
import logging
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlparse

import pandas as pd
import pytest

import urban_bayes as ub
from urban_bayes import FetchError
from urban_bayes.io.fetch import client, portals

TOKEN, KEY = "token-1234", "key/5678"
ROWS = pd.DataFrame(
    {
        "key": [f"{at:03}" for at in range(50)],
        "date": pd.date_range("2024-01-01", periods=50).astype(str) + "T00:00:00",
        "type": "a\nb",
    }
)
SPEC = """
start = 2024-01-01
end = 2024-03-01
[areas]
path = "tracts.geojson"
download.url = "{url}/tracts"
[[tables]]
path = "acs.csv"
census = {{ url = "{url}/acs", state = "36", counties = ["005"], variables = {variables} }}
[[reports]]
path = "311/*.csv.gz"
socrata = {{ url = "{url}/311.csv", date = "date", key = "key", columns = ["key", "date", "type"] }}
"""


class Portal(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlparse(self.path), self.server
        query = dict(parse_qsl(url.query))
        server.seen.append((url.path, query, self.headers.get("X-App-Token")))
        status, body = 200, self.answer(url.path, query)
        fault = server.fault(len(server.seen), url.path, query)
        if isinstance(fault, int):
            status, body = fault, f"No: {self.path} {self.headers.get('X-App-Token')}"
        elif fault == "html":
            body = "<html>Down for maintenance</html>"
        elif fault == "repeat":
            body = self.answer(url.path, query | {"$offset": "0"})
        self.send_response(status)
        self.send_header("Content-Length", str(len(body) + 99 * (fault == "cut")))
        self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body.encode())

    def answer(self, path, query):
        if path == "/tracts":
            return "{}"
        if path == "/acs":
            names = query["get"].split(",")
            return (
                json.dumps([[*names, "county"], ["1400000US36005000100", *names[1:], "005"]])
                if len(names) <= 50
                else ""
            )
        if path == "/arcgis/query":
            at = int(query.get("resultOffset", 0)) * (query["paging"] == "yes")
            features = [{"attributes": row} for row in ROWS[at : at + 20].to_dict("records")]
            return json.dumps({"features": features, "exceededTransferLimit": at + 20 < len(ROWS)})
        if path == "/arcgis/broken":
            return json.dumps({"error": {"code": 498, "message": "Invalid token"}})
        if path == "/resource/abcd-1234.csv":
            return ROWS[: int(query["$limit"])].to_csv(index=False)
        if path == "/api/v3/views/abcd-1234/query.csv":
            select, where, order = re.fullmatch("SELECT (.*) WHERE (.*?)(?: ORDER BY (.*))?", query["query"]).groups()
            size = int(query["pageSize"])
            query = {"$select": select, "$where": where, "$order": order, "$limit": size} | {
                "$offset": size * (int(query["pageNumber"]) - 1)
            }
        first, last = re.findall("'(.*?)'", query["$where"])[:2]
        rows = ROWS[(ROWS["date"] >= first) & (ROWS["date"] < last)]
        rows = rows[rows["key"] < "040"] if "key < '040'" in query["$where"] else rows
        if query["$select"] == "count(*)":
            return f"count\n{len(rows)}\n"
        rows = rows.sample(frac=1).sort_values(query["$order"])
        return rows[int(query["$offset"]) :][: int(query["$limit"])].to_csv(index=False)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(portals, "PAGE_ROWS", 12)
    monkeypatch.setenv("SOCRATA_APP_TOKEN", TOKEN)
    monkeypatch.setenv("CENSUS_API_KEY", KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Portal) as running:
        running.seen, running.fault, running.spec = [], lambda *_: None, tmp_path / "city.toml"
        running.spec.write_text(
            SPEC.format(url=f"http://127.0.0.1:{running.server_port}", variables=[f"V{at}" for at in range(60)])
        )
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


def fetched(folder):
    return pd.concat([pd.read_csv(path, dtype=str) for path in sorted(folder.glob("311/*"))], ignore_index=True)


def test_every_row_arrives_once_through_faults(server, tmp_path):
    faults = {2: 429, 4: "cut", 7: 202, 8: "html", 10: 503, 11: "cut"}
    server.fault = lambda number, *_: faults.get(number)
    assert set(ub.fetch_data(server.spec)["status"]) == {"fetched"}
    pd.testing.assert_frame_equal(fetched(tmp_path), ROWS)
    assert pd.read_csv(tmp_path / "acs.csv").shape == (1, 61)
    assert {(path, token) for path, _, token in server.seen} == {("/acs", None), ("/tracts", None), ("/311.csv", TOKEN)}
    assert not any(secret.encode() in path.read_bytes() for path in tmp_path.rglob("*.*") for secret in (TOKEN, KEY))


def test_a_failure_halfway_resumes_and_a_changed_query_fetches_again(server, tmp_path):
    server.fault = lambda _, __, query: (
        500 if ">= '2024-02" in query.get("$where", "") and query.get("$offset") == "12" else None
    )
    with pytest.raises(FetchError, match="after 6 attempts"):
        ub.fetch_data(server.spec)
    assert [path.name for path in (tmp_path / "311").iterdir()] == ["2024-01.csv.gz"]
    server.fault = lambda *_: None
    assert ub.fetch_data(server.spec)["status"].tolist() == ["up to date"] * 3 + ["fetched"]
    pd.testing.assert_frame_equal(fetched(tmp_path), ROWS)
    server.spec.write_text(server.spec.read_text().replace('key = "key"', 'key = "key", where = "1 = 1"'))
    assert ub.fetch_data(server.spec)["status"].tolist() == ["up to date"] * 2 + ["fetched"] * 2


@pytest.mark.parametrize(
    ("path", "fault", "message"),
    [
        ("/311.csv", "repeat", "counts 31 rows"),
        ("/311.csv", "html", "web page"),
        ("/acs", "html", "wrong or inactive"),
        ("/acs", 400, "status 400"),
        ("/311.csv", 403, "status 403"),
    ],
)
def test_a_bad_answer_is_an_error_without_the_keys(server, path, fault, message):
    server.fault = lambda _, asked, __: fault if asked == path else None
    with pytest.raises(FetchError, match=message) as caught:
        ub.fetch_data(server.spec)
    assert not re.search("1234|5678", str(caught.value))


def test_your_own_file_is_kept_and_a_missing_key_is_named(server, tmp_path, monkeypatch):
    monkeypatch.delenv("CENSUS_API_KEY")
    with pytest.raises(FetchError, match="set CENSUS_API_KEY"):
        ub.fetch_data(server.spec)
    (tmp_path / "acs.csv").write_text("mine")
    assert (ub.fetch_data(server.spec)["status"][0], (tmp_path / "acs.csv").read_text()) == ("yours", "mine")


def test_nothing_is_written_outside_the_data_folder(server):
    server.spec.write_text(server.spec.read_text().replace("acs.csv", "../acs.csv"))
    with pytest.raises(ub.InputError, match="outside the data folder"):
        ub.fetch_data(server.spec)


@pytest.mark.parametrize(
    "address", ["311.csv?$where=key < '040'", "api/v3/views/abcd-1234/query.json?query=SELECT * WHERE key < '040'"]
)
def test_a_condition_in_the_address_is_kept(server, tmp_path, address):
    server.spec.write_text(server.spec.read_text().replace("311.csv", address))
    ub.fetch_data(server.spec)
    pd.testing.assert_frame_equal(fetched(tmp_path), ROWS[:40])


def test_no_key_is_logged(server, caplog):
    with caplog.at_level(logging.DEBUG):
        ub.fetch_data(server.spec)
    assert ("/acs" in caplog.text, "5678" in caplog.text) == (True, False)


def downloaded(server, address):
    server.spec.write_text(server.spec.read_text().replace('/tracts"', f'/{address}"'))
    ub.fetch_data(server.spec)
    return server.spec.with_name("tracts.geojson").read_text()


def test_arcgis_pages_are_joined(server):
    answer = json.loads(downloaded(server, "arcgis/query?paging=yes"))
    assert answer == {"features": [{"attributes": row} for row in ROWS.to_dict("records")]}


def test_a_download_from_socrata_has_the_token(server):
    assert downloaded(server, "resource/abcd-1234.csv?$limit=99") == ROWS.to_csv(index=False)
    assert server.seen[2][::2] == ("/resource/abcd-1234.csv", TOKEN)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("arcgis/broken?token=secret", r"token=\*\*\* answered with error 498"),
        ("arcgis/query?paging=no", "stopped at 20 rows"),
        ("resource/abcd-1234.csv?$limit=30", "30 rows, which is its limit"),
    ],
)
def test_an_error_or_a_cut_answer_is_not_kept(server, tmp_path, address, message):
    with pytest.raises(FetchError, match=message):
        downloaded(server, address)
    assert not (tmp_path / "tracts.geojson").exists()
