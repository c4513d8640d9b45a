"""[report]: an author, a logo and an introduction that do no harm, and context on every map."""

import base64
import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import shapely
from PIL import Image
from pyproj import Transformer

import conservai_geo as cg
from conservai_geo.export.atlas import Atlas
from conservai_geo.export.places import whereabouts
from conservai_geo.export.report.logo import read_logo
from tests.export.browser import show
from tests.export.desktop import open_in_qgis
from tests.export.test_report import words
from tests.studies import cover_study, write_shapes

AUTHOR = "<b>Trust</b> [% 6*7 %]"
ROADS = "Roads <i>$\\x$</i>"
INTRO = """# Aim

We asked **where** to [restore](https://example.org/plan).

<script>document.title = "ran"; fetch("{url}/script")</script>
<img src="{url}/img" onerror="document.title = 'ran'"> <link rel="stylesheet" href="{url}/link">
<iframe src="{url}/frame"></iframe> <meta http-equiv="refresh" content="0;{url}/refresh">

![owl]({url}/picture) [click](javascript:document.title='ran') [![x]({url}/inner)](/{url})
"""
LOGO = """<?xml version="1.0"?>
<?xml-stylesheet href="{url}/sheet" type="text/css"?>
<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"
     viewBox="0 0 40 20" onload="fetch('{url}/onload')">
<metadata>C:/Users/private</metadata>
<style>@import url({url}/import);</style><style>g {{ background: \\75rl({url}/escaped) }}</style>
<style>.own {{ fill: #c80000 }}</style>
<script>fetch("{url}/script")</script>
<rect class="own" width="40" height="20"/>
<image width="1" height="1" xlink:href="{url}/image"/><use href="{url}/use#x"/>
<g style="filter: url('{url}/filter')"><set attributeName="href" to="{url}/set"/></g>
<foreignObject width="1" height="1">
<img xmlns="http://www.w3.org/1999/xhtml" src="{url}/foreign"/></foreignObject>
</svg>"""


