"""The history of whole studies: six real summers, a synthetic series, and own rasters."""

import numpy as np
import pytest
from scipy import ndimage, stats

import conservai_geo as cg
from conservai_geo.files.vectors import burn
from conservai_geo.habitat.history import Status
from conservai_geo.pipeline.products import summary_lines
from conservai_geo.store.pictures import read_reflectance
from tests.pipeline.series import Series
from tests.studies import write_raster


def report_of(result):
    return (result.folder / "report.html").read_text("utf-8")


def first_finding(result):
    return report_of(result).split("<h2>Findings</h2>")[1].split("</li>")[0]


def test_romanian_road_and_gaps_date_from_the_year_that_true_colour_shows(finished):
    result = finished("romania-yearly")
    files = (result.folder / f"layers/{year}/true_colour.tif" for year in range(2015, 2021))
    red = np.array([read_reflectance(file, result.grid)["red"] for file in files])
    first_loss, status = (result.history[name].values for name in ("first_loss", "status"))
    for number in range(2, 6):
        turned_bare = (red[number] > 0.065) & (red[1:number] < 0.035).all(axis=0)
        assert turned_bare.sum() > 20
        assert (first_loss[turned_bare] == number).mean() > 0.9
    assert (first_loss[:25] == 2).sum() > 0.8 * (first_loss[:25] > 0).sum()  # the road

    ndvi = result.layers["ndvi"].values
    greened = (ndvi[1] - ndvi[2:5].min(axis=0) > 0.15) & (ndvi[5] > ndvi[1] - 0.04)
    assert greened.sum() > 300 and (status[greened] == Status.RECOVERED).mean() > 0.8
    assert (status[greened] == Status.GAINED).mean() < 0.01
    assert result.manifest["history"]["standing_hectares"] > 1


def test_romanian_cloud_of_2015_is_no_gain(finished):
    manifest = finished("romania-yearly").manifest
    assert manifest["history"]["gain_hectares"] < 1
    for pair in ("2015_2016", "2015_2020"):
        change = manifest["change"][pair]
        assert change["gain_hectares"] < 1 and change["unconfirmed_gain_hectares"] > 3


def test_the_history_leads_the_summary_and_the_findings(finished):
    result = finished("romania-yearly")
    lost, report = result.manifest["history"]["loss_hectares"], report_of(result)
    assert summary_lines(result.manifest)[0].startswith(f"Ever lost, 2015 to 2020: {lost:.1f} ha")
    assert report.index(f"{lost:.0f} ha was cleared") < report.index("has recovered")
    assert "barely moved" not in report and "clearly worsened" not in report
    assert "ha lost in 2017, at" in report
    assert "first seen in 2017" in report and "before that period began" in report


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder, series = tmp_path_factory.mktemp("series"), Series(seed=1)
    study = series.study(folder, connectivity={"from": "ndvi", "radius": 150, "resolution": 30})
    return series, cg.run(study, folder / "out")


def test_planted_clearings_get_their_period_and_other_land_is_not_lost(planted):
    series, result = planted
    first_loss, status = (result.history[name].values for name in ("first_loss", "status"))
    cleared = series.cleared > 0
    assert (first_loss == series.cleared)[cleared].mean() >= 0.9
    assert (first_loss[~cleared] > 0).mean() < 0.01
    assert (first_loss[series.cleared == 5] == 5).mean() > 0.8
    assert (status[series.regrown] == Status.RECOVERED).mean() > 0.9
    assert (status[cleared & ~series.regrown] == Status.RECOVERED).mean() < 0.01
    assert (status == Status.GAINED).mean() < 0.002
    assert (status[(series.haze[5] > 0.5) & ~cleared] == Status.UNCONFIRMED).mean() > 0.9


def test_haze_and_shadow_stay_out_of_each_pairs_hectares(planted):
    series, result = planted
    far = ~ndimage.binary_dilation(series.cleared > 0, iterations=6)
    change, patches = result.change.compute(), result.table("change_patches")
    assert abs(change["significant"].values[:, far]).mean(axis=1).max() < 0.01
    hazy = far & (series.haze[2] > 0.5)
    assert (change["unconfirmed"].sel(pair="2018_2019").values[hazy] == -1).mean() > 0.9
    assert not (change["unconfirmed"] * change["significant"]).any()
    for pair, own in result.manifest["change"].items():
        areas = patches[patches["pair"] == pair].groupby("kind")["hectares"].sum()
        for kind in ("loss", "gain", "unconfirmed loss", "unconfirmed gain"):
            assert own[f"{kind.replace(' ', '_')}_hectares"] == pytest.approx(areas.get(kind, 0))


