"""The history in hectares: by zone, by period and by patch."""

from __future__ import annotations

from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from scipy import stats

from conservai_geo.habitat.history import Rules, Status
from conservai_geo.habitat.patches import outline_patches
from conservai_geo.habitat.trends import Trend
from conservai_geo.habitat.zones import NO_DATA, hectares_by_class
from conservai_geo.pipeline.draft import Draft
from conservai_geo.pipeline.steps.history.cells import years_of

#: A mean over less than this share of a zone's best coverage is a mean of other land.
LEAST_SHARE_SEEN = 0.8
_COLUMNS = {
    Status.LOST: "still_lost_hectares",
    Status.RECOVERED: "recovered_hectares",
    Status.STANDING: "standing_hectares",
    Status.GAINED: "gain_hectares",
    Status.UNCONFIRMED: "unconfirmed_hectares",
}


def dated_patches(draft: Draft, layers: xr.Dataset) -> gpd.GeoDataFrame:
    """Outline all the lost land, so that the patches add up to it."""
    recovered = xr.Dataset({"recovered": layers["status"] == Status.RECOVERED})
    patches, sums = outline_patches(layers["first_loss"], recovered, smallest=0)
    periods = _periods(draft).iloc[patches["value"]].reset_index(drop=True)
    facts = periods.rename(columns={"period": "first_loss"}).assign(
        hectares=patches["hectares"],
        recovered_hectares=patches["hectares"] * sums["recovered"] / patches["cells"],
    )
    return gpd.GeoDataFrame(facts, geometry=patches.geometry)


def by_period(draft: Draft, first_loss: xr.DataArray) -> pd.DataFrame:
    """Return a row for each zone and period, the whole area first."""
    periods = _periods(draft)
    lost = _hectares(draft, first_loss, len(periods))
    lost[0] = 0.0
    known = pd.concat(draft.tables["hectares"])
    known = known[(known["scenario"] == "") & (known["habitat_class"] != NO_DATA)]
    known = known.assign(total=known["hectares"] * known["mean_habitat"])
    table = pd.DataFrame({"zone": lost.index}).merge(periods, "cross")
    sums = known.groupby(["zone", "period"])[["hectares", "total"]].sum()
    sums = table.join(sums, ["zone", "period"])
    best = sums.groupby("zone")["hectares"].transform("max")
    is_seen = sums["hectares"] >= LEAST_SHARE_SEEN * best
    return table.assign(
        loss_hectares=lost.to_numpy().ravel(),
        seen_hectares=sums["hectares"],
        mean_habitat=(sums["total"] / sums["hectares"]).where(is_seen),
    )


def totals(draft: Draft, status: xr.DataArray, periods: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """Return a row for each zone, with the trend of its mean H and that trend's 95% interval."""
    hectares = _hectares(draft, status, len(Status))
    table = pd.DataFrame({name: hectares[int(status)] for status, name in _COLUMNS.items()})
    table.insert(0, "loss_hectares", table["still_lost_hectares"] + table["recovered_hectares"])
    means = periods["mean_habitat"].to_numpy(np.float32).reshape(len(table), -1)
    trend, years = Trend((len(table),)), years_of(draft.manifest)
    for number, season in rules.seasons.items():
        trend.add(years[number], season, means[:, number])
    slope, error, freedom = trend.fit()
    reach: NDArray[Any] = error * stats.t.ppf(0.975, np.maximum(freedom, 1))
    table = table.assign(trend=slope, trend_low=slope - reach, trend_high=slope + reach)
    return table.rename_axis("zone").reset_index()


def _periods(draft: Draft) -> pd.DataFrame:
    rows = [(name, x["start"], x["end"]) for name, x in draft.manifest["periods"].items()]
    return pd.DataFrame(rows, columns=["period", "start", "end"])


def _hectares(draft: Draft, codes: xr.DataArray, count: int) -> pd.DataFrame:
    """Count each zone's hectares of each whole number from 0."""
    breaks = (np.arange(1, count) - 0.5).tolist()
    found = hectares_by_class(codes, draft.area.inside, draft.area.zones, breaks)
    hectares = found["hectares"].to_numpy().reshape(-1, count + 1)[:, :count]
    return pd.DataFrame(hectares, found["zone"].to_numpy()[:: count + 1])
