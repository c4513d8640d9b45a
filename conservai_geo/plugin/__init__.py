"""The plugin contract: how other packages supply B. See docs/plugins.md."""

from conservai_geo.plugin.contract import Context, Options, Period, Plugin
from conservai_geo.plugin.surfaces import DensitySurfaces, Indicator
from conservai_geo.plugin.survey import SurveyOptions

__all__ = [
    "Context",
    "DensitySurfaces",
    "Indicator",
    "Options",
    "Period",
    "Plugin",
    "SurveyOptions",
]
