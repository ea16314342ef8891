"""The page in a real browser, with a real pointer. Its names are ones that could be taken for code."""

import os
import re
import shutil
import unicodedata

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from pypdf import PdfReader

import urban_bayes as ub

CHROMIUM = os.environ.get("CHROMIUM") or next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="no Chromium")
RATED, UNRATED = "<script>alert(1)</script>", "=SUM(A1)"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, outputs):
    problems, page = [], browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(10_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: problems.append(message))
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    page.goto((outputs / "report.html").as_uri())
    yield page
    page.close()
    assert not problems


def choose(page, kind):
    page.select_option("#type", label=kind)
    expect(page.locator("#list-title")).to_contain_text(kind)


def pinned(page, area):
    expect(page.locator("#details h3")).to_contain_text(area)


def middle_of(page, at):
    box = page.locator("#areas path").nth(at).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_names_stay_text_and_the_list_is_the_librarys(page, hostile_fit):
    assert page.inner_text("h1").startswith(RATED)
    assert "This city is simulated" in page.inner_text("header")
    assert page.locator("img, #districts b").count() == 0
    assert page.get_attribute("#gaps", "d").count("M") == 50
    assert page.is_hidden("#basis")
    choose(page, UNRATED)
    listed = ub.shortlist(hostile_fit, UNRATED).areas
    assert "borrowed" in page.inner_text("#basis")
    assert page.locator("#list tbody button").all_inner_texts() == listed["name"].tolist()
    assert page.locator("#list small").count() == (listed["gap"] > 0).sum()
    assert page.locator("#markers text").all_text_contents()[::-1] == [str(at + 1) for at in range(len(listed))]
    page.get_by_role("button", name="Reports", exact=True).first.click()
    assert (
        page.locator("#list tbody td:last-child").all_inner_texts()
        == listed["reports"].sort_values().astype(str).tolist()
    )


def test_an_area_is_chosen_by_click_row_search_and_key_and_stays_pinned(page, hostile_fit):
    choose(page, UNRATED)
    page.click("nav >> text=Map and list")
    page.mouse.click(*middle_of(page, 150))
    pinned(page, "00151")
    row = hostile_fit.ratings().query("type == @UNRATED").iloc[150]
    assert f"{row['mean']:.2f} ({row['lower']:.2f} to {row['upper']:.2f})" in page.inner_text("#details")
    page.mouse.move(*middle_of(page, 20))
    assert "00021" in page.inner_text("#hovered")
    pinned(page, "00151")
    page.keyboard.press("ArrowUp")
    expect(page.locator("#details h3")).not_to_contain_text("00151")

    page.locator("#list tbody button").nth(2).click()
    pinned(page, ub.shortlist(hostile_fit, UNRATED).areas["area_id"][2])
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.9)
    page.fill("#search", "harbour ISLAND")
    page.click("#found button")
    pinned(page, "00200")
    page.fill("#search", "00077")
    page.keyboard.press("Enter")
    pinned(page, "00077")


def test_zoom_and_pan_choose_nothing(page):
    page.click("nav >> text=Map and list")
    (x, y), width = middle_of(page, 0), page.locator("#areas path").first.bounding_box()["width"]
    page.mouse.move(x, y)
    for _ in range(3):
        page.mouse.wheel(0, -100)
    expect(page.locator("#map")).to_have_class("zoomed")
    page.click("#zoom-in")
    assert page.locator("#areas path").first.bounding_box()["width"] > 2 * width
    x, y = middle_of(page, 0)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 60, y + 30, steps=4)
    page.mouse.up()
    assert middle_of(page, 0) == pytest.approx((x + 60, y + 30), abs=1)
    assert "area=" not in page.url


def test_a_link_a_reload_and_back_give_the_same_view(page):
    def view():
        return [page.inner_html(each) for each in ("#areas", "#list", "#details")] + [
            page.input_value(each) for each in ("#type", "#layer")
        ]

    choose(page, RATED)
    page.select_option("#layer", "Under-reporting")
    expect(page.locator("#meaning")).to_contain_text("odds")
    page.locator("#list tbody button").first.click()
    expect(page.locator("#details figure")).to_be_visible()
    first = view()
    choose(page, UNRATED)
    assert view() != first
    page.go_back()
    expect(page.locator("#list-title")).to_contain_text(RATED)
    assert [each.replace(' class=""', "") for each in view()] == [each.replace(' class=""', "") for each in first]
    page.reload()
    assert view()[1:] == first[1:]


def test_what_is_unsure_is_faint_on_every_layer(page, hostile_fit):
    choose(page, RATED)
    odds, ratings = (
        ub.under_reporting(hostile_fit, RATED),
        hostile_fit.ratings().query("type == @RATED")[hostile_fit.training.inhabited],
    )
    average = (
        ratings["mean"] * (people := hostile_fit.training.population[hostile_fit.training.inhabited])
    ).sum() / people.sum()
    lost = ub.missing_reports(hostile_fit, RATED)
    unsure = {
        "Under-reporting": (odds["lower"] < 1) & (odds["upper"] > 1),
        "Missing reports": (lost["lower"] < 0) & (lost["upper"] > 0),
        "Condition": (ratings["lower"] < average) & (ratings["upper"] > average),
    }
    for layer, marked in unsure.items():
        page.select_option("#layer", layer)
        expect(page.locator("#areas .unsure")).to_have_count(int(marked.sum()))
        assert page.is_hidden("#nothing")
    page.select_option("#layer", "Change")
    expect(page.locator("#nothing")).to_contain_text("Nothing is clear")
    for layer in page.locator("#layer option").all_inner_texts():
        page.select_option("#layer", layer)
        page.wait_for_timeout(20)
        assert "NaN" not in page.inner_text("#legend")


def test_each_table_downloads_with_the_pages_figures(page):
    choose(page, RATED)
    page.evaluate("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.locator(".download").count() == page.locator("table").count() > 5
    for at in (0, 1, 2):
        with page.expect_download() as download:
            page.locator(".download").nth(at).click()
        cells = page.locator("table").nth(at).locator("tbody td:not(.picture)").all_inner_texts()
        found = pd.read_csv(download.value.path(), dtype=str, keep_default_na=False).to_numpy().ravel().tolist()
        assert [each.removeprefix("'") for each in found] == [each.strip() for each in cells]
        assert not any(each.startswith(("=", "@", "+")) for each in found)


def test_printing_loses_no_section_and_cuts_no_table(page, tmp_path):
    wanted = page.locator("h2, summary, table tr:last-child td:last-child, #checks p").all_text_contents()
    page.pdf(
        path=tmp_path / "report.pdf", format="A4", margin=dict.fromkeys(("left", "right", "top", "bottom"), "15mm")
    )
    printed = "".join("".join(each.extract_text().split()) for each in PdfReader(tmp_path / "report.pdf").pages)
    printed = unicodedata.normalize("NFKC", printed)
    assert not [each for each in wanted if "".join(each.split()) not in printed]


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator("#list tbody button").first.click()
    expect(page.locator("#details figure")).to_be_attached()
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#map").bounding_box()["width"] > 340


@pytest.mark.filterwarnings("ignore::urban_bayes.DataWarning")
def test_without_inspections_it_speaks_only_of_reports(page, reports_only_fit, tmp_path):
    ub.write_report(reports_only_fit, tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#list tbody button").first.click()
    expect(page.locator("#details h3")).to_be_visible()
    text = (
        " ".join(page.locator("h1, #explore, #coefficients").all_inner_texts()).lower().replace("street condition", "")
    )
    assert not [word for word in ("condition", "worst", "priority", "nan") if re.search(rf"\b{word}", text)]
