import signal
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from urban_bayes.io.files import staged, write_csv


def test_a_csv_keeps_its_values_and_holds_no_formula(tmp_path):
    names = ["=1+1", "\u00a0@x", 'a, "b"\nc', None, "Zoë"]
    table = pd.DataFrame({"-name": names, "value": [-1.5, np.nan, 1e-9, 1234567, 0], "flag": True, "count": -3})
    write_csv(table.assign(kind=pd.Categorical(["+a", "b", "b", None, "b"])), tmp_path / "table.csv")
    found = pd.read_csv(tmp_path / "table.csv")
    assert found.pop("'-name").fillna("").tolist() == ["'=1+1", "'\u00a0@x", 'a, "b"\nc', "", "Zoë"]
    assert found.pop("kind").fillna("").tolist() == ["'+a", "b", "b", "", "b"]
    pd.testing.assert_frame_equal(found, table.drop(columns="-name"))


def test_an_earlier_runs_other_files_move_aside(tmp_path):
    for name in ("a", "b", "mine"):
        (tmp_path / name).write_text("old")
    with staged(tmp_path, outdated=["a", "b", "c"]) as scratch:
        (scratch / "a").write_text("new")
    found = {path.relative_to(tmp_path).as_posix(): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert found == {"a": "new", "earlier/b": "old", "mine": "old"}


def test_a_ctrl_c_that_a_library_swallows_still_stops_the_write(tmp_path):
    (tmp_path / "a").write_text("old")
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(KeyboardInterrupt), staged(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, handler)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
