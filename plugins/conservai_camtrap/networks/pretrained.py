"""Loading Hugging Face models: safetensors only, no remote code, and no weight left random."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from conservai_camtrap.networks.runtime import first_line
from conservai_geo import InputError


def load_pretrained(
    auto_class: str, source: str, unused: tuple[str, ...] = (), *, with_text: bool = False
) -> tuple[Any, Any]:
    """Return a model and its processor. Weights under the `unused` names may be absent."""
    import transformers

    with _loading(source):
        model, loading = getattr(transformers, auto_class).from_pretrained(
            source, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        reader = transformers.AutoProcessor if with_text else transformers.AutoImageProcessor
        processor = reader.from_pretrained(source, trust_remote_code=False)
    missing = sorted(
        name
        for name in loading["missing_keys"]
        if not name.startswith(unused) and not name.endswith("num_batches_tracked")
    )
    if missing:
        raise InputError(
            f"The model '{source}' lacks {len(missing)} weights, such as {missing[0]}, which "
            "would be random. Give a model that was trained for this task."
        )
    return model.float().eval(), processor


def model_type(source: str) -> str:
    """Return the library's name for a model's architecture, without loading its weights."""
    import transformers

    with _loading(source):
        return transformers.AutoConfig.from_pretrained(source, trust_remote_code=False).model_type


def input_side(image_processor: Any) -> int:
    size = dict(image_processor.size)
    return size.get("shortest_edge") or size.get("height") or size.get("max_height") or 800


@contextmanager
def _loading(source: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except MemoryError:
        raise
    except Exception as error:  # Each model's own code reads its settings, and may raise anything.
        raise InputError(
            f"The model '{source}' cannot be loaded. Give the name or the folder of a Hugging "
            f"Face image model of the right kind, with safetensors weights. ({first_line(error)})"
        ) from error


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back the library's reports on loading, which `load_pretrained` checks itself."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def identity(source: str) -> str:
    """Return text that changes when a model on disk does. A name stands for itself."""
    path = Path(source)
    if not path.exists():
        return source
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    return repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
