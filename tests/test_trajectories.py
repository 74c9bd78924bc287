import numpy as np
import pytest
from problems import BEHAVIOR, TARGET, chain, cut_at_random

from opelab import DataError, Trajectories
from opelab.inference import Samples


def arrays(**changes):
    good = {
        "actions": np.array([[0, 1, 1], [1, 0, 0]]),
        "rewards": np.ones((2, 3)),
        "behavior_probs": np.full((2, 3), 0.5),
        "target_probs": np.full((2, 3, 2), 0.5),
    }
    for name, value in changes.items():
        if name in good:
            good[name] = good[name].astype(type(value))
            good[name][1, 2] = value
        else:
            good[name] = value
    return good


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": np.nan}, "column 'reward'.*missing"),
        ({"actions": -1}, "column 'action'.*pads"),
        ({"actions": 0.5}, "continuous"),
        ({"behavior_probs": 0.0}, "is 0, yet"),
        ({"behavior_probs": 1.5}, "above 1"),
        ({"behavior_probs": -0.7}, "log-probabilities"),
        ({"target_probs": 0.4}, "sum to 0.8"),
        ({"target_probs": -0.7}, "log-probabilities"),
    ],
)
def test_a_bad_value_is_located(change, message):
    with pytest.raises(DataError, match=f"episode 1, step 2.*{message}"):
        Trajectories.from_arrays(**arrays(**change))


def test_padding_is_ignored():
    data = Trajectories.from_arrays(**arrays(actions=-1, rewards=np.nan, lengths=[3, 2]))
    assert data.offsets.tolist() == [0, 3, 5]
    assert data.terminated.tolist() == [False, True]  # reaching the horizon is a cut


def test_rows_after_a_termination_are_refused():
    with pytest.raises(DataError, match=r"episode 0, step 1.*more rows follow"):
        Trajectories.from_arrays(**arrays(terminated=[[0, 1, 0], [0, 0, 0]]))


def test_a_shorter_horizon_cuts_episodes():
    states = [[5, 6, 7], [5, 7, 9]]
    data = Trajectories.from_arrays(**arrays(states=states, terminated=[True, True], horizon=2))
    assert data.lengths.tolist() == [2, 2]
    assert not data.terminated.any()
    assert data.space.observations(data.final_states).tolist() == [7, 9]


def test_it_is_immutable_and_leaves_its_inputs_alone():
    given = arrays()
    data = Trajectories.from_arrays(**given)
    with pytest.raises(ValueError, match="read-only"):
        data.rewards[0] = 2
    assert given["rewards"].flags.writeable


@pytest.mark.parametrize("n_episodes", [50, 3000])
def test_resampled_sums_agree_with_each_other(n_episodes):
    data = cut_at_random(chain(12, 0.1).log(BEHAVIOR, TARGET, n_episodes, seed=0), 0.1)
    samples = Samples.bootstrap(data, 400, np.random.default_rng(0))
    totals = np.add.reduceat(data.rewards, data.first_rows)
    means = samples.mean(totals)
    by_step = samples.step_sums(np.ones(data.n_rows), data.rewards)
    assert by_step.sum(axis=0) / samples.n_episodes == pytest.approx(means)
    assert samples.end_sums(totals).sum(axis=0) / samples.n_episodes == pytest.approx(means)
    assert means.std() == pytest.approx(totals.std() / np.sqrt(n_episodes), rel=0.15)
