"""Effects on detection, against a likelihood that takes one animal and occasion at a time."""

import json
import math
from dataclasses import replace

import conservai_secr as secr
import numpy as np
import pytest
from conservai_secr.data.captures import animal_session
from conservai_secr.model.formulas import parse
from conservai_secr.model.likelihood import Z95, Likelihood
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit, logit, softmax
from scipy.stats import poisson, zscore

from conservai_geo import InputError
from tests.secr.cases import PLANTED, field_study, planted, simulated, small_mask
from tests.secr.test_likelihood import awkward_study
from tests.support import conservai


def obvious(captures, mask, detectfn, value):
    """Return the log likelihood and each animal's centre, for values by name on the link scale."""
    squares = cdist(mask.xy, captures.xy, "sqeuclidean")
    height, working = captures.covariates["height"], captures.effort > 0
    height = (height - height[working].mean()) / height[working].std()
    name = "g0" if detectfn == "hn" else "lambda0"

    def hazard(sex, occasion, caught):
        session = captures.sessions[captures.session[occasion]]
        terms = {f"sex={sex}": 1, f"session={session}": 1, "b": caught.any(), "bk": caught}
        terms |= {"height": height[:, occasion]}
        terms |= {"lure=none": captures.covariates["lure"][:, occasion] == "none"}
        linked, log_sigma = (
            value[own] + sum(value.get(f"effect[{short}~{x}]", 0) * terms[x] for x in terms)
            for own, short in [(name, name), ("sigma_m", "sigma")]
        )
        shape = np.exp(-squares / (2 * np.exp(2 * log_sigma)))
        rate = -np.log1p(-expit(linked) * shape) if detectfn == "hn" else np.exp(linked) * shape
        return rate * captures.effort[:, occasion]

    def history(sex, session, own):
        chance, caught = np.ones(len(mask.xy)), np.zeros(len(captures.xy), bool)
        for occasion in np.flatnonzero(captures.session == session):
            now = own & (captures.occasion == occasion)
            y, h = (
                np.bincount(captures.trap[now], minlength=len(caught)),
                hazard(sex, occasion, caught),
            )
            if captures.detector == "count":
                chance *= poisson.pmf(y, h).prod(axis=1)
            elif captures.detector == "proximity":
                chance *= np.where(y, -np.expm1(-h), np.exp(-h)).prod(axis=1)
            else:
                total = h.sum(axis=1)
                chance *= -np.expm1(-total) * (h @ y) / total if y.any() else np.exp(-total)
            caught |= y > 0
            if captures.died[now].any():
                break
        return chance

    male = expit(value["share[sex=M]"])
    shares, habitat = {"F": 1 - male, "M": male}, zscore(mask.covariates["east"])
    expected = [
        np.exp(value[f"density_km2[{s}]"] + value["effect[east]"] * habitat) * mask.cell_km2
        for s in captures.sessions
    ]
    nobody, total, centres, histories = captures.animal < 0, 0.0, [], []
    for session, own in enumerate(expected):
        total -= sum(shares[x] * own @ (1 - history(x, session, nobody)) for x in shares)
    for animal, session in enumerate(animal_session(captures)):
        own = captures.animal == animal
        chance = sum(shares[x] * history(x, session, own) for x in captures.sex[animal] or "FM")
        centres.append(chance * expected[session])
        histories.append(sorted(zip(captures.occasion[own], captures.trap[own], strict=True)))
        total += math.log(centres[-1].sum() / histories.count(histories[-1]))
    return total, np.array(centres) / np.sum(centres, axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("detector", "detectfn", "model"),
    [
        ("proximity", "hn", ["g0~sex+b+lure", "sigma~sex+session"]),
        ("proximity", "hhn", ["g0~bk+height", "sigma~sex"]),
        ("count", "hn", ["g0~bk+session+height", "sigma~sex"]),
        ("count", "hhn", ["g0~b+sex"]),
        ("multi", "hn", ["g0~bk+lure+sex", "sigma~session"]),
        ("multi", "hhn", ["g0~b+height+session", "sigma~sex"]),
    ],
)
def test_effects_equal_the_obvious_likelihood(detector, detectfn, model):
    (captures, mask), rng = awkward_study(detector), np.random.default_rng(2)
    covariates = {
        "height": rng.random((36, 1)).repeat(7, axis=1),
        "lure": rng.choice(["fish", "none"], (36, 7)),
    }
    sex = rng.choice(["F", "M", ""], len(captures.animals))
    captures = replace(captures, sex=sex, covariates=covariates)
    likelihood = Likelihood(captures, mask, detectfn, True, *parse(model, covariates))
    for start in [3.5, 3, -1, 4.1, 0.3], [4, 4.5, -4, 4.6, -1]:
        link = np.r_[start, rng.uniform(-0.6, 0.6, likelihood.size - 5)]
        named = dict(zip(likelihood.link_names(), link, strict=True))
        value, centres = obvious(captures, mask, detectfn, named)
        assert likelihood.information(link) == (pytest.approx(value, abs=1e-3), len(link))
        np.testing.assert_allclose(likelihood.centres(link)[1], centres, atol=1e-4)
        slopes = [approx_fprime(link, lambda at: likelihood(at)[0], h) for h in (1e-5, -1e-5)]
        gradient = likelihood(link)[1]
        np.testing.assert_allclose(gradient, np.mean(slopes, axis=0), rtol=1e-4, atol=1e-3)


