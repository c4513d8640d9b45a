"""The JSON Schema, held to the models, the manual and real study files."""

import json
import tomllib

import jsonschema
import pytest

from conservai_geo.study.schema import SCHEMA, study_schema
from tests.promises.samples import STUDY
from tests.study.schema import published
from tests.support import ROOT, conservai, shared
from tests.test_manual import blocks


def problems(text, schema=None):
    """An editor hands dates to the schema as text."""
    content = json.loads(json.dumps({"area": {}} | tomllib.loads(text), default=str))
    validator = jsonschema.Draft7Validator(schema or study_schema())
    return [error.message for error in validator.iter_errors(content)]


def test_the_published_schema_is_valid_and_that_of_todays_models_and_manual():
    schema = json.loads(SCHEMA.read_bytes())
    jsonschema.Draft7Validator.check_schema(study_schema())
    assert set(schema["properties"]) == set(published()["properties"])
    for name, model in published()["$defs"].items():
        keys = model.get("properties", {})
        words = {key: own.get("description") for key, own in keys.items()}
        kept = schema["$defs"][name].get("properties", {})
        assert words == {key: own.get("description") for key, own in kept.items()}, (
            "run: python -m tests.study.schema"
        )
        assert name in ("Barrier", "DerivedCores") or all(words.values()), (
            f"the manual lacks a key of {name}"
        )


def test_every_example_in_the_manual_and_the_product_passes():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    texts = [text for page in pages for kind, text in blocks(page) if kind == "toml"]
    sections = set(study_schema()["properties"])
    texts = [text for text in texts if set(tomllib.loads(text)) <= sections]
    texts += [STUDY, (ROOT / "conservai_geo/demo/study.toml").read_text("utf-8")]
    assert len(texts) > 20
    assert {text: problems(text) for text in texts if problems(text)} == {}


def test_the_reference_studies_pass():
    paths = list(shared("studies").glob("*.toml"))
    assert paths
    assert [problem for path in paths for problem in problems(path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "text",
    [
        "conectivity = {}",
        "connectivity.raduis = 5",
        "connectivity.radius = '5 km'",
        "connectivity.barriers = ['roads.gpkg']",
        "features.a = {path = 'a.tif', derive = 'aspect'}",
        "corridors.lynx.dispersal = 5",
        "periods.a = [2020-01-01]",
        "biodiversity.sources = [{plugin = 'survey', path = 'a', clas = 'Aves'}]",
    ],
)
def test_a_mistake_is_flagged(text):
    assert problems(text)


def test_init_links_the_study_to_its_schema(tmp_path):
    assert conservai("init", cwd=tmp_path).returncode == 0
    text = (tmp_path / "study.toml").read_text("utf-8")
    schema = json.loads((tmp_path / text.splitlines()[0].removeprefix("#:schema ")).read_bytes())
    assert problems(text, schema) == []
    assert "radius" in schema["$defs"]["Connectivity"]["properties"]
