"""Several candidate policies on one log, in order."""

from collections import Counter
from itertools import combinations, permutations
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
        contrasts = {(a, b): valued[a].against(valued[b]) for a, b in permutations(valued, 2)}
        # Paired differences tell close candidates apart better than their values do.
        wins = Counter(a for (a, _), contrast in contrasts.items() if _is_ahead(contrast))
        order = sorted(valued, key=lambda name: -wins[name])
        self.order = [*order, *(name for name in evaluations if name not in valued)]
        self.differences: dict[tuple[str, str], Interval] = {}
        for a, b in combinations([*order, BEHAVIOR], 2):
            found = (valued[a].against(None) if b == BEHAVIOR else contrasts[a, b]).difference
            self.differences |= {} if found.value is None else {(a, b): found}
        candidates = [name for name in self.order if name != baseline]
        self.leader = min(candidates, key=lambda x: _CLARITY.index(evaluations[x].lift.verdict))
        self.decision = evaluations[self.leader].decision
        rivals = [name for name in candidates if name != self.leader]
        self.close_rivals = [
            name
            for name in rivals
            if (self.leader, name) not in contrasts
            or contrasts[self.leader, name].verdict(len(rivals)) is not Verdict.BETTER
        ]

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


def _is_ahead(contrast: Contrast) -> bool:
    gap = contrast.gap or 0
    return gap < 0 if contrast.terms.lower_is_better else gap > 0
