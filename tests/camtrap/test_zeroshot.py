import json
import shutil
from contextlib import closing

import conservai_camtrap as camtrap
import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from conservai_camtrap.boxes import as_boxes
from conservai_camtrap.detectors.overlap import without_parts
from conservai_camtrap.detectors.prompted import _without_echoes
from conservai_camtrap.inference.crops import MARGINS, crops_of
from conservai_camtrap.inference.engine import Recipe
from conservai_camtrap.inference.observing import Observations
from conservai_camtrap.inference.store import Store
from conservai_camtrap.networks.backbone import Backbone
from conservai_camtrap.networks.image_text import ImageText
from conservai_camtrap.predictions import predict
from conservai_camtrap.zeroshot.labelling import DEFAULT_BACKBONE, DEFAULT_DETECTOR, ZeroShot
from conservai_camtrap.zeroshot.species_list import SpeciesList
from PIL import Image

from conservai_geo import DataWarning, InputError
from conservai_geo.plugin.testing import check_plugin
from tests.camtrap.scenes import START, deployments, station
from tests.camtrap.test_classifier import frames_at
from tests.support import assert_refused, shared

CATS = "label,taxon\nbobcat,Lynx rufus\npuma,Puma concolor\n"
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TINY |= {"num_attention_heads": 2}


def listed(folder, text):
    (folder / "list.csv").write_text(text)
    return SpeciesList.read(folder / "list.csv")


def test_real_frames_are_named_from_a_list_and_an_unlisted_animal_is_not(tmp_path, command):
    folder = shared("data/wildlife/porini")
    truth = pd.read_csv(folder / "labels.csv").dropna(subset="datetime").groupby("label").first()
    truth = truth.loc[["empty", "warthog", "zebra"]]
    (tmp_path / "images/A").mkdir(parents=True)
    for label, file in truth["file"].items():
        shutil.copy(folder / file, tmp_path / f"images/A/{label}.jpg")
    truth.assign(file=[f"A/{label}.jpg" for label in truth.index])[["file"]].assign(
        timestamp=pd.date_range(START, periods=3)
    ).to_csv(tmp_path / "times.csv", index=False)
    species, others = tmp_path / "list.csv", "impala,Aepyceros melampus\nlion,Panthera leo\n"
    species.write_text(f"label,taxon\nwarthog,Phacochoerus africanus\nzebra,Equus quagga\n{others}")
    options = {"species": species, "times": tmp_path / "times.csv"}
    table = camtrap.run(tmp_path / "images", tmp_path / "out", **options)
    assert list(table["label"]) == ["empty", "warthog", "zebra"]
    assert list(table["rank"]) == ["none", "species", "species"]
    info = json.loads((tmp_path / "out/megadetector.json").read_text())["info"]
    assert (info["detector"], info["classifier"]) == (DEFAULT_DETECTOR, DEFAULT_BACKBONE)

    species.write_text(f"label,taxon\nwarthog,Phacochoerus africanus\n{others}")
    flags = [part for name, path in options.items() for part in (f"--{name}", path)]
    stations = ["--deployments", deployments(tmp_path / "d.csv", "A")]
    again = command("run", tmp_path / "images", *flags, *stations, "--out", tmp_path / "out")
    assert again.returncode == 0, again.stderr
    found = pd.read_csv(tmp_path / "out/camtrap-dp/observations.csv")
    assert list(found["observationType"]) == ["blank", "animal", "unknown"]
    assert list(found["scientificName"].dropna()) == ["Phacochoerus africanus"]


def test_other_architectures_can_be_named_in_a_study(tmp_path):
    # Their weights are random, so this shows only that they load and run.
    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(DEFAULT_DETECTOR)
    towers = {"text_config": TINY, "vision_config": TINY | {"image_size": 64, "patch_size": 16}}
    owl = transformers.Owlv2Config(**towers, projection_dim=16)
    detector = transformers.Owlv2ForObjectDetection(owl)
    for layer in (detector.box_head.dense2, detector.class_head.dense0):
        layer.weight.data.zero_()  # Every patch is then a box, of the first prompt.
    for layer in (detector.class_head.logit_shift, detector.class_head.logit_scale):
        layer.weight.data.zero_()
    detector.save_pretrained(tmp_path / "owl")
    pixels = transformers.Owlv2ImageProcessor(size={"height": 64, "width": 64})
    transformers.Owlv2Processor(pixels, tokenizer).save_pretrained(tmp_path / "owl")
    transformers.CLIPModel(transformers.CLIPConfig(**towers)).save_pretrained(tmp_path / "clip")
    pixels = transformers.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=64)
    transformers.CLIPProcessor(pixels, tokenizer).save_pretrained(tmp_path / "clip")
    station(tmp_path / "images/A", ["puma", "lynx"])
    listed(tmp_path, CATS)
    options = {"species": tmp_path / "list.csv", "tau": 0}
    models = {"detector": tmp_path / "owl", "backbone": tmp_path / "clip"}
    table = camtrap.run(tmp_path / "images", tmp_path / "out", **options, **models)
    assert table["failure"].isna().all()
    options |= {f"{role}_folder": folder for role, folder in models.items()}
    options |= {"images": tmp_path / "images", "deployments": deployments(tmp_path / "d.csv", "A")}
    (survey,) = check_plugin("camtrap", options)
    assert list(survey.detections["species"]) == list(table["taxon"][table["rank"] == "species"])
    assert len(survey.detections) >= 2


