"""Where a job's episodes come from: a simulator, or a user's logs.

Stored sweeps and users' configs name `Logs` by this module's path.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from hydra.utils import instantiate

from opelab.data import Trajectories
from opelab.envs import Simulator, Truth
from opelab.envs.finite import FiniteModel
from opelab.envs.rollouts import Acting
from opelab.estimators import Problem
from opelab.evaluation.decision import BEHAVIOR, TARGET
from opelab.evaluation.question import check_question, check_risk, make_problem
from opelab.experiments.configs.instantiation import (
    build,
    check_arguments,
    explained,
    parameters_of,
)
from opelab.experiments.configs.settings import Config
from opelab.experiments.folder.witness import WITNESS
from opelab.inference import Range


class World(ABC):
    shape: tuple[int, ...]  # of an observation
    interval_settings: Mapping[str, Any] = {}

    @abstractmethod
    def episodes(self, n_episodes: int, seed: int) -> Trajectories: ...

    def problems(self, data: Trajectories, gamma: float, **settings: Any) -> dict[str, Problem]:
        """The target's, and then that of any other policy which it is set against."""
        return {TARGET: make_problem(data, gamma, **settings)}

    def truth(self, gamma: float, max_episodes: int) -> Truth | None:
        return None


class Simulation(World):
    def __init__(self, simulator: Simulator, behavior: Acting, target: Acting) -> None:
        self.simulator, self.behavior, self.target = simulator, behavior, target
        self.shape = simulator.shape
        # Whether its episodes take longer to simulate than to read from the disk.
        self.is_slow = not isinstance(simulator.dynamics, FiniteModel)

    def episodes(self, n_episodes: int, seed: int) -> Trajectories:
        return self.simulator.log(self.behavior, self.target, n_episodes, seed)

    def truth(self, gamma: float, max_episodes: int) -> Truth:
        return self.simulator.truth(self.target, gamma, max_episodes)


class Logs(World):
    """The same episodes for every seed, and no true value."""

    def __init__(
        self,
        path: str,
        columns: dict[str, str] | None = None,
        horizon: int | None = None,
        target: Any = None,
        reward_range: Range | None = None,
        return_range: Range | None = None,
        level: float = 0.95,
        weight: str | None = None,
        baseline: Any = BEHAVIOR,
        features: str | list[str] | None = None,
        metric: str | list[str] | None = None,
        by: str | list[str] | None = None,
        cluster: str | None = None,
        risk: float | None = None,
    ) -> None:
        # Arrow is slow to load.
        from opelab.evaluation.candidates import candidate_logs, named_baseline
        from opelab.evaluation.loading import read_logs

        check_risk(risk)
        for source in (path, target, *named_baseline(baseline).values()):
            if isinstance(source, str):
                WITNESS.will_read(source)
        self._data = read_logs(
            path,
            columns=columns,
            horizon=horizon,
            target=target,
            features=features,
            metric=metric,
            by=by,
            cluster=cluster,
            weight=weight,
        )
        self.risk, self._baselines = risk, named_baseline(baseline)
        if self._baselines:
            with explained("env.baseline"):
                candidate_logs(self._data, self._baselines)
        ranges = {"reward_range": reward_range, "return_range": return_range}
        self.interval_settings = {**ranges, "level": level}
        self.shape = self._data.space.shape if self._data.space else ()
        check_question(self._data, reward_range, level)

    def episodes(self, n_episodes: int, seed: int) -> Trajectories:
        return self._data

    def problems(self, data: Trajectories, gamma: float, **settings: Any) -> dict[str, Problem]:
        from opelab.evaluation.candidates import candidate_problems

        return candidate_problems(data, {TARGET: data} | self._baselines, gamma, **settings)


def build_world(config: Config) -> World:
    return _world(json.dumps([config["env"], config["policy_pair"]]))


@lru_cache(maxsize=2)
def _world(description: str) -> World:
    env, pair = json.loads(description)
    if env.get("_target_") == f"{__name__}.Logs":
        return build("env", env)
    horizon = env["horizon"]
    with explained("env"):
        if horizon is None:
            raise ValueError("a simulator needs a horizon")
        if "horizon" not in parameters_of(env):
            whole = json.dumps(env)
            del env["horizon"]
            pair = json.loads(json.dumps(pair).replace(whole, json.dumps(env)))  # any ${env} too
        check_arguments("env", env)
        # Hydra's own partial is quicker, but builds nested parts once for all the copies.
        is_nested = json.dumps(env).count('"_target_"') > 1
        make_env = partial(instantiate, env, _convert_="all")
        simulator = Simulator(make_env if is_nested else make_env(_partial_=True), horizon)
    with explained("policy_pair"):
        policies = {}
        for role, source in pair.items():
            built = build(f"policy_pair.{role}", source) if isinstance(source, dict) else source
            policies[role] = simulator.policy(built)
            simulator.check(policies[role], role)
    return Simulation(simulator, **policies)
