import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage
from scipy.spatial import KDTree

import conservai_geo as cg
from conservai_geo.plugin import DensitySurfaces, Indicator
from conservai_geo.plugin.survey import SurveyPlugin
from tests.studies import assert_recomputable, cover_study, digests
from tests.support import assert_refused, conservai

SHAPE = (200, 200)  # 6 km square


def write_survey(folder, jitter):
    """A synthetic station in each of 25 cells of 0.01°, richer to the east."""
    folder.mkdir()
    column, row = np.divmod(np.arange(25), 5)
    offsets = np.random.default_rng(jitter).uniform(0.0005, 0.0095, (2, 25))
    names = [f"secret{i}" for i in range(25)]
    places = {
        "longitude": 15.01 + column / 100 + offsets[0],
        "latitude": 45.66 + row / 100 + offsets[1],
    }
    dates = {"start": "2024-03-01", "end": "2024-08-01"}
    pd.DataFrame({"deployment": names, "station": names, **places, **dates}).to_csv(
        folder / "deployments.csv", index=False
    )
    species = ["Vulpes vulpes", "Meles meles", "Martes martes", "Lynx lynx", "Ursus arctos"]
    records = [
        (name, species[day % (east + 1)], pd.Timestamp("2024-03-02 21:30") + pd.Timedelta(days=day))
        for name, east in zip(names, column, strict=True)
        for day in range(120)
    ]
    pd.DataFrame(records, columns=["deployment", "species", "timestamp"]).to_csv(
        folder / "detections.csv", index=False
    )
    return {"sources": [{"plugin": "survey", "path": folder}]}


