"""From a target and a baseline to the lift in each metric and segment, and the risk."""

from dataclasses import replace

from opelab.data.outcomes import REWARD
from opelab.evaluation.appraisal import Appraiser
from opelab.evaluation.auto import Auto
from opelab.evaluation.contrast import Contrast
from opelab.evaluation.decision import Decision, Outcome, Risk, Segment
from opelab.evaluation.risk import tail
from opelab.evaluation.segments import segments


def decide(
    target: Appraiser, baseline: Appraiser | None, risk: float | None, n_candidates: int
) -> Decision:
    """With no `baseline`, it is the behaviour policy. Only the reward's verdict allows for there
    being other candidates: a guardrail should not be harder to trip because of them."""
    data, main = target.problem.data, target.against(baseline)
    outcomes = {REWARD: _outcome(main, n_candidates)}
    outcomes |= {x: _outcome(target.against(baseline, x), 1) for x in data.further_metrics}
    return Decision(
        outcomes[REWARD],
        {name: outcomes[name] for name in data.metrics},
        _segments(main, target, baseline) if data.segments else {},
        None if risk is None else _risk(main, target, baseline, risk),
        data.reward_name,
        main.rests_on_model,
        main.baseline.leaves_log,
    )


def _outcome(contrast: Contrast, n_claims: int) -> Outcome:
    lift, is_lower = contrast.lift(n_claims), contrast.terms.lower_is_better
    return Outcome(*contrast.target.estimate, lift, contrast.baseline.estimate, is_lower)


def _segments(
    main: Contrast, target: Appraiser, baseline: Appraiser | None
) -> dict[str, dict[str, Segment]]:
    """A jackknife says nothing of single episodes. Then `auto` says how segments differ."""
    if main.gap is None:
        return {}
    whole = main
    if not any(rung.scores.is_by_episode for rung in main.ladder):
        other = replace(baseline, estimator=Auto()) if baseline else None
        whole = replace(target, estimator=Auto()).against(other)
    return segments(whole, main, target.problem, baseline.problem if baseline else None)


def _risk(main: Contrast, target: Appraiser, baseline: Appraiser | None, share: float) -> Risk:
    with_intervals = target.with_intervals or bool(main.ladder)
    other = tail((baseline or target).problem, share, with_intervals, as_logged=baseline is None)
    return Risk(**vars(tail(target.problem, share, with_intervals)), level=share, baseline=other)
