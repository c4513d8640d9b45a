"""The names of the installed plugins. It imports nothing heavy, so that `--help` can use it."""

from importlib.metadata import entry_points

GROUP = "conservai_geo.plugins"


def plugin_names() -> list[str]:
    """Name the installed plugins, without loading any."""
    return sorted(entry_points(group=GROUP).names)
