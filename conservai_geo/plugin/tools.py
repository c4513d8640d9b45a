"""The core's own helpers, for plugins. Tables are in `conservai_geo.tables`."""

from conservai_geo.files.atomic import atomic_write
from conservai_geo.files.text import read_text
from conservai_geo.grid import utm_crs
from conservai_geo.resources import core_count
from conservai_geo.scheduler import use_scheduler

__all__ = ["atomic_write", "core_count", "read_text", "use_scheduler", "utm_crs"]
