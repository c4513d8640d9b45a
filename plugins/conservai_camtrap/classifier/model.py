"""A trained classifier, and its folder."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from conservai_camtrap.classifier.familiarity import Familiarity
from conservai_camtrap.classifier.head import Design, Head
from conservai_camtrap.model_folder import (
    BACKBONE,
    FAMILIARITY,
    Side,
    Width,
    checked,
    load_weights,
    read_settings,
    save_weights,
    write_model,
)
from conservai_camtrap.taxonomy import Tree

_Labels = Annotated[dict[str, dict[str, str]], Field(min_length=2)]


@dataclass(frozen=True)
class Classifier:
    """The folder keeps its own copy of the backbone, so it runs offline and cannot drift."""

    folder: Path
    tree: Tree
    head: Head
    side: int
    crops: bool
    familiarity: Familiarity | None = None
    """Absent from an older model, and from one with too few images to hold any out."""

    @property
    def backbone(self) -> str:
        return str(self.folder.absolute() / BACKBONE)

    @classmethod
    def load(cls, folder: Path) -> Classifier:
        with read_settings(folder, "classifier") as settings:
            labels = checked(settings["labels"], _Labels)
            tree = Tree(list(labels), [tuple(line.items()) for line in labels.values()])
            head = Head(
                checked(settings["width"], Width), tree, checked(settings["design"], Design)
            )
            load_weights(folder, head)
            side, crops = checked(settings["side"], Side), checked(settings["crops"], bool)
            familiarity = None
            if checked(settings.get("familiarity", False), bool):
                familiarity = Familiarity(len(head.spotter) - 1, len(labels))
                load_weights(folder, familiarity, FAMILIARITY)
            return cls(folder, tree, head, side, crops, familiarity)

    def write(self, steps: int, card: str) -> None:
        settings = {
            "training_steps": steps,
            "side": self.side,
            "crops": self.crops,
            "width": len(self.head.spotter) - 1,
            "design": asdict(self.head.design),
            "familiarity": self.familiarity is not None,
            "labels": dict(zip(self.tree.labels, map(dict, self.tree.lineages), strict=True)),
        }
        write_model(self.folder, "classifier", settings, self.head, card)
        if self.familiarity is not None:
            save_weights(self.folder, self.familiarity, FAMILIARITY)
