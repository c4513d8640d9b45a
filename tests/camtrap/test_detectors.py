import json
import shutil

import conservai_camtrap as camtrap
import numpy as np
import pytest
import timm
import torch
from conservai_camtrap.boxes import as_boxes, scale_confidence
from conservai_camtrap.detectors.annotations import read_annotations
from conservai_camtrap.detectors.choice import load_detector
from conservai_camtrap.detectors.deformable import DeformableDepthwise
from conservai_camtrap.detectors.efficientdet import Shape, build
from conservai_camtrap.detectors.folding import fold_frozen_norms
from conservai_camtrap.detectors.overlap import overlaps
from conservai_camtrap.detectors.scoring import score_boxes
from conservai_camtrap.detectors.training import batches, fit_network
from conservai_camtrap.formats.results import read_results
from torchvision.ops import deform_conv2d

from conservai_geo import DataWarning, InputError
from tests.camtrap.scenes import station
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore::conservai_geo.DataWarning")


def ena24(tmp_path, count):
    """Return annotations of the frames with the largest boxes, and the images' root."""
    folder = shared("data/wildlife/ena24_boxes")
    coco = json.loads((folder / "annotations.json").read_text())
    largest = sorted(coco["annotations"], key=lambda note: -min(note["bbox"][2:]))[:count]
    coco["images"] = [i for i in coco["images"] if i["id"] in {n["image_id"] for n in largest}]
    (tmp_path / "boxes.json").write_text(json.dumps(coco))
    return tmp_path / "boxes.json", folder


def test_deformable_convolution_starts_plain_and_agrees_with_torchvision():
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(4, 4, 3, padding=1, groups=4, bias=False)
    ours, features = DeformableDepthwise(plain), torch.randn(2, 4, 7, 9)
    close = {"atol": 1e-4, "rtol": 1e-4}
    torch.testing.assert_close(ours(features), plain(features), **close)
    torch.nn.init.normal_(ours.offsets.weight, std=0.3)
    outputs = (
        ours(features),
        deform_conv2d(features, ours.offsets(features), ours.weight, padding=1),
    )
    torch.testing.assert_close(*outputs, **close)
    gradients = [torch.autograd.grad(out.square().sum(), ours.offsets.weight) for out in outputs]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-3)


def test_small_detector_learns_real_boxes(tmp_path, command):
    boxes, images = ena24(tmp_path, 4)
    small = ["--size", "d0", "--backbone", "resnet18.a1_in1k", "--side", 128, "--epochs", 70]
    trained = command("train-detector", boxes, "--images", images, "--out", tmp_path / "d", *small)
    assert trained.returncode == 0, trained.stderr
    assert "its own training images" in trained.stdout
    assert camtrap.calibrate_detector(boxes, detector=tmp_path / "d", images=images).ap50 > 0.8


def test_backbone_without_five_levels_is_refused():
    with pytest.raises(InputError, match="cannot feed a feature pyramid"):
        build(Shape.of("d0", "convnext_atto", 128))


def test_d4_takes_a_training_step(tmp_path):
    assert Shape.of("D4") == Shape("d4", "tf_efficientnet_b4", 1024)
    network = build(Shape.of("d4", side=128))
    deformable = [layer for layer in network.modules() if isinstance(layer, DeformableDepthwise)]
    assert len(deformable) == 7 * 8
    feed = batches(read_annotations(*ena24(tmp_path, 2)), 128, 2, seed=0)
    fit_network(network, feed, 1, torch.device("cpu"))
    assert all(weights.isfinite().all() for weights in network.parameters())
    assert np.mean([bool(layer.offsets.weight.any()) for layer in deformable]) > 0.8


def test_hugging_face_detector_boxes_a_real_animal_and_passes_an_empty_frame(tmp_path):
    frame = read_annotations(*ena24(tmp_path, 1)).iloc[0]
    (tmp_path / "A").mkdir()
    shutil.copy(frame["path"], tmp_path / "A/1.jpg")
    shutil.copy(shared("data/wildlife/nacti_ca01/images/CA-01_0006530.jpg"), tmp_path / "A/2.jpg")
    table = camtrap.run(tmp_path / "A", tmp_path / "out", detector="facebook/detr-resnet-50")
    assert list(table["label"]) == ["animal", "empty"]
    found = read_results(tmp_path / "out/megadetector.json").by_name["1.jpg"].boxes
    assert overlaps(found[:1], frame["boxes"]).max() > 0.8


