"""Imagined states are kept where the logged ones lie."""

import numpy as np
import pytest

import opelab
from opelab import Trajectories
from opelab.estimators.extent import Extent
from opelab.function_classes import Linear


def on_circle(angles):
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def extent_of(states, still=()):
    return Extent.of(states, states, ~np.isin(np.arange(states.shape[1]), still))


@pytest.mark.parametrize("units", [1.0, [1e4, 1e-3, 7.0, 1.0, 1.0]])
def test_states_return_to_each_circle_and_nothing_else_moves(units):
    rng = np.random.default_rng(0)
    circles = on_circle(rng.normal(size=(2000, 2))).reshape(-1, 4)
    states = np.column_stack([circles, rng.normal(size=2000)])
    extent, strayed = extent_of(units * states), units * states * [0.98, 0.98, 0.99, 0.99, 1]
    for _ in range(8):
        strayed, _ = extent.confine(strayed)
    assert np.hypot(*(strayed / units)[:, :4].reshape(-1, 2).T) == pytest.approx(1, abs=1e-4)
    assert strayed / units == pytest.approx(states, abs=0.01)
    assert (strayed / units)[:, 4] == pytest.approx(states[:, 4], abs=1e-9)


def test_states_like_the_logged_ones_stay_as_they_are():
    """Though one feature nearly repeats another, one is a flag, and one is a fixed code."""
    rng = np.random.default_rng(0)
    places, speeds = rng.normal(size=(2, 2000))
    codes = rng.integers(3, size=2000)
    states = np.column_stack([places, places + 0.002 * speeds, places > 0, codes, 0 * codes])
    extent = extent_of(states, still=[3, 4])
    states[:, 2] = 0.3
    within, overshoot = extent.confine(states)
    assert np.array_equal(within, states)
    assert not overshoot.any()
    assert np.array_equal(extent.confine(states * [1, 0.9, 1, 1, 1])[0][:, 2:], states[:, 2:])


def test_a_long_rollout_stays_on_its_circle():
    """A dial turns by its action. The log's turns shorten it in any fit without their squares."""
    rng = np.random.default_rng(0)
    turns = rng.normal(0, 0.2, (60, 100, 1))
    angles = (turns.cumsum(axis=1) - turns)[..., 0]
    data = Trajectories.from_arrays(states=on_circle(angles), actions=turns, rewards=np.cos(angles))
    found = opelab.evaluate(
        data, target=lambda x: -0.3 * x[:, 1], estimators="mdp", function_class=Linear("raw")
    )
    assert found["mdp"].value == pytest.approx(100, abs=0.5)
