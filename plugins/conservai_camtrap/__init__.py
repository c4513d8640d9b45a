"""From a folder of camera-trap images to species, individuals and B. See docs/camtrap.md."""

import os
from importlib.util import find_spec
from typing import Any

import lazy_loader

from conservai_camtrap.requirements import INSTALL, REQUIRES
from conservai_geo import InputError

# Hugging Face's libraries read these when first imported. Without the second, a model that has
# only pickled weights is sent to the Hub for conversion.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")

# The public names are in __init__.pyi, and load on first use so that commands start quickly.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and (missing := [lib for lib in REQUIRES if find_spec(lib) is None]):
        raise InputError(f"The camera-trap plugin needs {', '.join(missing)}. Run: {INSTALL}")
    return _load(name)
