"""Small synthetic surveys."""

import warnings

import pandas as pd

from conservai_geo.errors import DataWarning
from conservai_geo.surveys import Survey, event_counts, read_survey, trap_nights

DEPLOYMENTS = """\
deployment,station,latitude,longitude,start,end
d1,Caño,5.47591,-61.24341,2020-03-01 10:00,2020-03-31 09:00
d2,Ridge,5.48632,-61.22427,2020-03-02 11:00,2020-04-21 15:00
d3,Ford,5.49913,-61.24548,2020-03-14 12:00,2020-04-03 08:00
"""
DETECTIONS = """\
deployment,species,timestamp
d1,Cuniculus paca,2020-03-04 22:10:00
d1,Cuniculus paca,2020-03-04 22:20:00
d1,Puma concolor,2020-03-15 05:00:00
d2,Cuniculus paca,2020-04-02 01:30:00
d2,Cuniculus paca,2020-04-20 23:45:00
"""
NIGHTS = {"Caño": 30, "Ford": 20, "Ridge": 50}
EVENTS = {
    ("Caño", "Cuniculus paca"): 1,
    ("Caño", "Puma concolor"): 1,
    ("Ridge", "Cuniculus paca"): 2,
}


def write(folder, deployments=DEPLOYMENTS, detections=DETECTIONS, **others):
    """Write tables, given as text or bytes, and return their folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {"deployments": deployments, "detections": detections, **others}.items():
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (folder / f"{name}.csv").write_bytes(data)
    return folder


def read(path, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        return read_survey(path, **options)


def nights(survey):
    return trap_nights(survey).to_dict()


def counts(survey):
    return {key: n for key, n in event_counts(survey).stack().items() if n}


def times(survey):
    return [str(time) for time in survey.detections["timestamp"]]


def flagged(survey, kind):
    """Return the rows of the warnings of one kind."""
    return sorted(int(row) for doubt in survey.doubts if doubt.kind == kind for row in doubt.rows)


def reasons(survey):
    return "\n".join(map(str, survey.doubts))


def build(intervals, records=(), sensor="camera", latitude=5.5):
    """Make a survey of (station, start, end) and (station, species, time) rows."""
    deployments = pd.DataFrame(intervals, columns=["station", "start", "end"])
    deployments["deployment"] = deployments["station"].mask(
        deployments["station"].duplicated(), deployments.index.astype(str)
    )
    deployments["latitude"] = latitude
    deployments["longitude"] = -61 + pd.factorize(deployments["station"])[0] / 100
    detections = pd.DataFrame(records, columns=["deployment", "species", "timestamp"])
    return Survey(deployments, detections, sensor)
