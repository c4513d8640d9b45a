"""Camera surveys: reading them, and events, effort, activity and occupancy."""

from conservai_geo.surveys.estimates.abundance import abundance_index
from conservai_geo.surveys.estimates.activity import Activity, activity
from conservai_geo.surveys.estimates.events import event_counts, events, trap_nights
from conservai_geo.surveys.estimates.occupancy import Occupancy, occupancy
from conservai_geo.surveys.estimates.occupancy_covariates import OccupancyModel, fit_occupancy
from conservai_geo.surveys.estimates.summaries import species_table
from conservai_geo.surveys.export import write_camtrap_dp
from conservai_geo.surveys.pooling import pool
from conservai_geo.surveys.reading.assembly import read_deployments, read_survey
from conservai_geo.surveys.scientific_names import find_species
from conservai_geo.surveys.survey import Survey
from conservai_geo.surveys.wildlife import only_wildlife
from conservai_geo.tables.flags import Doubt

__all__ = [
    "Activity",
    "Doubt",
    "Occupancy",
    "OccupancyModel",
    "Survey",
    "abundance_index",
    "activity",
    "event_counts",
    "events",
    "find_species",
    "fit_occupancy",
    "occupancy",
    "only_wildlife",
    "pool",
    "read_deployments",
    "read_survey",
    "species_table",
    "trap_nights",
    "write_camtrap_dp",
]
