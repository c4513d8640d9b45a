"""A small valid call of each public function and method, on synthetic data."""

# ruff: noqa: C408  (each dict holds keyword arguments)

from datetime import date
from functools import cache

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from shapely import LineString, box

import conservai_geo as cg
from conservai_geo.grid import as_layer
from tests.studies import utm_grid, write_raster

SIDE = 30
GRID = utm_grid((SIDE, SIDE))
COVER = as_layer(np.tile(np.linspace(0.05, 0.95, SIDE, dtype="f4"), (SIDE, 1)), GRID)
OWL, AWKWARD = "Strix aluco", "<b>$\\q$</b>"


def shapes(drawn, **columns):
    """Place shapes that are drawn in columns and rows."""
    placed = gpd.GeoSeries(drawn, crs=32633).affine_transform(GRID.affine.to_shapely())
    return gpd.GeoDataFrame(columns, geometry=placed)


def points(columns, rows, **others):
    return shapes(gpd.points_from_xy(columns, rows), **others)


def degrees(frame):
    placed = frame.geometry.to_crs(4326)
    return pd.DataFrame(frame.drop(columns="geometry")).assign(
        latitude=placed.y, longitude=placed.x
    )


@cache
def field_work():
    """Stations with a score, their tables, and the track of two animals."""
    random = np.random.default_rng(0)
    rows, columns = np.mgrid[2:29:5, 2:29:5].reshape(2, -1) + 0.5
    names = [f"S{n}" for n in range(len(rows))]
    sites = points(columns, rows, station=names, score=random.normal(columns, 2))
    stations = degrees(sites).drop(columns="score").assign(start="2024-06-01", end="2024-07-01")
    rates = {OWL: columns / 100, "Lynx lynx": (30 - columns) / 150, "Meles meles": 0.1 + 0 * rows}
    records = [
        (
            name,
            species,
            pd.Timestamp(2024, 6, day) + pd.Timedelta(int(random.integers(80_000)), "s"),
        )
        for species, rate in rates.items()
        for name, chance in zip(names, rate, strict=True)
        for day in range(2, 30)
        if random.random() < chance**2 * 4
    ]
    detections = pd.DataFrame(records, columns=["station", "species", "timestamp"])
    walk = abs((15 + random.normal(0, 2, (2, 160)).cumsum(axis=1)) % 56 - 28) + 1
    times = np.tile(pd.date_range("2024-06-01", periods=80, freq="h"), 2)
    fixes = points(*walk, animal=np.repeat(["A", "B"], 80), species="Lynx lynx", timestamp=times)
    return sites, {"deployments": stations, "detections": detections}, fixes


def calls(folder):
    """Yield each function with its arguments, and be sent what it returned."""
    sites, tables, fixes = field_work()
    layers, resistance = xr.Dataset({"cover": COVER, "north": COVER.copy(data=COVER.T)}), 1 / COVER
    yield from _surveys(folder, tables)
    survey = cg.read_survey(tables)
    yield from _species(survey, sites, fixes, layers)
    yield from _connectivity(resistance)
    yield from _habitat(folder, survey, sites, layers)
    yield from _imagery(folder)

    yield (
        cg.planning.prioritize,
        dict(
            features=layers,
            cost=COVER,
            budget=0.2,
            target=0.3,
            weights=1,
            protected=COVER > 0.94,
            unavailable=COVER < 0.1,
            compactness=0,
            time_limit=5,
        ),
    )
    table = pd.DataFrame({"a": sites["score"], "b": sites.geometry.y})
    yield (
        cg.planning.choose_stations,
        dict(
            sd=abs(table),
            covariates=table,
            xy=sites.get_coordinates(),
            count=2,
            surveyed=False,
            allowed=True,
            spacing=10,
        ),
    )

    study = yield (
        cg.Study,
        dict(
            area={"like": COVER},
            features={"cover": {"path": COVER, "range": [0, 1]}},
            name=AWKWARD,
            periods={},
            biodiversity=None,
            corridors={},
            analyses={},
        ),
    )
    (folder / "study.toml").write_text(
        'area.bbox = [15, 45, 16, 46]\nfeatures.a = {path = "scenes", range = [0, 1]}'
    )
    yield cg.load_study, dict(path=folder / "study.toml")
    yield cg.check, dict(study=study)
    result = yield cg.run, dict(study=study, out=folder / "out", cache=None)
    yield cg.open_result, dict(folder=result.folder)
    yield cg.publish, dict(result=result, out=folder / "public", grid=0.01, sensitive=())
    yield result.table, dict(name="hectares")
    yield result.plot, dict(layer="habitat", period=None, pair=None, scenario=None, ax=None)
    yield result.explore, dict(layer="habitat", period=None, pair=None, scenario=None)


