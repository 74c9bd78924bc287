"""A slippery gridworld, seen as a state number or as pixels."""

import numpy as np

from opelab.envs.finite import FiniteEnv, FiniteModel

MAP = [
    "S.......",
    "...o....",
    ".o...o..",
    "...o....",
    ".....o..",
    "..o....o",
    "....o...",
    ".o.....G",
]
REWARDS = {"S": -0.01, ".": -0.01, "o": -0.5, "G": 1.0}  # for entering a square
SHADES = {"S": 0, ".": 0, "o": 80, "G": 160}
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])  # up, right, down, left


class GridWorld(FiniteEnv):
    """Walk from S to G around the puddles. With chance `slip` a step goes to one side instead.

    With `pixels` the observation is a 16 x 16 grey image, with the walker in white.
    """

    def __init__(self, horizon: int = 40, slip: float = 0.2, pixels: bool = False) -> None:
        if not 0 <= slip <= 1:
            raise ValueError(f"slip must be from 0 to 1, not {slip}")
        squares, size = "".join(MAP), len(MAP)
        state, action, branch = np.indices((size * size, 4, 3))
        move = MOVES[(action + branch - 1) % 4]
        row, column = (
            np.clip(x + move[..., i], 0, size - 1) for i, x in enumerate(divmod(state, size))
        )
        next_state = row * size + column
        shades = np.array([SHADES[square] for square in squares], dtype=np.uint8)
        images = np.where(np.eye(size * size, dtype=bool), np.uint8(255), shades)
        images = images.reshape(-1, 1, size, size).repeat(2, axis=2).repeat(2, axis=3)
        model = FiniteModel(
            start_probs=np.eye(size * size)[squares.index("S")],
            probs=np.where(branch == 1, 1 - slip, slip / 2),
            next_states=next_state,
            rewards=np.array([REWARDS[square] for square in squares])[next_state],
            terminal=next_state == squares.index("G"),
            observations=images if pixels else None,
        )
        super().__init__(model, horizon)
