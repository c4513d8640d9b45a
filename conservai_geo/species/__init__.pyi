from .model import SpeciesModel as SpeciesModel
from .records import RecordsModel as RecordsModel
from .records import fit_records as fit_records
from .sightings import read_records as read_records
from .survey import SurveyModel as SurveyModel
from .survey import fit_survey as fit_survey
