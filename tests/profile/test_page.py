"""report.html, in the Chromium on PATH."""

import json
import re
import shutil

import pytest

from tests.record.stored import RELEASED

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
PATIENCE_MS = 120_000  # Playwright's own few seconds are too few on a busy machine
expect.set_options(timeout=PATIENCE_MS)
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


@pytest.fixture
def open_report(tmp_path):
    """Opens a lone copy of the file. A script's error, or a request for more, fails the test."""
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        page, errors, requests = browser.new_page(offline=True), [], set()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda line: errors.append(line.text))
        page.on("request", lambda request: requests.add(request.url))

        def open_copy(folder):
            shutil.copy(folder / "report.html", tmp_path)
            page.goto((tmp_path / "report.html").as_uri())
            return page

        yield open_copy
        browser.close()
    assert (errors, requests) == ([], {(tmp_path / "report.html").as_uri()})


def test_advice_leads_to_the_line_and_the_lanes(application, open_report, softwave_cli, tmp_path):
    page = open_report(application().folder)
    first = page.locator("section").first.locator(".advice").first
    for text in ("Uncoalesced", "application.hip:13", "64 bytes apart", "Fix:", "</script><img"):
        expect(first).to_contain_text(text)
    assert page.locator("img").count() == 0
    expect(page.locator("#code tr.chosen")).to_contain_text(["data[i] *= 2.0f;", "global_"])
    expect(page.locator("#access")).to_contain_text("16 cache lines for 128 bytes")

    page.locator("#kernels tr", has_text="columns").click()
    expect(page.locator("#access")).to_contain_text("32 cycles, 31 of them from conflicts")
    assert page.locator("#access rect.bad").count() == 31
    page.get_by_label("Heat", exact=True).select_option("lds_conflict_cycles")
    expect(page.locator("#code tr", has_text="words[threadIdx.x * 32]")).to_contain_text("31")
    for section, pictures in (("time", 2), ("roofline", 1), ("memory", 2), ("occupancy", 3)):
        assert page.locator(f"#{section} svg").count() == pictures
    assert "NaN" not in page.locator("main").inner_html().partition("<script")[0]

    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 400

    softwave_cli("profile", "-o", tmp_path / "idle", "true")
    expect(open_report(tmp_path / "idle").locator("#advice")).to_contain_text("No kernel ran")


def test_modelled_time_and_a_record_from_before_it(
    application, open_report, softwave_cli, tmp_path
):
    run = application()
    assert "Modelled saving: about" in run.process.stderr
    assert re.search(r"application.hip:13 +memory \d+%", run.process.stderr)
    page = open_report(run.folder)
    expect(page.locator(".advice").first).to_contain_text("Modelled saving: about")
    expect(page.locator("#time")).to_contain_text("None of it is measured")
    worst = page.locator("#stalls tr").nth(1)
    expect(worst.locator("td")).to_contain_text(["application.hip:13", "Memory", "</script><img"])
    assert page.get_by_label("The waves of one SIMD").locator("rect[fill]").count() > 3
    worst.click()
    expect(page.locator("#code tr.chosen").first).to_contain_text("data[i] *= 2.0f;")

    old = json.loads((run.folder / "run.json").read_text()) | {"time_model": "roofline"}
    lines = [line for profile in old["profiles"] for line in profile["lines"]]
    for entry in (*old["profiles"], *old["advice"], *old["dispatches"], *old["transfers"], *lines):
        for name in ("timing", "stalls", "saving_ns", "end_ns", "pageable"):
            entry.pop(name, None)
    (tmp_path / "old.json").write_text(json.dumps(old))
    again = softwave_cli("profile", "--from", tmp_path / "old.json", "-o", tmp_path / "old")
    assert "saving" not in again.stderr
    page = open_report(tmp_path / "old")
    assert (page.locator("#time").count(), page.locator("#roofline svg").count()) == (0, 2)


def test_built_in_kernels_are_labelled(with_library, open_report):
    page = open_report(with_library.folder)
    expect(page.locator("#about")).to_contain_text("not those of AMD's")
    for row, is_built_in in (("softwave::", True), ("mine", False)):
        (chosen := page.locator("#kernels tr", has_text=row)).click()
        for place in (chosen, page.locator("#choice option:checked"), page.locator("#time")):
            assert ("built-in" in place.inner_text()) == is_built_in


def test_a_record_of_the_first_release(open_report, softwave_cli, tmp_path):
    softwave_cli("profile", "--from", RELEASED, "-o", tmp_path / "old")
    page = open_report(tmp_path / "old")
    expect(page.locator("#kernels")).to_contain_text("strided")
    assert page.locator(".caution").count() == 0


def test_ten_thousand_dispatches(application, open_report):
    run = application("launches", "9998")
    assert "many_launches" in run.advice("scale<1>")
    assert (run.folder / "report.html").stat().st_size < 4 << 20
    page = open_report(run.folder)
    expect(page.locator("#about")).to_contain_text("10,000")
    assert page.locator("#kernels tr").count() < 25
    page.get_by_role("button", name="Chosen kernel").click()
    canvas = page.locator("canvas")
    middle = (170 + canvas.bounding_box()["width"]) / 2
    canvas.hover(position={"x": middle, "y": canvas.bounding_box()["height"] - 36})
    expect(page.locator("#span")).to_contain_text("scale<16>")
