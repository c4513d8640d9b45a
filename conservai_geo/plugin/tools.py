"""The core's own helpers, for plugins. Tables are in `conservai_geo.tables`."""

from conservai_geo.arguments import checks_arguments
from conservai_geo.display import Displayed, Summary
from conservai_geo.files.atomic import atomic_write
from conservai_geo.files.images import ImageError, read_exif, read_image
from conservai_geo.files.in_memory import TableSource, as_path
from conservai_geo.files.text import decode, read_text
from conservai_geo.grid import utm_crs
from conservai_geo.resources import core_count
from conservai_geo.scheduler import use_scheduler

__all__ = [
    "Displayed",
    "ImageError",
    "Summary",
    "TableSource",
    "as_path",
    "atomic_write",
    "checks_arguments",
    "core_count",
    "decode",
    "read_exif",
    "read_image",
    "read_text",
    "use_scheduler",
    "utm_crs",
]
