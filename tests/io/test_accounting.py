"""Every row is kept, or counted under a reason, or the read is refused."""

import gzip
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st
from toy import assert_same_rows, left_out, workbook

import urban_bayes as ub
from urban_bayes.io import delimited

REPORTS, VISITS = toy.events(reports=200)
VISITS = VISITS.assign(rating=60.0 + np.arange(len(VISITS)) % 37)
CLEAN = ub.read_inspections(VISITS)


def saved(folder, **tables):
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return folder / "*.csv"


@pytest.mark.filterwarnings("ignore::urban_bayes.DataWarning")
@settings(max_examples=60)
@given(
    st.integers(0, 10**6), st.sampled_from(["quote", "quotes", "cut", "line ends", "sheets"]), st.sampled_from(",\t;")
)
def test_damage_never_loses_a_row_in_silence(seed, damage, separator):
    rng = np.random.default_rng(seed)
    rows = VISITS.assign(note="ok")[rng.permutation([*VISITS, "note"])]
    text, size = rows.to_csv(index=False, sep=separator), len(rows)
    cells = [each.end() for each in re.finditer(f"[{separator}\n]", text)][len(rows.columns) : -1]
    for at in sorted(rng.choice(cells, {"quote": 1, "quotes": 2}.get(damage, 0), replace=False), reverse=True):
        text = f'{text[:at]}"{text[at:]}'
    if damage == "cut":
        text = text[: rng.integers(len(text) // 2, len(text))]
        size = len(text.splitlines()) - 1
    if damage == "line ends":
        text = re.sub("\n", lambda _: rng.choice(["\n", "\r\n", "\r", "\n\n"]), text)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "a.csv").write_bytes(text.encode())
        if damage == "sheets":
            first, last = sorted(rng.integers(1, size, 2))
            path = workbook(path.with_suffix(".xlsx"), One=rows[:last], Two=rows[first:].assign(extra=1))
        try:
            found = ub.read_inspections(path)
        except ub.InputError as error:
            assert damage in ("quote", "quotes", "cut")
            assert re.search(r"'a\.csv': at line \d+", str(error))
            return
    if damage in ("line ends", "sheets"):
        assert_same_rows(found, CLEAN)
    else:
        assert len(found) + sum(left_out(found).values()) == size
        assert set(found["rating"]) <= set(CLEAN["rating"]) and set(found["date"]) <= set(CLEAN["date"])


@pytest.mark.parametrize("large", [False, True])
def test_an_open_quote_is_refused_by_its_line_without_its_text(tmp_path, monkeypatch, large):
    monkeypatch.setattr(delimited, "LARGE_FILE", 0 if large else 10**9)
    lines = VISITS.assign(note="9 Invented Ave").to_csv(index=False).splitlines(keepends=True)
    lines[30] = lines[30].replace("9 I", '"9 I')
    (tmp_path / "a.csv").write_text("".join(lines))
    with pytest.raises(ub.InputError, match=r"at line 31, a quote") as caught:
        ub.read_inspections(tmp_path / "a.csv")
    assert "Invented" not in str(caught.value)


@pytest.mark.parametrize("large", [False, True])
def test_a_cut_archive_is_refused(tmp_path, monkeypatch, large):
    monkeypatch.setattr(delimited, "LARGE_FILE", 0 if large else 10**9)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(pd.concat([VISITS] * 500).to_csv().encode())[:-6])
    with pytest.raises(ub.InputError, match="cut short"):
        ub.read_inspections(tmp_path / "a.csv.gz")


def test_a_value_that_was_cut_is_left_out(tmp_path):
    (tmp_path / "a.csv").write_text(VISITS.to_csv(index=False)[:-4])
    with pytest.warns(ub.DataWarning, match="ends inside row 90 of 'a.csv'"):
        assert_same_rows(ub.read_inspections(tmp_path / "a.csv"), CLEAN[:-1])


@pytest.mark.parametrize("columns", [list(VISITS), ["date", "type", "site_id", "rating"]])
def test_a_file_downloaded_twice_counts_once(tmp_path, columns):
    rows = pd.concat([VISITS, VISITS[:2]])[columns]  # two visits that really are alike
    found = ub.read_inspections(saved(tmp_path, a=rows, b=rows))
    assert (len(found), left_out(found)) == (92, {"repeating a row of an earlier file or sheet": 92})


def test_coarse_rows_that_match_by_chance_are_all_kept(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "date": [toy.day(each) for each in rng.integers(30, size=900)],
            "type": "Rats",
            "area_id": rng.integers(9, size=900),
        }
    )
    assert len(ub.read_reports(saved(tmp_path, phone=rows[:700], web=rows[700:]))) == 900


@pytest.mark.parametrize("cut", [100, 190, 199])
def test_ids_that_restart_in_each_file_lose_nothing(tmp_path, cut):
    first, second = (part.assign(id=range(len(part))) for part in (REPORTS[:cut], REPORTS[cut:]))
    assert len(ub.read_reports(saved(tmp_path, a=first, b=second, b_again=second))) == 200


def test_a_file_that_lacks_a_column_is_named(tmp_path):
    files = saved(tmp_path, a=REPORTS[:150], b=REPORTS[150:].rename(columns={"lon": "X", "lat": "Y"}))
    with pytest.raises(ub.InputError, match=r"'b\.csv' has nothing to place its rows by: it lacks 'lat', 'lon'"):
        ub.read_reports(files)
    with pytest.warns(ub.DataWarning, match="'b.csv' lacks 'id'"):
        assert len(ub.read_reports(saved(tmp_path, b=REPORTS[140:].drop(columns="id")))) == 200


def test_sheets_of_different_tables_need_the_sheet_key(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Asked=REPORTS.drop(columns="id"), Seen=VISITS)
    for read in (ub.read_reports, ub.read_inspections):
        with pytest.raises(ub.InputError, match="Set sheet to those that you want of 'Asked', 'Seen'"):
            read(path)
    assert (len(ub.read_reports(path, sheet="asked")), len(ub.read_inspections(path, sheet=["Seen"]))) == (200, 90)
    with pytest.raises(ub.InputError, match="Did you mean 'Seen'"):
        ub.read_inspections(path, sheet="Sen")


def test_a_sheet_that_goes_on_without_a_header_is_not_passed_over(tmp_path):
    path = workbook(tmp_path / "a.xlsx", One=VISITS[:50], Two=VISITS[51:].set_axis(VISITS.iloc[50], axis=1))
    with pytest.raises(ub.InputError, match=r"'Two' in 'a\.xlsx'.*is the header missing"):
        ub.read_inspections(path)


@pytest.mark.parametrize(
    ("rows", "message"), [(VISITS[:0], "no rows in"), (VISITS.assign(type=None), "90 without a type")]
)
def test_a_source_with_nothing_to_use_is_refused(tmp_path, rows, message):
    for source in (rows, saved(tmp_path, a=rows)):
        with pytest.raises(ub.InputError, match=message):
            ub.read_inspections(source)
