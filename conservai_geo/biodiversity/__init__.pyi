from .combining import estimate_biodiversity as estimate_biodiversity
from .diversity import station_table as station_table
from .result import Biodiversity as Biodiversity
