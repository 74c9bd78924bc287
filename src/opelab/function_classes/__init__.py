"""Each class learns features of the state from a sample. What follows is linear algebra on sums."""

from opelab.function_classes.base import FunctionClass
from opelab.function_classes.fitted import load_function
from opelab.function_classes.linear import Linear
from opelab.function_classes.neural import Convolutional, Neural
from opelab.function_classes.selection import BestHeldOut
from opelab.function_classes.tabular import Tabular
from opelab.function_classes.trees import Trees

__all__ = [
    "BestHeldOut",
    "Convolutional",
    "FunctionClass",
    "Linear",
    "Neural",
    "Tabular",
    "Trees",
    "load_function",
]