@torch.no_grad()
def test_folding_frozen_norms_keeps_the_result():
    from transformers.models.detr.modeling_detr import replace_batch_norm

    torch.manual_seed(0)
    network, pixels = timm.create_model("resnet10t", features_only=True), torch.randn(1, 3, 64, 48)
    replace_batch_norm(network)
    for values in network.buffers():
        values.uniform_(0.5, 1.5)
    expected = network(pixels)
    fold_frozen_norms(network)
    # This stem's norm follows a block of layers, and must stay.
    assert {name.split(".")[0] for name, _ in network.named_buffers()} == {"bn1"}
    torch.testing.assert_close(network(pixels), expected, atol=1e-4, rtol=1e-4)


def test_detector_with_missing_weights_never_runs(tmp_path):
    from safetensors.torch import save_file
    from transformers import YolosConfig, YolosImageProcessor

    YolosConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=12).save_pretrained(tmp_path)
    YolosImageProcessor().save_pretrained(tmp_path)
    save_file({"vit.layernorm.bias": torch.zeros(12)}, tmp_path / "model.safetensors")
    station(tmp_path / "A", ["puma"])
    with pytest.raises(InputError, match="would be random"):
        camtrap.run(tmp_path / "A", tmp_path / "out", detector=tmp_path)


def test_average_precision_matches_a_hand_count():
    left, right = [0, 0, 0.4, 0.4], [0.5, 0.5, 0.4, 0.4]
    true = [as_boxes([[*left, 1, 1], [*right, 1, 1]]), as_boxes([[*left, 1, 1]])]
    found = [
        as_boxes([[*left, 0.9, 1], [*left, 0.8, 1], [*right, 0.7, 1]]),
        as_boxes([[*left, 0.6, 2]]),
    ]
    assert score_boxes(found, true).ap50 == pytest.approx((1 + 2 / 3) / 3)


def test_calibration_lowers_held_out_log_loss():
    random, box = np.random.default_rng(0), [0, 0, 1, 1]
    chance = random.uniform(0.05, 0.95, 2000)
    found = [as_boxes([*box, p, 1]) for p in scale_confidence(chance, 0.4)]
    scores = score_boxes(found, [as_boxes([*box, 1, 1] * int(random.random() < p)) for p in chance])
    assert scores.temperature == pytest.approx(2.5, rel=0.15)
    assert scores.calibrated_log_loss < 0.9 * scores.log_loss


def test_temperature_stays_1_when_it_does_not_carry_over_to_other_images():
    found = [as_boxes([0, 0, 1, 1, 0.9, 1])] * 5
    scores = score_boxes(found, [*found[:4], as_boxes([])])
    assert scores.calibrated_log_loss > scores.log_loss
    assert scores.temperature == 1


def test_wildlife_detectors_species_are_not_dropped_silently(tmp_path):
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "intermediate_size": 12}
    config = YolosConfig(id2label={0: "otter", 1: "mink", 2: "person"}, **sizes)
    YolosForObjectDetection(config).save_pretrained(tmp_path)
    YolosImageProcessor().save_pretrained(tmp_path)
    with pytest.warns(DataWarning, match=r"classes \(otter, mink\) all count as 'animal'"):
        load_detector(str(tmp_path), torch.device("cpu"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": "d7"}, "Choose from"),
        ({"side": 300}, "multiple of 128"),
        ({"epochs": 0}, "one epoch"),
        ({"backbone": "rn"}, "no backbone"),
    ],
)
def test_bad_training_options_are_refused(tmp_path, options, words):
    with pytest.raises(InputError, match=words):
        camtrap.train_detector(tmp_path / "boxes.json", tmp_path, **options)
