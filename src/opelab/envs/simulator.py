"""An environment as a source of logs and of true values."""

from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv, PendulumEnv

from opelab.data import Trajectories
from opelab.data.arrays import Array, frozen
from opelab.data.validation import check_distributions
from opelab.envs import rollouts
from opelab.envs.agreement import Agreement
from opelab.envs.batched import BatchedEnv, Dynamics
from opelab.envs.box import BoxPolicy, bounds_of
from opelab.envs.finite import FiniteModel
from opelab.envs.layers import Env, follows_its_table, runs_only, step_limit
from opelab.envs.pendulum import PendulumDynamics
from opelab.envs.rollouts import Acting
from opelab.envs.tables import declared_model, values_of
from opelab.envs.vectorised import CartPoleDynamics, MakeEnv, VectorisedDynamics, array_space
from opelab.policies import Table, as_policy

BATCH = 1000  # rollouts between looks at the standard error
PRECISION = 1e-3  # the standard error, as a share of the value, at which they stop
# Before a value from code that we do not know is called exact, rare events get this many episodes
# to show themselves, or as many as fit in this many steps.
THOROUGH_EPISODES, THOROUGH_STEPS = 10_000, 1_000_000


class Truth(NamedTuple):
    value: float
    standard_error: float = 0.0


class Simulator:
    """Uses the fastest means that is sure to give the environment's own episodes: its batches,
    its `P` table, or its `step`. A time limit that comes before the horizon takes its place."""

    def __init__(self, make_env: MakeEnv, horizon: int) -> None:
        env = make_env()
        if not isinstance(env, gymnasium.Env):
            raise ValueError(f"env must build a gymnasium.Env, not {type(env).__name__}")
        with closing(env):
            actions = env.action_space
            is_box = isinstance(actions, spaces.Box) and np.dtype(actions.dtype).kind == "f"
            if not (is_box or isinstance(actions, spaces.Discrete)):
                raise ValueError(
                    f"the environment's actions are {actions}; they must be Discrete, or a Box of "
                    "floats"
                )
            seen = array_space(env.observation_space)
            self.shape = seen.shape or ()
            self.horizon = step_limit(env, horizon)
            self._actions = values_of(actions) if isinstance(actions, spaces.Discrete) else range(0)
            self.bounds = bounds_of(actions) if isinstance(actions, spaces.Box) else None
            self._states = values_of(seen) if isinstance(seen, spaces.Discrete) else range(0)
            model = declared_model(env)
            self.dynamics = _fastest_dynamics(env, make_env, model, self.horizon)
        # Steps can be compared with a model only where they show its states.
        is_in_doubt = model and model is not self.dynamics and model.observations is None
        self._unproven = model if is_in_doubt else None

    def policy(self, source: Any) -> Acting:
        """`as_policy`, with a table's first row at this environment's first state. One with rows
        to spare is taken to have them for the numbers below that state."""
        if self.bounds is not None:
            return source if isinstance(source, BoxPolicy) else BoxPolicy(source, self.bounds)
        policy, states = as_policy(source), self._states
        if type(policy) is not Table or policy.first_state or not states.start:
            return policy
        is_padded = states.start > 0 and len(policy.probabilities) > len(states)
        return policy if is_padded else Table(policy.probabilities, states.start)

    def check(self, policy: Acting, name: str) -> None:
        """Raise ValueError unless the policy fits the environment."""
        dynamics, policy, rng = self.dynamics, self.policy(policy), np.random.default_rng(0)
        with closing(dynamics):
            states = (
                np.arange(len(dynamics.start_probs))
                if isinstance(dynamics, FiniteModel)
                else dynamics.start(2, rng)
            )
            self._check_answers(policy, name, dynamics.observe(states))
            if isinstance(dynamics, VectorisedDynamics):  # so that a faulty step shows at once
                rollouts.returns(dynamics, policy, [states], 1.0, self.horizon, rng)

    def log(self, behavior: Acting, target: Acting, n_episodes: int, seed: int) -> Trajectories:
        rng = np.random.default_rng([seed, 0])
        labels = tuple(map(str, self._actions)) if self._actions.start else None
        behavior, target = self.policy(behavior), self.policy(target)
        with closing(self.dynamics) as dynamics:
            return rollouts.log_episodes(
                dynamics, behavior, target, n_episodes, self.horizon, rng, labels
            )

    def truth(self, policy: Acting, gamma: float, max_episodes: int = 10_000) -> Truth:
        """Exact where the model is known, or is declared and rollouts agree with it. Otherwise the
        mean of rollouts, until its standard error is a thousandth of the value or `max_episodes`
        have run."""
        dynamics, policy = self.dynamics, self.policy(policy)
        if isinstance(dynamics, FiniteModel) and dynamics.follows_its_table:
            return Truth(self._value_in(dynamics, policy, gamma))
        if isinstance(policy, BoxPolicy):
            exact = dynamics.exact_value(policy.source, gamma, self.horizon)
            if exact is not None:
                return Truth(exact)
        with closing(dynamics):
            return self._rolled_truth(policy, gamma, max_episodes)

    def _rolled_truth(self, policy: Acting, gamma: float, max_episodes: int) -> Truth:
        dynamics, model, rng = self.dynamics, self._unproven, np.random.default_rng([0, 1])
        is_stepped = isinstance(dynamics, VectorisedDynamics)
        thorough = min(THOROUGH_EPISODES, THOROUGH_STEPS // self.horizon) if is_stepped else 0
        agreement = model and Agreement(model, self._states.start)
        even, totals = dynamics.even_starts, np.empty(0)
        while True:
            most = max(max_episodes, thorough) if agreement else max_episodes
            size = min(most - len(totals), BATCH)
            starts = (
                rollouts.starts(dynamics, size, rng) if even is None else [even.repeat(size, 0)]
            )
            watch = agreement.add if agreement else None
            batch = rollouts.returns(dynamics, policy, starts, gamma, self.horizon, rng, watch)
            totals = np.append(totals, batch.reshape(-1, size).mean(axis=0))
            value, error = totals.mean(), (totals - totals[0]).std(ddof=1) / np.sqrt(len(totals))
            if model and agreement and agreement.holds():
                if len(totals) < most:
                    continue
                exact = self._value_in(model, policy, gamma)
                if agreement.allows(exact, value, error):
                    return Truth(exact)
            agreement = None
            is_precise = error < PRECISION * abs(value) and (error > 0 or len(totals) >= thorough)
            if is_precise or len(totals) >= max_episodes:
                return Truth(float(value), float(error))

    def _value_in(self, model: FiniteModel, policy: Acting, gamma: float) -> float:
        states, probs = model.acting_states, np.ones(model.probs.shape[:2])
        is_numbered = model.observations is None
        seen = states + self._states.start if is_numbered else model.observe(states)
        probs[states] = rollouts.as_target(policy, seen).table
        return model.value(probs, gamma, self.horizon)

    def _check_answers(self, policy: Acting, name: str, observations: Array) -> None:
        try:
            if isinstance(policy, BoxPolicy):
                for answer in (player(observations) for player in policy.players):
                    answer.check(answer.mean)
                return
            probs = np.asarray(policy(observations), dtype=np.float64)
        except Exception as error:
            where = "states" if isinstance(self.dynamics, FiniteModel) else "observations"
            raise ValueError(
                f"the {name} policy fails on this environment's {where}: {error}"
            ) from error
        if probs.shape != (len(observations), len(self._actions)):
            raise ValueError(
                f"the environment has {len(self._actions)} actions, but the {name} policy gives "
                f"probabilities of shape {probs.shape[1:]} for a state"
            )
        check_distributions(frozen(probs), f"{name} policy")


def _fastest_dynamics(
    env: Env, make_env: MakeEnv, model: FiniteModel | None, horizon: int
) -> Dynamics:
    if isinstance(env.unwrapped, BatchedEnv) and runs_only(env, BatchedEnv):
        return env.unwrapped.dynamics
    if runs_only(env, CartPoleEnv):
        return CartPoleDynamics(env, horizon)
    if runs_only(env, PendulumEnv):
        return PendulumDynamics(env.unwrapped)
    with closing(make_env()) as other:
        if model and not model.has_same_table(declared_model(other)):
            raise ValueError(
                "the environment has another table each time it is built, so no true value fits "
                "every job; fix its layout, or the seed that draws it"
            )
    if model and follows_its_table(env):
        return model
    if other.unwrapped is env.unwrapped:
        raise ValueError(
            "every episode would share one environment; build a new one, with its wrappers, "
            "on each call"
        )
    # A table or a MuJoCo model is slow to build, so those copies are used again. But Gymnasium's
    # normalising wrappers remember past episodes, and would differ between a log and the truth.
    is_slow = model is not None or type(env.unwrapped).__module__.startswith(
        "gymnasium.envs.mujoco"
    )
    pooled = is_slow and not env.has_wrapper_attr("update_running_mean")
    return VectorisedDynamics(make_env, pooled=pooled)
