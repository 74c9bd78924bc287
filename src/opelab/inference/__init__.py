"""From scores to intervals, and the choice among estimates that assume more or less."""

from opelab.inference.bounds import Bounds, Range
from opelab.inference.intervals import interval
from opelab.inference.samples import Samples
from opelab.inference.scores import Margins, Scores

__all__ = ["Bounds", "Margins", "Range", "Samples", "Scores", "interval"]
