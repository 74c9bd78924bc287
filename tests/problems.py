"""Small problems with known answers, and the paper's 41 cells."""

import numpy as np

from opelab import Trajectories
from opelab.data.arrays import offsets_of
from opelab.envs import Simulator
from opelab.envs.finite import FiniteEnv, FiniteModel
from opelab.estimators import (
    FQE,
    IH,
    MAGIC,
    MDP,
    MRDR,
    DoubleRL,
    DoublyRobust,
    ImportanceSampling,
    Naive,
    Problem,
    QLambda,
    Reg,
    Retrace,
    StateActionRatio,
    TreeBackup,
)
from opelab.policies import Table

DIRECT = {
    "mdp": MDP(),
    "reg": Reg(),
    "mrdr": MRDR(),
    "fqe": FQE(),
    "retrace": Retrace(),
    "q_lambda": QLambda(),
    "tree": TreeBackup(),
}
SAMPLING = {
    "is": ImportanceSampling(),
    "step_is": ImportanceSampling(stepwise=True),
    "wis": ImportanceSampling(normalise=True),
    "step_wis": ImportanceSampling(stepwise=True, normalise=True),
}
HYBRIDS = {
    f"{kind}_{name}": hybrid
    for name, q in DIRECT.items()
    for kind, hybrid in {
        "dr": DoublyRobust(q),
        "wdr": DoublyRobust(q, normalise=True),
        "magic": MAGIC(q),
    }.items()
}
ALL = {
    "naive": Naive(),
    "ih": IH(),
    "sa_ratio": StateActionRatio(),
    "drl": DoubleRL(),
    **SAMPLING,
    **DIRECT,
    **HYBRIDS,
}

BEHAVIOR = Table([[0.5, 0.5], [0.6, 0.4], [0.45, 0.55]])
TARGET = Table([[0.35, 0.65], [0.5, 0.5], [0.3, 0.7]])


def chain(horizon, ending=0.0):
    """Three states. Action 1 climbs toward the rewards; `ending` is a chance to terminate."""
    state, action, branch = np.indices((3, 2, 3))
    moved = np.clip(state + 2 * action - 1, 0, 2)
    stop = ending * (1 + action)
    model = FiniteModel(
        start_probs=np.array([0.8, 0.2, 0.0]),
        probs=np.choose(branch, [0.8 * (1 - stop), 0.2 * (1 - stop), stop]),
        next_states=np.where(branch == 0, moved, state),
        rewards=state + 0.5 * action,
        terminal=branch == 2,
    )
    return Simulator(lambda: FiniteEnv(model, horizon), horizon)


def values(data, estimators, gamma=1.0, **options):
    problem = Problem(data, gamma, **options)
    return {name: problem.evaluate(estimator).value for name, estimator in estimators.items()}


def cut_at_random(data, chance, seed=0, keep_final_states=False):
    """Censor episodes, at steps that do not depend on the state."""
    limits = np.random.default_rng(seed).geometric(chance, data.n_episodes)
    lengths = np.minimum(data.lengths, limits)
    kept = data.steps < np.repeat(lengths, data.lengths)
    was_cut = lengths < data.lengths
    after_cut = data.states[np.minimum(data.first_rows + lengths, data.n_rows - 1)]
    return Trajectories(
        offsets=offsets_of(lengths),
        target_policy=data.target_policy if data.is_continuous else None,
        actions=data.actions[kept],
        rewards=data.rewards[kept],
        target=data.target[kept],
        behavior_probs=data.behavior_probs[kept],
        behavior_dist=None if data.is_continuous else data.behavior_dist[kept],
        space=data.space,
        states=data.states[kept],
        final_states=np.where(was_cut, after_cut, data.final_states) if keep_final_states else None,
        terminated=data.terminated & ~was_cut,
        horizon=data.horizon,
    )


def constant_log(n_episodes, n_steps, behavior, target, *, actions=None, rewards=1.0, **options):
    """One state, and the same two policies at every step."""
    shape = (n_episodes, n_steps)
    if actions is None:
        actions = np.random.default_rng(0).choice(len(behavior), shape, p=np.float64(behavior))
    return Trajectories.from_arrays(
        actions=np.broadcast_to(actions, shape),
        rewards=np.broadcast_to(rewards, shape),
        behavior_probs=np.broadcast_to(behavior, (*shape, len(behavior))),
        target_probs=np.broadcast_to(target, (*shape, len(target))),
        states=np.zeros(shape, dtype=int),
        **options,
    )


def naive_normalised_returns(data, gamma):
    """(episodes, steps) Reg's returns on a table, term by term, where no weight is zero."""
    n, n_steps = data.n_episodes, data.longest
    running = np.arange(n_steps) < data.lengths[:, None]

    def padded(by_row, filler):
        table = np.full((n, n_steps), filler, dtype=float)
        table[running] = by_row
        return table

    r, rho = padded(data.rewards, 0), padded(data.ratios, 1)
    pairs = padded(data.states * data.n_actions + data.actions, -1)
    has_future = (np.arange(1, n_steps + 1) < data.lengths[:, None]) | data.censored[:, None]
    w, weights = np.empty((n, n_steps)), data.weighted(np.ones(n))
    for t in range(n_steps):
        weights = weights * rho[:, t]
        w[:, t] = weights / weights.sum()
        cut, heirs = data.censored & (data.lengths == t + 1), data.lengths > t + 1
        if cut.any():
            weights[heirs] *= 1 + weights[cut].sum() / weights[heirs].sum()
            weights[cut] = 0
    v, d = np.zeros(n_steps + 1), np.zeros((n, n_steps))
    for t in reversed(range(n_steps)):
        target = r[:, t] + gamma * has_future[:, t] * v[t + 1]
        v[t] = np.average(target, weights=w[:, t] * running[:, t])
        d[:, t] = running[:, t] * (target - v[t])
    kept = np.where(running, w, (w[np.arange(n), data.lengths - 1] * ~data.censored)[:, None])
    later = np.zeros((n, n_steps))
    for i, t in np.argwhere(running[:, :-1]):
        discounts, alike = gamma ** np.arange(1, n_steps - t), pairs[:, t] == pairs[i, t]
        excess = discounts @ (kept[alike, t + 1 :].sum(axis=0) / w[alike, t].sum() - 1)
        later[i, t] = discounts @ (w[i, t + 1 :] / w[i, t] * d[i, t + 1 :]) / (1 + excess**2)
    return v[:-1] + d + later - np.average(later, axis=0, weights=w * running)
