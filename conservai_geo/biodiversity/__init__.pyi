from .combining import estimate_biodiversity as estimate_biodiversity
from .result import Biodiversity as Biodiversity
from .station_summary import station_table as station_table
