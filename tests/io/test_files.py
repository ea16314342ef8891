import numpy as np
import pandas as pd

from urban_bayes.io.files import write_csv


def test_a_csv_keeps_its_values_and_holds_no_formula(tmp_path):
    names = ["=1+1", "\u00a0@x", 'a, "b"\nc', None, "Zoë"]
    table = pd.DataFrame({"-name": names, "value": [-1.5, np.nan, 1e-9, 1234567, 0], "flag": True, "count": -3})
    write_csv(table.assign(kind=pd.Categorical(["+a", "b", "b", None, "b"])), tmp_path / "table.csv")
    found = pd.read_csv(tmp_path / "table.csv")
    assert found.pop("'-name").fillna("").tolist() == ["'=1+1", "'\u00a0@x", 'a, "b"\nc', "", "Zoë"]
    assert found.pop("kind").fillna("").tolist() == ["'+a", "b", "b", "", "b"]
    pd.testing.assert_frame_equal(found, table.drop(columns="-name"))
