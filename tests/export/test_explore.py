"""The interactive map, in a real browser with the system's copy of Leaflet."""

import html
from pathlib import Path

import pytest
from selenium.webdriver.common.by import By

from tests.export.browser import show
from tests.support import require

SCRIPTS = Path("/usr/share/javascript")


@pytest.fixture
def opened(browser, tmp_path):
    require((SCRIPTS / "leaflet").exists() and (SCRIPTS / "jquery").exists(), "no Leaflet here")

    def opened(page):
        page.default_js = [(x, (SCRIPTS / x / f"{x}.js").as_uri()) for x in ("leaflet", "jquery")]
        page.default_css = [("leaflet", (SCRIPTS / "leaflet/leaflet.css").as_uri())]
        next(iter(page._children.values())).tiles = "data:,"  # the background is on the web
        page.save(tmp_path / "map.html")
        assert 'src="http' not in (tmp_path / "map.html").read_text("utf-8")
        browser.get_log("browser")
        show(browser, tmp_path / "map.html", 1100)
        return {x.text: x for x in browser.find_elements(By.CSS_SELECTOR, "label")}

    return opened


def legends(browser):
    return [
        x.text
        for x in browser.find_elements(By.CSS_SELECTOR, "body > div")
        if "position: absolute" in x.get_attribute("style") and x.is_displayed()
    ]


def test_it_offers_species_corridors_and_the_plan_each_with_its_legend(finished, browser, opened):
    choices = opened(finished("demo").explore())
    (legend,) = legends(browser)
    assert legend.startswith("Habitat index")
    for name, words in {
        "Lynx lynx, 2025": "chance of detection",
        "Corridors: lynx, 2025": "Core",
        "Land to protect, 2025": "Recommended",
        "When land was first lost, 2020 to 2025": "Not lost",
    }.items():
        choices[name].click()
        (legend,) = legends(browser)
        assert words in legend
        assert len(browser.find_elements(By.CSS_SELECTOR, "img.leaflet-image-layer")) == 1
    assert [x for x in browser.get_log("browser") if x["source"] == "javascript"] == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("species", "Martes martes"),
        ("corridors", "Corridors: lynx"),
        ("lynx", "Corridors: lynx"),
        ("priorities", "Land to protect"),
    ],
)
def test_a_topic_chooses_its_maps(finished, name, expected):
    page = html.unescape(finished("demo").explore(name).get_root().render())
    assert expected in page and "Habitat index" not in page