def test_siglip_is_a_backbone_whose_saved_copy_has_no_text_and_describes_alike(tmp_path):
    config = transformers.SiglipConfig(text_config=TINY, vision_config=TINY)
    whole = transformers.SiglipModel(config).eval()
    whole.save_pretrained(tmp_path / "whole")
    transformers.SiglipImageProcessor().save_pretrained(tmp_path / "whole")
    picture = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
    backbone = Backbone(str(tmp_path / "whole"), torch.device("cpu"))
    backbone.save(tmp_path / "copy")
    copy = Backbone(str(tmp_path / "copy"), torch.device("cpu"))
    assert not hasattr(copy.model, "text_model")
    torch.testing.assert_close(copy.tokens([picture]), backbone.tokens([picture]))
    pixels = torch.from_numpy(picture).permute(2, 0, 1)[None] / 127.5 - 1
    pooled = whole.get_image_features(pixel_values=pixels).pooler_output
    assert torch.cosine_similarity(copy.tokens([picture])[:, 0], pooled) > 0.999
    assert copy.tokens([picture[:64, :64]]).shape == (1, 17, 16)


def test_a_names_capitals_do_not_matter_to_a_tokenizer_that_keeps_them(tmp_path):
    config = transformers.SiglipConfig(text_config=TINY, vision_config=TINY)
    transformers.SiglipModel(config).save_pretrained(tmp_path)
    letters = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *"Sskunfox"]
    tokenizer = transformers.GemmaTokenizer({x: n for n, x in enumerate(letters)}, merges=[])
    images = transformers.SiglipImageProcessor()
    transformers.SiglipProcessor(images, tokenizer).save_pretrained(tmp_path)
    vectors = ImageText(str(tmp_path), torch.device("cpu")).of_texts(["Skunk", "skunk", "fox"])
    assert torch.equal(vectors[0], vectors[1]) and not torch.equal(vectors[0], vectors[2])


@pytest.fixture
def answers(tmp_path):
    """Label synthetic frames. Each is a list of boxes: a confidence, and likenesses by name."""
    species = listed(tmp_path, CATS)
    names = [*species.tree.labels, "turkey"]

    def label(*frames, seconds=None, category=1, like_a_scene=None):
        vectors = np.eye(len(names))
        if like_a_scene:
            vectors[names.index(like_a_scene)] *= 0.8
            vectors[names.index(like_a_scene), names.index("empty")] = 0.6
        namer = ZeroShot(species.tree, ["turkey"], vectors)
        boxes = [as_boxes([[0, 0, 1, 1, score, category] for score, _ in own]) for own in frames]
        keys = []
        with closing(Store(tmp_path)) as store:
            for i, own in enumerate(frames):
                crops = np.array([[like.get(n, 0) for n in names] for _, like in own if like])
                keys.append(bytes([i]) if len(crops) else None)
                if len(crops):
                    store.put([(keys[-1], crops / np.linalg.norm(crops, axis=1, keepdims=True))])
            table = frames_at(seconds or range(0, 1000 * len(frames), 1000)).assign(file="")
            seen = Observations([None] * len(frames), boxes, keys, store)
            return predict(table, seen, namer, None, 0.02, 0.8)

    return label


def test_doubt_falls_back_to_the_family_and_an_unlisted_bird_is_no_mammal(answers, caplog):
    likes = [{"puma": 1}, {"puma": 1, "bobcat": 1}, {"turkey": 1, "puma": 0.5}, {"empty": 1}]
    with caplog.at_level("INFO", "conservai_geo"):
        table = answers(*([(0.5, like)] for like in likes))
    assert "look most like: turkey (1)" in caplog.text
    assert list(table["label"]) == ["puma", "Felidae", "unknown", "empty"]
    assert list(table["taxon"]) == ["Puma concolor", "Felidae", "", ""]


