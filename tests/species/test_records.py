import numpy as np
import pandas as pd
import pytest

from conservai_geo.errors import DataWarning, InputError
from conservai_geo.species import fit_records
from conservai_geo.species.records import Places, _distinct_places
from tests.species.simulation import places, rates

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def sightings(count=400):
    """People look in the lowlands, whatever lives there."""
    rng = np.random.default_rng(0)
    covariates, xy = places(rng, count)
    visits = np.exp(-3 * covariates["height"])
    site, species = np.nonzero(rng.poisson(rates(covariates).mul(visits, axis=0)))
    return rates(covariates).columns[species], covariates.iloc[site], xy[site]


def test_the_groups_records_cancel_where_people_look():
    names, covariates, _ = sightings(1500)
    background, _ = places(np.random.default_rng(1), 1000)
    new, _ = places(np.random.default_rng(2), 300)
    by_group, at_random = (
        fit_records(names, covariates, own, species=["forest species"]).predict(new).iloc[:, 0]
        for own in (None, background)
    )
    assert by_group.corr(new["forest"]) > 0.8 and abs(by_group.corr(new["height"])) < 0.2
    assert at_random.corr(new["height"]) < -0.4


def test_skill_is_shown_for_a_specialist_and_not_for_records_at_random():
    names, covariates, xy = sightings()
    names = np.where(np.random.default_rng(0).random(len(names)) < 0.15, "anything", names)
    model = fit_records(names, covariates, species=["clay species", "anything"], xy=xy)
    assert model.cross_validate()["has_skill"].tolist() == [True, False]
    assert model.response_curves("soil")["clay species"].idxmax() == 20


def test_a_place_counts_once_but_coarse_covariates_keep_their_frequency():
    table = pd.DataFrame({"forest": [0.1, 0.1, 0.5, 0.5, 0.5, 0.5]})
    records = Places(table, None, np.array(list("abaaab"), object))
    assert _distinct_places(records).covariates["forest"].tolist() == [0.1, 0.5, 0.5, 0.5]


def test_gaps_and_scarce_species_are_warned_of():
    names, covariates, _ = sightings()
    names = ["stray", None, *names[2:]]
    with pytest.warns(DataWarning) as warnings:
        model = fit_records(names, covariates[["soil"]], species="stray")
    assert "1 of the" in str(warnings[0].message) and "trust: stray" in str(warnings[1].message)
    assert model.predict(covariates)["stray"].between(0, 1).all()
    with pytest.raises(InputError, match="Fit the model with xy"):
        model.cross_validate()


@pytest.mark.parametrize(
    "fit, message",
    [
        (lambda n, x: fit_records(["lynx"] * len(x), x), "cannot be their own background"),
        (lambda n, x: fit_records(n[1:], x), "are needed"),
        (lambda n, x: fit_records(n, x, x[["forest"]]), "lacks the covariate 'height'"),
        (lambda n, x: fit_records(n, x, x[:0]), "no background places"),
        (lambda n, x: fit_records(n, x, species=["generalsit"]), "Did you mean 'generalist'"),
    ],
)
def test_bad_tables_are_refused(fit, message):
    with pytest.raises(InputError, match=message):
        fit(*sightings()[:2])


def test_species_is_found_by_another_spelling_or_by_its_subspecies():
    names = ["Lynx lynx", "Meles meles"] * 15
    asked = ["meles_meles", "Lynx lynx carpathicus", "Lynx lynx"]
    model = fit_records(names, pd.DataFrame({"height": range(30)}), species=asked)
    assert list(model.species) == ["Meles meles", "Lynx lynx"]
