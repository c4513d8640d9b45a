"""The report, as a real browser shows it."""

import base64
import io
import json
import re
import shutil

import numpy as np
import pytest
import shapely
from PIL import Image, ImageColor

import conservai_geo as cg
from conservai_geo.export.atlas import Atlas
from tests.export import awkward as names
from tests.export.browser import show
from tests.studies import cover_study, write_raster, write_shapes

SECTIONS = [
    *("findings", "habitat", "hectares", "connectivity", "weights", "limits", "methods", "credits")
]
WIDTHS = """return [...document.querySelectorAll("figure")].map(figure => [
    figure.querySelector("image").getBoundingClientRect().width,
    figure.querySelector(".scale i").getBoundingClientRect().width,
    figure.querySelector(".scale").textContent,
    figure.querySelector(".scale").getBoundingClientRect().left
        - figure.querySelector(".legend").getBoundingClientRect().right])"""
TABLE = """const table = [...document.querySelectorAll(".table")].find(
    table => table.querySelector("h4").textContent.startsWith(arguments[0]));
return [...table.querySelectorAll("tr")].map(
    row => [...row.cells].map(cell => cell.textContent.trim()))"""


@pytest.fixture
def result(request, finished):
    return (
        request.getfixturevalue("awkward")
        if request.param == "awkward"
        else finished(request.param)
    )


def words(browser, selector="body"):
    return browser.find_element("css selector", selector).get_attribute("textContent")


def table(browser, caption):
    headers, *rows = browser.execute_script(TABLE, caption)
    return [dict(zip(headers, row, strict=True)) for row in rows]


def requests(browser):
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    sent = (event for event in events if event["method"] == "Network.requestWillBeSent")
    return {event["params"]["request"]["url"] for event in sent}


def assert_laid_out(browser, result, width):
    show(browser, result.folder / "report.html", width)
    page = browser.execute_script(
        "const e = document.documentElement; return [e.scrollWidth, e.clientWidth]"
    )
    assert page[0] <= page[1]
    figures = browser.execute_script(WIDTHS)
    assert figures
    for image, bar, label, gap in figures:
        length, unit = label.split()
        metres = float(length) * {"m": 1, "km": 1000}[unit]
        assert bar == pytest.approx(image * metres / result.grid.boundingbox.span_x, abs=0.5)
        assert gap >= 0


@pytest.mark.parametrize(
    "result",
    ["demo", "awkward", "romania", "slovenia", "gran-sabana", "gran-sabana-paca"],
    indirect=True,
)
def test_report_opens_alone_with_no_request_and_no_error(browser, result, tmp_path):
    alone = tmp_path / "informe año.html"
    shutil.copy(result.folder / "report.html", alone)
    requests(browser)
    show(browser, alone, 1200)
    assert {url for url in requests(browser) if not url.startswith("data:")} == {alone.as_uri()}
    assert browser.get_log("browser") == []
    sections = [s.get_attribute("id") for s in browser.find_elements("tag name", "section")]
    assert [name for name in sections if name in SECTIONS] == SECTIONS
    for stated in (result.manifest["weights"], *result.manifest["terms_left_out"]):
        assert stated in words(browser, "header")
    for warning in result.manifest["warnings"]:
        assert warning in words(browser, "#limits")
    for period in result.manifest["periods"].values():
        assert all(scene["credit"] in words(browser, "#credits") for scene in period["scenes"])
    assert not re.search(r"\b(nan|None|inf)\b", words(browser, "main"))
    for width in (1200, 700, 360):
        assert_laid_out(browser, result, width)


def test_names_with_markup_stay_text(browser, awkward):
    show(browser, awkward.folder / "report.html", 1200)
    assert browser.title == f"{names.NAME}: habitat report"
    assert not browser.find_elements("css selector", "script, img, em, u, h3 h1, li table")
    assert words(browser, "h1") == names.NAME
    assert table(browser, "Each zone")[0]["Zone"] == names.ZONE
    labels = browser.find_elements("css selector", ".name")
    assert names.ZONE in {label.get_attribute("textContent") for label in labels}
    assert table(browser, "Species")[0]["Species"] == names.SPECIES
    assert names.CORE in table(browser, "Resistance between")[0]["Pair"]


def test_plugins_summary_is_shown_whatever_it_holds(browser, awkward):
    show(browser, awkward.folder / "report.html", 1200)
    first, second = table(browser, "Estimates")
    assert first == {"Species": names.SPECIES, "Density": "1.25", "Converged": "yes", "SE": "–"}
    assert set(second.values()) == {"–"}
    for text in ("Density <h1>by model</h1>", names.NOTE, "sigma: 1, 2.5", names.QUANTITY):
        assert text in words(browser, "#species")


def test_findings_give_the_figures_of_the_layers(browser, awkward):
    show(browser, awkward.folder / "report.html", 1200)
    habitat = awkward.layers["habitat"].sel(period="2024").values
    text = words(browser, "#findings")
    good = habitat[np.isfinite(habitat)] >= 0.6
    whole = f"{0.09 * good.size:.0f} ha are good habitat in 2024"
    assert f"{0.09 * good.sum():.0f} ha ({good.mean():.0%}) of {whole}" in text
    east = 0.09 * (habitat[:, 25:] >= 0.6).sum()
    assert f"holds the most good habitat, {max(east, 0.09 * good.sum() - east):.0f} ha." in text
    assert f"The largest loss covers {8 * 10 * 0.09:.1f} ha, mostly in {names.ZONE}," in text
    assert "3% of the area has no score in 2024." in text
    west = table(browser, "Each zone")[0]
    assert west["Mean H"] == f"{habitat[:, :25].mean():.2f}"
    assert west["0.8–1"] == f"{0.09 * (habitat[:, :25] >= 0.8).sum():.0f}"