@pytest.mark.parametrize(("bird", "label"), [("", "unknown"), ("crow,Corvus corax\n", "puma")])
def test_an_unlisted_bird_is_likelier_if_the_list_leaves_out_all_birds(tmp_path, bird, label):
    tree = listed(tmp_path, CATS + bird).tree
    cosines = np.zeros((1, len(tree.labels) + 1))
    cosines[0, [tree.labels.index("puma"), -1]] = 0.1, 0.115
    namer = ZeroShot(tree, ["turkey"], np.eye(cosines.size))
    assert list(namer._answers(cosines, 0.8)["label"]) == [label]


def test_a_clear_frame_names_a_dim_one_of_its_burst_but_not_another_species(answers):
    clear, dim = [(0.5, {"puma": 1, "bobcat": 0.8})], [(0.05, {"puma": 1, "bobcat": 1})]
    table = answers(clear, dim, [(0.05, {"turkey": 1})], dim, seconds=[0, 1, 2, 500])
    assert list(table["label"]) == ["puma", "puma", "unknown", "Felidae"]


def test_a_name_that_suggests_any_scene_does_not_win_a_dim_crop_for_that(answers):
    # The cosines with the dim crop are 0.70 for the puma, and 0.72 for the bobcat.
    dim, clear = {"puma": 0.7, "bobcat": 0.6, "empty": 0.4}, {"puma": 0.5, "bobcat": 0.9}
    table = answers([(0.5, dim)], [(0.5, clear)], [(0.5, {"empty": 1})], like_a_scene="bobcat")
    assert list(table["label"]) == ["puma", "bobcat", "empty"]


@pytest.mark.parametrize("left", [0, 400, 900])
def test_both_views_hold_the_whole_animal_in_its_own_shape(left):
    image = Image.new("RGB", (1000, 500))
    image.paste("white", (left, 200, left + 100, 250))
    (views,) = crops_of(image, as_boxes([[left / 1000, 0.4, 0.1, 0.1, 0.9, 1]]))
    for view, margin in zip(views[..., 0] > 127, MARGINS, strict=True):
        shape = view.any(0).mean(), view.any(1).mean()
        assert shape == pytest.approx((1 / margin, 0.5 / margin), abs=0.02)


def test_a_faint_box_is_doubted_only_beside_an_animal(answers):
    frames = [(0.5, {"puma": 1})], [(0.01, {})], [(0.003, {})], [(0.01, {})]
    table = answers(*frames, seconds=[0, 1, 2, 500])
    assert list(table["label"]) == ["puma", "unknown", "empty", "empty"]
    assert set(table["best_label"][1:]) == {"empty"}


def test_each_species_of_a_frame_is_counted_and_a_rock_is_not(answers):
    puma, bobcat, rock = ((0.5, {name: 1}) for name in ("puma", "bobcat", "empty"))
    table = answers([puma, bobcat, puma], [rock, bobcat])
    assert list(zip(table.index, table["label"], table["count"], strict=True)) == [
        (0, "puma", 2),
        (0, "bobcat", 1),
        (1, "bobcat", 1),
    ]


def test_a_doubtful_person_is_looked_at_and_a_sure_one_is_not(answers):
    recipe = Recipe(backbone="any", zero_shot=True, skip_empty=True, threshold=0.02)
    looked_at = [recipe.describes(as_boxes([[0, 0, 1, 1, x, 2]])) for x in (0.01, 0.05, 0.9)]
    assert looked_at == [False, True, False]
    table = answers([(0.05, {"puma": 1})], [(0.05, {"person": 1})], [(0.9, {})], category=2)
    assert list(table["label"]) == ["puma", "person", "person"]
    assert table["count"][0] == 1


def test_a_near_animal_is_no_echo_of_a_distant_one():
    distant, near = [0.9, 0.4, 0.05, 0.1, 0.3, 1], [0.3, 0.3, 0.3, 0.3, 0.08, 1]
    stone, bank = [0.1, 0.8, 0.05, 0.1, 0.08, 1], [0, 0, 1, 0.3, 0.04, 1]
    person = [0.7, 0.4, 0.05, 0.1, 0.03, 2]
    kept = _without_echoes(as_boxes([distant, near, stone, bank, person]))
    np.testing.assert_allclose(kept, [distant, near, person], atol=1e-6)
    assert not len(_without_echoes(as_boxes([])))


