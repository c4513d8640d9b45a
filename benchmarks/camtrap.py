"""The pipeline's throughput beside the bare models and a plain loop, and its memory.

    python -m benchmarks.camtrap [speed] [detector] [memory] [--quick]

speed     the default classifier on 3-megapixel JPEGs
detector  the same behind facebook/detr-resnet-50
memory    1,000 and 10,000 small images, with a small backbone so that it ends in minutes

The large JPEGs are real frames, enlarged and given sensor noise so that they decode as slowly as
a camera's. The pipeline's time covers everything after Python's imports: listing, EXIF, loading
the models, decoding, the cache and the outputs. The other two are not charged for loading.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
import warnings
from itertools import cycle, islice
from pathlib import Path

import conservai_camtrap as camtrap
import numpy as np
import torch
from conservai_camtrap.images import square
from conservai_camtrap.inference.engine import Engine, Recipe
from PIL import Image
from transformers import AutoImageProcessor, AutoModel, AutoModelForObjectDetection

from benchmarks.measure import SHARED, measure, report
from conservai_geo import DataWarning
from conservai_geo.plugin.tools import read_image

WILDLIFE = SHARED / "data/wildlife"
DETECTOR = "facebook/detr-resnet-50"


def large_frames(folder, count):
    """Write frames that each show an animal, so that every model sees nearly every frame."""
    folder.mkdir()
    noise = np.random.default_rng(0).normal(0, 3, (1536, 2048, 1))
    sources = sorted((WILDLIFE / "ena24_boxes/images").iterdir())[:count]
    for number, source in enumerate(sources):
        pixels = np.asarray(Image.open(source).convert("RGB").resize((2048, 1536))) + noise
        Image.fromarray(pixels.clip(0, 255).astype("u1")).save(folder / f"{number}.jpg", quality=85)
    for number in range(len(sources), count):
        os.link(folder / f"{number % len(sources)}.jpg", folder / f"{number}.jpg")
    return sorted(folder.iterdir())


def timed(work):
    """Return wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def bare_models(paths, model, detector):
    """Return work that runs the networks alone, on inputs prepared beforehand."""
    engine = Engine(Recipe(backbone=str(model / "backbone"), detector=detector))
    pictures = [square(read_image(path, 224), 224) for path in paths]
    inputs = [engine.detector.prepare(read_image(path)) for path in paths] if detector else []
    size = engine.batch_size
    detector_size = 1 if engine.device.type == "cpu" else size

    def work():
        for start in range(0, len(inputs), detector_size):
            engine.detector.detect(inputs[start : start + detector_size])
        for start in range(0, len(pictures), size):
            engine.backbone.tokens(pictures[start : start + size]).cpu()

    engine.backbone.tokens(pictures[:size])
    if detector:
        engine.detector.detect(inputs[:1])
    return work


def plain_loop(paths, model, detector):
    """Return the loop of the models' own documentation: open, process and call, in 32 bits."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    kinds = [(AutoModelForObjectDetection, detector)] * bool(detector)
    steps = [
        (AutoImageProcessor.from_pretrained(name), kind.from_pretrained(name).to(device).eval())
        for kind, name in [*kinds, (AutoModel, model / "backbone")]
    ]

    @torch.inference_mode()
    def work(paths=paths):
        for path in paths:
            image = Image.open(path).convert("RGB")
            for processor, network in steps:
                network(**processor(images=image, return_tensors="pt").to(device))[0].cpu()

    work(paths[:1])
    return work


def throughput(scratch, count, detector=None):
    model, images = scratch / "model", scratch / f"large-{count}"
    if not model.exists():
        camtrap.train(WILDLIFE / "porini/labels.csv", model)
    paths = large_frames(images, count)
    few = paths[: max(count // 6, 4)]
    bare, plain = bare_models(paths, model, detector), plain_loop(few, model, detector)
    out = scratch / f"out-{count}"
    seconds = {
        "bare models": timed(bare) / count,
        "pipeline": timed(
            lambda: camtrap.run(images, out, model=model, detector=detector, threshold=0.02)
        )
        / count,
        "plain loop": timed(plain) / len(few),
    }
    kilobytes = np.mean([path.stat().st_size for path in paths]) / 1000
    print(f"{count} images of {kilobytes:.0f} kB, {detector or 'no detector'}")
    for name, (wall, cpu) in seconds.items():
        print(f"  {name}: {1000 * wall:.0f} ms an image, {1000 * cpu:.0f} ms of CPU")
    of_bare, of_plain = (
        seconds[name] / seconds["pipeline"] for name in ("bare models", "plain loop")
    )
    print(f"  by CPU time: {of_bare[1]:.3f} of the bare models, {of_plain[1]:.2f} times the loop")
    return report("share of the bare models' throughput", of_bare[0], at_least=0.85) & report(
        "times the plain loop", of_plain[0], at_least=1.5
    )


def memory(scratch, counts):
    model = scratch / "small"
    camtrap.train(WILDLIFE / "porini/labels.csv", model, backbone="timm/resnet18.a1_in1k", side=64)
    sources, peaks = sorted((WILDLIFE / "nacti_ca01/images").iterdir()), []
    for count in counts:
        images = scratch / f"many-{count}"
        for number, source in enumerate(islice(cycle(sources), count)):
            (images / str(number // 1000)).mkdir(parents=True, exist_ok=True)
            (images / str(number // 1000) / f"{number}.jpg").symlink_to(source)
        command = ["camtrap", "run", images, "--model", model, "--out", scratch / f"run-{count}"]
        cost = measure([sys.executable, "-m", "conservai_geo", *command])
        print(f"{count:,} images: {cost}")
        peaks.append(cost.peak_mb)
    return report("growth of peak memory", peaks[1] / peaks[0], at_most=1.1)


def main():
    os.environ["CONSERVAI_PROGRESS"] = "0"
    warnings.simplefilter("ignore", DataWarning)
    quick = "--quick" in sys.argv
    parts = {
        "speed": lambda scratch: throughput(scratch, 240 if quick else 1000),
        "detector": lambda scratch: throughput(scratch, 24 if quick else 100, DETECTOR),
        "memory": lambda scratch: memory(scratch, (1000, 10_000)),
    }
    chosen = [name for name in sys.argv[1:] if name != "--quick"] or parts
    with tempfile.TemporaryDirectory() as scratch:
        met = [parts[name](Path(scratch)) for name in chosen]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    main()