def _surveys(folder, tables):
    own, reading = cg.surveys, dict(columns=None, crs=None, date_order=None)
    survey = yield (
        own.read_survey,
        dict(path=tables, taxon_class=None, exclude=(), include=(), effort="dates", **reading),
    )
    yield own.read_deployments, dict(path=tables["deployments"], **reading)
    yield own.Survey, dict(deployments=survey.deployments, detections=survey.detections, sensor="x")
    yield survey.during, dict(start=date(2024, 6, 1), end=date(2024, 6, 20))
    yield survey.without, dict(species=OWL)
    yield own.write_camtrap_dp, dict(survey=survey, folder=folder / "package", utc_offset=1)
    yield own.pool, dict(surveys=[survey])
    yield own.only_wildlife, dict(survey=survey, exclude=(), include=())
    yield own.find_species, dict(name="lynx lynx", species=["Lynx lynx"])
    for function in own.events, own.event_counts, cg.biodiversity.station_table:
        yield function, dict(survey=survey, minutes=30, since="record")
    yield own.trap_nights, dict(survey=survey)
    yield own.species_table, dict(survey=survey, occasion_days=7, minutes=30, since="record")
    one = dict(survey=survey, species=OWL)
    curve = yield own.activity, one
    yield own.Activity, dict(hours=[1, 2, 3])
    yield curve.density, dict(hours=[1, 2])
    yield curve.share, dict(start=1, end=5)
    yield curve.overlap, dict(other=curve, estimator=None)
    yield own.occupancy, dict(one, occasion_days=7)
    yield (
        own.abundance_index,
        dict(one, detection_probability=0.5, hours=(0, 24), activity=None, standard_days=100),
    )
    covariates = survey.deployments.set_index("station")[["latitude"]]
    model = yield (
        own.fit_occupancy,
        dict(
            data=survey,
            species=OWL,
            site_covariates=covariates,
            visit_covariates=None,
            model="mackenzie",
            occasion_days=7,
        ),
    )
    yield model.predict, dict(site_covariates=covariates)
    yield model.predict_detection, {}


def _species(survey, sites, fixes, layers):
    own, xy = cg.species, sites.get_coordinates()
    table = pd.DataFrame({"cover": (xy["x"] - xy["x"].min()) / 900})
    counts = cg.surveys.event_counts(survey).reindex(sites["station"]).reset_index(drop=True)
    model = yield own.fit_survey, dict(counts=counts, covariates=table, effort=None, xy=xy, seed=0)
    yield model.predict, dict(covariates=table, xy=xy)
    yield model.predict_diversity, dict(covariates=table, xy=xy)
    yield model.response_curves, dict(covariate="cover", along_with=())
    for function in model.map, model.map_with_uncertainty:
        yield function, dict(layers=layers, species=None, resolution=None)
    yield own.read_records, dict(path=fixes, max_uncertainty=1000, spacing=100)
    yield (
        own.fit_records,
        dict(
            names=[AWKWARD] * 18,
            covariates=table[:18],
            background=table,
            species=None,
            xy=None,
            background_xy=None,
            seed=0,
        ),
    )
    tracks = yield own.read_tracks, dict(path=fixes, date_order=None)
    yield (
        own.fit_tracks,
        dict(
            tracks=tracks,
            layers=layers,
            species=None,
            classes=(),
            interval_hours=None,
            radii=[60],
            seed=0,
        ),
    )


