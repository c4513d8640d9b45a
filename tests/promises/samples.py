"""Makes the stored samples that later releases must open. Everything in them is synthetic.

    python -m tests.promises.samples NAME [study] [camtrap] [hsa]

Run it when a release changes a format. It adds `stored/NAME-PART.tar.xz`, and never replaces one.
Each sample holds, in `expected*` files, what this release read from it.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
from PIL import Image
from shapely import LineString, box

import conservai_geo as cg
from tests.plugin.packages import pip_installed
from tests.studies import utm_grid, write_raster, write_shapes
from tests.support import conservai
from tests.test_manual import blocks

STORED = Path(__file__).with_name("stored")
SIDE = 40

STUDY = """\
format = 1
name = "Stored sample (synthetic)"
seed = 3

[area]
boundary = "boundary.geojson"
zones = {path = "zones.geojson", names = "name"}
resolution = 30

[periods]
2020 = [2020-06-01, 2020-09-15]
2022 = [2022-06-01, 2022-09-15]
2024 = [2024-06-01, 2024-09-15]

[imagery]
catalog = "profile.toml"
indices = ["ndvi"]

[features.cover]
path = {2020 = "cover2020.tif", 2022 = "cover2022.tif", 2024 = "cover2024.tif"}
table = "scores.csv"

[features.road]
path = "road.geojson"
derive = "distance"

[species]

[[biodiversity.sources]]
plugin = "survey"
path = "survey"
dates = "all"

[connectivity]
from = "cover"
radius = 150

[learn]
sites = "sites.csv"
column = "score"

[scenarios.road]
cut = "road.geojson"

[corridors.marten]
cores = {from = "cover", min_score = 0.9, min_hectares = 4}
dispersal = 2000
roads = "road.geojson"
barriers = [{path = "road.geojson", resistance = 300}]
public = true

[priorities]
budget = 0.6
protected = "zones.geojson"
layers = "H"
unit = 150
draws = 3
cameras = 2

[report]
author = "A synthetic sample"
intro = "An *introduction*."
context = "road.geojson"

[output]
zarr = true
"""


def fingerprint(result):
    """Every layer's sum and count, and every table's size."""
    found = {name: list(result.table(name).shape) for name in result.manifest["tables"]}
    for group in ("layers", "change", "scenarios", "history"):
        for name, layer in getattr(result, group).compute().items():
            found[f"{group} {name}"] = [float(layer.astype(float).sum()), int(layer.count())]
    return found


def study(folder):
    random = np.random.default_rng(0)
    cover = random.integers(1, 4, (SIDE // 5,) * 2).repeat(5, 0).repeat(5, 1).astype("u1")
    felled = np.where(np.hypot(*np.mgrid[-12:28, -12:28]) < 5, 1, cover).astype("u1")
    (folder / "scenes").mkdir()
    for year, classes in {2020: cover, 2022: felled, 2024: felled}.items():
        write_raster(folder / f"cover{year}.tif", classes)
        bands = {"B04": 1500 - 400 * classes.astype("u2"), "B08": np.full_like(classes, 3000, "u2")}
        for band, values in {**bands, "SCL": np.full_like(classes, 4)}.items():
            write_raster(folder / f"scenes/{year}-07-15_{band}.tif", values)
    cg.imagery.build_catalog(folder / "scenes", offset=0)
    (folder / "profile.toml").write_text('format = 1\nurl = "scenes/catalog.json"\n')
    (folder / "scores.csv").write_text("class,score\n1,0\n2,0.5\n3,1\n")
    write_shapes(folder / "boundary.geojson", [box(2, 2, 38, 38)])
    write_shapes(folder / "zones.geojson", [box(2, 2, 20, 38)], name=["West"])
    write_shapes(folder / "road.geojson", [LineString([(25, 0), (27, 40)])])
    _field_work(folder, cover, random)
    (folder / "study.toml").write_text(STUDY)
    result = cg.run(folder / "study.toml", folder / "result")
    public = cg.publish(result, folder / "public")
    expected = {"result": fingerprint(result), "public": fingerprint(public)}
    expected["analysed"] = fingerprint(_analysed(folder))
    (folder / "expected.json").write_text(json.dumps(expected))


def _analysed(folder):
    """A result that holds a plugin's analysis, and so must open without that plugin."""
    example = next(text for _, text in blocks("docs/plugins.md") if "class Refuges" in text)
    study = folder / "analysed.toml"
    study.write_text(STUDY.partition("[features.road]")[0] + "[analyses.refuges]\n")
    with tempfile.TemporaryDirectory() as package:
        env = pip_installed(Path(package), "wild", {"refuges": "Refuges"}, example)
        conservai("run", study.resolve(), "--out", (folder / "analysed").resolve(), env=env)
    return cg.open_result(folder / "analysed")


