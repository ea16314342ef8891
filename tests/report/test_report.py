import io
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

import urban_bayes as ub
from urban_bayes.report import exports


def test_formulas_stay_text_in_a_spreadsheet(outputs):
    for name in ("ratings", "priorities"):
        table = pd.read_csv(outputs / f"{name}.csv")
        assert "'=SUM(A1)" in set(table["type"])
        assert table["mean"].min() < 0


def test_priorities_are_in_the_inspectors_units_and_mark_gaps(outputs, hostile_fit):
    rows = pd.read_csv(outputs / "priorities.csv", dtype={"area_id": str}).query(
        "type == @hostile_fit.training.types[7]"
    )
    scores = hostile_fit.ratings(units="inspector").query("type == @hostile_fit.training.types[7]")
    np.testing.assert_allclose(rows["score_mean"], rows[["area_id"]].merge(scores)["mean"], rtol=1e-5)
    np.testing.assert_allclose(
        rows["city_score"], np.average(scores["mean"], weights=hostile_fit.training.population), rtol=1e-5
    )
    assert (rows["gap"] > 0).tolist() == (rows["area_id"] <= "00050").tolist()


def test_the_geopackage(outputs, hostile_fit):
    layer, fields = (gpd.read_file(outputs / "ratings.gpkg", layer=name) for name in ("ratings", "fields"))
    assert all(name.isidentifier() for name in layer)
    field = fields.set_index(["type", "measure"])["field"]["=SUM(A1)", "upper"]
    np.testing.assert_allclose(layer[field], hostile_fit.ratings().query("type == '=SUM(A1)'")["upper"])
    assert layer.geom_equals(hostile_fit.training.areas).all()


def test_a_run_that_fails_halfway_leaves_the_earlier_files(outputs, fit, monkeypatch):
    before = {path.name: path.read_bytes() for path in outputs.iterdir()}
    monkeypatch.setattr(exports, "write_report", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ub.write_outputs(fit, outputs)
    assert {path.name: path.read_bytes() for path in outputs.iterdir()} == before


def test_it_says_when_areas_cannot_be_told_apart(fit, tmp_path):
    sentence = "For Rodent, the data cannot tell areas apart"
    for scale, blurred in ((1, False), (0.1, True)):
        ub.write_report(replace(fit, cells=fit.cells.assign(rating=scale * fit.cells["rating"])), tmp_path / "a.html")
        assert (sentence in (tmp_path / "a.html").read_text(encoding="utf-8")) == blurred


@pytest.mark.filterwarnings("ignore::urban_bayes.DataWarning")
def test_outputs_without_inspections(reports_only_fit, tmp_path):
    ub.write_outputs(reports_only_fit, tmp_path)
    assert "cannot say where things are worst" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_every_plot_draws_and_worse_is_orange(fit, hostile_fit, gnn, halves):
    plots = ub.plots
    figures = [
        plots.rating_map(hostile_fit, r"$\bad{$"),
        plots.uncertainty_map(fit, "Rodent"),
        plots.under_reporting_map(hostile_fit),
    ]
    figures += [plots.forest(fit, gnn), plots.predicted_observed(fit, halves[1]), plots.calibration(fit, halves[1])]
    for figure in (
        *figures,
        plots.convergence(fit),
        plots.convergence(gnn),
        plots.cluster_map(fit),
        plots.type_components(fit),
    ):
        figure.savefig(image := io.BytesIO(), dpi=40)
        assert len(image.getvalue()) > 2000
    colours = figures[0].axes[0].collections[0].get_facecolor()
    red, _, blue, _ = colours[
        hostile_fit.cells["rating"].sel(type=r"$\bad{$").where(hostile_fit.training.inhabited).to_series().argmin()
    ]
    assert red > 2 * blue
