"""A result is what its manifest says, and stays as private or as public as it was made."""

import numpy as np
import pytest

import conservai_geo as cg
from tests.studies import cover_study


def test_held_result_never_shows_a_later_runs_values(tmp_path):
    study, out = cover_study(tmp_path, np.full((10, 10), 50)), tmp_path / "out"
    first, unread = cg.run(cg.Study(**study), out), cg.open_result(out)
    habitat = first.layers["habitat"]
    cg.run(cg.Study(**study), out)
    assert float(habitat.mean()) == 0.5  # the same study gives the same result

    study["features"]["cover"]["range"] = [0, 200]
    assert float(cg.run(cg.Study(**study), out).layers["habitat"].mean()) == 0.25
    for read in (habitat.compute, lambda: unread.layers, lambda: first.table("terms"), first.plot):
        with pytest.raises(cg.InputError, match="has been replaced"):
            read()


def test_run_does_not_replace_a_public_copy(tmp_path):
    study = cg.Study(**cover_study(tmp_path, np.full((10, 10), 50)))
    public = cg.publish(cg.run(study, tmp_path / "out"), tmp_path / "public")
    with pytest.raises(cg.InputError, match="holds a public copy"):
        cg.run(study, public.folder)
    assert cg.open_result(public.folder).manifest == public.manifest
    assert not (public.folder / ".cache").exists()
