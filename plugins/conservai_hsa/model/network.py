"""The model: an encoder for each modality into one space, and one species head."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

import torch
from torch import Tensor, nn

from conservai_geo import InputError
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.encoders import (
    DIMENSIONS,
    BarcodeEncoder,
    Encoder,
    PictureEncoder,
    TrackEncoder,
)
from conservai_hsa.model.profiles import Profiles
from conservai_hsa.plan import MODALITIES, Declaration, Modality, Plan, Training

Tensors = dict[str, Tensor]
HEAD = "head"
# Embeddings have length 1, which alone would give logits too flat to learn from.
_LOGIT_SCALE = 10


class Model(nn.Module):
    """The head and the encoders of some modalities. A tensor's name starts with its part's."""

    def __init__(self, plan: Plan, modalities: Iterable[Modality]) -> None:
        super().__init__()
        self.plan = plan
        self.modalities = [m for m in MODALITIES if m in modalities and m in plan.taught]
        self.profiles: dict[Modality, Profiles] = {}
        self.head = nn.Linear(DIMENSIONS, len(plan.species), bias=False)
        for modality in self.modalities:
            self.add_module(modality, _new_encoder(plan, modality))

    def encoder(self, modality: Modality) -> Encoder:
        return getattr(self, modality)

    @property
    def device(self) -> torch.device:
        return self.head.weight.device

    def encode(self, modality: Modality, inputs: Tensor) -> Tensor:
        """Return the embeddings at their own lengths, on the model's device."""
        return self.encoder(modality)(inputs.to(self.device))

    def embed(self, modality: Modality, inputs: Tensor) -> Tensor:
        return nn.functional.normalize(self.encode(modality, inputs))

    def logits(self, embeddings: Tensor) -> Tensor:
        return _LOGIT_SCALE * self.head(embeddings)

    def trained(self) -> Tensors:
        """Return the live tensors that training changes."""
        return {name: tensor for name, tensor in self.named_parameters() if tensor.requires_grad}

    def fixed(self) -> Tensors:
        """Return the pretrained tensors that training leaves alone."""
        trained = self.trained()
        return {name: tensor for name, tensor in self.state_dict().items() if name not in trained}


def new_model(
    declarations: Collection[Declaration], choice: BackboneChoice, training: Training
) -> Model:
    """Return the untrained model for these sites."""
    modalities = [m for m in MODALITIES if any(m in site.species for site in declarations)]
    fetched = choice.fetch(modalities)
    plan = Plan.agree(declarations, {m: backbone for m, (backbone, _) in fetched.items()}, training)
    if len(plan.species) < 2:
        raise InputError(f"Every record is labelled {plan.species[0]}. A model needs two labels.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        model = Model(plan, modalities)
    for modality, (backbone, file) in fetched.items():
        if file is not None:
            getattr(model, modality).backbone.load_pretrained(file, str(backbone.weights))
    return model


def part_of(name: str) -> str:
    return name.partition(".")[0]


def share_of(tensors: Mapping[str, Tensor], modalities: Collection[str]) -> Tensors:
    """Keep the head and the encoders of these modalities."""
    return {name: t for name, t in tensors.items() if part_of(name) in (HEAD, *modalities)}


def _new_encoder(plan: Plan, modality: Modality) -> Encoder:
    if modality == "genomic":
        return BarcodeEncoder()
    return TrackEncoder() if modality == "trajectory" else PictureEncoder(plan.backbones[modality])