def test_layers_tables_and_manifest_hold_the_same_hectares(planted):
    result = planted[1]
    first_loss, history = result.history["first_loss"].values, result.manifest["history"]
    patches, periods = result.table("loss_patches"), result.table("history")
    assert history["loss_hectares"] == pytest.approx((first_loss > 0).sum() / 100)
    assert patches["recovered_hectares"].sum() == pytest.approx(history["recovered_hectares"])
    west = periods[periods["zone"] == "West"].set_index("period")
    for number, (name, own) in [*enumerate(history["periods"].items())][1:]:
        outlines = patches[patches["first_loss"] == name].geometry
        np.testing.assert_array_equal(burn(outlines, result.grid), first_loss == number)
        assert own["loss_hectares"] == pytest.approx((first_loss == number).sum() / 100)
        assert west.loc[name, "loss_hectares"] == pytest.approx(
            (first_loss[:, :60] == number).sum() / 100
        )
    line = stats.linregress(range(6), west["mean_habitat"])
    totals = result.table("history_totals").set_index("zone").loc["West"]
    assert totals["trend"] == pytest.approx(line.slope, rel=0.01)
    assert totals["trend_high"] - totals["trend"] == pytest.approx(2.776 * line.stderr, rel=0.01)
    assert "Chart: &lt;b&gt;East&lt;/b&gt;: loss" in report_of(result)


@pytest.mark.parametrize("min_views", [3, 1])
def test_two_periods_of_one_scene_confirm_nothing_unless_the_study_says_so(tmp_path, min_views):
    series = Series(seed=2)
    study = series.study(tmp_path, scenes=1, years=[2018, 2020], change={"min_views": min_views})
    if min_views == 1:
        change = cg.run(study, tmp_path / "out").manifest["change"]["2018_2020"]
        planted = np.isin(series.cleared, (2, 3)).sum() / 100
        assert change["loss_hectares"] == pytest.approx(planted, rel=0.05)
        return
    with pytest.warns(cg.DataWarning, match="No period has more than 1 scene"):
        result = cg.run(study, tmp_path / "out")
    change = result.manifest["change"]["2018_2020"]
    assert change["loss_hectares"] == 0 and change["unconfirmed_loss_hectares"] > 3
    assert "ha may have worsened" in first_finding(result) and "history" not in result.manifest
    assert "Unconfirmed loss of" in report_of(result)  # a picture, by which to judge it


def test_a_history_that_confirms_nothing_leads_with_what_is_unconfirmed(tmp_path):
    study = Series(seed=2).study(tmp_path, scenes=1, years=[2018, 2020, 2021])
    with pytest.warns(cg.DataWarning, match="No period has more than 1 scene"):
        result = cg.run(study, tmp_path / "out")
    assert result.manifest["history"]["loss_hectares"] == 0
    assert "ha may have been lost, but this is unconfirmed" in first_finding(result)
    assert summary_lines(result.manifest)[0].endswith("ha may have been")


def own_study(folder, covers, feature="cover", **sections):
    files = {
        name: write_raster(folder / f"{name}.tif", np.float32(x)) for name, x in covers.items()
    }
    periods = {name: [f"{2020 + n}-01-01", f"{2020 + n}-12-31"] for n, name in enumerate(covers)}
    return cg.Study(
        area={"like": next(iter(files.values()))},
        periods=periods,
        features={feature: {"path": files, "range": [0, 100]}},
        **sections,
    )


def test_own_rasters_with_gaps_across_blocks_and_with_awkward_names(tmp_path):
    covers = np.full((4, 12, 1040), 80.0)
    covers[1:, 0, 1022:1025] = 10  # three cells, across the edge of a block
    covers[1:, 2, 1023:1025] = 10  # too small
    covers[1, 5:8, :6], covers[2:, 5:8, :3] = np.nan, 10  # lost unseen
    covers[1:, 9:, :4] = np.nan  # seen once
    names = "a", "history", "c", "d"
    study = own_study(tmp_path, dict(zip(names, covers, strict=True)), "unconfirmed")
    result = cg.run(study, tmp_path / "out")
    expected = np.zeros((12, 1040))
    expected[0, 1022:1025], expected[5:8, :3], expected[9:, :4] = 1, 2, np.nan
    for own in (result, cg.publish(result, tmp_path / "public")):
        np.testing.assert_array_equal(own.history["first_loss"], expected)
        assert own.table("loss_patches")["first_loss"].tolist() == ["c", "history"]
        assert list(own.layers["period"]) == list(names) and "first_loss" not in own.layers
        assert float(own.change["unconfirmed"].min()) == pytest.approx(-0.7)


def test_a_shift_of_all_the_land_is_reported_but_is_no_loss(tmp_path):
    covers = np.random.default_rng(0).normal(80, 1, (3, 30, 30))
    covers[2] -= 12
    covers[2, :5] = 20
    with pytest.warns(cg.DataWarning, match="over most of the area"):
        result = cg.run(
            own_study(tmp_path, dict(zip("abc", covers, strict=True))), tmp_path / "out"
        )
    change = result.manifest["change"]["a_c"]
    assert result.manifest["history"]["loss_hectares"] == pytest.approx(13.5)
    assert (
        change["loss_hectares"] == pytest.approx(13.5) and change["unconfirmed_loss_hectares"] > 30
    )
    assert "In c, the land scored 0.12 less than at first" in report_of(result)
