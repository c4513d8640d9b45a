from .change import Change as Change
from .change import habitat_change as habitat_change
from .index import Term as Term
from .index import habitat_index as habitat_index
from .learning.learn import learn_weights as learn_weights
from .learning.result import LearnedWeights as LearnedWeights
from .learning.weights_file import load_weights as load_weights
from .learning.weights_file import save_weights as save_weights
