"""Giving a log of continuous actions a target policy."""

from dataclasses import replace
from typing import Any

import numpy as np

from opelab.data import Trajectories
from opelab.data.continuous import Normal, logged_range
from opelab.policies.actors import as_actor, ask_actor, is_constant, is_plain_function
from opelab.policies.attachment import BATCH, giver, require_states, with_policy
from opelab.policies.fitted_models import fitted_policy, regressor_of


def with_continuous_target(data: Trajectories, source: Any) -> Trajectories:
    """Each row is asked, since one answer may be a draw."""
    if isinstance(source, str) and source.casefold() == "uniform":
        return _over_logged_range(data)
    if is_constant(source):
        constant = as_actor(source)
        return with_policy(data, constant(data.actions), constant)
    require_states(data, "a callable")
    (space, states), table = data.numbered_states(), data.source
    takes_frame = table is not None and table.has_named_features and is_plain_function(source)
    if (model := regressor_of(source)) is not None:
        source = fitted_policy(model, "predict", space)
        takes_frame = hasattr(model, "feature_names_in_")
    actor = as_actor(source)
    frame = table.states_frame(data, np.arange(data.n_rows)) if table and takes_frame else None

    def answer_to(at: slice) -> Normal:
        seen = (
            space.as_given(states[at]) if frame is None else frame.iloc[at].reset_index(drop=True)
        )
        return ask_actor(actor, seen, len(states[at]))

    answers = [answer_to(slice(x, x + BATCH)) for x in range(0, data.n_rows, BATCH)]
    mean, std = (np.concatenate([getattr(x, part) for x in answers]) for part in ("mean", "std"))
    as_given = giver(space, frame)
    off_the_log = as_given and (lambda seen: ask_actor(actor, as_given(seen), len(seen)))
    return with_policy(data, replace(answers[0], mean=mean, std=std), off_the_log)


def _over_logged_range(data: Trajectories) -> Trajectories:
    """Its density, and one draw at each row."""
    assert data.clipped_at is not None
    (low, high), rng = logged_range(data.actions), np.random.default_rng(0)
    is_inside = ((data.actions > data.clipped_at[0]) & (data.actions < data.clipped_at[1])).all(1)
    note = f"The target is uniform over the logged range, from {low.tolist()} to {high.tolist()}."
    data = with_policy(data, Normal.of(rng.uniform(low, high, data.actions.shape)), None)
    density = is_inside / np.prod(high - low, where=high > low)
    return replace(data, logged_target_probs=density, notes=(*data.notes, note))