def private_result(folder, jitter, **sections):
    cover = 50 + 200 * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=SHAPE), 4)
    survey = write_survey(folder / "survey", jitter)
    study = cover_study(folder, cover.clip(0, 100), biodiversity=survey, **sections)
    return cg.run(cg.Study(**study), folder / "private")


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two studies that differ only in where each station stands within its cell."""
    results = [private_result(tmp_path_factory.mktemp("twin"), jitter) for jitter in (1, 2)]
    return [
        (r, cg.publish(r, r.folder.parent / "public", sensitive=["lynx LYNX"])) for r in results
    ]


def test_copy_is_the_same_wherever_the_stations_stand_in_their_cells(twins):
    (private, public), (other_private, other_public) = twins
    for result, method in (private, "species"), (public, "kriging"):
        [[surface]] = result.manifest["biodiversity"]["periods"].values()
        assert surface["method"] == method
    assert not private.layers["biodiversity_sd"].equals(other_private.layers["biodiversity_sd"])
    xr.testing.assert_identical(public.layers, other_public.layers)
    assert public.manifest | {"created": 0} == other_public.manifest | {"created": 0}
    for name in public.manifest["tables"]:
        assert public.table(name).equals(other_public.table(name))
    first, second = digests(public.folder), digests(other_public.folder)
    differing = {name.name for name in first if first[name] != second[name]}
    assert differing <= {"manifest.json", "report.html", "study.gpkg", "study.qgz"}  # dated


def test_dips_in_uncertainty_place_stations_no_better_than_the_grid(finished, tmp_path):
    private = finished("gran-sabana")
    public = cg.publish(private, tmp_path / "public")
    assert_recomputable(public.folder)
    assert public.stations.empty
    both = xr.concat([private.layers["habitat"], public.layers["habitat"]], "period").values
    assert pd.DataFrame(both.reshape(2, -1).T).corr().iloc[0, 1] > 0.95

    stations = private.stations
    true = stations.get_coordinates().to_numpy()
    centres = (np.floor(stations[["longitude", "latitude"]] / 0.01) + 0.5) * 0.01
    rounded = stations.geometry.from_xy(*centres.T.values, crs=4326).to_crs(stations.crs)
    by_grid = np.median(KDTree(rounded.get_coordinates()).query(true)[0])
    sd = public.layers["biodiversity_sd"].fillna(9).values[0]
    rows, columns = np.nonzero(sd == ndimage.minimum_filter(sd, 5))
    deepest = np.argsort(sd[rows, columns])[: len(true)]
    guesses = np.column_stack(public.grid.affine @ (columns[deepest] + 0.5, rows[deepest] + 0.5))
    assert np.median(KDTree(guesses).query(true)[0]) >= by_grid


def all_text(folder):
    with closing(sqlite3.connect(folder / "study.gpkg")) as database:
        parts = list(database.iterdump())
    parts += [
        path.read_bytes().decode("latin-1")
        for path in folder.rglob("*.*")
        if path.suffix not in (".gpkg", ".png", ".tif") and path.is_file()
    ]
    return "".join(parts).lower()


def test_no_station_and_no_withheld_species_is_named(twins):
    private, public = twins[0]
    position = f"{private.stations['latitude'][0]:.8f}"[3:9]
    for word in ("secret1", "lynx lynx", position):
        assert word in all_text(private.folder)
        assert word not in all_text(public.folder)
    assert "ursus arctos" in all_text(public.folder)
    assert public.manifest["published"]["species_withheld"] == 1
    report = (public.folder / "report.html").read_text(encoding="utf-8")
    assert "0.01°" in report and "without any species models" in report


def test_surfaces_are_coarsened_and_a_withheld_one_leaves_b(tmp_path, monkeypatch):
    def surfaces(self, options, context):
        fine = context.features["cover"]
        cube = xr.concat(
            [fine, 100 - fine, fine / 2], pd.Index(["Aa a", "Bb b", "Cc c"], name="species")
        )
        summary = {
            "estimates": [{"species": "Aa a"}, {"species": "Cc c"}],
            "notes": ["Cc c is rare."],
        }
        about = {"quantity": "Occupancy of Cc c", "units": "%", "range": (0, 100)}
        return [
            DensitySurfaces(density=cube, sd=cube / 9, summary=summary),
            Indicator(values=fine, sd=fine / 9, **about),
        ]

    monkeypatch.setattr(SurveyPlugin, "run", surfaces)
    private = private_result(tmp_path, 1, publish={"sensitive": ["Cc c"], "grid": 0.02})
    with pytest.warns(cg.DataWarning, match="keeps the maps of: Aa a, Bb b\\."):
        public = cg.publish(private, tmp_path / "public")
    assert "cc c" not in all_text(public.folder)
    assert public.manifest["terms"]["biodiversity"]["high"] == pytest.approx(np.log(2))
    for name in ("surface_1", "surface_2_sd", "biodiversity", "biodiversity_sd"):
        assert len(np.unique(public.layers[name])) <= 25 < len(np.unique(private.layers[name]))
    assert "surface_3" not in public.layers
    assert_recomputable(public.folder)


def test_change_and_scenarios_are_rebuilt_from_the_coarse_b(finished, tmp_path):
    private = finished("demo")
    process = conservai("publish", private.folder, "--out", tmp_path / "public")
    assert process.returncode == 0, process.stderr
    public = cg.open_result(tmp_path / "public")
    habitat = public.layers["habitat"].values
    np.testing.assert_allclose(public.change["habitat"][0], habitat[1] - habitat[0], atol=1e-6)
    np.testing.assert_allclose(
        public.scenarios["habitat"][0],
        (habitat[-1] + private.scenarios["habitat_change"][0]).clip(0, 1),
        atol=1e-6,
    )


def test_what_could_leak_is_refused(twins, finished, tmp_path):
    private, _ = twins[0]
    typo = conservai("publish", private.folder, "--out", tmp_path / "a", "--sensitive", "Lynx linx")
    assert_refused(typo, "Did you mean 'Lynx lynx'")
    with pytest.raises(cg.InputError, match="holds other files"):
        cg.publish(private, private.folder)
    with pytest.raises(cg.InputError, match="H maps its habitat"):
        cg.publish(finished("gran-sabana-paca"), tmp_path / "b", sensitive=["C.paca"])


def test_weights_from_a_sensitive_species_are_refused_where_it_was_not_recorded(twins, tmp_path):
    private, _ = twins[0]
    manifest = private.manifest | {"learning": {"target": {"species": "Panthera onca"}}}
    manifest["study"] = manifest["study"] | {"publish": {"sensitive": ["Panthera onca"]}}
    with pytest.raises(cg.InputError, match="H maps its habitat"):
        cg.publish(cg.Result(private.folder, manifest), tmp_path / "public")
