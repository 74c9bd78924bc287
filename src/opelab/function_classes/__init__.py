"""Maps from states to vectors, each able to minimise the losses that estimators hand it."""

from opelab.function_classes.base import Approximator, FunctionClass
from opelab.function_classes.fitted import load_function
from opelab.function_classes.linear import Linear
from opelab.function_classes.neural import Convolutional, Neural
from opelab.function_classes.tabular import Tabular

__all__ = [
    "Approximator",
    "Convolutional",
    "FunctionClass",
    "Linear",
    "Neural",
    "Tabular",
    "load_function",
]