def _field_work(folder, cover, random):
    rows, columns = np.mgrid[5:36:6, 5:36:6].reshape(2, -1)
    to_degrees = pyproj.Transformer.from_crs(32633, 4326, always_xy=True)
    longitude, latitude = to_degrees.transform(*(utm_grid(cover.shape).affine @ (columns, rows)))
    sites, quality = (
        pd.DataFrame({"latitude": latitude, "longitude": longitude}),
        cover[rows, columns],
    )
    sites.assign(score=random.normal(quality, 0.3)).to_csv(folder / "sites.csv", index=False)
    (folder / "survey").mkdir()
    stations = sites[::2].assign(start="2024-06-01", end="2024-07-01").rename_axis("station")
    stations.to_csv(folder / "survey/deployments.csv")
    records = [
        (station, f"SP{random.integers(2 * quality[station])}", f"2024-06-{day:02} 22:00")
        for station in stations.index
        for day in range(2, 22)
    ]
    detections = pd.DataFrame(records, columns=["station", "species", "timestamp"])
    detections.to_csv(folder / "survey/detections.csv", index=False)


def camtrap(folder):
    import conservai_camtrap as plugin
    import torch
    from transformers import ViTConfig, ViTImageProcessor, ViTModel

    from tests.camtrap.scenes import coat, labelled_scenes, station

    torch.manual_seed(0)
    work = folder / "work"
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    ViTModel(ViTConfig(num_hidden_layers=1, image_size=64, **sizes)).save_pretrained(work / "vit")
    ViTImageProcessor().save_pretrained(work / "vit")
    small = {"backbone": work / "vit", "side": 64}
    labels, taxonomy = labelled_scenes(work)
    plugin.train(labels, folder / "classifier", taxonomy=taxonomy, **small)

    animals = sorted(list(range(8)) * 3)
    paths = station(work / "coats", [coat(animal, photo) for photo, animal in enumerate(animals)])
    known = pd.DataFrame({"file": [path.name for path in paths], "identity": animals})
    known.to_csv(work / "coats/labels.csv", index=False)
    plugin.train_reid(work / "coats/labels.csv", folder / "reid", **small)

    frames = station(folder / "images/A", ["puma", "lynx", "cattle", "puma"])
    size = dict(zip(("width", "height"), Image.open(frames[0]).size, strict=True))
    coco = {
        "images": [{"id": n, "file_name": str(f), **size} for n, f in enumerate(frames)],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [30, 17, 64, 56]} for n in range(4)
        ],
        "categories": [{"id": 1, "name": "animal"}],
    }
    (folder / "boxes.json").write_text(json.dumps(coco))
    tiny = {"size": "d0", "backbone": "test_efficientnet", "side": 128, "pretrained": False}
    plugin.train_detector(folder / "boxes.json", folder / "detector", **tiny)
    _shrink(folder / "detector/model.safetensors")
    shutil.rmtree(work)
    reviewed = {"model": folder / "classifier", "corrections": folder / "corrections.csv"}
    for row in ("cattle,1,1", "lynx,2,2"):
        (folder / "corrections.csv").write_text(f"file,label,count,revision\nA/000.jpg,{row}\n")
        plugin.run(folder / "images", folder / "reviewed", **reviewed)
    (folder / "expected.json").write_text(json.dumps(camtrap_answers(folder)))


