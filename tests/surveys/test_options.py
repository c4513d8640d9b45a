"""The options that every source of surveys shares."""

import pytest

from conservai_geo.errors import DataWarning
from conservai_geo.plugin import SurveyOptions
from conservai_geo.surveys import event_counts, only_wildlife
from tests.surveys.support import build, write

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.errors.DataWarning")


def test_each_option_reaches_the_reader(tmp_path):
    write(
        tmp_path,
        "Ort,x,y,start,end\nA,500000,0,01/02/2020,01/03/2020\n",
        "Ort,species,timestamp\n"
        + "".join(f"A,{n},2020-02-05 10:00\n" for n in ("Felis catus", "Puma concolor")),
    )
    options = SurveyOptions(
        columns={"station": "Ort"},
        crs="EPSG:32631",
        date_order="dmy",
        exclude="Puma",
        include="Felis catus",
    )
    survey = options.read_survey(tmp_path)
    assert list(survey.detections["species"]) == ["Felis catus"]
    for table in (survey.deployments, options.read_deployments(tmp_path / "deployments.csv")):
        assert str(table["start"][0].date()) == "2020-02-01"
        assert table["longitude"][0] == pytest.approx(3)


def test_a_survey_built_in_code_takes_the_same_choice_of_species():
    names = ["Felis catus", "Puma concolor", "Cuniculus paca", "human"]
    survey = build([("A", "2020-01-01", "2020-02-01")], [("A", n, "2020-01-05") for n in names])
    with pytest.warns(DataWarning, match="left out: human[.]"):
        kept = only_wildlife(survey, exclude="puma", include=["Felis catus"])
    assert list(event_counts(kept)) == ["Cuniculus paca", "Felis catus"]
