"""Every report, as a reader who knows no GIS meets it."""

import base64
import io
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

import conservai_geo as cg
from tests.pipeline.test_species import COVER, study_of
from tests.studies import cover_study

STUDIES = [
    *("demo", "awkward", "romania", "romania-yearly", "slovenia"),
    *("gran-sabana", "gran-sabana-paca", "frederick", "mara", "reindeer"),
]


def page_of(result):
    return BeautifulSoup((result.folder / "report.html").read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module", params=STUDIES)
def page(request, finished):
    is_own = request.param == "awkward"
    return page_of(request.getfixturevalue("awkward") if is_own else finished(request.param))


def test_units_of_physics_stay_in_methods_and_no_period_is_called_undated(page):
    outside = [page.header, *page.select("section:not(#methods)")]
    text = " ".join(part.get_text(" ") for part in outside)
    assert not re.findall(r".{0,40}\b(?:nats?|amperes?|undated)\b.{0,20}", text)


def test_findings_give_hectares_and_lead_with_no_mean_score(page):
    headings = [x.get_text() for x in page.select("#findings > .points strong")]
    assert re.search(r"\d ha\b", headings[0])
    assert not [heading for heading in headings if re.search("averag|mean", heading)]


def test_every_section_shows_something(page):
    for section in page.select("section:not(#findings, #limits, #methods, #credits)"):
        assert section.select("figure, table, .chart"), section["id"]
    for heading in page.select("h2, h3"):
        after = heading.find_next_sibling()
        assert after and (after.name not in ("h2", "h3") or after.name > heading.name), heading
    assert all(page.find(id=link["href"][1:]) for link in page.select("nav a"))


def test_every_map_has_coordinates_and_more_than_one_colour_or_shapes_of_its_own(page):
    everywhere = set.intersection(
        *({use["href"] for use in figure.select("use")} for figure in page.select("figure"))
    )
    for figure in page.select("figure"):
        title = figure.figcaption.get_text()
        assert figure.select(".longitude") and figure.select(".latitude"), title
        content = base64.b64decode(figure.image["href"].partition(",")[2])
        pixels = np.asarray(Image.open(io.BytesIO(content)).convert("RGBA")).reshape(-1, 4)
        has_shapes = {use["href"] for use in figure.select("use")} - everywhere
        assert has_shapes or np.ptp(pixels, axis=0).max() > 2, title


@pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
def test_survey_without_dates_or_imagery_speaks_of_neither(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("CONSERVAI_PROGRESS", raising=False)
    cover = COVER[:, :160].copy()  # the eastern stations lie beyond it
    cover[:8] = np.nan
    study = study_of(tmp_path, {}, cover=cover)
    del study["periods"]
    study["features"]["cover"]["path"] = study["area"]["like"]
    result = cg.run(cg.Study(**study), tmp_path / "out")
    text, progress = page_of(result).main.get_text(), capsys.readouterr().err
    outside = (~result.stations.intersects(result.grid.extent.geom)).sum()
    assert f"leaves out {outside} of 80 camera stations that lie outside it" in text
    assert f"80 stations, of which {outside} lie outside the area" in text
    assert "A gap in an input leaves it grey" in text
    assert "Habitat ..." in progress
    assert "undated" not in text + progress


def test_even_land_gets_sentences_for_maps_and_what_is_absent_goes_under_limits(tmp_path):
    study = cover_study(tmp_path, np.full((9, 9), 30))
    del study["periods"]
    study["features"]["cover"]["path"] = study["area"]["like"]
    page = page_of(cg.run(cg.Study(**study), tmp_path / "out"))
    assert not page.select("figure, #scenarios, #change, #connectivity, #clouds")
    assert "Habitat index: no map, as it is 0.3 everywhere." in page.find(id="habitat").get_text()
    assert "None of the 7.3 ha is good habitat." in page.find(id="findings").get_text()
    assert "The study tries no scenario." in page.find(id="limits").get_text()
    assert "undated" not in page.main.get_text()
