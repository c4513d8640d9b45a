import codecs
from datetime import date

import numpy as np
import pytest

import conservai_geo as cg
from conservai_geo.study.model import timeline
from conservai_geo.study.unused import unused_settings
from tests.studies import write_raster
from tests.support import assert_refused, conservai

STUDY = """\
format = 1
name = "Forêt"
[area]
like = "maps/cover.tif"
[periods]
2024 = [2024-06-01, 2024-09-15]
[features.cover]
path = "maps/cover.tif"
range = [0, 100]
[connectivity]
from = "cover"
radius = 300
"""


@pytest.fixture
def load(tmp_path):
    (tmp_path / "maps").mkdir()
    write_raster(tmp_path / "maps/cover.tif", np.ones((4, 4), np.float32))

    def load(content):
        path = tmp_path / "study.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return cg.load_study(path)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + STUDY.encode(),
        STUDY.encode("utf-16"),
        STUDY.encode("cp1252"),
        STUDY.replace("\n", "\r\n"),
        STUDY.replace("\n", "\r"),
        STUDY.replace('"maps/cover.tif"', r"'maps\cover.tif'"),
        STUDY.replace("[2024-06-01, 2024-09-15]", '["2024-06-01", "2024-09-15"]'),
    ],
    ids=["bom", "utf-16", "cp1252", "crlf", "cr", "windows-path", "quoted-dates"],
)
def test_file_as_people_save_it_gives_the_same_study(load, saved):
    assert load(saved) == load(STUDY)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("radius", "raduis", r"\[connectivity\] raduis: unknown key. Did you mean 'radius'"),
        ("[connectivity]", "[conectivity]", "Did you mean 'connectivity'"),
        ("range", "rnage", r"\[features.cover\] rnage: unknown key. Did you mean 'range'"),
        ('path = "maps/cover', 'path = "maps/covr', "covr.tif does not exist. Did you mean"),
        ('path = "maps/cover', r'path = "maps\tover', "Write paths with /"),
        ('path = "maps/cover', r'path = "maps\cover', "line 8(.|\n)*Write paths with /"),
        ("300", '"300"', "radius: give a number without quotes"),
        ("300", "true", "radius: give a number"),
        ("300", "-3", "greater than or equal to 0.01"),
        ("[0, 100]", "[5, 5]", "two different values"),
        ("[0, 100]", "[5]", "range: the list is too short"),
        ("2024-09-15]", "2023-09-15]", r"\[periods\] 2024: it ends before it starts"),
        ("[2024-06-01, 2024-09-15]", "[2024, 2025]", "2024 is not a date"),
        ("2024 =", '"../x" =', "cannot name a file"),
        ("features.cover", "features.ndvi", "built-in layer"),
        ('from = "cover"', 'from = "ndvi"', r"Add it to indices under \[imagery\]"),
        ("radius = 300", "[weights]\ncovr = 1", "Did you mean 'cover'"),
        ("radius = 300", "[weights]\ncover = 0", "a weight above 0"),
        ('path = "maps/cover.tif"', 'path = {2023 = "maps/cover.tif"}', "add a file for 2024"),
        ('like = "maps/cover.tif"', "bbox = [15, 46, 16, 45]", "west, south, east and north"),
        ('like = "maps/cover.tif"', "", "give one of boundary, bbox, like"),
        ("format = 1", "format = 2", "Upgrade conservai-geo"),
    ],
)
def test_mistake_is_named_with_its_place_and_fix(load, old, new, message):
    with pytest.raises(cg.InputError, match=message) as refusal:
        load(STUDY.replace(old, new))
    assert "study.toml" in str(refusal.value)


def test_all_mistakes_are_listed_at_once(load):
    with pytest.raises(cg.InputError) as refusal:
        load(STUDY.replace("radius", "raduis").replace("maps/", "gone/"))
    assert len(str(refusal.value).splitlines()) == 3


def test_periods_are_split_by_month_and_put_in_order(load):
    monthly = 'early = {dates = [2023-01-15, 2023-02-28], every = "month"}\n[features'
    periods = timeline(load(STUDY.replace("[features", monthly)))
    assert [(p.start, p.end) for p in periods] == [
        (date(2023, 1, 15), date(2023, 1, 31)),
        (date(2023, 2, 1), date(2023, 2, 28)),
        (date(2024, 6, 1), date(2024, 9, 15)),
    ]


def test_scenario_may_hold_only_a_bridge(load, tmp_path):
    (tmp_path / "overpass.gpkg").touch()
    study = load(STUDY + '[scenarios.overpass]\nbridge = "overpass.gpkg"')
    assert study.scenarios["overpass"].bridge.path == tmp_path / "overpass.gpkg"


def test_name_stays_text_in_a_notebook(load):
    assert "&lt;b&gt;" in load(STUDY.replace("Forêt", "<b>"))._repr_html_()


def test_init_writes_a_valid_study_and_never_overwrites(tmp_path):
    assert conservai("init", cwd=tmp_path).returncode == 0
    assert cg.load_study(tmp_path / "study.toml").imagery.catalog == "earth-search"
    assert_refused(conservai("init", cwd=tmp_path), "already exists")


@pytest.mark.parametrize("name", ["2020→2025", "Río\u2028Negro", "森林"])
def test_valid_utf8_is_read_as_it_is(load, name):
    assert load(STUDY.replace("Forêt", name)).name == name


@pytest.mark.parametrize("name", ["वन क्षेत्र", "ป่าไม้", "காடு", "جنگل\u200cها"])
def test_names_may_be_in_any_script(load, name):
    text = STUDY.replace("features.cover", f'features."{name}"').replace('"cover"', f'"{name}"')
    assert list(load(text).features) == [name]


@pytest.mark.parametrize("name", ["pair", "Scenario", "period"])
def test_feature_cannot_take_the_name_of_a_dimension(load, name):
    with pytest.raises(cg.InputError, match=f"Try 'own_{name}'"):
        load(STUDY.replace("features.cover", f"features.{name}").replace('"cover"', f'"{name}"'))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("[ranges]\nbiodiversity = [0, 2]", r"\[ranges\] biodiversity has no effect"),
        ("[ranges]\ncover = [0, 50]", r"\[features.cover\] range has no effect"),
        ("[weights]\ncover = 1\nbiodiversity = 1", "the term drops out"),
        ("[change]\nthreshold = 0.1", r"\[change\] has no effect"),
    ],
)
def test_check_warns_of_a_setting_with_no_effect(load, setting, message):
    assert not list(unused_settings(load(STUDY)))
    with pytest.warns(cg.DataWarning, match=message):
        cg.check(load(STUDY + setting))
