"""What a federation agrees on. All of it may come from a file or a peer, so all is validated."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, model_validator

Modality = Literal["visual", "acoustic", "trajectory", "genomic"]
MODALITIES: tuple[Modality, ...] = ("visual", "acoustic", "trajectory", "genomic")
DateOrder = Literal["dmy", "mdy"]
LONGEST_LABEL = 300
SpeciesNames = Annotated[
    tuple[Annotated[str, Field(min_length=1, max_length=LONGEST_LABEL)], ...],
    Field(min_length=1, max_length=50_000),
]


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Training(_Value):
    """How to train. `site_rate` is the sites' SGD rate, and `rate` the coordinator's Adam rate."""

    rounds: int = Field(default=100, ge=1)
    local_steps: int = Field(default=2, ge=1)
    batch: int = Field(default=32, ge=1, le=4096)
    site_rate: float = Field(default=0.02, gt=0)
    rate: float = Field(default=0.01, gt=0)
    alignment: float = Field(default=0.5, ge=0, le=1000)
    pair_minutes: float = Field(default=60, ge=0, le=10**7)
    seed: int = Field(default=0, ge=0, lt=2**63)


class Backbone(_Value):
    """A timm network under a picture encoder. `weights` says where they came from, if anywhere."""

    architecture: str = Field(pattern=r"^\w+$")
    weights: str | None
    frozen: bool
    size: int = Field(ge=16, le=1024)
    mean: tuple[float, float, float]
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat]

    def __str__(self) -> str:
        if self.weights is None:
            return f"{self.architecture}, not pretrained, trained from scratch"
        state = "frozen" if self.frozen else "fine-tuned"
        return f"{self.architecture}, pretrained ({self.weights}), {state}"


class Declaration(_Value):
    """All that a site says of itself: its modalities, their species, and its ε if it has one."""

    species: dict[Modality, SpeciesNames] = Field(min_length=1)
    epsilon: float | None = None


class Plan(_Value):
    """The shape of a model: the head's species, and those that each modality was taught."""

    species: SpeciesNames
    taught: dict[Modality, SpeciesNames]
    backbones: dict[Modality, Backbone]
    training: Training

    @model_validator(mode="after")
    def _whole(self) -> Plan:
        if not set(self.species).issuperset(name for own in self.taught.values() for name in own):
            raise ValueError("A modality was taught a species that the head lacks.")
        if any(m in self.taught and m not in self.backbones for m in ("visual", "acoustic")):
            raise ValueError("A picture encoder has no backbone.")
        return self

    @classmethod
    def agree(
        cls,
        declarations: Iterable[Declaration],
        backbones: Mapping[Modality, Backbone],
        training: Training,
    ) -> Plan:
        """Unite the sites' species, with one spelling for each."""
        declared = [item for site in declarations for item in site.species.items()]
        names = {name for _, species in declared for name in species}
        best_last = sorted(
            names, key=lambda name: (name == name.capitalize(), "_" not in name, name)
        )
        spelling = {species_key(name): name for name in best_last}
        taught = {
            modality: tuple(sorted({spelling[species_key(name)] for name in species}))
            for modality in MODALITIES
            if (species := [name for m, own in declared if m == modality for name in own])
        }
        head = tuple(sorted(spelling.values()))
        return cls(species=head, taught=taught, backbones=dict(backbones), training=training)

    def taught_by(self, sites: Collection[Declaration]) -> Plan:
        """Return the plan with only the modalities and species that these sites declared."""
        taught = {}
        for modality in self.taught:
            names = (name for site in sites for name in site.species.get(modality, ()))
            if rows := sorted(set(self.positions(names)) - {-1}):
                taught[modality] = tuple(self.species[row] for row in rows)
        return self.model_copy(update={"taught": taught})

    def positions(self, names: Iterable[str]) -> list[int]:
        """Return each name's row in the head, or -1."""
        rows = {species_key(name): row for row, name in enumerate(self.species)}
        return [rows.get(species_key(name), -1) for name in names]


def species_key(name: str) -> str:
    """Return what two spellings of one species share.

    >>> species_key(" Panthera_LEO ")
    'panthera leo'
    """
    return " ".join(name.replace("_", " ").casefold().split())
