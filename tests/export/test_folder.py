import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import conservai_geo as cg
from conservai_geo.store.folder import new_result
from conservai_geo.store.manifest import read_manifest, write_manifest
from tests.fuzzing import assert_survives_damage

# Writes a result, and dies without any clean-up just before its nth change to the file system.
KILLED = """
import os, sys
from pathlib import Path
from conservai_geo.store.folder import new_result
from conservai_geo.store.manifest import write_manifest
left = int(sys.argv[2])
def count(event, _):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir"):
        left -= 1
        if not left:
            os._exit(9)
sys.addaudithook(count)
with new_result(Path(sys.argv[1])) as folder:
    (folder / "layers/b").mkdir(parents=True)
    for name in ("layers/b/h.tif", "study.gpkg"):
        (folder / name).write_text("new")
    write_manifest(folder, {"format": 1, "terms": {}, "name": "new"})
"""


def write(out, name="old"):
    with new_result(out) as folder:
        (folder / "layers/a").mkdir(parents=True)
        for file in ("layers/a/h.tif", "study.gpkg"):
            (folder / file).write_text(name)
        write_manifest(folder, {"format": 1, "terms": {}, "name": name})


def test_kill_at_any_step_leaves_the_old_result_or_the_new_one_whole(tmp_path):
    seen = []
    for step in range(1, 100):
        out = tmp_path / str(step)
        write(out)
        status = subprocess.run([sys.executable, "-c", KILLED, out, str(step)]).returncode
        manifest = cg.open_result(out).manifest
        assert [(out / name).read_text() for name in manifest["files"]] == [manifest["name"]] * 2
        assert len(list(out.glob("layers/*/h.tif"))) == 1
        seen.append(manifest["name"])
        if status == 0:
            break
    assert seen == sorted(seen, reverse=True)
    assert seen.count("old") > 1 < seen.count("new")


def hold_open(monkeypatch, held):
    """Refuse to move or replace a file, as Windows does while a program has it open."""
    real = os.replace

    def replace(source, target):
        if held in (Path(source), Path(target)):
            raise PermissionError(errno.EACCES, "Used by another process", str(source))
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)


def contents(out):
    manifest = read_manifest(out)
    return {manifest["name"], *((out / name).read_text() for name in manifest["files"])}


@pytest.mark.parametrize("name", ["layers/a/h.tif", "study.gpkg", "study.gpkg-wal"])
def test_file_open_elsewhere_is_named_and_both_results_stay_whole(tmp_path, monkeypatch, name):
    write(tmp_path)
    (tmp_path / "study.gpkg-wal").write_text("edits")
    hold_open(monkeypatch, tmp_path / name)
    with pytest.raises(cg.InputError, match=f"{name} cannot be moved"):
        write(tmp_path, "new")
    assert (contents(tmp_path), contents(tmp_path / ".unfinished")) == ({"old"}, {"new"})
    assert (tmp_path / "study.gpkg-wal").exists()
    with pytest.warns(cg.DataWarning, match="This is the earlier result"):
        assert cg.open_result(tmp_path).manifest["name"] == "old"
    monkeypatch.undo()
    assert contents(cg.open_result(tmp_path).folder) == {"new"}


def test_first_releases_half_moved_result_is_completed(tmp_path):
    write(tmp_path)
    write(waiting := tmp_path / ".finished", "new")
    (tmp_path / "manifest.json").replace(waiting / ".replaced.json")
    (waiting / "layers/a/h.tif").replace(tmp_path / "layers/a/h.tif")
    assert contents(cg.open_result(tmp_path).folder) == {"new"}


def test_users_files_stay_and_stale_statistics_go(tmp_path):
    write(tmp_path)
    for name in ("notes.txt", "layers/a/mine.tif", "layers/a/h.tif.aux.xml"):
        (tmp_path / name).write_text("mine")
    write(tmp_path, "new")
    assert (tmp_path / "notes.txt").exists()
    assert sorted(p.name for p in tmp_path.glob("layers/a/*")) == ["h.tif", "mine.tif"]


@pytest.mark.parametrize("name", ["study.gpkg", "manifest.json"])
def test_another_tools_file_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(cg.InputError, match=name):
        write(tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_damaged_manifest_is_replaced_or_refused(tmp_path):
    write(tmp_path)

    def write_again():
        for name in ("layers/a/h.tif", "study.gpkg"):
            (tmp_path / name).unlink(missing_ok=True)
        write(tmp_path)

    assert_survives_damage(tmp_path / "manifest.json", write_again, rounds=200)


def test_second_run_on_one_folder_is_refused(tmp_path):
    with pytest.raises(cg.InputError, match="Another run"), new_result(tmp_path):
        write(tmp_path)


def test_unfinished_or_newer_result_is_refused(tmp_path):
    with pytest.raises(cg.InputError, match="no finished result"):
        cg.open_result(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(cg.InputError, match="Upgrade"):
        cg.open_result(tmp_path)
