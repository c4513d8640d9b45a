from .catalog.build import build_catalog as build_catalog
from .catalog.selection import find_scenes as find_scenes
from .composites.layers import composite as composite
from .cube import open_cube as open_cube
from .periods import split_period as split_period
from .scene import Scene as Scene
