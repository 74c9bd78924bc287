"""`auto`: a blend of estimators, chosen from the logs alone."""

from dataclasses import dataclass, replace

import numpy as np

from opelab.data.arrays import Floats
from opelab.estimators import FQE, DirectMethod, Estimate, Estimator, Problem
from opelab.estimators.base import OK
from opelab.estimators.importance import episode_returns
from opelab.estimators.occupancy import Visits
from opelab.estimators.simplex import minimise_on_simplex
from opelab.evaluation.candidates import Candidate, model_candidates, weighted_candidates
from opelab.evaluation.uncertainty import Uncertainty
from opelab.inference import Margins, Spread

# Standard scores beyond which a model's gap from a less assuming estimate counts as its bias.
# The bar is lower once the state is known to hide something, and lowest for a refuted model.
THRESHOLD, THRESHOLD_IF_HIDDEN, THRESHOLD_IF_REFUTED = 2.5, 1.0, 0.5
SELECTION_ALLOWANCE = 1.2
UNTRUSTED = "untrusted: the interval spans much of what the value could be"
UNCHECKED = "untrusted: with neither states nor propensities, confounding cannot be seen"


@dataclass(frozen=True)
class Auto(Estimator):
    """The blend with the least estimated squared error.

    Covariances come from resampling the same episodes for every candidate. A model's bias is
    never judged against itself: it is its significant gap from estimates that assume less.
    `given` is a Q function of the user's, for WDR.
    """

    given: DirectMethod | None = None

    def estimate(self, problem: Problem) -> Estimate:
        uncertainty, models = Uncertainty(problem), model_candidates(problem)
        candidates = models + weighted_candidates(
            problem, self.given or (FQE() if models else None)
        )
        if not candidates:
            value = float(episode_returns(problem).mean())
            nothing = np.zeros(len(uncertainty.samples.n_episodes))
            spread = Spread(nothing, np.inf, unknown=uncertainty.bounds.room(value))
            reason = (
                "Nothing can be trusted: no weight or model applies, so this is the logged mean."
            )
            return Estimate(value, UNTRUSTED, spread=spread, reason=reason)

        covariance = _covariance(candidates)
        biases = _biases(candidates, covariance)
        blend = minimise_on_simplex(covariance + np.outer(biases, biases))
        value = float(blend @ [candidate.value for candidate in candidates])
        spread = _spread(value, blend, candidates, biases, uncertainty.bounds.room(value))
        lower, upper = uncertainty.interval(value, spread)
        trusted = upper - lower <= np.ptp(uncertainty.bounds.returns) / 2
        status, reason = OK, _reason(problem, candidates, blend, biases)
        if problem.data.behavior_is_estimated and problem.data.space is None:
            status, reason = UNCHECKED, f"{reason} It holds only if actions were chosen blindly."
        if not trusted:
            status, reason = UNTRUSTED, f"Nothing here can be trusted far. {reason}"
        return Estimate(
            value,
            status,
            learned={
                "candidates": np.array([c.name for c in candidates]),
                "blend": blend,
                "bias": biases,
            },
            lower=lower,
            upper=upper,
            spread=spread,
            reason=reason,
        )


def _covariance(candidates: list[Candidate]) -> Floats:
    covariance = np.atleast_2d(np.cov([candidate.spread.resampled for candidate in candidates]))
    # What resampling misses is no chance to diversify: estimates of one kind miss alike.
    missed = np.sqrt([c.spread.extra_variance + c.hidden_variance for c in candidates])
    kinds = np.array([candidate.is_model for candidate in candidates])
    return covariance + np.outer(missed, missed) * (kinds[:, None] == kinds)


def _biases(candidates: list[Candidate], covariance: Floats) -> Floats:
    biases = np.zeros(len(candidates))
    for i, model in enumerate(c for c in candidates if c.is_model):
        gaps = np.array([model.value - other.value for other in candidates[i + 1 :]])
        variances = covariance[i, i] + np.diag(covariance)[i + 1 :] - 2 * covariance[i, i + 1 :]
        thresholds = np.full(
            len(gaps), THRESHOLD_IF_HIDDEN if candidates[0].is_refuted else THRESHOLD
        )
        if model.is_refuted and len(gaps):
            thresholds[variances.argmin()] = THRESHOLD_IF_REFUTED
        excess = (gaps**2 - thresholds**2 * variances - np.square(1e-9 * model.value)).clip(0)
        if excess.any():
            biases[i] = np.sign(gaps[excess.argmax()]) * np.sqrt(excess.max())
    return biases


def _spread(
    value: float, blend: Floats, candidates: list[Candidate], biases: Floats, room: Margins
) -> Spread:
    """The blend's own, a little wider for having been chosen.

    Once a model has failed, no finite memory is known to mend it. The interval then also holds
    that of a weighted estimate, which is valid whatever the models do. That one also stands in
    if it is the narrower.
    """

    def reaching(candidate: Candidate) -> Margins:
        below, above = candidate.spread.margins()
        return Margins(
            max(value - candidate.value + below, 0), max(candidate.value - value + above, 0)
        )

    spread = Spread.mixture(blend, [candidate.spread for candidate in candidates])
    spread = spread.widened(SELECTION_ALLOWANCE)
    weighted = min((reaching(c) for c in candidates if not c.is_model), key=sum, default=room)
    if biases.any() or candidates[0].is_refuted:
        spread = spread.at_least(weighted)
    if sum(weighted) < sum(spread.margins()):
        return replace(spread, unknown=Margins()).at_least(weighted)
    return spread


def _unseen_mass(problem: Problem) -> float:
    return Visits.of(problem).diagnostics["unseen_mass"]


def _reason(problem: Problem, candidates: list[Candidate], blend: Floats, biases: Floats) -> str:
    used = [(share, c.name) for share, c in zip(blend, candidates, strict=True) if share >= 0.05]
    parts = [f"{share:.0%} {name}" if len(used) > 1 else name for share, name in sorted(used)[::-1]]
    models = [candidate for candidate in candidates if candidate.is_model]
    if not models:
        why = "no model of the states is at hand"
    elif models[0].is_refuted:
        why = "the log shows that its state hides something"
    elif biases[0]:
        why = "FQE differs from the weighted estimates by more than chance"
    elif (unseen := _unseen_mass(problem)) > 0.05:
        why = (
            f"{unseen:.0%} of the target's steps take actions never logged there; the interval "
            "assumes that their rewards are within the logged or stated range"
        )
    elif len(models) == len(candidates):
        why = "the weights are useless, which also leaves the model unchecked"
    elif blend[0] < 0.5:
        why = "the model is less certain than the weights"
    elif problem.step_weights.effective_sample_size() < 30:
        why = "the weights leave too few episodes to add much, and nothing contradicts the model"
    else:
        why = "the model is the most precise, and the weighted estimates agree with it"
    return f"It is {' and '.join(parts)}, because {why}."