def _connectivity(resistance):
    own, cores = cg.connectivity, shapes([box(1, 2, 5, 9), box(24, 20, 29, 28), box(3, 22, 8, 27)])
    both, window = dict(resistance=resistance, cores=cores), dict(source=COVER, radius=5, block=3)
    yield own.connect_cores, dict(both, cache=None)
    yield (
        own.focal_currents,
        dict(both, mode="pairwise", pairs=None, strength=None, regions=None, cache=None),
    )
    yield (
        own.advanced_currents,
        dict(resistance=resistance, source=COVER, ground=COVER, regions=None),
    )
    yield own.window_currents, dict(window, resistance=resistance, buffer=0, conditions=())
    yield own.connectivity_index, dict(window, resistance=resistance, cache=None, inside=None)
    yield own.Condition, dict(present=COVER, future=None, within=(0, 1))
    yield own.resistance_from_habitat, dict(habitat=COVER)
    table = pd.DataFrame({"class": [0, 1], "resistance": [9, 1]})
    yield own.resistance_from_classes, dict(cover=COVER.round(), table=table)
    yield own.window_estimate, dict(shape=(99, 99), radius=9, block=None)
    yield own.cores_estimate, dict(shape=(99, 99), cores=3)
    yield own.find_cores, dict(score=COVER, min_score=0.8, min_hectares=1, edge=0)
    network = yield own.link_cores, dict(both, pairs="all", dispersal=5000)
    yield network.corridors, dict(cutoff=None, max_cost=1e9)
    yield network.flow, dict(cutoff=None, max_cost=1e9)
    yield network.barriers, dict(radius=60, count=2, restored=1, within=None)
    road = shapes([LineString([(15, 0), (15, 30)])])
    yield network.crossings, dict(roads=road, length=100, count=2, restored=1)


def _habitat(folder, survey, sites, layers):
    own = cg.habitat
    terms = {"cover": (yield own.Term, dict(weight=1, low=0, high=1))}
    yield own.habitat_index, dict(layers=layers, terms=terms)
    after = layers.where(layers["north"] < 0.8, 0)
    yield own.habitat_change, dict(before=layers, after=after, terms=terms, threshold=None)
    target = degrees(sites).rename(columns={"score": "value"})
    learned = yield (
        own.learn_weights,
        dict(target=target, terms=layers, biodiversity_sources=[], grid=GRID, buffer=30, seed=0),
    )
    yield (
        own.save_weights,
        dict(
            path=folder / "weights.json", learned=learned, scales={"cover": (0, 1), "north": (0, 1)}
        ),
    )
    yield own.load_weights, dict(path=folder / "weights.json")
    yield (
        cg.biodiversity.estimate_biodiversity,
        dict(
            sources={"2024": [survey]},
            grid=GRID,
            features={"2024": layers},
            seed=0,
            method="kriging",
            covariates=None,
        ),
    )


def _imagery(folder):
    own, days = cg.imagery, dict(start="2024-01-01", end="2024-12-31")
    (folder / "scenes").mkdir()
    for band, value in {"B04": 500, "B08": 3000, "SCL": 4}.items():
        write_raster(folder / f"scenes/2024-07-15_{band}.tif", np.full((SIDE, SIDE), value, "u2"))
    catalog = yield own.build_catalog, dict(folder=folder / "scenes", bands=None, offset=0)
    yield own.split_period, dict(days, every="month")
    # The catalog is never replaced with None or a name, which would mean a public service.
    scenes = yield (
        own.find_scenes,
        dict(days, catalog=catalog, grid=GRID, indices=["ndvi"], max_cloud=80),
    )
    yield (
        own.composite,
        dict(scenes=scenes, grid=GRID, indices=["ndvi"], cloud_buffer=40, within=None),
    )
    yield (
        own.open_cube,
        dict(
            days,
            catalog=catalog,
            area=GRID,
            bands=["B04"],
            resolution=30,
            max_cloud=80,
            cloud_buffer=40,
        ),
    )


def made(folder):
    """Make every call, and return the function, its arguments and its result."""
    steps, done, returned = calls(folder), [], None
    while True:
        try:
            function, arguments = steps.send(returned)
        except StopIteration:
            return done
        done.append((function, arguments, returned := function(**arguments)))
