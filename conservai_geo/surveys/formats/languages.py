"""Everyday headers in Spanish, Portuguese, French and German, without their accents."""

from itertools import product

from conservai_geo.surveys.formats.layout import Layout


def _phrases(nouns: str, subjects: str) -> str:
    """Join each noun to each subject, with and without a word for "of"."""
    parts = product(nouns.split(), ("", "de", "d", "da", "do", "dela"), subjects.split())
    return " ".join(map("".join, parts))


_DATE, _TIME = "fecha data date", "hora heure"
_START = "inicio inicial instalacion colocacion activacion instalacao colocacao debut pose"
_END = (
    "fin final retiro retirada recoleccion desinstalacion desactivacion finalizacion termino "
    "fim remocao retrait"
)
_KEYS = {
    "station": "estacion sitio estacao punto ponto standort "
    + _phrases("id codigo nombre", "estacion sitio estacao punto ponto"),
    "camera": "camara camaratrampa idcamara armadilha kamera",
}

LAYOUT = Layout(
    deployment_headers={
        **_KEYS,
        "latitude": "breitengrad",
        "longitude": "langengrad",
        "start": f"{_phrases(_DATE, _START)} {_START} startdatum aufbau",
        "start_time": _phrases(_TIME, _START),
        "end": f"{_phrases(_DATE, _END)} fin fim retirada retrait enddatum ende abbau",
        "end_time": _phrases(_TIME, _END),
    },
    detection_headers={
        **_KEYS,
        "species": "especie espece tierart art",
        "genus": "genero gattung",
        "common_name": "nombrecomun nomecomum nomepopular nomcommun nomvernaculaire",
        "class": "clase classe klasse",
        "timestamp": "fechahora fechayhora datahora dataehora dateheure dateetheure datumzeit",
        "date": "fecha datum data " + _phrases("fecha data", "captura registro foto"),
        "time": "hora horario heure uhrzeit zeit " + _phrases("hora", "captura registro foto"),
        "year": "ano annee jahr",
        "month": "mes mois monat",
        "day": "dia jour",
        "count": "individuos anzahl " + _phrases("numero n no", "individuos"),
    },
)
