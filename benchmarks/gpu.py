"""Every path that can use a GPU, held to the CPU's results, and the GPU's speed.

Run as ``python -m benchmarks.gpu``. It needs no download and no reference data: the networks have
random weights and the records are synthetic, so it tests arithmetic and speed, not accuracy.
``--device cpu --small`` tries the command itself on a machine with no GPU.
"""

from __future__ import annotations

import argparse
import copy
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from itertools import repeat
from pathlib import Path

import conservai_camtrap as camtrap
import numpy as np
import torch
from conservai_camtrap.detectors.choice import load_detector
from conservai_camtrap.detectors.deformable import DeformableDepthwise
from conservai_camtrap.detectors.efficientdet import Shape, as_input, effdet
from conservai_camtrap.detectors.training import _targets, fit_network
from conservai_camtrap.images import square
from conservai_camtrap.inference.engine import Engine, Job, Recipe
from conservai_camtrap.networks.image_text import ImageText
from conservai_camtrap.networks.pretrained import quietly
from conservai_camtrap.networks.runtime import choose_device
from conservai_hsa.federation import simulation
from conservai_hsa.federation.site import Site, pack, unpack
from conservai_hsa.model.backbones import BackboneChoice
from conservai_hsa.model.prediction import predict
from conservai_hsa.model.privacy import Ledger
from conservai_hsa.model.storage import load_model
from conservai_hsa.plan import Training
from conservai_hsa.records.observations import read_observations
from conservai_hsa.records.red_list import read_red_list
from flwr.common import FitIns

from benchmarks import gpu_models
from benchmarks.measure import report
from conservai_geo import InputError
from tests.camtrap import scenes
from tests.hsa import synthetic

# As shares of a result's own spread. A GPU computes inference in 16 bits, and convolutions in TF32.
HALF, SINGLE = 0.05, 0.02
# Two trainings drift apart step by step, so only how far they got and what they answer must agree.
LOSS, LABELS = 0.25, 0.05
LABELLED = ("puma", "lynx", "cattle", "empty")


def difference(found, expected) -> float:
    """Return the worst error among some outputs: a share of its spread, or of its labels."""
    errors = []
    for one, other in zip(found, expected, strict=True):
        a, b = (np.asarray(x.detach().cpu() if torch.is_tensor(x) else x) for x in (one, other))
        if a.shape != b.shape:
            return np.inf
        if b.dtype.kind in "OU":
            errors.append(np.mean(a != b))
        else:
            a, b = a.astype(float), b.astype(float)
            scale = b.std() if b.size > 1 else np.abs(b).max()
            errors.append(np.sqrt(np.mean((a - b) ** 2)) / scale if scale else np.inf)
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


