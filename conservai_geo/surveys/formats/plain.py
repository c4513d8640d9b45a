"""Plain tables: deployments, detections and perhaps stations, under everyday headers."""

from conservai_geo.surveys.formats.layout import Layout
from conservai_geo.tables.sites import LATITUDE, LONGITUDE

# Under these headers every name is scientific, so one word is not a species.
LATIN_HEADERS = (
    *("scientificname", "latinname", "speciesscientificname", "binomial"),
    *("nombrecientifico", "nomecientifico", "nomscientifique"),
)
_KEYS = {
    "deployment": "deployment deploymentname deploymentcode deployid depid",
    "station": (
        "station stationid stationname stationcode deploymentlocationid trapstation camerastation "
        "trapstationname trapsite camerasite cameralocation samplingunit site siteid sitename "
        "sitecode location locationcode place point pointid plot plotid"
    ),
    "camera": (
        "camera cameraid cameraname cameranumber cam camid cameratrap cameratrapid "
        "cameratrapname trap trapid"
    ),
    "project": "project",
}

LAYOUT = Layout(
    deployment_headers={
        **_KEYS,
        "deployment": _KEYS["deployment"] + " id",
        "station": _KEYS["station"] + " name",
        "latitude": " ".join(LATITUDE),
        "longitude": " ".join(LONGITUDE),
        "x": "x easting utmeasting utme utmeast xcoord xcoordinate coordx gpsx",
        "y": "y northing utmnorthing utmn utmnorth ycoord ycoordinate coordy gpsy",
        "coordinate_uncertainty": "coordinateuncertaintyinmeters coordinateuncertaintym",
        "start": (
            "start startdatetime starttimestamp datestart cameradeploymentbegindate begindate "
            "begin deploymentstartdate camerastartdate dateset setdate setup datesetup deployed "
            "datedeployed deploydate deploymentdate installed installdate installationdate "
            "dateinstalled from datefrom dateout setdatetime setupdatetime "
            "deploymentstartdatetime trapstationsessionstartdate"
        ),
        "start_time": "starttime timestart setuptime begintime timeset timedeployed",
        "end": (
            "end enddatetime endtimestamp dateend cameradeploymentenddate deploymentenddate "
            "cameraenddate stop stopdate retrieval retrieved dateretrieved removed removaldate "
            "dateremoved pickup pickupdate collected datecollected collectiondate to dateto "
            "retrievaldatetime deploymentenddatetime trapstationsessionenddate"
        ),
        "end_time": "endtime timeend retrievaltime stoptime timeretrieved",
        "problem_from": "problemstart downtimefrom downtimestart inactivefrom",
        "problem_to": "problemend downtimeto downtimeend inactiveto",
    },
    detection_headers={
        **_KEYS,
        "species": (
            f"{' '.join(LATIN_HEADERS)} genusspecies species speciesname speciescode "
            "taxon taxonname sp spp sps animal"
        ),
        "common_name": "vernacularname speciescommonname",
        "class": "taxonclass taxonomicclass",
        "rank": "taxonrank",
        "second_species": "species2 secondspecies scientificname2 commonname2 sp2 especie2",
        "folder": "directory filepath path sourcefile location",
        "timestamp": (
            "datetime datetimecaptured dateandtime capturedatetime detectiondatetime "
            "photodatetime eventdatetime"
        ),
        "date": (
            "date capturedate detectiondate photodate imagedate eventdate observationdate startdate"
        ),
        "time": (
            "time capturetime detectiontime phototime imagetime eventtime observationtime "
            "timeofday starttime start begintime"
        ),
        "year": "year",
        "month": "month",
        "day": "day",
        "hour": "hour",
        "minute": "minute",
        "second": "second",
        "count": "numberofanimals numberofindividuals nanimals nindividuals individualcount",
        "blank": "blank",
    },
)
