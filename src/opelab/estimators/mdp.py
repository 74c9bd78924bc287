"""The model-based method: fit rewards, moves and termination, then solve the fitted MDP."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from opelab.data import StateSpace
from opelab.data.arrays import Array, Floats, divide
from opelab.estimators.base import DirectMethod, NoEstimate, QFunction
from opelab.estimators.fqe import FQE, backward_induction
from opelab.estimators.occupancy import Visits
from opelab.estimators.problem import Problem
from opelab.estimators.transitions import Transitions
from opelab.function_classes import Linear, Tabular
from opelab.function_classes.base import Regression
from opelab.function_classes.losses import CrossEntropy, Squares

MAX_DENSE_MODEL = 10**8  # entries in a classifier's table of moves
MAX_IMAGINED = 60_000  # transitions drawn from a model of continuous states


@dataclass(frozen=True)
class MDP(DirectMethod):
    """Few states: a classifier of the next one, and dynamic programming on it.

    Continuous states: a regression of the move, and Q fitted to transitions drawn from it.
    """

    def fit(self, problem: Problem) -> QFunction:
        seen = Transitions.of(problem)
        if problem.data.horizon == 1 or not seen.successors.nnz:
            return replace(problem.q_function(FQE()), sensitivity=None)  # there are no moves
        if seen.space.features is None or seen.space.size <= min(problem.data.n_rows / 10, 2000):
            table = Tabular().on(seen.space, problem.seed)
            return backward_induction(
                problem, _discrete_model(problem, seen), table, Visits.of(problem)
            )
        imagined = _continuous_model(problem, seen)
        function = problem.approximator(imagined.space)
        return backward_induction(problem, imagined, function, Visits(problem, imagined))


def _discrete_model(problem: Problem, seen: Transitions) -> Transitions:
    function = problem.approximator()
    if function.has_limited_capacity and np.prod(seen.successors.shape) > MAX_DENSE_MODEL:
        raise NoEstimate("undefined: too many states to classify; use function_class=tabular")
    probs = function.classify(_outcomes(seen, seen.successors))
    modelled = (probs.sum(axis=1) > 0).reshape(seen.weights.shape)
    model = replace(seen, weights=np.where(seen.weights > 0, seen.weights, modelled))
    if function.has_limited_capacity or seen.space.features is not None:
        rewards = function.fresh().fit(Squares(seen.counts, seen.rewards))
        model = replace(model, rewards=rewards, counts=np.ones(rewards.shape))
    return replace(model, successors=probs[:, :-1], rows=None)


def _outcomes(seen: Transitions, moves: sparse.csr_array) -> CrossEntropy:
    """Counts of each move, with termination as one more class."""
    ending = sparse.csr_array((1 - moves.sum(axis=1)).clip(0).round(12)[:, None])
    shares = sparse.hstack([moves, ending], format="csr")
    return CrossEntropy(sparse.diags_array(seen.weights.ravel()) @ shares)


def _continuous_model(problem: Problem, seen: Transitions) -> Transitions:
    """One imagined step from each logged state, for each action that the target may take there."""
    assert seen.space.features is not None
    n_states, n_actions = seen.weights.shape
    rng = problem.rng("mdp")
    going_on = sparse.csr_array(seen.successors.sum(axis=1)[:, None])
    survival = problem.approximator().classify(_outcomes(seen, going_on))[:, [0]].toarray()[:, 0]

    pairs = np.flatnonzero((seen.policy > 0) | (seen.weights > 0))
    pairs = np.sort(rng.permutation(pairs)[:MAX_IMAGINED])
    reached = _imagine(problem, seen, pairs).reshape(-1, *seen.space.features.shape[1:])
    reached = reached.astype(np.result_type(seen.space.features.dtype, np.float32))
    space = StateSpace(n_states + len(pairs), np.concatenate([seen.space.features, reached]))

    def extend(by_state: Floats) -> Floats:
        return np.vstack([by_state, np.zeros((len(pairs), n_actions))])

    if problem.data.target_policy is not None:
        policy = np.asarray(problem.data.target_policy(reached))
    else:
        logged = extend(seen.counts.sum(axis=1, keepdims=True).repeat(n_actions, axis=1))
        policy = problem.approximator(space).fit(Squares(logged, extend(seen.policy)))[n_states:]
    policy = divide(policy, policy.sum(axis=1, keepdims=True), 1 / n_actions)

    weights = np.zeros(space.size * n_actions)
    weights[pairs] = 1
    moves = survival[pairs], (pairs, n_states + np.arange(len(pairs)))
    return Transitions(
        space=space,
        counts=extend(seen.counts),
        rewards=extend(seen.rewards),
        weights=weights.reshape(-1, n_actions),
        successors=sparse.csr_array(moves, shape=(len(weights), space.size)),
        policy=np.vstack([seen.policy, policy]),
    )


def _imagine(problem: Problem, seen: Transitions, pairs: Array) -> Floats:
    """(pairs, features) the state, plus the predicted move, plus a logged move's error."""
    assert seen.space.features is not None
    n_states, n_actions = seen.weights.shape
    features = seen.space.features.reshape(n_states, -1).astype(np.float64)
    going_on = seen.successors.sum(axis=1)
    known = np.flatnonzero(going_on)
    weights = seen.weights * going_on.reshape(seen.weights.shape)
    moves = np.zeros((n_states * n_actions, features.shape[1]))
    moves[known] = seen.successors[known] @ features / going_on[known, None]
    moves[known] -= features[known // n_actions]

    # Most of a move is a linear trend, which local features would only approximate.
    trend = Linear("raw").on(seen.space, problem.seed).regression(weights)
    predicted = _each_column(trend, moves, n_actions)
    moves -= predicted
    function = problem.approximator()
    scaled = divide(moves - moves[known].mean(axis=0), moves[known].std(axis=0))
    stacked = Squares(weights.repeat(features.shape[1], axis=1), scaled.reshape(n_states, -1))
    function.learn(stacked, np.arange(n_states))
    rest = _each_column(function.regression(weights), moves, n_actions)
    predicted += rest
    errors = (moves - rest)[problem.rng("noise").choice(known, len(pairs))]
    reached = features[pairs // n_actions] + predicted[pairs] + errors
    return reached.clip(features.min(axis=0), features.max(axis=0))


def _each_column(regress: Regression, targets: Floats, n_actions: int) -> Floats:
    return np.column_stack([regress(column.reshape(-1, n_actions)).ravel() for column in targets.T])