@dataclass
class Trial:
    """Each method that takes a device returns outputs for `difference`."""

    folder: Path
    device: str
    small: bool

    def __post_init__(self) -> None:
        self.shape = Shape.of("d0", side=256) if self.small else Shape.of("d4")
        self.side = 56 if self.small else 224
        self.images = [scenes.scene(label, i) for i, label in enumerate(LABELLED)]
        self.labels, self.taxonomy = scenes.labelled_scenes(self.folder)
        self.sites = synthetic.write_reserves(self.folder)

    def model(self, name: str) -> str:
        path = self.folder / name
        if path.exists():
            return str(path)
        if name == "efficientdet":
            pictures = [square(image, self.shape.side) for image in self.images]
            device = torch.device(self.device)
            return gpu_models.saved_efficientdet(path, self.shape, pictures, device)
        with quietly():
            return getattr(gpu_models, name)(path, self.small)

    def detections(self, name: str, device: str) -> list:
        """Random weights give near ties, so compare every candidate and not the boxes kept."""
        detector, raw = load_detector(self.model(name), torch.device(device)), []

        def record(_network, _inputs, output) -> None:
            if name == "efficientdet":
                raw[:] = [torch.cat([x.flatten() for x in levels]).float() for levels in output]
            else:
                raw[:] = [output.logits.float(), output.pred_boxes.float()]

        detector.model.register_forward_hook(record)
        detector.detect([detector.prepare(image) for image in self.images[:2]])
        return raw

    def features(self, device: str) -> list:
        engine = Engine(Recipe(backbone=self.model("dino"), side=self.side, device=device))
        paths = sorted((self.folder / "images").iterdir())[:8]
        jobs = [Job(i, str(path)) for i, path in enumerate(paths)]
        return [np.stack([job.features for batch in engine.work(jobs) for job in batch])]

    def crops_and_names(self, device: str) -> list:
        network = ImageText(self.model("siglip"), torch.device(device))
        names = [f"a camera trap photo of a {label}" for label in LABELLED]
        return [network.of_images(list(map(np.asarray, self.images))), network.of_texts(names)]

    def classifier(self, device: str) -> list:
        model, out = self.folder / "classifier", tempfile.mkdtemp(dir=self.folder)
        options = {"backbone": self.model("dino"), "side": self.side, "device": device}
        camtrap.train(self.labels, model, taxonomy=self.taxonomy, **options)
        return [camtrap.run(self.folder / "images", out, model=model, device=device)["best_label"]]

    def deformable_gradients(self, device: str) -> list:
        torch.manual_seed(0)
        layer = DeformableDepthwise(torch.nn.Conv2d(8, 8, 3, padding=1, groups=8, bias=False))
        torch.nn.init.normal_(layer.offsets.weight, std=0.1)
        features = torch.randn(2, 8, 16, 16).to(device).requires_grad_()
        output = layer.to(device)(features)
        output.square().sum().backward()
        return [output, features.grad, layer.offsets.weight.grad]

    def batch(self, side: int, count: int) -> tuple[list, list]:
        box = np.float32([[0.2, 0.15, 0.5, 0.6, 1, 1]])
        return [square(self.images[i % 3], side) for i in range(count)], [box] * count

    def detector_training(self, device: str) -> list:
        shape = Shape.of("d0", "resnet10t", 128)
        network, (pictures, boxes) = gpu_models.efficientdet(shape), self.batch(128, 4)

        @torch.no_grad()
        def loss() -> float:
            cpu = torch.device("cpu")
            bench = effdet.DetBenchTrain(copy.deepcopy(network).cpu()).train()
            return float(bench(as_input(pictures, cpu), _targets(boxes, 128, cpu))["loss"])

        before, steps = loss(), 2 if self.small else 40
        fit_network(network.to(device), repeat((pictures, boxes)), steps, torch.device(device))
        return [before - loss()]

    @cached_property
    def resnet(self) -> str:
        (self.folder / "resnet").mkdir()
        return str(synthetic.write_backbone(self.folder / "resnet"))

    def federation(self, device: str, *, fine_tune: bool = False, private: bool = False):
        listed = self.folder / "red-list.csv"
        rows = [f"{name},LC" for name in {*synthetic.COLOURS, synthetic.OWL}]
        listed.write_text("\n".join(["species,category", *rows]))
        sites = {
            name: Site(
                read_observations(path),
                (read_red_list(listed), Ledger(8)) if private else None,
                device=device,
            )
            for name, path in self.sites.items()
        }
        choice = BackboneChoice(self.resnet, self.resnet, fine_tune)
        return simulation.prepare(sites, choice, Training(rounds=3 if self.small else 30)), sites

    def hsa_round(self, device: str, **options: bool) -> list:
        """Return each site's update, or in private training its gradients before the noise."""
        (strategy, sites), outputs = self.federation(device, **options), []
        order = FitIns(pack(strategy.weights), {"stage": "train", "round": 1, "absent": "[]"})
        for site in sites.values():
            if site.private:
                site.private.random = np.random.default_rng(0)
                for optimizer in site.private.optimizers.values():
                    optimizer.noise_multiplier = 0
            update = unpack(site.fit(order).parameters)
            outputs.append(torch.cat([update[name].flatten() for name in sorted(update)]))
        return outputs

    def hsa_answers(self, device: str) -> list:
        strategy, sites = self.federation(device)
        simulation.train(strategy, sites)
        simulation.profile(strategy, sites)
        strategy.save_model(self.folder, "simulated model")
        model = load_model(self.folder).to(device)
        answers = [predict(model, site.observations).rows["label"] for site in sites.values()]
        return [np.concatenate(answers)]

    def checks(self) -> Iterator[tuple[str, Callable[[str], list], float]]:
        yield "Backbone features", self.features, HALF
        yield "DETR", partial(self.detections, "detr"), HALF
        yield "OWL-ViT", partial(self.detections, "owl"), HALF
        yield "SigLIP", self.crops_and_names, HALF
        yield "EfficientDet", partial(self.detections, "efficientdet"), HALF
        yield "Deformable convolution and gradients", self.deformable_gradients, SINGLE
        yield "Detector training, fall in loss", self.detector_training, LOSS
        yield "Classifier, trained and run", self.classifier, LABELS
        yield "hsa, a round", self.hsa_round, SINGLE
        yield "hsa, a round of fine-tuning", partial(self.hsa_round, fine_tune=True), SINGLE
        yield "hsa, a round of DP-SGD without noise", partial(self.hsa_round, private=True), SINGLE
        yield "hsa, trained and run", self.hsa_answers, LABELS

    def detector_speed(self) -> float:
        detector = load_detector(self.model("efficientdet"), torch.device(self.device))
        pictures, _ = self.batch(self.shape.side, 2 if self.small else 4)
        detector.detect(pictures)
        repeats = 1 if self.small else 8
        return _rate(repeats * len(pictures), lambda: [*map(detector.detect, [pictures] * repeats)])

    def training_speed(self) -> float:
        network, device = gpu_models.efficientdet(self.shape), torch.device(self.device)
        feed, steps = repeat(self.batch(self.shape.side, 2)), 1 if self.small else 10

        def train(steps: int) -> None:
            fit_network(network.to(device), feed, steps, device)
            next(network.parameters()).cpu()  # Waits for the GPU.

        if not self.small:
            train(1)
        return _rate(2 * steps, lambda: train(steps))

    def pipeline_speed(self, listed: bool) -> float:
        """Time `run` on JPEGs of 3 megapixels, with the loading of its models."""
        images, count = self.folder / "large/A", 2 if self.small else 128
        if not images.exists():
            large = [image.resize((2048, 1536)) for image in self.images]
            for i in range(count):
                scenes.save(images / f"{i}.jpg", large[i % 4], scenes.START + timedelta(minutes=i))
        if listed:
            (species := self.folder / "species.csv").write_text("label\npuma\nlynx\ncattle\n")
            options = {"species": species, "backbone": self.model("siglip")}
            options["detector"] = self.model("owl")
        else:
            options = {"model": self.folder / "classifier", "detector": self.model("efficientdet")}
            if not options["model"].exists():
                self.classifier(self.device)
        out = self.folder / f"timed-{listed}"
        run = partial(camtrap.run, images.parent, out, threshold=0, device=self.device, **options)
        return _rate(count, run)

    def timings(self) -> Iterator[tuple[str, Callable[[], float]]]:
        name = f"{self.shape.size.upper()} at {self.shape.side} pixels"
        yield f"{name}, detecting", self.detector_speed
        yield f"{name}, training", self.training_speed
        yield f"The pipeline, {name} and a classifier", partial(self.pipeline_speed, False)
        yield "The pipeline, OWL-ViT and SigLIP", partial(self.pipeline_speed, True)


