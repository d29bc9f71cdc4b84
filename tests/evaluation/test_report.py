import shutil

import pytest
from playwright.sync_api import sync_playwright

import netbrew
from tests.support.commands import write_specs
from tests.support.images import shapes, write_archive

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="there is no chromium on PATH")
def test_the_report_shows_its_figures_and_loads_nothing(tmp_path):
    train = write_archive(tmp_path / "train.tar.gz", shapes(["cross", "ring", HOSTILE]))
    mislabelled = {f"ring/wrong-{n}.png": image for n, image in enumerate(shapes(["cross"], 2, seed=2).values())}
    test = write_archive(tmp_path / "test.tar.gz", shapes(["cross", "ring", HOSTILE], 6, seed=1) | mislabelled)
    netbrew.train(train, test=test, solver=write_specs(tmp_path), out=tmp_path / "out")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(url := (tmp_path / "out/report.html").as_uri())

        assert (requests, complaints) == ([url], [])
        assert page.inner_text("#accuracy") == "90.0%"
        assert page.locator("#confusion tbody th").all_inner_texts() == [HOSTILE, "cross", "ring"]
        assert page.locator("#confusion td").all_inner_texts() == ["6", "", "", "", "6", "", "", "2", "6"]
        assert page.locator("#classes tr").last.inner_text().split() == ["ring", "100.0%", "75.0%", "85.7%", "8"]
        assert page.locator("#mistakes img").evaluate_all("images => images.map(image => image.naturalWidth)") == [
            16,
            16,
        ]
        assert "labelled ring" in page.inner_text("#mistakes")
        assert page.locator(".chart svg polyline").count() == 4
