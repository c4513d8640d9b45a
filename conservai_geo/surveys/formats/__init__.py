"""The survey formats. A new one is a new `Layout`, and an entry here."""

from conservai_geo.surveys.formats import camtrap_dp, camtrapr, languages, plain, wildlife_insights
from conservai_geo.surveys.formats.platforms import EMAMMAL, TIMELAPSE, WILD_ID, WILDTRAX

# Where a table has several headers for one field, the earlier layout's is used.
LAYOUTS = (
    *(camtrap_dp.LAYOUT, wildlife_insights.LAYOUT, camtrapr.LAYOUT),
    *(EMAMMAL, WILDTRAX, WILD_ID, TIMELAPSE, plain.LAYOUT, languages.LAYOUT),
)
