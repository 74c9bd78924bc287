"""The paper's Toy-Graph (section 4.1)."""

import numpy as np

from opelab.envs.finite import FiniteEnv, FiniteModel

SLIP = 0.25


class ToyGraph(FiniteEnv):
    """Two rows of states. At step t, action 0 leads to state 2t + 1 and action 1 to 2t + 2.

    Entering an odd state pays +1 and an even one -1. The last step ignores the action, pays by
    the parity of the state that it leaves, and enters the absorbing state 2 * horizon - 1.
    With `aliased`, only the step is observed, so the two rows look alike.
    """

    def __init__(
        self,
        horizon: int = 4,
        stochastic_transitions: bool = False,
        stochastic_rewards: bool = False,
        sparse_rewards: bool = False,
        aliased: bool = False,
    ) -> None:
        absorbing = 2 * horizon - 1
        state, action, slipped = np.indices((absorbing + 1, 2, 2 if stochastic_transitions else 1))
        step = (state + 1) // 2
        terminal = step >= horizon - 1
        next_state = np.where(terminal, absorbing, 2 * step + 1 + (action ^ slipped))
        paid = (terminal if sparse_rewards else np.True_) & (state != absorbing)
        slip = SLIP if stochastic_transitions else 0.0
        model = FiniteModel(
            start_probs=np.eye(1, absorbing + 1)[0],
            probs=np.where(slipped, slip, 1 - slip),
            next_states=next_state,
            rewards=paid * np.where(np.where(terminal, state, next_state) % 2, 1.0, -1.0) + 0.0,
            terminal=terminal,
            reward_noise=paid.astype(np.float64) if stochastic_rewards else None,
            observations=step[:, 0, 0] if aliased else None,
        )
        super().__init__(model, horizon)
