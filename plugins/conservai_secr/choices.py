"""The named choices, and the priors. Importing this loads nothing heavy."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, get_args

from conservai_geo import InputError

Detector = Literal["proximity", "count", "multi"]
DetectFn = Literal["hn", "hhn"]
Method = Literal["nuts", "laplace", "ml"]
Idle = Literal["refuse", "drop", "keep"]
Units = Literal["m", "km"]
Range = tuple[float, float]
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def choose(value: str, choices: Any, what: str) -> Any:
    """Return `value` in lower case if the `Literal` type `choices` has it."""
    if str(value).lower() not in get_args(choices):
        raise InputError(
            f"{what} cannot be {value!r}. Choose from: {', '.join(get_args(choices))}."
        )
    return value.lower()


@dataclass(frozen=True, kw_only=True)
class Priors:
    """Where each parameter lies with 95% prior probability, as (low, high).

    Each prior is normal on its link scale: logit for `g0`, none for `effect`, and otherwise log.

    Parameters
    ----------
    density_km2
        Animals per km², where every covariate is at its mean.
    g0, lambda0
        The intercept of the half-normal and of the hazard half-normal, per unit of effort.
    sigma_m
        The scale of movement. By default, from 1/100 to 100 times the median distance from a
        detector to its nearest neighbour.
    effect
        The change in log density for one standard deviation of a covariate. It also serves for each
        effect on detection, and for the logit of one sex's share.

    Examples
    --------
    >>> Priors(sigma_m=(500, 5000)).sigma_m
    (500, 5000)
    """

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    density_km2: Range = (1e-5, 1e5)
    g0: Range = (0.0005, 0.9)
    lambda0: Range = (0.0005, 10.0)
    sigma_m: Range | None = None
    effect: Range = (-3.0, 3.0)

    def __post_init__(self) -> None:
        limits = {"g0": (0, 1), "effect": (-math.inf, math.inf)}
        for field in fields(self):
            given = getattr(self, field.name)
            least, most = limits.get(field.name, (0, math.inf))
            if given is not None and not (len(given) == 2 and least < given[0] < given[1] < most):
                raise InputError(
                    f"The prior for {field.name} is {given}. Give a low and a higher value, both "
                    f"above {least} and below {most}."
                )
