"""The answer to "should we ship it?", in words that name no estimator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opelab.evaluation.decision import BEHAVIOR, Decision, Lift, Verdict
from opelab.evaluation.diagnostics import FEW_EFFECTIVE, conflicts
from opelab.evaluation.ranking import Ranking
from opelab.evaluation.result import Evaluation
from opelab.report.logs.numbers import figure, percent
from opelab.report.wording import counted, shortened

SIGNS = {Verdict.BETTER: "✓", Verdict.WORSE: "✗", Verdict.UNCLEAR: "?"}
MAX_LABEL, MAX_NAMED = 30, 3
NOTABLE_SHARE = 0.001


@dataclass(frozen=True)
class Summary:
    verdict: Verdict
    has_catch: bool  # a guardrail gets worse, or a segment is harmed
    sentence: str
    details: list[str]
    guardrails: list[tuple[Verdict, str]]  # and the most harmed segment; the worse come first
    caveats: list[str]  # what could make it wrong, gravest first


def summary(outcome: Evaluation | Ranking[Any]) -> Summary:
    result = outcome.evaluations[outcome.leader] if isinstance(outcome, Ranking) else outcome
    decision, lift, level = result.decision, result.lift, result.diagnostics["level"]
    claim, remarks = _of_one(policy_name(""), lift), list[str]()
    if isinstance(outcome, Ranking):
        claim, remarks = _of_several(outcome)
    elif outcome.name == lift.baseline:
        claim = "this is the baseline"
    if catches := _catches(decision):
        claim += (", but " if lift.verdict is Verdict.BETTER else "; ") + " and ".join(catches)
    watched = [(label(name), x.lift) for name, x in decision.guardrails.items()]
    watched += sorted(_harmed(decision), key=lambda named: -abs(named[1].value or 0))[:1]
    lines = [(x.verdict, _guardrail(name, x)) for name, x in watched]
    return Summary(
        lift.verdict,
        bool(catches),
        f"{claim[0].upper()}{claim[1:]}.",
        [*_size(decision, level), *_what_would_settle(lift), *remarks],
        sorted(lines, key=lambda line: line[0] is not Verdict.WORSE),
        list(_caveats(result)),
    )


def policy_name(name: str) -> str:
    """A lone target has no name."""
    return {BEHAVIOR: "the current policy", "": "the new policy"}.get(name, f"“{label(name)}”")


def label(text: str) -> str:
    return shortened(text, MAX_LABEL)


def _of_one(subject: str, lift: Lift) -> str:
    other = policy_name(lift.baseline)
    if lift.verdict is Verdict.UNCLEAR:
        cause = "with no interval, " * (lift.lower is None)
        return f"{cause}it is unclear whether {subject} beats {other}"
    return f"{subject} is {lift.verdict} than {other}"


def _of_several(ranking: Ranking[Any]) -> tuple[str, list[str]]:
    """The claim, and remarks on the other candidates."""
    results = {x: ranking.evaluations[x] for x in ranking.order if x != ranking.baseline}
    lift, leader, n = results[ranking.leader].lift, policy_name(ranking.leader), len(results)
    other, remarks = policy_name(ranking.baseline), []
    if n == 1:
        return _of_one(leader, lift), []
    if all(x.lift.verdict is Verdict.WORSE for x in results.values()):
        every = "both" if n == 2 else f"all {n}"
        return f"{every} candidates are worse than {other}; {leader} loses least", []
    if lift.verdict is not Verdict.BETTER:
        return _of_one(leader, lift), [f"None of the {n} candidates is shown to be better."]
    if ranking.close_rivals:
        rivals = _listed([policy_name(name) for name in ranking.close_rivals])
        remarks.append(f"Of the {n} candidates, it is not shown to beat {rivals}.")
    is_safe = (
        x.lift.verdict is Verdict.BETTER and not _catches(x.decision) for x in results.values()
    )
    safe = [policy_name(name) for name, flag in zip(results, is_safe, strict=True) if flag]
    if safe and leader not in safe:
        remarks.append(f"Better too, with no harm shown: {_listed(safe)}.")
    best = f"{leader} is the best of {n} candidates and better than {other}"
    return best if ranking.best else _of_one(leader, lift), remarks


def _catches(decision: Decision) -> list[str]:
    worse = [
        label(name) for name, x in decision.guardrails.items() if x.lift.verdict is Verdict.WORSE
    ]
    harmed = [name for name, _ in _harmed(decision)]
    catches = [f"{_listed(worse, len(worse))} get{'s' * (len(worse) == 1)} worse"] * bool(worse)
    return catches + [f"it harms {_listed(harmed)}"] * bool(harmed)


def _harmed(decision: Decision) -> list[tuple[str, Lift]]:
    """That parts of a loss are losses is no news."""
    return [
        (f"{label(column)} = {label(name)}", segment.lift)
        for column, segments in decision.segments.items()
        for name, segment in segments.items()
        if segment.harmed and decision.main.lift.verdict is not Verdict.WORSE
    ]


def _listed(names: list[str], most: int = MAX_NAMED) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _size(decision: Decision, level: float) -> list[str]:
    lift, name = decision.main.lift, label(decision.reward_name)
    if lift.value is None:
        return ["The log gives no number for one of the two."]
    units, share = figure(lift.interval, signed=True), percent(lift.relative)
    text = f"Lift in {name} per episode{' (less is better)' * decision.main.lower_is_better}: "
    text += units.text + f" ({share.text})" * bool(share.text)
    if not units.aside:
        return [f"{text}, with no interval."]
    return [
        f"{text}. {100 * level:g}% interval: {units.aside}{f' ({share.aside})' * bool(share.text)}."
    ]


def _what_would_settle(lift: Lift) -> Iterator[str]:
    if lift.verdict is not Verdict.UNCLEAR or lift.lower is None or lift.upper is None:
        return
    if not lift.lower <= 0 <= lift.upper:
        yield "That could be chance, since the most promising of several was picked."
    if lift.beyond_log:
        yield "No amount of this data would settle it: the log never goes where the policy would."
    elif lift.episodes_needed is None:
        yield "Nothing in the log tells the two apart."
    else:
        more = f"{lift.episodes_needed:,} more episodes"
        yield f"If the lift is as estimated, about {more} would settle it."


def _guardrail(name: str, lift: Lift) -> str:
    size = share if (share := percent(lift.relative)).text else figure(lift.interval, signed=True)
    return f"{name}: {lift.verdict}, {size}"


def _caveats(result: Evaluation) -> Iterator[str]:
    figures, is_estimated = result.diagnostics, result.diagnostics["propensities"] == "estimated"
    n_clusters, n = figures["n_clusters"], figures["n_episodes"]
    if (unsupported := figures["unsupported_mass"] or 0) > NOTABLE_SHARE:
        yield (
            f"{unsupported:.1%} of the policy's choices are never made in the log. They are taken "
            "to end no worse than the worst logged or stated outcome."
        )
    if result.decision.baseline_leaves_log:
        yield "Some of the baseline's choices are never made in the log."
    if conflicts(result):
        yield "Two ways of estimating it disagree, so the log may be wrong or incomplete."
    if is_estimated:
        yield "The logged choices may have depended on something that the log lacks."
    if (n_clusters or n) < FEW_EFFECTIVE:
        units = counted(n_clusters, "cluster") if n_clusters else counted(n, "episode")
        yield f"It rests on only {units}."
    elif (ess := figures.get("ess", n)) < min(FEW_EFFECTIVE, n / 2):
        yield f"Only about {ess:.0f} logged episodes resemble the policy's from start to end."
    if result.decision.rests_on_model and figures["n_steps"] > n:
        yield "Actions may have later effects that no column shows."
    if figures["n_censored"]:
        yield f"Episodes that were cut short ({figures['n_censored']:,}) may differ from the rest."
    if n_clusters is None:
        yield "If users have several episodes each, the interval may be too narrow."
    if not is_estimated:
        yield "The logged chance of each action may be wrong."
    yield "The future may differ from the past."
