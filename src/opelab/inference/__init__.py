"""Resampling of whole episodes."""

from opelab.inference.samples import Samples

__all__ = ["Samples"]