def test_model_without_sex_is_the_one_whose_effect_of_sex_is_zero():
    captures = planted(0)
    plain = Likelihood(captures, small_mask(captures), "hn")
    by_sex = plain.on(plain.mask, *parse("sigma~sex", []))
    ratio = math.log((captures.sex == "M").sum() / (captures.sex == "F").sum())
    value, parameters = plain.information(np.array([4, -1, 4.0]))
    assert by_sex.information(np.array([4, -1, 4, 0, ratio])) == (pytest.approx(value), 5)
    assert parameters == 4


@pytest.mark.parametrize(("detector", "term"), [("proximity", "b"), ("multi", "bk")])
def test_planted_effects_are_found_chosen_and_replicated(detector, term):
    captures = planted(3, detector, term, density_km2=300)
    mask = secr.make_mask(captures, buffer=370, spacing=35)
    fit = secr.fit(captures, mask, model=["sigma~sex", "g0~1", f"g0~{term}"], method="ml")
    assert fit.model == fit.comparison.index[0] == f"g0~{term} sigma~sex"
    assert len(fit.comparison) == 4
    np.testing.assert_allclose(fit.comparison["weight"], softmax(-fit.comparison["aic"] / 2))
    for name, truth in (PLANTED | {"density_km2": 300}).items():
        row = fit.estimates.loc[name.replace("~b", f"~{term}")]
        link = {"density_km2": np.log, "share[sex=M]": logit}.get(name, np.array)
        sd = (link(row["upper"]) - link(row["lower"])) / (2 * Z95)
        assert abs(link(row["estimate"]) - link(truth)) < 3 * sd
    assert fit.problems == []
    density = fit.estimates["estimate"]["density_km2"]
    assert float(fit.surfaces["realised"].mean()) == pytest.approx(density, rel=0.1)


def test_bears_of_each_sex_get_the_same_estimates_and_aic_by_either_method():
    study = field_study("blackbear")
    ml, posterior = (
        secr.fit(*study, model="sigma~sex", method=method, draws=300, check=False)
        for method in ("ml", "laplace")
    )
    assert posterior.aic == ml.aic
    shift = (posterior.estimates["estimate"] - ml.estimates["estimate"]) / ml.estimates["se"]
    assert abs(shift).max() < 0.25


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("sigma~sex", "gives no animal's sex"),
        ("g0~session", "has one session"),
        ("sigma~b", "only on sex and session"),
        ("g0~sex*b", "Choose from sex, session, b, bk"),
        ("g0~b+bk", "both b and bk"),
        ("D~session", "--by-session"),
        ("g0~b, sigma~sex", "not one formula"),
    ],
)
def test_model_that_cannot_be_fitted_is_refused(model, message):
    captures = simulated()
    with pytest.raises(InputError, match=message):
        secr.fit(captures, small_mask(captures), model=model)


