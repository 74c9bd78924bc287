"""Logs and true values are those of the environment as the user built it."""

from dataclasses import fields

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import opelab
from opelab.data.writing import write_logs
from opelab.envs import Simulator, ToyGraph, ToyMC, make, optimal_q
from opelab.envs import simulator as simulation
from opelab.envs.finite import FiniteEnv, FiniteModel
from opelab.envs.vectorised import POOL_SIZE
from opelab.estimators import FQE, ImportanceSampling, Problem
from opelab.experiments.worlds import build_world
from opelab.policies import EpsilonGreedy, Fixed, Table

COIN, RIGHT, WANDER = Fixed([0.5, 0.5]), Fixed([0, 0, 1, 0]), Fixed([0.1, 0.1, 0.7, 0.1])


class Path(FrozenLakeEnv):
    """Three steps to the right pay 1."""

    def __init__(self):
        super().__init__(desc=["SFFG"], is_slippery=False)


class Bet(gymnasium.Env):
    """Two steps. The second action pays 1 with chance `odds`, and the table says a half."""

    def __init__(self, odds=0.5, first_state=0, first_action=0, dtype=np.int64):
        self.odds, self.first, self.bet = odds, first_state, first_action + 1
        self.observation_space = spaces.Discrete(3, start=first_state)
        self.action_space = spaces.Discrete(2, start=first_action, dtype=dtype)
        self.initial_state_distrib = [1, 0, 0]
        self.P = {first_state + 2: {first_action: [], self.bet: []}}
        for state, is_last in ((first_state, False), (first_state + 1, True)):
            lose, win = ((state + 1, reward, is_last) for reward in (0, 1))
            self.P[state] = {first_action: [(1, *lose)], self.bet: [(0.5, *lose), (0.5, *win)]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.first
        return self.state, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.state += 1
        reward = float(action == self.bet and self.wins())
        return self.state, reward, self.state == self.first + 2, False, {}

    def wins(self):
        return self.np_random.random() < self.odds


class Walk(gymnasium.Env):
    """It has no table, objects to any misuse, and shares one buffer with all its copies."""

    observation_space, action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)
    buffer, n_open = np.zeros(1, dtype=np.float32), 0

    def __init__(self):
        self.phase = "new"
        Walk.n_open += 1

    def reset(self, *, seed=None, options=None):
        assert self.phase == "new"
        np.random.RandomState(np.int32(seed))
        self.phase, self.place = "running", 0
        self.buffer[:] = self.place
        return self.buffer, {}

    def step(self, action):
        assert self.phase == "running"
        self.buffer[:] = self.place = self.place + action
        self.phase = "over" if self.place == 2 else "running"
        return self.buffer, -1, self.place == 2, False, {}

    def close(self):
        self.phase = "closed"
        Walk.n_open -= 1


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(simulation, "THOROUGH_EPISODES", 1000)


def is_near(truth, value):
    return truth.value == pytest.approx(value, abs=4 * truth.standard_error + 1e-12)


def mean_return(data):
    return data.rewards.sum() / data.n_episodes


class Tolled(Path):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.1, *rest


class HeadStart(Path):
    def reset(self, **settings):
        _, info = super().reset(**settings)
        self.s = 1
        return self.s, info


class Stingy(wrappers.TimeLimit):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward / 4, *rest


class DoubledGraph(ToyGraph):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 2 * reward, *rest


def with_step_replaced():
    env = Path()
    env.step = lambda action: Path.step(env, 0)
    return env


def mirrored():
    return wrappers.TransformObservation(Path(), lambda state: 3 - state, None)


CHANGED = {
    "reward": (lambda: wrappers.TransformReward(Path(), lambda r: 10 * r), RIGHT, 2.5, 10),
    "action": (lambda: wrappers.TransformAction(Path(), lambda a: 2 - a, None), RIGHT, 0, 0),
    "observation": (mirrored, Table(np.eye(4)[[2, 2, 2, 0]]), 0, 0),
    "step": (Tolled, RIGHT, 0.075, 0.7),
    "reset": (HeadStart, RIGHT, 0.5, 1),
    "subclass of a harmless wrapper": (lambda: Stingy(Path(), 9), RIGHT, 0.0625, 0.25),
    "instance": (with_step_replaced, RIGHT, 0, 0),
    "built-in": (lambda: DoubledGraph(1), COIN, -2, -2),
}


@pytest.mark.parametrize("change", CHANGED)
def test_a_change_to_the_steps_counts(change, monkeypatch):
    monkeypatch.setattr(simulation, "THOROUGH_EPISODES", 10)
    make_env, policy, value, undiscounted = CHANGED[change]
    simulator = Simulator(make_env, 4)
    assert simulator.truth(policy, 0.5, 10).value == pytest.approx(value)
    data = simulator.log(policy, policy, POOL_SIZE + 3, seed=0)
    assert mean_return(data) == pytest.approx(undiscounted)


