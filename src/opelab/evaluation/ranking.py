"""Several candidate policies on one log, in order."""

from collections import Counter
from itertools import combinations
from typing import Any

from opelab.evaluation.decision import BEHAVIOR, Verdict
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
        gaps = {(x, baseline): evaluations[x].lift.interval for x in valued if x != baseline}
        for a, b in combinations([*valued, BEHAVIOR], 2):
            if (a, b) not in gaps and (b, a) not in gaps:
                gaps[a, b] = valued[a].against(valued.get(b)).difference
        gaps |= {(b, a): gap.negated for (a, b), gap in gaps.items()}

        # Paired differences tell close candidates apart better than their values do.
        sign = -1 if next(iter(evaluations.values())).problem.data.lower_is_better() else 1
        pairs = combinations(valued, 2)
        wins = Counter(b if sign * (gaps[a, b].value or 0) < 0 else a for a, b in pairs)
        order = sorted(valued, key=lambda name: -wins[name])
        self.order = [*order, *(name for name in evaluations if name not in valued)]
        pairs = combinations([*order, BEHAVIOR], 2)
        self.differences = {pair: gaps[pair] for pair in pairs if gaps[pair].value is not None}

        candidates = [name for name in self.order if name != baseline]
        self.leader = min(candidates, key=lambda x: _CLARITY.index(evaluations[x].lift.verdict))
        self.decision = evaluations[self.leader].decision
        rivals = [name for name in candidates if name != self.leader]
        self.close_rivals = [name for name in rivals if not self._beats(name, len(rivals))]

    def _beats(self, rival: str, n_rivals: int) -> bool:
        if (self.leader, rival) not in self.differences:
            return False
        leader, other = (self.evaluations[name].appraiser for name in (self.leader, rival))
        return leader.against(other).verdict(n_rivals) is Verdict.BETTER

    @property
    def from_leader(self) -> dict[str, Result]:
        """The leader's evaluation, and then the others in order."""
        return {name: self.evaluations[name] for name in [self.leader, *self.order]}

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
