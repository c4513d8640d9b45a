"""Four real surveys as tables, with the folds and covariates of their published baselines."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import rioxarray
from pyproj import Transformer
from scipy.ndimage import distance_transform_edt

from conservai_geo.biodiversity import station_table
from conservai_geo.species.validation import BLOCKS, spatial_blocks, spatial_folds
from conservai_geo.surveys import event_counts, read_survey, trap_nights
from tests.support import shared


@dataclass
class Tables:
    """`sites` has each site's fold, block and diversity."""

    counts: pd.DataFrame
    covariates: pd.DataFrame
    effort: pd.Series
    xy: pd.DataFrame
    sites: pd.DataFrame


def swiss_birds():
    folder = shared("data/species/swiss-birds")
    sites = pd.read_csv(folder / "sites.csv", index_col="site")
    counts = pd.read_csv(folder / "counts.csv").pivot_table("count", "site", "species", "sum", 0)
    visits = pd.read_csv(folder / "visits.csv").groupby("site").size()
    folds = pd.read_csv(folder / "folds.csv", index_col="site")
    return Tables(counts, sites[["elevation", "forest"]], visits, sites[["x", "y"]], folds)


def mongon():
    folder = shared("data/species/mongon")
    plots = pd.read_csv(folder / "plots.csv", index_col="plot")
    cover = pd.read_csv(folder / "cover.csv").pivot_table("cover", "plot", "species", "sum", 0)
    names = "ndvi", "elevation", "catchment_area", "catchment_slope"
    layers = {name: raster(folder / f"{name}.tif") for name in names}
    xy = project(plots, layers["ndvi"].rio.crs)
    present = cover.reindex(plots.index, fill_value=0) > 0
    folds = pd.read_csv(folder / "folds.csv", index_col="plot")
    return Tables(present, means(layers, xy, 15, 100, 300), pd.Series(1, plots.index), xy, folds)


def mara():
    folder = shared("data/species/mara")
    folds = pd.read_csv(folder / "folds.csv", index_col="station")
    survey = read_survey(folder, exclude=["livestock"])
    habitat = raster(folder / "habitat.tif")
    xy = project(station_table(survey).set_index("station").loc[folds.index], habitat.rio.crs)
    shares = {"open": habitat == 3, "closed": habitat == 4, "semi-closed": habitat == 5}
    water = habitat.copy(data=np.log1p(distance_transform_edt(habitat != 2) * 30 / 100))
    covariates = means(shares, xy, 100, 500, 2000).join(means({"water": water}, xy, 100))
    covariates["people"] = np.log(means({"": raster(folder / "population.tif")}, xy, 500))
    covariates["temperature"] = means({"": raster(folder / "temperature.tif")}, xy, 100)
    counts, nights = event_counts(survey).loc[folds.index], trap_nights(survey)[folds.index]
    return Tables(counts, covariates, nights, xy, folds)


def gran_sabana():
    folder = shared("data/camera-traps/gran-sabana")
    survey = read_survey(folder)
    sites = station_table(survey).set_index("station").query("trap_nights > 0")
    cover = raster(folder / "treecover2000.tif").rio.reproject("EPSG:32620", resolution=30)
    xy, counts = project(sites, cover.rio.crs), event_counts(survey).loc[sites.index]
    diversity = sites["shannon_chao"].clip(upper=np.log(counts.shape[1]))
    sites["diversity"] = diversity.mask((sites["events"] == 0) & (sites["trap_nights"] >= 20), 0)
    sites["fold"] = spatial_folds(xy.to_numpy())
    sites["block"] = spatial_blocks(xy.to_numpy(), BLOCKS)
    covariates = means({"tree cover": cover}, xy, 100, 500, 2000)
    return Tables(counts, covariates, sites["trap_nights"], xy, sites)


def raster(path):
    with rioxarray.open_rasterio(path, masked=True) as bands:
        return bands[0].load()


def project(sites, crs):
    to_grid = Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    x, y = to_grid.transform(sites["longitude"], sites["latitude"])
    return pd.DataFrame({"x": x, "y": y}, sites.index)


def means(layers, xy, *radii):
    """Return each layer's mean within each radius, which always holds the nearest cell."""
    columns = {}
    for name, layer in layers.items():
        values, xs, ys = layer.to_numpy(), layer["x"].to_numpy(), layer["y"].to_numpy()
        for radius in radii:
            own = columns[f"{name} {radius}"] = []
            for x, y in xy.to_numpy():
                across, down = (abs(c - v) <= radius + 1000 for c, v in ((xs, x), (ys, y)))
                distance = np.hypot(xs[across] - x, ys[down, None] - y)
                near = distance <= max(radius, distance.min())
                own.append(np.nanmean(values[np.ix_(down, across)][near]))
    return pd.DataFrame(columns, xy.index)
