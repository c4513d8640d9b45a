"""What a release stored opens, whole, in this one. samples.py made the archives."""

import io
import json
import tarfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import conservai_geo as cg
from conservai_geo.cache import cached
from conservai_geo.plugin.discovery import installed_plugins
from tests.promises.samples import STORED, camtrap_answers, fingerprint
from tests.studies import assert_recomputable
from tests.support import conservai, require

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")
RELEASES = ["0.1", "0.2"]


@pytest.fixture(params=RELEASES)
def unpack(request, tmp_path):
    def unpack(part):
        for found in installed_plugins(part):
            require(found.plugin, found.problem)
        with tarfile.open(STORED / f"{request.param}-{part}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(tmp_path)
        return tmp_path

    return unpack


def test_result_and_public_copy_open_whole(unpack):
    folder = unpack("study")
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        result = cg.open_result(folder / name)
        assert fingerprint(result) == {key: pytest.approx(own) for key, own in expected.items()}
        assert_recomputable(result.folder)
        assert "Stored sample" in result._repr_html_()
        for layer in result.layers:
            assert result.plot(layer).axes[0].images
        assert result.plot("significant", pair="2020_2024").axes[0].images
        assert "Zones" in result.explore().get_root().render()
    result = cg.open_result(folder / "result")
    saved = xr.open_zarr(result.folder / "layers.zarr")
    np.testing.assert_array_equal(saved["habitat"], result.layers["habitat"])
    assert cg.publish(result, folder / "public").stations.empty


def test_study_with_its_profile_catalog_weights_and_cache_gives_the_same_terms(unpack):
    folder = unpack("study")
    entries = list(folder.glob("result/.cache/v1/*.npz"))
    assert entries
    assert all(cached(folder / "result/.cache", entry.stem, pytest.fail) for entry in entries)

    old = cg.open_result(folder / "result")
    before, study = old.layers.load(), folder / "study.toml"
    tables = set(old.manifest["tables"])
    assert cg.load_study(study).learn.column == "score"
    (folder / "saved.json").write_bytes((old.folder / "weights.json").read_bytes())
    learning = 'sites = "sites.csv"\ncolumn = "score"'
    study.write_text(study.read_text().replace(learning, 'saved = "saved.json"'))
    new = cg.run(study, old.folder)
    assert new.manifest["weights"].startswith("learned elsewhere")
    for name, term in old.manifest["terms"].items():
        assert new.manifest["terms"][name] == pytest.approx(term)
    assert {"links", "crossings", "priority_sites"} & tables <= set(new.manifest["tables"])
    for name in ("ndvi", "cover", "connectivity"):
        np.testing.assert_allclose(new.layers[name], before[name], atol=1e-5)


def test_camera_trap_models_answer_as_they_did_and_their_outputs_resume(unpack, monkeypatch):
    folder = unpack("camtrap")
    # The answers were recorded in 32 bits, and some processors would compute in 16.
    monkeypatch.setattr("torch.autocast.__enter__", lambda self: None)
    monkeypatch.setattr("torch.autocast.__exit__", lambda self, *error: None)
    expected, found = json.loads((folder / "expected.json").read_text()), camtrap_answers(folder)
    assert found.pop("labels") == expected.pop("labels")
    assert found == {key: pytest.approx(own, abs=0.005) for key, own in expected.items()}


@pytest.mark.parametrize("unpack", RELEASES[1:], indirect=True)
def test_corrections_are_read_and_those_kept_with_a_run_still_apply(unpack):
    folder = unpack("camtrap")
    import conservai_camtrap as plugin

    for out, corrections in {"reviewed": None, "new": folder / "corrections.csv"}.items():
        given = {"model": folder / "classifier", "corrections": corrections}
        assert plugin.run(folder / "images", folder / out, **given)["label"][0] == "lynx"


@pytest.mark.parametrize("unpack", ["0.2-revised"], indirect=True)
def test_kept_revisions_fingerprints_and_replaced_rows_still_serve(unpack):
    folder = unpack("camtrap")
    import conservai_camtrap as plugin

    (folder / "images/A").rename(folder / "images/B")
    given = {"model": folder / "classifier", "corrections": folder / "corrections.csv"}
    for revision, label in {1: "lynx", 3: "empty"}.items():
        given["corrections"].write_text(f"file,label,revision\nB/000.jpg,empty,{revision}\n")
        assert plugin.run(folder / "images", folder / "reviewed", **given)["label"][0] == label
    replaced = pd.read_csv(folder / "reviewed/corrections-replaced.csv")
    assert list(replaced["label"]) == ["cattle", "lynx"]


def test_federated_model_checkpoint_and_ledger_open(unpack):
    folder = unpack("hsa")
    from conservai_hsa.federation import simulation
    from conservai_hsa.federation.checkpoints import read_checkpoint
    from conservai_hsa.federation.site import Site
    from conservai_hsa.model.privacy import Ledger
    from conservai_hsa.plan import Training
    from conservai_hsa.records.observations import read_observations

    printed = conservai("hsa", "predict", folder / "model", folder / "site.csv").stdout
    expected = pd.read_csv(folder / "expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(printed)), expected, atol=0.002)

    strategy = read_checkpoint(folder / "coordinator", Training(rounds=4))
    assert strategy.round == 2
    site = Site(read_observations(folder / "tracks.csv"))
    site.fit(strategy.preparation("west"))
    simulation.train(strategy, {"west": site})
    assert strategy.rounds_by_site == {"west": 4}

    ledger = folder / "site.privacy.json"
    assert Ledger(8, ledger).spent() == pytest.approx(
        json.loads(ledger.read_text())["epsilon_spent"]
    )
