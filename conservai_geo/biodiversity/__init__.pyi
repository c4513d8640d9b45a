from .combining import estimate_biodiversity as estimate_biodiversity
from .result import Biodiversity as Biodiversity
from .shannon import station_table as station_table
