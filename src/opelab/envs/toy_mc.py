"""The paper's Toy Mountain Car (section 4.2)."""

import numpy as np

from opelab.envs.finite import FiniteEnv, FiniteModel

START, GOAL = 10, 21


class ToyMC(FiniteEnv):
    """A walk on states 0 to 20 from the middle. Action 1 goes right; state 21 pays +1 and ends."""

    def __init__(self, horizon: int = 250) -> None:
        state, action, _ = np.indices((GOAL + 1, 2, 1))
        next_state = np.where(state == GOAL, GOAL, np.maximum(state + 2 * action - 1, 0))
        model = FiniteModel(
            start_probs=np.eye(GOAL + 1)[START],
            probs=np.ones(state.shape),
            next_states=next_state,
            rewards=((next_state == GOAL) & (state != GOAL)).astype(np.float64),
            terminal=next_state == GOAL,
        )
        super().__init__(model, horizon)
