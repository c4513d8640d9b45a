"""Four real surveys as a study gives them to B: a survey, a grid and layers in their own units."""

import numpy as np
import pandas as pd
from odc.geo.geobox import GeoBox
from odc.geo.geom import box
from scipy.ndimage import distance_transform_edt

from conservai_geo.surveys import read_survey
from tests.biodiversity.simulation import dataset, survey_of
from tests.species.surveys import raster
from tests.support import shared


def swiss_birds():
    """Each bird of each visit is an event, and each visit counts as 30 nights."""
    folder = shared("data/species/swiss-birds")
    sites = pd.read_csv(folder / "sites.csv", index_col="site")
    counts = pd.read_csv(folder / "counts.csv").pivot_table("count", "site", "species", "sum", 0)
    visits = pd.read_csv(folder / "visits.csv").groupby("site").size()[sites.index]
    return _from_tables(folder, sites, counts, 30 * visits.to_numpy(), ["forest", "elevation"])


def mongon():
    """Each plant species in a plot is one event."""
    folder = shared("data/species/mongon")
    plots = pd.read_csv(folder / "plots.csv", index_col="plot")
    cover = pd.read_csv(folder / "cover.csv").pivot_table("cover", "plot", "species", "sum", 0)
    names = ["ndvi", "elevation", "catchment_area", "catchment_slope"]
    return _from_tables(folder, plots, cover > 0, 30, names)


def gran_sabana(resolution=60):
    folder = shared("data/camera-traps/gran-sabana")
    area = box(-61.84, 5.456, -61.01, 5.745, "EPSG:4326").to_crs("EPSG:32620")
    grid = GeoBox.from_geopolygon(area, resolution=resolution)
    layers = _averaged(grid, tree_cover=raster(folder / "treecover2000.tif"))
    return read_survey(folder), grid, layers


def mara():
    folder = shared("data/species/mara")
    habitat = raster(folder / "habitat.tif")
    grid, known = habitat.odc.geobox.zoom_out(3), habitat.notnull()
    layers = _averaged(
        grid,
        open=habitat.where(~known, habitat == 3),
        closed=habitat.where(~known, habitat.isin([4, 5])),
        water=habitat.copy(data=30 * distance_transform_edt(habitat != 2)),
        people=raster(folder / "population.tif"),
        temperature=raster(folder / "temperature.tif"),
    )
    return read_survey(folder, exclude=["livestock"]), grid, layers


def scores(layers):
    """Scale each layer from its least value to its greatest."""
    return (layers - layers.min()) / (layers.max() - layers.min())


def _averaged(grid, **layers):
    warped = {name: x.odc.reproject(grid, resampling="average") for name, x in layers.items()}
    return dataset(grid, **{name: x.to_numpy().astype(np.float32) for name, x in warped.items()})


def _from_tables(folder, sites, counts, nights, names):
    layers = {name: raster(folder / f"{name}.tif") for name in names}
    grid = layers[names[0]].odc.geobox
    places = sites[["latitude", "longitude"]].assign(row=0, column=0).reset_index(drop=True)
    survey = survey_of(places, counts.reindex(sites.index, fill_value=0).astype(int), nights)
    values = {name: layer.to_numpy().astype(np.float32) for name, layer in layers.items()}
    return survey, grid, dataset(grid, **values)
