import io
import os
import shutil
from dataclasses import replace

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import urban_bayes as ub
from urban_bayes.report import exports

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)


@pytest.fixture(scope="module")
def outputs(hostile_fit, tmp_path_factory):
    ub.write_outputs(hostile_fit, folder := tmp_path_factory.mktemp("outputs"))
    return folder


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
def test_the_page_in_a_browser(outputs, hostile_fit):
    problems, address = [], (outputs / "report.html").as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])
        page = browser.new_page(viewport={"width": 390, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: problems.append(message))
        page.on("request", lambda request: request.url == address or problems.append(request.url))
        page.goto(address)
        assert "This city is simulated" in page.inner_text("header")
        assert page.inner_text("h1").startswith("<script>alert(1)</script>")
        assert (page.locator("img").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 390)
        assert page.get_attribute("#gaps", "d").count("M") == 50

        assert page.is_hidden("#basis")
        page.select_option("#type", label="=SUM(A1) (no inspections)")
        assert "borrowed" in page.inner_text("#basis")
        assert (
            page.locator("#list button").all_inner_texts()
            == ub.shortlist(hostile_fit, "=SUM(A1)").areas["name"].tolist()
        )
        maps = set()
        for layer in range(6):
            page.select_option("#layer", index=layer)
            maps.add(page.inner_html("#areas"))
        assert len(maps) == 6

        page.locator("#areas path").nth(150).hover()
        row = hostile_fit.ratings().query("type == '=SUM(A1)'").iloc[150]
        assert f"{row['mean']:.2f} ({row['lower']:.2f} to {row['upper']:.2f})" in page.inner_text("#details")
        page.focus("#map")
        page.keyboard.press("ArrowUp")
        assert row["area_id"] not in page.inner_text("#details h3")
        browser.close()
    assert not problems


def test_formulas_stay_text_in_a_spreadsheet(outputs):
    for name in ("ratings", "priorities"):
        table = pd.read_csv(outputs / f"{name}.csv")
        assert "'=SUM(A1)" in set(table["type"])
        assert table["mean"].min() < 0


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
    assert "only rank areas by their reports" in (tmp_path / "report.html").read_text(encoding="utf-8")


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
