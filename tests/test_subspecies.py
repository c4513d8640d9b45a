"""A study whose survey names a subspecies, which the reader counts as its species."""

import numpy as np
import pandas as pd
import pytest

import conservai_geo as cg
from conservai_geo.habitat.learning.targets import focal_name, without_species
from conservai_geo.pipeline.sensitive import mentions, withheld_species
from tests.biodiversity.test_plugin_surfaces import GRID, densities
from tests.studies import cover_study
from tests.test_public_copy import SHAPE, all_text, write_survey

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")
LYNX = "Lynx lynx carpathicus"


def study_of(folder, *, dates=True, **sections):
    biodiversity = write_survey(folder / "survey", 1)
    records, stations = folder / "survey/detections.csv", folder / "survey/deployments.csv"
    records.write_text(records.read_text().replace("Lynx lynx", LYNX))
    if not dates:
        pd.read_csv(stations).drop(columns=["start", "end"]).to_csv(stations, index=False)
    cover = np.indices(SHAPE)[0] / 2
    return cg.Study(**cover_study(folder, cover, biodiversity=biodiversity) | sections)


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    folder = tmp_path_factory.mktemp("subspecies")
    return cg.run(study_of(folder, publish={"sensitive": [LYNX, "Ursus arctus"]}), folder / "out")


def test_a_sensitive_subspecies_is_nowhere_in_the_copy(private, tmp_path):
    assert "Lynx lynx" in set(private.table("species")["species"])
    with pytest.warns(cg.DataWarning, match="Did you mean 'Ursus arctos'"):
        public = cg.publish(private, tmp_path / "public")
    assert public.manifest["published"]["species_withheld"] == 1
    text = all_text(public.folder)
    assert "meles" in text
    assert not [word for word in ("lynx", "carpathicus", "arctus", "did you mean") if word in text]


@pytest.mark.parametrize(
    "name", ["lynx_lynx_balcanicus", "Lynx lynx (Linnaeus, 1758)", "Lynx (Lynx) lynx", "Lynx"]
)
def test_any_spelling_withholds_the_species(private, name):
    assert withheld_species(private, [name], []) == ["Lynx lynx"]


@pytest.mark.parametrize("learned_from", ["Panthera tigris", "Panthera tigris corbetti"])
def test_weights_from_the_species_of_a_sensitive_subspecies_are_refused(private, learned_from):
    manifest = private.manifest | {"learning": {"target": {"species": learned_from}}}
    with pytest.raises(cg.InputError, match="H maps its habitat"):
        withheld_species(cg.Result(private.folder, manifest), [], ["Panthera tigris jacksoni"])


def test_a_species_that_only_a_plugins_note_names_is_withheld(private):
    record = {"layers": {"Aa a": "x"}, "summary": {"notes": ["Not fitted:\nPanthera tigris"]}}
    result = cg.Result(private.folder, private.manifest | {"surfaces": {"2024": [record]}})
    assert mentions(record, withheld_species(result, [], ["Panthera tigris jacksoni"]))


def test_a_focal_subspecies_leaves_b_under_either_name(tmp_path):
    study_of(tmp_path)
    survey = cg.read_survey(tmp_path / "survey")
    assert focal_name([survey], LYNX) == "Lynx lynx"
    both = densities([np.ones(GRID.shape)] * 2, [LYNX, "Meles meles"])
    for name in (LYNX, "Lynx lynx"):
        rest, maps = without_species({"p": [survey, both]}, name)["p"]
        assert "Lynx lynx" not in set(rest.detections["species"])
        assert list(maps.density["species"].values) == ["Meles meles"]


def test_a_survey_without_dates_is_refused_with_the_reason(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    early = study_of(tmp_path / "a", dates=False, periods={"2024": ["2001-01-01", "2001-12-31"]})
    with pytest.raises(cg.InputError, match="ran from 2024-03-02 to 2024-06-29"):
        cg.check(early)
    with pytest.raises(cg.InputError, match='set effort = "records"'):
        cg.check(study_of(tmp_path / "b", dates=False, learn={"species": LYNX}))