def _rate(count: int, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return count / (time.perf_counter() - start)


def attempt(name: str, figure: Callable[[], float], **target: float) -> bool:
    """Report a figure. A path that raises has failed, and the others are still tried."""
    try:
        return report(name, figure(), **target)
    except Exception as error:
        print(f"{name}: FAILED with {type(error).__name__}: {error}", flush=True)
        return False


def main(arguments: list[str] | None = None) -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="cuda, cuda:N or mps; cpu for a trial.")
    parser.add_argument("--small", action="store_true", help="Tiny networks, and D0 for D4.")
    options, start = parser.parse_args(arguments), time.perf_counter()
    try:
        device = choose_device(options.device)
    except InputError as error:
        raise SystemExit(str(error)) from error
    if device.type == "cpu" and options.device != "cpu":
        raise SystemExit("There is no GPU that torch can use, so nothing was checked.")
    print(f"{torch.cuda.get_device_name(device) if device.type == 'cuda' else device}, ", end="")
    print(f"torch {torch.__version__}\n\nDifferences from the CPU")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        trial, met = Trial(Path(folder), str(device), options.small), []
        for name, outputs, most in trial.checks():
            compared = partial(lambda of: difference(of(trial.device), of("cpu")), outputs)
            met.append(attempt(name, compared, at_most=most))
        print("\nImages a second")
        met += [attempt(name, speed) for name, speed in trial.timings()]
    met.append(report("\nMinutes in all", (time.perf_counter() - start) / 60, at_most=5))
    if device.type == "cpu":
        print("The CPU was compared with itself. This says nothing of any GPU.")
    return all(met)


if __name__ == "__main__":
    os.environ["CONSERVAI_PROGRESS"] = "0"
    sys.exit(0 if main() else 1)
