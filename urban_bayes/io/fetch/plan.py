"""Download a specification's files, resuming where an earlier run stopped."""

import datetime
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx
import pandas as pd

from urban_bayes.errors import require
from urban_bayes.io.fetch.client import connected
from urban_bayes.io.fetch.files import whole_file
from urban_bayes.io.fetch.portals import census_table, row_filter, socrata_table
from urban_bayes.io.files import PathLike, atomic
from urban_bayes.io.spec import Source, Spec, data_folder, read_spec
from urban_bayes.progress import progress_bar

MANIFEST, MANIFEST_VERSION = ".fetched.json", 1
UNFINISHED = "unfinished"


class Job(NamedTuple):
    """One file. It is `final` unless its month is not over."""

    name: str
    source: Source
    where: str = ""
    final: bool = True

    @property
    def digest(self) -> str:
        """Identify the request, so that a changed one is never answered by an old file."""
        request = self.source.model_dump_json(include={"download", "socrata", "census"}) + self.where
        return hashlib.sha256(request.encode()).hexdigest()


def fetch_data(path: PathLike, data: PathLike | None = None, *, progress: bool | None = None) -> pd.DataFrame:
    """Download the files that a specification names into the `data` folder, by default its own.

    A file appears only once it is whole. Those already fetched are skipped, and one that you put there
    yourself is never replaced. Keys come from SOCRATA_APP_TOKEN, which is optional, and CENSUS_API_KEY.

    Returns
    -------
    DataFrame
        Each `file` and its `status`: "fetched", "up to date" or "yours".
    """
    folder, jobs = data_folder(path, data), list({job.name: job for job in _jobs(read_spec(path))}.values())
    require(jobs, f"Nothing in {path} says where to fetch from: add download, socrata or census to a source.")
    for job in jobs:
        require(
            folder.resolve() in (folder / job.name).resolve().parents,
            f"{job.name} lies outside the data folder {folder}.",
        )
    manifest = folder / MANIFEST
    fetched: dict[str, str] = json.loads(manifest.read_text())["files"] if manifest.exists() else {}

    def record(name: str, state: str) -> None:
        fetched[name] = state
        with atomic(manifest) as scratch:
            scratch.write_text(json.dumps({"version": MANIFEST_VERSION, "files": fetched}, indent=1))

    statuses: list[str] = []
    with (
        connected() as client,
        progress_bar("Fetching files", progress) as report,
    ):
        for job in jobs:
            report(len(statuses), len(jobs))
            target = folder / job.name
            if target.exists() and fetched.get(job.name, job.digest) == job.digest:
                statuses.append("up to date" if job.name in fetched else "yours")
                continue
            with atomic(target) as scratch:
                _run(client, job, scratch)
                record(job.name, UNFINISHED)
            record(job.name, job.digest if job.final else UNFINISHED)
            statuses.append("fetched")
    return pd.DataFrame({"file": [job.name for job in jobs], "status": statuses})


def _run(client: httpx.Client, job: Job, target: Path) -> None:
    source = job.source
    if source.socrata:
        socrata_table(client, source.socrata, job.where, target).to_csv(target, index=False)
    elif source.census:
        census_table(client, source.census, target).to_csv(target, index=False)
    elif source.download:
        whole_file(client, source.download.url, target)


def _jobs(spec: Spec) -> Iterator[Job]:
    """The small files come first, so that a missing key shows at once."""
    sites = [source.sites for source in spec.inspections if source.sites]
    for source in (*spec.tables, spec.areas, *sites, *spec.inspections, *spec.reports):
        ways = [way for way in (source.download, source.socrata, source.census) if way]
        if not ways:
            continue
        name, monthly = str(source.path), source.socrata and source.socrata.date
        require(
            len(ways) == 1 and isinstance(source.path, str),
            f"{name} needs one path, and one of download, socrata and census.",
        )
        require(
            name.count("*") == bool(monthly),
            f"{name} needs a * for the month if, and only if, its socrata table has a date.",
        )
        where = row_filter(source.socrata) if source.socrata else None
        if not monthly:
            yield Job(name, source, where or "")
            continue
        require(spec.start and spec.end, f"Fetching {name} by month needs the specification's start and end.")
        today = datetime.date.today()
        for month in pd.period_range(
            spec.start, min(pd.Timestamp(spec.end) - pd.Timedelta(days=1), pd.Timestamp(today)), freq="M"
        ):
            bounds = f"{monthly} >= '{month}-01T00:00:00' AND {monthly} < '{month + 1}-01T00:00:00'"
            final = (month + 1).start_time.date() + datetime.timedelta(days=7) <= today  # portals lag by days
            yield Job(name.replace("*", str(month)), source, f"{bounds} AND ({where})" if where else bounds, final)
