"""Several candidate policies on one log, in order."""

from collections import Counter
from itertools import combinations
from typing import Any

from opelab.evaluation.contrast import Contrast
from opelab.evaluation.decision import BEHAVIOR, Interval, Verdict
from opelab.evaluation.result import Decided, Evaluation, plain

_CLARITY = (Verdict.BETTER, Verdict.UNCLEAR, Verdict.WORSE)


class Ranking[Result: Evaluation](Decided):
    """`order` is best first, and ends with any that have no number. `differences[a, b]` is a's
    value less b's, for b later in `order` or "behavior".

    `leader` is the first of those with the best verdict against the baseline, and the decision is
    about it. It is also `best` if the log shows it to beat the baseline and every other candidate,
    allowing for its having been picked.
    """

    def __init__(self, evaluations: dict[str, Result], baseline: str) -> None:
        self.evaluations, self.baseline = evaluations, baseline
        valued = {name: x.appraiser for name, x in evaluations.items() if x.recommended}
        # Paired differences tell close candidates apart better than their values do.
        pairs = combinations(valued, 2)
        wins = Counter(b if _is_behind(valued[a].against(valued[b])) else a for a, b in pairs)
        order = sorted(valued, key=lambda name: -wins[name])
        self.order = [*order, *(name for name in evaluations if name not in valued)]
        candidates = [name for name in self.order if name != baseline]
        self.leader = min(candidates, key=lambda x: _CLARITY.index(evaluations[x].lift.verdict))
        self.decision = evaluations[self.leader].decision

        self.differences: dict[tuple[str, str], Interval] = {}
        beaten = {self.leader}
        for a, b in combinations([*order, BEHAVIOR], 2):
            contrast = valued[a].against(valued.get(b))  # one at a time: it is as long as the log
            if contrast.gap is not None:
                self.differences[a, b] = contrast.difference
            if a == self.leader and contrast.verdict(len(candidates) - 1) is Verdict.BETTER:
                beaten.add(b)
        self.close_rivals = [name for name in candidates if name not in beaten]

    def __repr__(self) -> str:
        return f"Ranking({', '.join(self.order)})"

    @property
    def best(self) -> str | None:
        is_better = self.lift.verdict is Verdict.BETTER
        return self.leader if is_better and not self.close_rivals else None

    def to_dict(self) -> dict[str, Any]:
        differences = [
            {"candidate": a, "minus": b, **gap._asdict()}
            for (a, b), gap in self.differences.items()
        ]
        return plain(
            {
                "ranking": self.order,
                "differences": differences,
                "candidates": {name: self.evaluations[name].to_dict() for name in self.order},
                "leader": self.leader,
                "best": self.best,
                **self._decided(),
            }
        )


def _is_behind(contrast: Contrast) -> bool:
    gap = contrast.gap or 0
    return gap > 0 if contrast.terms.lower_is_better else gap < 0
