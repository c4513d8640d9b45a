"""The plugin contract: how other packages supply B and add analyses. See docs/plugins.md."""

from conservai_geo.plugin.analysis import Analysis, AnalysisContext, Findings, Layer, Table
from conservai_geo.plugin.contract import Context, Options, Period, Plugin
from conservai_geo.plugin.surfaces import DensitySurfaces, Indicator
from conservai_geo.plugin.survey import SurveyOptions

__all__ = [
    "Analysis",
    "AnalysisContext",
    "Context",
    "DensitySurfaces",
    "Findings",
    "Indicator",
    "Layer",
    "Options",
    "Period",
    "Plugin",
    "SurveyOptions",
    "Table",
]
