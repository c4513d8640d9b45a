"""Layers that belong to all the periods together reach every output."""

import numpy as np
import pytest
import xarray as xr

import conservai_geo as cg
from conservai_geo.pipeline import steps
from conservai_geo.pipeline.step import Step
from conservai_geo.store.declarations import LayerSpec, Ramp, history_member
from tests.studies import cover_study


def store(run, _):
    best = xr.concat([x["habitat"] for x in run.layers.values()], "period").max("period")
    run.store("history", history_member(run.layers), xr.Dataset({"best": best}), "Best")


BEST = LayerSpec("best", "Best H", "H", Ramp("habitat", 0, 1), scope="history", sharing="copy")


@pytest.mark.parametrize("period, folder", [("a", "history"), ("History", "history (all periods)")])
def test_it_is_stored_drawn_and_shared(tmp_path, monkeypatch, period, folder):
    step = Step(lambda manifest: [BEST], lambda plan: True, store)
    monkeypatch.setattr(steps, "STEPS", (*steps.STEPS, step))
    study = cover_study(tmp_path, np.full((9, 9), 70), output={"zarr": True})
    study["periods"] = {period: study["periods"]["2024"]}
    study["features"]["cover"]["path"] = tmp_path / "cover2024.tif"
    result = cg.run(cg.Study(**study), tmp_path / "out")
    assert (result.folder / "layers" / folder / "best.tif").exists()
    assert "best" not in result.layers and "habitat" not in result.history
    zarr = xr.open_zarr(result.folder / "layers.zarr", group="history")
    for layers in (result.history, zarr, cg.publish(result, tmp_path / "public").history):
        assert layers["best"].dims == ("y", "x")
        np.testing.assert_allclose(layers["best"], 0.7)
    assert result.plot("best").axes[0].get_label().startswith("Best H")
    assert "Best H" in result.explore("best").get_root().render()
