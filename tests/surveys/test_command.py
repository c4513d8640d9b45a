"""`conservai survey`, and the export."""

import csv
import io
import json

import pandas as pd
import pytest

from conservai_geo.cli import main
from conservai_geo.errors import InputError
from conservai_geo.surveys import Survey, write_camtrap_dp
from tests.support import assert_refused, conservai
from tests.surveys.support import DEPLOYMENTS, DETECTIONS, counts, read, write

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["survey", *map(str, arguments)])
    printed = capsys.readouterr()
    assert stop.value.code == 0, printed.err
    return printed.out


def test_table_goes_to_standard_output_and_warnings_to_standard_error(tmp_path):
    write(tmp_path, DEPLOYMENTS.replace("Caño", "Bank"), DETECTIONS + "d1,Human,2020-03-05 10:00\n")
    process = conservai("survey", tmp_path, "--exclude", "Puma")
    assert process.stdout.splitlines() == [
        "station,trap_nights,events,richness,shannon,shannon_chao,coverage",
        "Bank,30,1,1,0.0,0.0,1.0",
        "Ford,20,0,0,,,",
        "Ridge,50,2,1,0.0,0.0,1.0",
    ]
    assert "warning: detections.csv, row 7: people" in process.stderr


def test_bad_input_exits_with_2(tmp_path):
    assert_refused(conservai("survey", tmp_path / "absent"), "absent", "no such file")
    write(tmp_path)
    assert_refused(
        conservai("survey", tmp_path, "--doubts", tmp_path / "detections.csv"), "own files"
    )
    assert (tmp_path / "detections.csv").read_text() == DETECTIONS


def test_other_tables_are_reachable(tmp_path, capsys):
    rows = [
        f"d{1 + day % 2},{name},2020-03-{day} {hour + day % 3}:{day}:00\n"
        for day in range(10, 30)
        for name, hour in (("Owl", 1), ("Lark", 11))
    ]
    write(tmp_path, detections="deployment,species,timestamp\n" + "".join(rows))

    def table(*arguments):
        return pd.read_csv(io.StringIO(run(capsys, tmp_path, "--table", *arguments)), index_col=0)

    assert table("counts")["Owl"].to_dict() == {"Caño": 10, "Ford": 0, "Ridge": 10}
    assert len(table("events")) == 40
    assert len(table("events", "--minutes", 10**5)) == 4
    assert table("species")["abundance_index"].notna().all()
    assert table("activity")["Lark"].sum() / 4 == pytest.approx(1)
    assert 11 <= table("activity")["Lark"].idxmax() <= 14
    assert table("overlap")["overlap"]["Lark"] < 0.01


def test_columns_may_be_toml(tmp_path, capsys):
    clean = run(capsys, write(tmp_path / "clean"))
    folder = write(tmp_path / "odd", DEPLOYMENTS.replace("start", "Puesta"))
    (tmp_path / "columns.toml").write_text('[deployments]\nstart = "Puesta"\n')
    assert run(capsys, folder, "--columns", tmp_path / "columns.toml") == clean
    assert run(capsys, folder, "--columns", '{start = "Puesta"}') == clean
    assert tmp_path / "columns.toml" in read(folder, columns=tmp_path / "columns.toml").files
    with pytest.raises(InputError, match="not a TOML file"):
        read(folder, columns=folder / "deployments.csv")


def test_exported_text_is_never_a_formula_and_reads_back(tmp_path, capsys):
    deployments = (
        DEPLOYMENTS.replace("Caño", "=1+1").replace("Ridge", "@SUM(A1)").replace("d1", "-d1")
    )
    detections = (
        DETECTIONS.replace("Puma concolor", "+cmd").replace("d1", "-d1") + "=x,y,2020-03-05\n"
    )
    folder = write(tmp_path / "in", deployments, detections)
    out = tmp_path / "out"
    texts = [run(capsys, folder, "--doubts", tmp_path / "doubts.csv", "--camtrap-dp", out)]
    texts += [run(capsys, folder, "--table", table) for table in ("counts", "events", "species")]
    texts += [file.read_text("utf-8") for file in [tmp_path / "doubts.csv", *out.glob("*.csv")]]
    cells = {cell for text in texts for row in csv.reader(io.StringIO(text)) for cell in row}
    assert {"'=1+1", "'@SUM(A1)", "'+cmd", "'-d1", "-61.24341"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@", "-d"))]
    assert counts(read(out)) == counts(read(folder))


def test_doubts_file_lists_every_row(tmp_path, capsys):
    folder = write(tmp_path / "in", detections=DETECTIONS + "d1,blank,2020-03-05 10:00\n" * 50)
    run(capsys, folder, "--doubts", tmp_path / "doubts.csv")
    listed = pd.read_csv(tmp_path / "doubts.csv")
    assert listed["row"].tolist() == list(range(7, 57))
    assert listed["left_out"].all()


def test_export_states_the_offset_the_media_and_the_sensor(tmp_path):
    survey = read(write(tmp_path / "in"))
    files = ["a/1.JPG", "a/2.JPG", "a/2.JPG", "b/1.mp4", None]
    survey = Survey(
        survey.deployments, survey.detections.assign(file=files, confidence=0.9), "drone"
    )
    package = json.loads(write_camtrap_dp(survey, tmp_path / "out", utc_offset=-4.5).read_text())
    media, observations = (
        pd.read_csv(tmp_path / "out" / r["path"]) for r in package["resources"][1:]
    )
    assert media["fileMediatype"].tolist() == ["image/jpeg", "image/jpeg", "video/mp4"]
    assert observations["mediaID"].fillna(0).tolist() == [1, 2, 2, 3, 0]
    assert observations["eventStart"][0] == "2020-03-04T22:10:00-04:30"
    again = read(tmp_path / "out")
    assert (again.sensor, counts(again)) == ("drone", counts(survey))


def test_export_spares_a_folder_in_use_and_needs_positions(tmp_path):
    folder = write(tmp_path / "in", DEPLOYMENTS.replace("5.47591", ""))
    with pytest.raises(InputError, match="in use"):
        write_camtrap_dp(read(folder), folder)
    with pytest.raises(InputError, match="'Caño' has none"):
        write_camtrap_dp(read(folder), tmp_path / "out")
    assert not (tmp_path / "out").exists()
