"""What the reader says of a survey reaches `check` and the report."""

import numpy as np
import pytest

import conservai_geo as cg
from tests.studies import NORTH, WEST, cover_study
from tests.surveys.support import write

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")


def test_check_and_the_report_list_the_names_kept_from_records_without_dates(tmp_path):
    names = ["Capreolus capreolus", "Meles meles", "Gallus gallus"]
    rows = [
        f"s{station},{WEST + 110 * station + 55},{NORTH - 130 * (station * 5 % 12) - 55},"
        f"{names[day % (1 + station % 3)]},2024-05-{day + 1:02d} 21:00"
        for station in range(12)
        for day in range(6)
    ]
    folder = write(tmp_path / "cameras", None, "\n".join(["site,x,y,species,timestamp", *rows]))
    source = {"plugin": "survey", "path": folder, "crs": "EPSG:32633"}
    cover = np.tile(np.linspace(0, 100, 60), (60, 1))
    study = cg.Study(**cover_study(tmp_path, cover, biodiversity={"sources": [source]}))
    checked = cg.check(study)
    report = (cg.run(study, tmp_path / "out").folder / "report.html").read_text("utf-8")
    for text in (" ".join(checked.notes + checked.warnings), report):
        assert "Capreolus capreolus 44, Meles meles 20, Gallus gallus 8." in text
        assert "Gallus gallus (chickens)" in text
        assert "no deployment dates were found" in text