def camtrap_answers(folder):
    """Run each model, into the folder whose cache and ledger are part of the sample."""
    import conservai_camtrap as plugin

    images = folder / "images"
    species = plugin.run(images, folder / "run", model=folder / "classifier")
    plugin.run(images, folder / "boxes", detector=folder / "detector")
    boxes = json.loads((folder / "boxes/megadetector.json").read_text())["images"]
    best = [max(image["detections"], key=lambda box: box["conf"]) for image in boxes]
    matches = plugin.identify(images, folder / "matched", model=folder / "reid")
    return {
        "labels": [*species["best_label"], *matches["individual"]],
        "confidences": [*species["best_confidence"], *(box["conf"] for box in best)],
        "boxes": [side for box in best for side in box["bbox"]],
    }


def hsa(folder):
    from conservai_hsa.federation import simulation
    from conservai_hsa.federation.checkpoints import write_checkpoint
    from conservai_hsa.federation.site import Site
    from conservai_hsa.model.backbones import BackboneChoice
    from conservai_hsa.model.privacy import Ledger, Steps
    from conservai_hsa.plan import Training
    from conservai_hsa.records.observations import read_observations

    from tests.hsa.synthetic import LION, OWL, ZEBRA, write_backbone, write_table

    (backbone := folder / "backbone").mkdir()
    _shrink(write_backbone(backbone) / "model.safetensors", bits=0)
    both = [LION, ZEBRA]
    held = {"visual": both, "acoustic": [LION, OWL], "trajectory": both, "genomic": both}
    table = write_table(folder / "site.csv", held, each=1)
    backbones = ["--visual-backbone", backbone, "--acoustic-backbone", backbone]
    conservai("hsa", "simulate", table, "--out", folder / "model", "--rounds", 3, *backbones)
    _shrink(folder / "model/model.safetensors")
    (folder / "expected.csv").write_text(
        conservai("hsa", "predict", folder / "model", table).stdout
    )
    shutil.rmtree(backbone)

    tracks = write_table(folder / "tracks.csv", {"trajectory": both}, each=1)
    sites = {"west": Site(read_observations(tracks))}
    strategy = simulation.prepare(sites, BackboneChoice(), Training(rounds=4))
    simulation.train(strategy, sites, until=2)
    (folder / "coordinator").mkdir()
    write_checkpoint(folder / "coordinator", strategy)
    Ledger(8, folder / "site.privacy.json").charge(Steps(noise=2, sample_rate=0.1, count=30))


def _shrink(path, bits=2):
    """Cut weights to a few bits, so that the archive is small."""
    from safetensors import safe_open
    from safetensors.numpy import load_file, save_file

    with safe_open(path, "np") as file:
        metadata = file.metadata()
    tensors = {name: np.array(tensor) for name, tensor in load_file(path).items()}
    for tensor in tensors.values():
        if tensor.dtype == np.float32 and tensor.ndim > 1:
            tensor.view(np.int32)[...] = (
                tensor.view(np.int32) + (1 << 22 - bits)
            ) & -1 << 23 - bits
    save_file(tensors, path, metadata)


def _anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


if __name__ == "__main__":
    name, *parts = sys.argv[1:]
    for make in (study, camtrap, hsa):
        if make.__name__ in parts or not parts:
            with tempfile.TemporaryDirectory() as scratch:
                with chdir(scratch):
                    make(Path())
                with tarfile.open(STORED / f"{name}-{make.__name__}.tar.xz", "x:xz") as archive:
                    archive.add(scratch, ".", filter=_anonymous)
