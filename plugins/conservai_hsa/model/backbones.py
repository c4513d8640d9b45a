"""The timm networks under the visual and acoustic encoders, and where their weights come from."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from conservai_geo import InputError, warn
from conservai_hsa.plan import Backbone, Modality

# The first is the method's. The second stands in when the first's weights cannot be had.
DEFAULTS: dict[Modality, tuple[str, ...]] = {
    "visual": ("efficientnet_b0", "resnet18"),
    "acoustic": ("resnet18",),
}
_UNTRAINED = "untrained:"
_UNTRAINED_SIZE = 96


class BackboneNetwork(nn.Module):
    """Pictures of 0-255 in, standardised features out."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.network = _build(backbone)
        for name, values in (("mean", backbone.mean), ("std", backbone.std)):
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None], persistent=False)
        self.requires_grad_(not backbone.frozen).eval()
        with torch.no_grad():
            self.features = self(torch.zeros(1, 3, backbone.size, backbone.size)).shape[1]

    def forward(self, pictures: Tensor) -> Tensor:
        scaled = (pictures - self.mean) / self.std
        maps = self.network.forward_features(scaled.contiguous(memory_format=torch.channels_last))
        if maps.ndim == 4 and maps.shape[1] == self.network.num_features:
            pooled = maps.amax((2, 3))  # An animal is often small in its frame.
        else:
            pooled = self.network.forward_head(maps, pre_logits=True)
        return nn.functional.layer_norm(pooled, pooled.shape[1:])

    def load_pretrained(self, file: Path, source: str) -> None:
        try:
            weights = load_file(file)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{file} cannot be read as safetensors ({error}).") from error
        wanted = self.network.state_dict()
        for name, tensor in wanted.items():
            if name not in weights or weights[name].shape != tensor.shape:
                raise InputError(f"The weights of {source} do not fit its architecture at {name}.")
        self.network.load_state_dict({name: weights[name] for name in wanted})


def _build(backbone: Backbone) -> Any:
    import timm

    if not timm.is_model(backbone.architecture):
        raise InputError(f"timm has no architecture {backbone.architecture!r}. Upgrade timm.")
    network: Any = timm.create_model(backbone.architecture, num_classes=0)
    # Batch statistics would differ from site to site, and would mix records under DP-SGD.
    if backbone.weights is not None:
        return timm.layers.freeze_batch_norm_2d(network)
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
        return network
    try:
        return timm.create_model(backbone.architecture, num_classes=0, norm_layer="groupnorm1")
    except TypeError as error:
        raise InputError(
            f"{backbone.architecture} cannot do without batch normalisation, so it needs "
            "pretrained weights. Give those, or choose a ResNet or an EfficientNet."
        ) from error


@dataclass(frozen=True)
class BackboneChoice:
    """What the user asked for: a timm name, ``untrained:NAME``, a folder, or the default."""

    visual: str | None = None
    acoustic: str | None = None
    fine_tune: bool = False

    def fetch(self, modalities: Iterable[Modality]) -> dict[Modality, tuple[Backbone, Path | None]]:
        """Return the backbone, and its file of weights, for each modality that takes one."""
        return {modality: self._fetch(modality) for modality in modalities if modality in DEFAULTS}

    def _fetch(self, modality: Modality) -> tuple[Backbone, Path | None]:
        asked = getattr(self, modality)
        if asked is None:
            return self._default(modality)
        if asked.startswith(_UNTRAINED):
            return _untrained(asked.removeprefix(_UNTRAINED)), None
        if Path(asked).is_dir():
            return self._from_folder(Path(asked))
        if found := self._from_hub(asked):
            return found
        raise InputError(
            f"The weights of {asked} could not be downloaded. Give --{modality}-backbone another "
            f"name, a folder with config.json and model.safetensors, or {_UNTRAINED}{asked}."
        )

    def _default(self, modality: Modality) -> tuple[Backbone, Path | None]:
        preferred = DEFAULTS[modality][0]
        found = next(filter(None, map(self._from_hub, DEFAULTS[modality])), None)
        backbone, file = found or (_untrained(preferred), None)
        if file is None or backbone.architecture != preferred:
            cost = "" if file else " That is slower, and far less accurate on few records."
            warn(
                f"The weights of {preferred} could not be downloaded, so the {modality} encoder "
                f"uses {backbone}.{cost} --{modality}-backbone chooses another, or a folder."
            )
        return backbone, file

    def _from_hub(self, name: str) -> tuple[Backbone, Path] | None:
        from huggingface_hub import hf_hub_download

        config = _config(name)
        if not (repository := config.get("hf_hub_id")):
            return None
        # Asking for the file by name keeps timm from falling back on a pickle.
        for cached_only in (True, False):
            try:
                file = hf_hub_download(
                    repository, "model.safetensors", local_files_only=cached_only
                )
            except Exception:  # The hub passes on the errors of whichever HTTP library it uses.
                continue
            return self._pretrained(name.split(".")[0], repository, config), Path(file)
        return None

    def _from_folder(self, folder: Path) -> tuple[Backbone, Path]:
        try:
            stored = json.loads((folder / "config.json").read_bytes())
            config = _config(stored["architecture"]) | stored.get("pretrained_cfg", {})
            backbone = self._pretrained(stored["architecture"], folder.resolve().name, config)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{folder} must hold a timm model's config.json and model.safetensors ({error})."
            ) from error
        return backbone, folder / "model.safetensors"

    def _pretrained(self, architecture: str, source: str, config: dict[str, Any]) -> Backbone:
        return Backbone(
            architecture=architecture,
            weights=source,
            frozen=not self.fine_tune,
            size=config["input_size"][-1],
            mean=config["mean"],
            std=config["std"],
        )


def _untrained(name: str) -> Backbone:
    config = _config(name)
    return Backbone(
        architecture=name.split(".")[0],
        weights=None,
        frozen=False,
        size=config["input_size"][-1] if config.get("fixed_input_size") else _UNTRAINED_SIZE,
        mean=config["mean"],
        std=config["std"],
    )


def _config(name: str) -> dict[str, Any]:
    import timm

    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:  # A known architecture with an unknown tag.
        config = None
    if config is None:
        raise InputError(
            f"The backbone {name!r} is neither a folder nor a timm model, such as resnet18."
        )
    return config.to_dict()
