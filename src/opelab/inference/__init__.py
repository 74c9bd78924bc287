"""Resampling of whole episodes, and intervals."""

from opelab.inference.samples import Samples
from opelab.inference.spread import Margins, Spread

__all__ = ["Margins", "Samples", "Spread"]