def test_cells_and_stations_are_drawn_in_their_places(browser, awkward):
    def picture(label):
        element = browser.find_element("css selector", f"svg[aria-label='Map: {label}']")
        image = Image.open(io.BytesIO(element.screenshot_as_png)).convert("RGB")
        scale = image.width / awkward.grid.width
        return lambda column, row: image.getpixel((int(column * scale), int(row * scale)))

    show(browser, awkward.folder / "report.html", 1200)
    atlas = Atlas(awkward)
    legend, habitat = atlas.legend(atlas.find("habitat")), awkward.layers["habitat"].values[-1]
    colour_at = picture("Habitat index, 2024")
    for column, row in [(5, 5), (5, 30), (22, 32), (40, 8), (60, 5)]:
        expected = ImageColor.getrgb(legend.colour(habitat[row, column]))
        assert colour_at(column + 0.5, row + 0.5) == pytest.approx(expected, abs=3)
    assert colour_at(66, 35) == (201, 201, 201)
    colour_at = picture("Mean biodiversity score, 2024")
    assert min(colour_at(45, 5)) > 240 > min(colour_at(45, 7))


def test_doubts_are_stated_among_the_findings(browser, finished):
    paca = finished("gran-sabana-paca")
    show(browser, paca.folder / "report.html", 1200)
    doubts = words(browser, "#findings aside")
    assert "not clearly better than tree cover alone" in doubts
    share = re.search(r"Over roughly (\d+)% of the area it is extrapolated", doubts)[1]
    assert int(share) == pytest.approx(
        100 * float(paca.layers["biodiversity_extrapolation"].mean()), abs=2
    )
    assert table(browser, "Predicting")[0]["AUC"] == f"{paca.manifest['validation']['model']:.2f}"
    show(browser, finished("slovenia").folder / "report.html", 1200)
    assert "The wildlife map is no better than an average" in words(browser, "#findings aside")


def test_weights_with_no_skill_are_said_to_be_unreliable(browser, tmp_path):
    random = np.random.default_rng(0)
    study = cover_study(tmp_path, random.uniform(0, 100, (70, 70)))
    water = write_raster(tmp_path / "water.tif", np.float32(random.uniform(0, 1, (70, 70))))
    study["features"]["water"] = {"path": water, "range": [0, 1]}
    sites = random.uniform([15.002, 45.695, 0], [15.025, 45.709, 10], (60, 3))
    np.savetxt(tmp_path / "s.csv", sites, "%f", ",", header="longitude,latitude,score", comments="")
    study["learn"] = {"sites": tmp_path / "s.csv", "column": "score"}
    with pytest.warns(cg.DataWarning, match="no skill"):
        result = cg.run(cg.Study(**study), tmp_path / "out")
    show(browser, result.folder / "report.html", 1200)
    assert "learned, with no skill shown" in words(browser, "header")
    assert "Do not rely on them" in words(browser, "#findings aside")
    assert "condition scores at 60 sites" in words(browser, "#weights")


@pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
def test_public_copy_says_what_was_done(browser, finished, tmp_path):
    public = cg.publish(finished("demo"), tmp_path, grid=0.02, sensitive=["Lynx lynx"])
    show(browser, public.folder / "report.html", 1200)
    assert "grid of 0.02° (about 2.2 km" in words(browser, "#public")
    assert "One sensitive species is withheld" in words(browser, "#public")
    assert "Lynx" not in words(browser)
    assert not browser.find_elements("css selector", "[id$=-dots]")
    assert browser.get_log("browser") == []


def test_many_periods_and_zones_on_a_narrow_strip(browser, tmp_path):
    years = [str(year) for year in range(2001, 2008)]
    cover = np.linspace(0, 100, 1200, dtype=np.float32).reshape(120, 10)
    paths = {year: write_raster(tmp_path / f"{year}.tif", cover) for year in years}
    cells = [shapely.box(x, y, x + 2, y + 2) for x in range(0, 10, 2) for y in range(0, 120, 2)]
    zones = write_shapes(tmp_path / "zones.gpkg", cells, name=[f"区 {n}" for n in range(300)])
    study = cover_study(tmp_path, cover, area={"zones": zones}, habitat={"breaks": [0.7]})
    study["periods"] = {year: [f"{year}-01-01", f"{year}-12-31"] for year in years}
    study["features"]["cover"]["path"] = paths
    result = cg.run(cg.Study(**study), tmp_path / "out")
    for width in (360, 1200):
        assert_laid_out(browser, result, width)
    assert "no land is confirmed as lost" in words(browser, "#findings")
    assert "Uncertainty of H" not in words(browser)
    assert [row["Period"] for row in table(browser, "The whole area")] == years
    assert len(table(browser, "Each zone")) == 300

    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    hidden = """return [...document.querySelectorAll(".scroll")].some(
        box => box.scrollHeight > box.clientHeight + 1)"""
    assert not browser.execute_script(hidden)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
    assert browser.execute_script(hidden)


def test_report_of_habitat_and_its_terms_prints_on_a_few_pages(browser, finished):
    show(browser, finished("demo").folder / "report.html", 1200)
    further = "#priorities, #new-stations, #history, #corridors, #species-maps"
    browser.execute_script(f"document.querySelectorAll('{further}').forEach(x => x.remove())")
    pdf = base64.b64decode(browser.print_page())
    assert 6 <= len(re.findall(rb"/Type\s*/Page\b", pdf)) <= 18
