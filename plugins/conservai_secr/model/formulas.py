"""Which effects act on detection, from formulas such as ``sigma~sex``."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product
from typing import NamedTuple

from conservai_geo import InputError, warn

_PARAMETERS = {
    **dict.fromkeys(["g0", "lambda0", "lam0", "p0"], "intercept"),
    **dict.fromkeys(["sigma", "sigma_m", "sig"], "sigma"),
}
_TERMS = {
    "sex": "sex",
    "session": "session",
    **dict.fromkeys(["b", "behaviour", "behavior"], "b"),
    "bk": "bk",
}


class Formula(NamedTuple):
    """The terms of the detection function's intercept, and those of σ."""

    intercept: tuple[str, ...] = ()
    sigma: tuple[str, ...] = ()

    def written(self, intercept_name: str) -> str:
        sides = ("+".join(terms) or "1" for terms in self)
        return "{}~{} sigma~{}".format(intercept_name, *sides)


def parse(model: str | Sequence[str], covariates: Collection[str]) -> list[Formula]:
    """Combine formulas for different parameters. Those for the same one are alternatives.

    >>> [x.written("g0") for x in parse(["g0~b", "sigma~sex", "g0~sex + b"], [])]
    ['g0~b sigma~sex', 'g0~b+sex sigma~sex']
    """
    choices: dict[str, list[tuple[str, ...]]] = {"intercept": [], "sigma": []}
    for text in [model] if isinstance(model, str) else model:
        left, tilde, right = (part.strip() for part in text.partition("~"))
        if left.upper() == "D" and right == "1":
            continue
        if not tilde or "~" in right or left.casefold() not in _PARAMETERS:
            raise InputError(
                f"The model {text!r} is not one formula for g0, lambda0 or sigma. Write each on "
                'its own, as in "sigma~sex" or "g0~sex+b". For density, use --by-session or '
                "--covariate."
            )
        parameter = _PARAMETERS[left.casefold()]
        words = {word.strip() for word in right.split("+")} - {"1"}
        terms = tuple(sorted({_term(word, text, covariates) for word in words}))
        if parameter == "sigma" and set(terms) - {"sex", "session"}:
            raise InputError(
                f"The model {text!r}: sigma can depend only on sex and session. Put behaviour and "
                "the detectors' covariates on g0 or lambda0."
            )
        if {"b", "bk"} <= set(terms):
            raise InputError(f"The model {text!r} has both b and bk. Give each its own formula.")
        choices[parameter].append(terms)
    pairs = product(*(dict.fromkeys(own or [()]) for own in choices.values()))
    return [Formula(*pair) for pair in pairs]


def with_simpler(formulas: Sequence[Formula]) -> list[Formula]:
    """Add the models in which either parameter, or both, is constant."""
    sides = (dict.fromkeys([(), *side]) for side in zip(*formulas, strict=True))
    return [Formula(*pair) for pair in product(*sides)]


def _term(word: str, text: str, covariates: Collection[str]) -> str:
    known = {name.casefold(): name for name in covariates} | _TERMS
    if len(covariates) == 1:
        known.setdefault("detector", *covariates)
    _check_for_clash(word, known.get(word.casefold(), ""), text, covariates)
    if word in covariates:
        return word
    if word.casefold() not in known:
        others = f", {', '.join(covariates)}" if covariates else ""
        hint = "" if covariates else " The detectors' covariates go after a / in the trap file."
        raise InputError(
            f"The model {text!r} has the term {word!r}. Choose from sex, session, b, bk{others}, "
            f"joined by +.{hint}"
        )
    return known[word.casefold()]


def _check_for_clash(word: str, term: str, text: str, covariates: Collection[str]) -> None:
    """Refuse a word that names both a built-in term and a covariate. Warn if only case differs."""
    if term not in _TERMS.values():
        return
    fix = "To use the covariate, rename its column in the trap file."
    if word in covariates or word.casefold() not in _TERMS:
        other = "behaviour" if word.casefold() == "b" else word.swapcase()
        hint = f" For the built-in term, write {other}." if word in covariates else ""
        raise InputError(
            f"The model {text!r}: {word!r} could be the built-in term {term} or a covariate of the "
            f"detectors. {fix}{hint}"
        )
    if alike := [name for name in covariates if name.casefold() == word.casefold()]:
        warn(
            f"The model {text!r}: {word!r} was read as the built-in term, and not as the "
            f"detectors' covariate {alike[0]}. {fix}"
        )