def test_a_head_inside_its_animal_is_not_a_second_animal():
    animal, head = [0.1, 0.1, 0.5, 0.5, 0.9, 1], [0.1, 0.1, 0.1, 0.1, 0.8, 1]
    other, rider = [0.5, 0.5, 0.4, 0.4, 0.7, 1], [0.2, 0.1, 0.1, 0.3, 0.6, 2]
    kept = without_parts(as_boxes([animal, head, other, rider]))
    np.testing.assert_allclose(kept, [animal, other, rider], atol=1e-6)


def test_list_gives_words_and_lineages_and_keeps_its_own_animals_from_the_unlisted(tmp_path):
    text = "Species;Scientific name;Common name\nPUCO;Puma concolor;cougar\nBlank;;\n"
    text += "Lynx rufus;;\nsmall_dog;Canidae;\nHuman;Homo sapiens;\nSkunks;;\nquoll;;\npuco;;\n"
    with pytest.warns(DataWarning, match="no taxon is known for Skunks, quoll"):
        species = listed(tmp_path, text)
    assert species.names == ["cougar", "bobcat", "small dog", "Skunks", "quoll"]
    assert species.tree.labels[-3:] == ["Blank", "Human", "vehicle"]
    assert dict(species.tree.lineages[0])["family"] == "Felidae"
    assert not {"puma", "bobcat", "coyote", "red fox", "skunk"} & set(species.unlisted)
    assert {"lion", "raccoon", "crow"} <= set(species.unlisted)
    assert species.unplaced == [4]


@pytest.mark.parametrize(
    "text",
    [
        "Common Name,Scientific Name\nbobcat,Lynx rufus\nlion,Panthera leo",
        "Common name,Genus,Species\nbobcat,Lynx,rufus\nlion,Panthera,leo",
        "class,genus,species\nMammalia,Lynx,Lynx rufus\nMammalia,panthera,Leo",
        "```csv\nlabel,taxon\nbobcat,Lynx rufus\nlion,Panthera leo\n```",
        "Scientific name\nLynx rufus\nPanthera leo",
        "code,taxon\nLYRU,Lynx rufus\npanleo,Panthera leo",
        "label,taxon,common_name\nbobcat,Lynx rufus,-\nsp02,Panthera leo,n/a",
        'species,taxon\nbobcat,"Lynx rufus (Schreber, 1777)"\nlion,Panthera leo L. 1812',
    ],
)
def test_lists_of_every_layout_give_the_same_animals(tmp_path, text):
    species = listed(tmp_path, text)
    assert species.names == ["bobcat", "lion"]
    taxa = [line[-1] for line in species.tree.lineages[:2]]
    assert taxa == [("species", "Lynx rufus"), ("species", "Panthera leo")]


def test_names_that_the_network_cannot_read_are_warned_of(tmp_path):
    text = "label,taxon\nELK,Cervus canadensis\nOKJO,Okapia johnstoni\nmouse,Peromyscus spp."
    with pytest.warns(DataWarning, match=r"may make nothing of OKJO\. Give"):
        species = listed(tmp_path, text)
    assert species.tree.lineages[2][-1] == ("genus", "Peromyscus")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("animal\npuma", "no column 'label'"),
        ("puma\nbobcat", "put a row of headers above it"),
        ("species,common_name\namericanus,bear\namericanus,moose", "rows 2, 3: the label"),
        ("label\nempty\nperson", "lists no animal"),
        ("label,taxon\npuma,Puma concolor\n,Lynx rufus", "row 3: the label is blank"),
        ("label,taxon\ncat,Puma concolor\ncat,Lynx rufus", "two taxa"),
        ("label,taxon,common_name\nA,Lynx lynx,lynx\nB,Lynx rufus,Lynx", "A and B are both"),
    ],
)
def test_bad_list_is_refused_before_any_long_step(tmp_path, command, text, words):
    station(tmp_path / "A", ["puma"])
    (tmp_path / "list.csv").write_text(text)
    options = ("--species", tmp_path / "list.csv", "--out", tmp_path / "out")
    assert_refused(command("run", tmp_path / "A", *options), "list.csv", words)
    assert not (tmp_path / "out").exists()


def test_a_model_that_reads_no_text_is_refused(tmp_path):
    station(tmp_path / "A", ["puma"])
    listed(tmp_path, CATS)
    options = {"species": tmp_path / "list.csv"}
    with pytest.raises(InputError, match="dinov2-small' cannot be loaded"):
        camtrap.run(tmp_path / "A", tmp_path / "out", backbone="facebook/dinov2-small", **options)
    with pytest.raises(InputError, match="Give only one"):
        camtrap.run(tmp_path / "A", tmp_path / "out", model=tmp_path, **options)
