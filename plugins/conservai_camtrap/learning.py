"""What training a classifier and training a re-identifier share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from conservai_camtrap.inference.detection import Detection, name_or_folder
from conservai_camtrap.inference.engine import Engine
from conservai_camtrap.inference.store import STORE, Store
from conservai_camtrap.model_folder import FILES, SIDES
from conservai_camtrap.networks.runtime import first_line
from conservai_camtrap.outputs import claim
from conservai_geo import InputError

DEFAULT_BACKBONE = "facebook/dinov2-small"


@contextmanager
def training_store(out: Path, cache: str | Path | None) -> Iterator[Store]:
    """Claim the model's folder, and open the cache.

    Unless the user names one, the cache lies in that folder until training succeeds, so that an
    interrupted training resumes.
    """
    claim(out, FILES)
    with closing(Store(Path(cache or out))) as store:
        yield store
    if cache is None:
        (out / STORE).unlink()


def training_engine(
    detection: Detection, backbone: str | Path, side: int, device: str, *, summary_only: bool
) -> Engine:
    """Load the backbone, and refuse it now if it cannot describe an image of this side."""
    if side not in SIDES:
        raise InputError(f"The side must be from {SIDES[0]} to {SIDES[-1]:,} pixels, not {side}.")
    view = {"side": side, "crops": detection.name is not None, "summary_only": summary_only}
    engine = Engine(detection.recipe(backbone=name_or_folder(backbone), device=device, **view))
    try:
        engine.backbone.tokens([np.zeros((side, side, 3), np.uint8)])
    except InputError:
        raise
    except (AssertionError, AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The model '{backbone}' cannot describe an image of {side} pixels "
            f"({first_line(error)}). Give a ViT or a convolutional network, and a --side it takes."
        ) from error
    return engine