def test_oscr_files_in_km_give_the_same_fit_as_the_arrays(tmp_path):
    captures = planted(1)
    trail = np.array(["on", "off"])[np.arange(36) % 2]
    captures = replace(captures, covariates={"trail": trail[:, None].repeat(8, axis=1)})
    records = zip(captures.animal, captures.occasion + 1, captures.trap, strict=True)
    edf = ['"","Session","ID","Sex","Trap","Occasion"'] + [
        f'"{n + 1}",1,"cat{i}","{captures.sex[i] or "U"}","T{k}",{when}'
        for n, (i, when, k) in enumerate(records)
    ]
    tdf = ['"","Location","X","Y",' + "".join(f'"X{n + 1}",' for n in range(8)) + '"sep","trail.1"']
    tdf += [
        f'"{k + 1}","T{k}",{x / 1000},{y / 1000},{"1," * 8}"/","{trail[k]}"'
        for k, (x, y) in enumerate(captures.xy)
    ]
    mask = secr.make_mask(captures, buffer=370, spacing=45)
    cells = ["X,Y,Tr"] + [f"{x / 1000},{y / 1000},1" for x, y in mask.xy]
    for name, lines in {"edf": edf, "tdf": tdf, "ss": cells}.items():
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
    process = conservai(
        *("secr", "fit", tmp_path / "edf.csv", tmp_path / "tdf.csv", "--mask", tmp_path / "ss.csv"),
        *("--detector", "proximity", "--units", "km", "--method", "ml", "--json"),
        *("--model", "p0~trail", "--model", "sig~sex", "--out", tmp_path / "out"),
    )
    printed = json.loads(process.stdout)
    fit = secr.fit(captures, mask, model=["g0~trail", "sigma~sex"], method="ml", check=False)
    assert printed["aic"] == pytest.approx(fit.aic, abs=1e-3)
    assert printed["aic"] == pytest.approx(2 * 6 - 2 * printed["log_likelihood"])
    for name, estimate in fit.estimates["estimate"].items():
        assert printed[name]["estimate"] == pytest.approx(estimate, rel=1e-3, abs=1e-4)
    assert json.loads((tmp_path / "out/fit.json").read_text())["models"] == printed["models"]


@pytest.mark.parametrize(
    ("traps", "expected"),
    [
        ("A 0 0 11 / wet 3\nB 90 0 11 / dry 4\n", {"V1": ["wet", "dry"], "V2": [3, 4]}),
        ("A 0 0 11/wet\nB 90 0 11/dry\n", {"V1": ["wet", "dry"]}),
        ("id x y use / soil\nA 0 0 1 1 /wet\nB 90 0 1 1 /dry\n", {"soil": ["wet", "dry"]}),
        ("id;x;y;sep;slope\nA;0;0;/;1,5\nB;90;0;/;2\n", {"slope": [1.5, 2]}),
        ("id,x,y,sep,rain.1,rain.2\nA,0,0,/,1,2\nB,90,0,/,3,4\n", {"rain": [[1, 2], [3, 4]]}),
    ],
)
def test_detectors_covariates_are_read_after_the_slash(tmp_path, traps, expected):
    (tmp_path / "capt.txt").write_text("1 a 1 A\n1 a 2 B\n")
    (tmp_path / "trap.txt").write_text(traps)
    read = secr.read_captures(tmp_path / "capt.txt", tmp_path / "trap.txt", "proximity").covariates
    assert list(read) == list(expected)
    for name, values in expected.items():
        assert (read[name] == np.reshape(values, (2, -1))).all()


def test_sex_is_taken_from_any_row_or_a_table_and_a_conflict_is_unknown(tmp_path):
    (tmp_path / "trap.txt").write_text("A 0 0\nB 90 0\n")
    (tmp_path / "capt.txt").write_text("1 a 1 A\n1 a 2 B female\n1 b 1 A M\n1 b 2 A F\n1 c 1 B ?\n")
    with pytest.warns(UserWarning, match="such as b, are given more than one sex"):
        captures = secr.read_captures(tmp_path / "capt.txt", tmp_path / "trap.txt", "proximity")
    assert captures.sex.tolist() == ["F", "", ""]
    (tmp_path / "sexes.csv").write_text("Individual;Sex\nc;Male\nb;\n")
    with pytest.warns(UserWarning, match="lacks 1 animal"):
        assert secr.with_sexes(captures, tmp_path / "sexes.csv").sex.tolist() == ["", "", "M"]
