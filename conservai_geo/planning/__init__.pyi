from .priorities import Priorities as Priorities
from .priorities import prioritize as prioritize
from .stations import choose_stations as choose_stations
