"""What is not known about an estimate, and the 95% interval that follows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opelab.data.arrays import Floats

LEVEL = 0.95
Z_SQUARED = 1.959964**2


class Margins(NamedTuple):
    below: float = 0.0
    above: float = 0.0


@dataclass(frozen=True)
class Spread:
    """Three kinds of doubt.

    Resampling shows the variation that the log has seen. `rare` is how far one more episode of
    another kind could move the estimate, which keeps a log with no clicks from proving a rate
    of 0. `unknown` is what the target does beyond the log's reach, and adds in full.
    """

    resampled: Floats  # the estimate in each resample; the same resamples for every estimator
    degrees_of_freedom: float
    extra_variance: float = 0.0
    rare: Margins = Margins()  # noqa: RUF009 (it is a tuple)
    unknown: Margins = Margins()  # noqa: RUF009

    @property
    def variance(self) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            variance = float(self.resampled.var(ddof=1)) + self.extra_variance
        return variance if math.isfinite(variance) else math.inf

    def margins(self) -> Margins:
        """Student's interval and `rare` in quadrature, which for a count is close to Poisson's."""
        from scipy.special import stdtrit

        freedom = max(min(self.degrees_of_freedom, len(self.resampled) - 1), 2)
        half = float(stdtrit(freedom, (1 + LEVEL) / 2)) * math.sqrt(self.variance)
        sides = zip(self.rare, self.unknown, strict=True)
        return Margins(*(math.hypot(half, rare) + unknown for rare, unknown in sides))

    def widened(self, factor: float) -> "Spread":
        """In all but `unknown`, which is a worst case already."""
        rare = Margins(factor * self.rare.below, factor * self.rare.above)
        variance = factor**2 * self.extra_variance
        return replace(self, resampled=factor * self.resampled, extra_variance=variance, rare=rare)

    def at_least(self, floor: Margins) -> "Spread":
        sides = zip(self.unknown, self.margins(), floor, strict=True)
        widened = (unknown + (least - own if least > own else 0) for unknown, own, least in sides)
        return replace(self, unknown=Margins(*widened))

    @staticmethod
    def mixture(shares: Floats, parts: Sequence["Spread"]) -> "Spread":
        """Of a weighted mean of estimates from the same episodes."""
        return Spread(
            shares @ [part.resampled for part in parts],
            1 / float(shares @ [1 / max(part.degrees_of_freedom, 2) for part in parts] + 1e-12),
            float(shares @ np.sqrt([part.extra_variance for part in parts])) ** 2,
            Margins(*shares @ [part.rare for part in parts]),
            Margins(*shares @ [part.unknown for part in parts]),
        )

    def minus(self, other: "Spread") -> "Spread":
        """Of the difference of two estimates from the same episodes."""
        return Spread(
            self.resampled - other.resampled,
            min(self.degrees_of_freedom, other.degrees_of_freedom),
            (math.sqrt(self.extra_variance) + math.sqrt(other.extra_variance)) ** 2,
            Margins(max(self.rare.below, other.rare.above), max(self.rare.above, other.rare.below)),
            Margins(
                self.unknown.below + other.unknown.above, self.unknown.above + other.unknown.below
            ),
        )


def rare_share(sample_size: Floats | float) -> Floats:
    """The largest share that a kind of episode can have, and plausibly be absent from a sample."""
    return Z_SQUARED / (np.asarray(sample_size) + Z_SQUARED)