def test_a_rare_change_counts():
    class Risky(Bet):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, reward - 1000 * (self.np_random.random() < 5e-4), *rest

    truth = Simulator(Risky, 2).truth(Fixed([1, 0]), 1)
    assert truth.standard_error > 0
    assert is_near(truth, -1)


def test_a_declared_table_is_used_only_if_its_odds_hold(quick):
    assert Simulator(Bet, 2).truth(COIN, 1, 2) == (0.5, 0)
    truth = Simulator(lambda: Bet(odds=0.65), 2).truth(COIN, 1, 1000)
    assert truth.standard_error > 0
    assert is_near(truth, 0.65)


def test_odds_that_hold_only_on_average_do_not_prove_a_table(quick):
    class Early(gymnasium.Env):
        observation_space = action_space = spaces.Discrete(1)
        P, initial_state_distrib = ((((0.5, 0, 0, False), (0.5, 0, 1, False)),),), (1,)

        def reset(self, *, seed=None, options=None):
            self.pay = [0, 1]
            return 0, {}

        def step(self, action):
            return 0, self.pay.pop(), False, False, {}

    assert Simulator(Early, 2).truth(Fixed([1]), 0.5, 10).value == 1  # the table says 0.75


def test_a_models_own_advance_counts():
    class Taxed(FiniteModel):
        def advance(self, states, actions, rng):
            outcomes = super().advance(states, actions, rng)
            return outcomes._replace(rewards=outcomes.rewards - 1)

    plain = ToyGraph(1).dynamics
    model = Taxed(**{field.name: getattr(plain, field.name) for field in fields(plain)})
    assert Simulator(lambda: FiniteEnv(model, 1), 1).truth(COIN, 1).value == -2


def test_the_fickle_passenger_counts(monkeypatch):
    monkeypatch.setattr("opelab.envs.vectorised.POOL_SIZE", 8)
    monkeypatch.setattr(simulation, "THOROUGH_EPISODES", 200)
    policy = EpsilonGreedy(optimal_q(make("Taxi-v4", 40, fickle_passenger=True)), 0)
    simulator = Simulator(lambda: make("Taxi-v4", 40, fickle_passenger=True), 40)
    assert simulator.truth(policy, 1, 200).standard_error > 0


@pytest.mark.parametrize(
    "make_env",
    [Path, lambda: wrappers.RecordEpisodeStatistics(make("FrozenLake-v1", 9)), ToyMC],
)
def test_plain_tables_need_no_rollouts(make_env):
    assert isinstance(Simulator(make_env, 9).dynamics, FiniteModel)


def test_a_table_that_differs_each_time_is_refused():
    with pytest.raises(ValueError, match="another table each time"):
        Simulator(lambda: make("FrozenLake-v1", 9, map_name=None), 9)


def test_something_else_named_p_is_no_table():
    def make_env():
        env = Bet(odds=1)
        env.P = np.eye(4)
        return env

    assert Simulator(make_env, 2).truth(Fixed([0, 1]), 1, 10) == (2, 0)


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: wrappers.TimeLimit(Path(), 3),
        lambda: wrappers.TimeLimit(wrappers.TimeLimit(Path(), 3), 50),
        lambda: wrappers.TransformReward(wrappers.TimeLimit(Path(), 3), float),
        lambda: make("FrozenLake-v1", 20, desc=["SFFG"], is_slippery=False, max_episode_steps=3),
    ],
)
def test_a_shorter_time_limit_is_the_horizon(make_env, quick):
    simulator = Simulator(make_env, 20)
    assert simulator.truth(WANDER, 1, 10) == pytest.approx((0.7**3, 0))
    data = simulator.log(WANDER, WANDER, 1000, seed=0)
    assert (data.horizon, data.longest, data.censored.any()) == (3, 3, False)
    for estimator in (FQE(), ImportanceSampling()):
        assert Problem(data).evaluate(estimator).value == pytest.approx(0.7**3, abs=0.05)


def test_a_built_in_environments_limit():
    assert Simulator(lambda: ToyMC(10), 50).truth(Fixed([0, 1]), 1).value == 0  # 11 steps away
    assert Simulator(lambda: make("opelab/ToyMC-v0", 300), 300).horizon == 300


def test_a_cut_that_the_environment_makes_itself_is_refused_at_once():
    class Impatient(Bet):
        def step(self, action):
            return *super().step(action)[:3], True, {}

    with pytest.raises(ValueError, match="stops episodes after 1 steps"):
        Simulator(Impatient, 2).check(COIN, "target")


