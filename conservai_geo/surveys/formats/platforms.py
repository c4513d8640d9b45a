"""Platforms whose exports differ from plain tables only in their headers."""

from conservai_geo.surveys.formats.layout import Layout

EMAMMAL = Layout(
    deployment_headers={
        "deployment": "cameradeploymentid deployid",
        "station": "camerasitename",
        "latitude": "actuallatitude actuallat",
        "longitude": "actuallongitude actuallong actuallon",
        "start": "actualdateout",
    },
    detection_headers={"deployment": "cameradeploymentid deployid", "station": "camerasitename"},
)

WILDTRAX = Layout(
    deployment_headers={
        "start": "imagesetstartdatetime",
        "end": "imagesetenddatetime",
        "coordinate_uncertainty": "locationbufferm",
    },
    detection_headers={
        "timestamp": "imagedatetime datedetected",
        "class": "speciesclass",
        "rank": "speciesrank",
        "count": "numberindividuals",
        "field_of_view": "imagefov fieldofview",
    },
)

# The TEAM network's too. The misspelt header is in Wild.ID's own workbook.
_WILD_ID_STATION = "depolymentlocationid samplingunitname"
WILD_ID = Layout(
    deployment_headers={"station": _WILD_ID_STATION, "functioning": "camerafailuredetails"},
    detection_headers={"station": _WILD_ID_STATION, "type": "phototype"},
)

TIMELAPSE = Layout(deployment_headers={}, detection_headers={"folder": "relativepath folder"})
