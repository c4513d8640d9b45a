"""The real architectures with seeded random weights, so that nothing is downloaded."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import torch
import transformers as hub
from conservai_camtrap.detectors.efficientdet import Shape, as_input, build
from conservai_camtrap.model_folder import write_model
from tokenizers import Tokenizer, models, pre_tokenizers

_SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
_WORDS = "<pad> <unk> a an of photo camera trap animal bird person vehicle puma lynx cattle"


def _tokenizer(length: int) -> hub.PreTrainedTokenizerFast:
    words = Tokenizer(models.WordLevel({w: i for i, w in enumerate(_WORDS.split())}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    return hub.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token="<pad>",
        unk_token="<unk>",
        model_max_length=length,
        model_input_names=["input_ids", "attention_mask"],
    )


def _saved(folder: Path, model_class, config, processor) -> str:
    torch.manual_seed(0)
    model_class(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def dino(folder: Path, small: bool) -> str:
    config = hub.Dinov2Config(**_SMALL if small else {"hidden_size": 384, "num_attention_heads": 6})
    return _saved(folder, hub.Dinov2Model, config, hub.BitImageProcessor())


def detr(folder: Path, small: bool) -> str:
    narrow = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1] * 4}
    shallow = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "num_queries": 10}
    config = hub.DetrConfig(
        backbone_config=hub.ResNetConfig(out_features=["stage4"], **narrow if small else {}),
        id2label={0: "animal", 1: "person"},
        **shallow if small else {},
    )
    side = 96 if small else 800
    processor = hub.DetrImageProcessor(size={"shortest_edge": side, "longest_edge": 2 * side})
    torch.manual_seed(0)
    model = hub.DetrForObjectDetection(config)
    # As it starts, every query gives the same box, whatever the image.
    _reset(model)
    return _saved(folder, lambda _: model, config, processor)


def _reset(*networks: torch.nn.Module) -> None:
    for layer in torch.nn.ModuleList(networks).modules():
        if isinstance(layer, torch.nn.Linear | torch.nn.Embedding):
            layer.reset_parameters()


def owl(folder: Path, small: bool) -> str:
    tower, side = (_SMALL | {"intermediate_size": 64}, 96) if small else ({}, 768)
    config = hub.OwlViTConfig(
        text_config=tower | {"vocab_size": 32, "bos_token_id": 1, "eos_token_id": 1},
        vision_config=tower | {"image_size": side},
        projection_dim=32 if small else 512,
    )
    images = hub.OwlViTImageProcessor(size={"height": side, "width": side})
    torch.manual_seed(0)
    model = hub.OwlViTForObjectDetection(config)
    # Its heads start with weights so large that every score is 0 or 1.
    _reset(model.class_head, model.box_head)
    return _saved(folder, lambda _: model, config, hub.OwlViTProcessor(images, _tokenizer(16)))


def siglip(folder: Path, small: bool) -> str:
    tower, side = (_SMALL | {"intermediate_size": 64}, 64) if small else ({}, 224)
    config = hub.SiglipConfig(
        text_config=tower | {"vocab_size": 32, "bos_token_id": 1, "eos_token_id": 1},
        vision_config=tower | {"image_size": side},
    )
    images = hub.SiglipImageProcessor(size={"height": side, "width": side})
    return _saved(folder, hub.SiglipModel, config, hub.SiglipProcessor(images, _tokenizer(64)))


def efficientdet(shape: Shape):
    """Build it with residual branches that add little, as after training.

    At full strength, random branches would blow up the rounding of 16 bits layer by layer.
    """
    torch.manual_seed(0)
    network = build(shape)
    for block in network.backbone.modules():
        if getattr(block, "has_skip", False):
            torch.nn.init.constant_(getattr(block, "bn3", block.bn2).weight, 0.1)
    return network


def saved_efficientdet(folder: Path, shape: Shape, pictures, device: torch.device) -> str:
    network = efficientdet(shape).to(device)
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([as_input(pictures, device)], network)
    folder.mkdir()
    settings = {"shape": asdict(shape), "training_steps": 1, "temperature": 1.0}
    write_model(folder, "detector", settings, network.cpu(), "Random weights.")
    return str(folder)