@pytest.mark.parametrize(("first_state", "first_action"), [(1, 1), (-1, -1), (9, 9)])
def test_spaces_that_start_elsewhere(first_state, first_action, quick, tmp_path):
    def make_env():
        return Bet(0.5, first_state, first_action, np.int8)

    def by_state(states):
        return np.where((states == first_state)[:, None], [0.2, 0.8], [0.9, 0.1])

    simulator, table = Simulator(make_env, 2), [[0.2, 0.8], [0.9, 0.1]]
    for policy in (table, by_state):
        simulator.check(policy, "target")
        assert simulator.truth(policy, 1, 10) == pytest.approx((0.45, 0))
    assert optimal_q(make_env(), 1)(np.array([first_state])).tolist() == [[0.5, 1]]

    data = simulator.log(COIN, table, 100, seed=0)
    write_logs(data, tmp_path / "log.csv")
    written = np.genfromtxt(tmp_path / "log.csv", delimiter=",", names=True)
    assert set(written["state"]) == {first_state, first_state + 1}
    assert set(written["action"][written["reward"] == 1]) == {first_action + 1}
    read = opelab.read_logs(tmp_path / "log.csv")
    assert read.ratios == pytest.approx(data.ratios)


def test_a_table_has_no_row_for_a_state_outside_it():
    with pytest.raises(IndexError, match="states 0 to 1, and none for -1"):
        Table(np.eye(2))(np.array([0, -1]))


@pytest.mark.parametrize("seed", [0, 2**32, 2**70])
def test_each_episode_has_an_environment_to_itself(seed):
    simulator = Simulator(Walk, 6)
    simulator.check(COIN, "target")
    data = simulator.log(COIN, COIN, 50, seed)
    assert simulator.truth(Fixed([0, 1]), 1, 10) == (-2, 0)
    assert Walk.n_open == 0
    moved = data.actions.cumsum() - data.actions
    places = moved - np.repeat(moved[data.first_rows], data.lengths)
    assert data.space.observations(data.states)[:, 0].tolist() == places.tolist()


def test_environments_are_closed_after_an_error():
    with pytest.raises(ZeroDivisionError):
        Simulator(Walk, 6).log(lambda seen: 1 / 0, COIN, 5, seed=0)
    assert Walk.n_open == 0


def test_one_environment_for_all_episodes_is_refused():
    inner = Path()
    with pytest.raises(ValueError, match="share one environment"):
        Simulator(lambda: wrappers.TransformReward(inner, abs), 4)


def test_a_normalising_wrapper_starts_afresh_in_each_episode():
    simulator = Simulator(lambda: wrappers.NormalizeReward(Path()), 4)
    data = simulator.log(RIGHT, RIGHT, POOL_SIZE + 1, seed=0)
    assert len(set(data.rewards[data.last_rows])) == 1


def test_a_policy_may_reuse_its_arrays():
    answer = np.empty((99, 2))

    def thrifty(seen):
        seen += 1
        answer[: len(seen)] = np.column_stack([0.8 / seen, 1 - 0.8 / seen])
        return answer[: len(seen)]

    data = Simulator(lambda: ToyGraph(3), 3).log(thrifty, thrifty, 20, seed=0)
    states = data.space.observations(data.states)
    assert not states[data.first_rows].any()
    assert data.behavior_dist[:, 0] == pytest.approx(0.8 / (states + 1))
    assert data.ratios == pytest.approx(1)


def test_cartpole_keeps_changed_constants_and_a_lifted_limit():
    def weightless():
        env = gymnasium.make("CartPole-v1", max_episode_steps=-1)
        env.unwrapped.tau = 0.0
        return env

    assert Simulator(weightless, 510).truth(COIN, 1, 2) == (510, 0)


def test_observations_that_are_not_arrays():
    def observed_as(space, observation):
        return Simulator(lambda: wrappers.TransformObservation(Bet(), observation, space), 2)

    simulator = observed_as(spaces.MultiDiscrete([3, 2]), lambda state: np.array([state, 1]))
    assert simulator.shape == simulator.log(COIN, COIN, 3, seed=0).space.shape == (5,)
    with pytest.raises(ValueError, match="no fixed size"):
        observed_as(spaces.Sequence(spaces.Discrete(3)), lambda state: (state,))
    with pytest.raises(ValueError, match="observation_space is Discrete"):
        observed_as(None, lambda state: state / 2).check(COIN, "target")


def test_ordinary_seeds_give_the_episodes_that_they_did():
    for name, last in (("CartPole-v1", 0.2464454), ("Acrobot-v1", 0.2179139)):
        simulator = Simulator(lambda name=name: make(name, 3), 3)
        policy = COIN if name == "CartPole-v1" else Fixed([0.2, 0.3, 0.5])
        data = simulator.log(policy, policy, 4, seed=7)
        assert data.space.features[-1, -1] == pytest.approx(last, abs=1e-6)


def test_a_config_of_nested_wrappers():
    lake = {"_target_": "opelab.envs.make", "id": "FrozenLake-v1", "horizon": 9}
    lake |= {"desc": ["SFG"], "is_slippery": False}
    env = {"_target_": "gymnasium.wrappers.ClipReward", "env": lake, "max_reward": 0.5}
    pair = {"behavior": [0, 0, 1, 0], "target": [0, 0, 1, 0]}
    world = build_world({"env": env | {"horizon": 9}, "policy_pair": pair})
    assert world.episodes(3, 0).rewards.tolist() == [0, 0.5] * 3
    assert world.truth(1.0, 20).value == 0.5
