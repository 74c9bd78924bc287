"""d3rlpy's MDPDataset before version 2: flat arrays, which are translated to D4RL's layout.

Up to 1.0.0, a row's reward and terminal flag are those of the action before it, and an episode's
last row is only where that action led. From 1.1.0 they are the row's own, and dumps say `version`.
"""

import warnings
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

import numpy as np

from opelab.data.arrays import Bools
from opelab.data.libraries import d4rl, layout
from opelab.data.libraries.layout import Columns, entry

OWN_KEYS = ("episode_terminals", "discrete_action", "create_mask")


def from_dataset(dataset: Any) -> Columns:
    keys = ("observations", "actions", "rewards", "terminals", "episode_terminals")
    arrays = {key: getattr(dataset, key) for key in keys if hasattr(dataset, key)}
    transitions = (step for episode in dataset.episodes for step in episode.transitions)
    return _columns(arrays, rewards_are_late=hasattr(next(transitions, None), "next_reward"))


def from_mapping(source: Mapping[str, Any]) -> Columns:
    is_dump = "discrete_action" in source or "create_mask" in source
    return _columns(source, rewards_are_late=is_dump and "version" not in source)


def _columns(source: Any, *, rewards_are_late: bool) -> Columns:
    actions = layout.action_rows(entry(source, "actions"), "actions")
    terminals = layout.flags(entry(source, "terminals"), "terminals", len(actions))
    ends = terminals
    if "episode_terminals" in source:
        ends = layout.flags(source["episode_terminals"], "episode_terminals", len(actions))
        # ReplayBuffer.to_mdp_dataset flags the step before a terminal one too.
        terminals[:-1] &= ends[:-1] | ~(terminals & ends)[1:]
        ends |= terminals
    if rewards_are_late:
        return d4rl.from_mapping(_moved_back(source, terminals, ends))
    return d4rl.from_mapping(ChainMap({"terminals": terminals, "timeouts": ends}, source))


def _moved_back(source: Mapping[str, Any], terminals: Bools, ends: Bools) -> dict[str, Any]:
    """A step for each row that has another after it in its episode."""
    rewards = layout.numbers(entry(source, "rewards"), "rewards", len(ends))
    seen = layout.parts(entry(source, "observations"), "observations", len(ends))[()]
    rows = np.flatnonzero(~ends[:-1])
    firsts = np.append(True, ends[:-1])[: len(ends)]
    unearned, lone = np.count_nonzero(rewards[firsts]), np.count_nonzero(firsts & ends)
    if unearned or lone:
        warnings.warn(
            "d3rlpy up to 1.0 stores each reward one row after its action, so like d3rlpy this "
            f"leaves out {unearned} rewards on first rows and {lone} episodes of one row; if each "
            "reward is its own row's, pass only observations, actions, rewards, terminals and "
            "timeouts",
            stacklevel=2,
        )
    return {
        "observations": seen[rows],
        "next_observations": seen[rows + 1],
        "actions": layout.action_rows(source["actions"], "actions")[rows],
        "rewards": rewards[rows + 1],
        "terminals": terminals[rows + 1],
        "timeouts": ends[rows + 1],
    }
