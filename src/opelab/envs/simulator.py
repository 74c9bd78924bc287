"""An environment as a source of logs and of true values."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from opelab.data import Trajectories
from opelab.data.arrays import frozen
from opelab.data.validation import check_distributions
from opelab.envs import rollouts
from opelab.envs.batched import BatchedEnv, Dynamics
from opelab.envs.finite import FiniteModel
from opelab.envs.vectorised import MakeEnv, VectorisedDynamics, without_checks
from opelab.policies import Policy


class Truth(NamedTuple):
    value: float
    standard_error: float = 0.0


class Simulator:
    """Uses the fastest means that the environment offers: its own batches, its `P` table, or
    Gymnasium's vector interface."""

    def __init__(self, make_env: MakeEnv, horizon: int) -> None:
        env = make_env()
        if not isinstance(env, gymnasium.Env):
            raise ValueError(f"env must build a gymnasium.Env, not {type(env).__name__}")
        if not isinstance(env.action_space, spaces.Discrete):
            raise ValueError(
                f"the environment's actions are {env.action_space}; only Discrete actions are "
                "supported, not continuous ones"
            )
        self.horizon = horizon
        self.n_actions = int(env.action_space.n)
        seen = env.observation_space
        self.shape = seen.shape if seen.shape is not None else (spaces.flatdim(seen),)
        self.dynamics = known_dynamics(env) or VectorisedDynamics(make_env)

    def check(self, policy: Policy, name: str) -> None:
        """Raise ValueError unless the policy fits the environment."""
        dynamics = self.dynamics
        finite = isinstance(dynamics, FiniteModel)
        states = (
            np.arange(len(dynamics.start_probs))
            if isinstance(dynamics, FiniteModel)
            else dynamics.start(2, np.random.default_rng(0))
        )
        try:
            probs = np.asarray(policy(dynamics.observe(states)), dtype=np.float64)
        except Exception as error:
            where = "states" if finite else "observations"
            raise ValueError(
                f"the {name} policy fails on this environment's {where}: {error}"
            ) from error
        if probs.shape != (len(states), self.n_actions):
            raise ValueError(
                f"the environment has {self.n_actions} actions, but the {name} policy gives "
                f"probabilities of shape {probs.shape[1:]} for a state"
            )
        check_distributions(frozen(probs), f"{name} policy")

    def log(self, behavior: Policy, target: Policy, n_episodes: int, seed: int) -> Trajectories:
        rng = np.random.default_rng([seed, 0])
        return rollouts.log_episodes(self.dynamics, behavior, target, n_episodes, self.horizon, rng)

    def truth(self, policy: Policy, gamma: float, max_episodes: int = 10_000) -> Truth:
        """Exact where the model is known. Otherwise the mean of rollouts, until its standard
        error is a thousandth of the value or `max_episodes` have run."""
        dynamics = self.dynamics
        if isinstance(dynamics, FiniteModel):
            probs = policy(dynamics.observe(np.arange(len(dynamics.start_probs))))
            probs = probs / probs.sum(axis=1, keepdims=True)
            return Truth(dynamics.value(probs, gamma, self.horizon))
        rng = np.random.default_rng([0, 1])
        even, totals = dynamics.even_starts, np.empty(0)
        while True:
            size = min(max_episodes - len(totals), 1000)
            starts = dynamics.start(size, rng) if even is None else even.repeat(size, axis=0)
            batch = rollouts.returns(dynamics, policy, starts, gamma, self.horizon, rng)
            totals = np.append(totals, batch.reshape(-1, size).mean(axis=0))
            value, error = totals.mean(), (totals - totals[0]).std(ddof=1) / np.sqrt(len(totals))
            if len(totals) >= max_episodes or error < 1e-3 * abs(value):
                return Truth(float(value), float(error))


def known_dynamics(env: gymnasium.Env[Any, Any]) -> Dynamics | None:
    env = without_checks(env)
    if isinstance(env, BatchedEnv):
        return env.dynamics
    table, start_probs = getattr(env, "P", None), getattr(env, "initial_state_distrib", None)
    if table is None or start_probs is None or getattr(env, "fickle_passenger", False):
        return None  # Taxi's fickle passenger acts outside its table
    return FiniteModel.from_table(table, start_probs)