@pytest.fixture(scope="module")
def server():
    """Yield the address of a server on loopback, and the paths that it has been asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as own:
        threading.Thread(target=own.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{own.server_port}", asked
        own.shutdown()


def land(folder, **report):
    cover = np.full((60, 90), 20.0)
    cover[:20, :30] = 90
    return cover_study(folder, cover, report=report)


@pytest.fixture(scope="module")
def presented(server, tmp_path_factory):
    folder, (url, _) = tmp_path_factory.mktemp("presented"), server
    (folder / "logo.svg").write_text(LOGO.format(url=url))
    (folder / "intro.md").write_text(INTRO.format(url=url), encoding="utf-16")
    lines = [shapely.LineString([(-9, y), (99, y)]) for y in np.linspace(40, 59, 60)]
    roads = write_shapes(folder / "a.gpkg", lines, ref=["Mill Road", *[None] * 59])
    spots = [shapely.Point(15, 25), shapely.Point(70, 10)]
    towns = write_shapes(folder / "old_towns.geojson", spots, NAME=["Dolina", "Brod"])
    context = [{"path": roads, "names": "ref", "title": ROADS}, towns]
    own = {"author": AUTHOR, "logo": folder / "logo.svg", "intro": str(folder / "intro.md")}
    with pytest.warns(cg.DataWarning):
        return cg.run(cg.Study(**land(folder, context=context, **own)), folder / "out")


def test_introduction_and_logo_run_nothing_and_load_nothing(browser, presented, server, tmp_path):
    url, asked = server
    page = (presented.folder / "report.html").read_text(encoding="utf-8")
    logo = base64.b64decode(presented.manifest["report"]["logo"].partition(",")[2]).decode()
    # Each defence must hold alone: the page without its policy, and the logo outside the page.
    cases = {
        "report.html": page,
        "bare.html": re.sub(r'<meta http-equiv="Content-Security-Policy".*', "", page),
        "logo.svg": logo,
        "as written.svg": LOGO.format(url=url),
    }
    for name, content in cases.items():
        assert asked == []
        (tmp_path / name).write_text(content, encoding="utf-8")
        show(browser, tmp_path / name, 1000)
        browser.get_screenshot_as_png()
        assert browser.title != "ran"
    assert asked, "the logo as it was written should have reached the server"
    assert url not in logo and "private" not in logo
    browser.get("about:blank")
    browser.get_log("browser")


def test_author_logo_and_introduction_are_shown_and_what_is_not_is_said(browser, presented):
    show(browser, presented.folder / "report.html", 1000)
    assert words(browser, ".author") == AUTHOR
    logo = Image.open(io.BytesIO(browser.find_element("css selector", ".logo").screenshot_as_png))
    assert logo.getpixel((logo.width // 2, logo.height // 2))[:3] == (200, 0, 0)
    inside = browser.find_elements("css selector", "#introduction *")
    assert {element.tag_name for element in inside} == {"h2", "h3", "p", "strong", "a"}
    assert {x.get_attribute("href") for x in inside} == {None, "https://example.org/plan"}
    logo_warning, intro_warning = presented.manifest["warnings"]
    assert "links to other files, scripts" in logo_warning
    assert "pictures are left out, HTML is shown as text" in intro_warning


def test_every_map_has_the_context_its_names_and_true_coordinates(browser, presented):
    show(browser, presented.folder / "report.html", 1000)
    to_degrees = Transformer.from_crs(32633, 4326, always_xy=True).transform
    for figure in browser.find_elements("tag name", "figure"):
        assert len(figure.find_elements("css selector", "use[stroke='#8a4513']")) == 1
        names = {x.text for x in figure.find_elements("css selector", ".name")}
        assert names == {"Mill Road", "Dolina", "Brod"}
        frame = figure.find_element("tag name", "image").rect
        for axis, kind in enumerate(("longitude", "latitude")):
            ticks = figure.find_elements("class name", kind)
            assert ticks
            for tick in ticks:
                box = browser.execute_script("return arguments[0].getBoundingClientRect()", tick)
                column = (box["x"] + box["width"] / 2 - frame["x"]) / frame["width"] * 90
                row = (box["y"] + box["height"] / 2 - frame["y"]) / frame["height"] * 60
                found = to_degrees(*presented.grid.affine @ ((0, row) if axis else (column, 0)))
                assert found[axis] == pytest.approx(float(tick.text[:-2]), abs=1e-4)
    assert ROADS in words(browser, ".key") and "Old towns" in words(browser, ".key")
    plotted = {text.get_text() for text in presented.plot("habitat").texts}
    assert {"Dolina", "Mill Road", "15.02°E"} <= plotted
    assert ROADS not in presented.explore().get_root().render()


def test_findings_name_places_by_the_context(browser, presented):
    show(browser, presented.folder / "report.html", 1000)
    place = "about 54 ha, lies in the north-west of the area, 200 m from Dolina."
    assert place in words(browser, "#findings")
    remote = shapely.Point(presented.grid.affine @ (45, 28))
    assert whereabouts(Atlas(presented), remote) == "in the middle of the area"


def test_qgis_shows_the_context_in_every_theme(presented, tmp_path):
    project = open_in_qgis(presented.folder, tmp_path)
    layers = {layer["name"]: layer for layer in project["layers"]}
    assert layers[ROADS]["visible"] and layers[ROADS]["drawn"]
    assert (layers["Old towns"]["label"], layers["Old towns"]["features"]) == ("name", 2)
    assert all({ROADS, "Old towns"} <= set(x["layers"]) for x in project["themes"].values())
    assert "6*7" in project["layout"]["credits"]


def test_public_copy_keeps_only_the_author_and_the_logo(browser, presented, tmp_path):
    public = cg.publish(presented, tmp_path)
    show(browser, public.folder / "report.html", 1000)
    assert words(browser, ".author") == AUTHOR and browser.find_elements("class name", "logo")
    assert "introduction and context layers" in words(browser, "#public")
    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert not re.search(b"Dolina|We asked|Old towns", path.read_bytes()), path


def test_photograph_is_shrunk_and_keeps_transparency_but_not_its_tags(tmp_path):
    exif = Image.Exif()
    exif[315] = "A private name"
    Image.new("RGBA", (3000, 1000), (9, 9, 9, 0)).save(tmp_path / "logo.png", exif=exif)
    content = base64.b64decode(read_logo(tmp_path / "logo.png").partition(",")[2])
    logo = Image.open(io.BytesIO(content))
    assert logo.width == 800 and logo.getpixel((0, 0))[3] == 0 and b"private" not in content


def test_check_names_every_bad_file(tmp_path):
    (tmp_path / "logo.svg").write_text("<svg><g></svg>")
    far = write_shapes(tmp_path / "far.gpkg", [shapely.Point(9000, 9000)])
    near = write_shapes(tmp_path / "near.gpkg", [shapely.Point(9, 9)], name=["A"])
    context = [far, {"path": near, "names": "nme"}]
    with pytest.raises(cg.InputError, match=r"(?s)logo.svg cannot be read.*far.gpkg.*'name'"):
        cg.check(cg.Study(**land(tmp_path, logo=tmp_path / "logo.svg", context=context)))
    with pytest.raises(cg.InputError, match="PNG, JPEG or SVG"):
        cg.check(cg.Study(**land(tmp_path, logo=far)))
    with pytest.raises(ValueError, match=r"intro\.md does not exist"):
        cg.Study(**land(tmp_path, intro="intro.md"))
