"""The linear-quadratic regulator, in which a linear policy's value is known exactly."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from opelab.data.arrays import Array, Floats
from opelab.envs.batched import BatchedEnv, Dynamics, Outcomes
from opelab.policies import Gaussian, LinearScores


class LinearQuadratic(Dynamics):
    """s' = A s + B a + noise, from a standard normal start. A step pays -(s's + cost a'a)."""

    def __init__(self, a: Floats, b: Floats, noise: float, cost: float) -> None:
        self.a, self.b, self.noise, self.cost = a, b, noise, cost

    def start(self, n_episodes: int, rng: np.random.Generator) -> Floats:
        return rng.standard_normal((n_episodes, len(self.a)))

    def advance(self, states: Floats, actions: Array, rng: np.random.Generator) -> Outcomes:
        rewards = -np.sum(states**2, axis=1) - self.cost * np.sum(actions**2, axis=1)
        reached = (
            states @ self.a.T + actions @ self.b.T + self.noise * rng.normal(size=states.shape)
        )
        return Outcomes(reached, rewards, np.zeros(len(states), dtype=bool))

    def exact_value(self, policy: object, gamma: float, horizon: int) -> float | None:
        """Under a = K s + noise the states stay normal about 0, so their covariance is enough."""
        mean, std = (policy.mean, policy.std) if type(policy) is Gaussian else (policy, 0.0)
        if type(mean) is not LinearScores:
            return None
        gain, identity = mean.weights, np.eye(len(self.a))
        variances = np.broadcast_to(np.square(std), len(gain))
        closed = self.a + self.b @ gain
        added = self.b * variances @ self.b.T + self.noise**2 * identity
        covariance, value = identity, 0.0
        for step in range(horizon):
            effort = np.trace(gain @ covariance @ gain.T) + variances.sum()
            value -= gamma**step * (np.trace(covariance) + self.cost * effort)
            covariance = closed @ covariance @ closed.T + added
        return float(value)


def feedback(a: ArrayLike, b: ArrayLike, cost: float, share: float) -> LinearScores:
    """That `share` of the best gain over an endless horizon."""
    from scipy.linalg import solve_discrete_are

    a, b = (np.array(x, dtype=np.float64, ndmin=2) for x in (a, b))
    effort = cost * np.eye(b.shape[1])
    to_go = solve_discrete_are(a, b, np.eye(len(a)), effort)
    return LinearScores(-share * np.linalg.solve(effort + b.T @ to_go @ b, b.T @ to_go @ a))


class LQR(BatchedEnv):
    """`a` is (states, states) and `b` (states, actions)."""

    def __init__(
        self, a: ArrayLike, b: ArrayLike, noise: float = 0.3, cost: float = 0.5, horizon: int = 20
    ) -> None:
        a, b = (np.array(x, dtype=np.float64, ndmin=2) for x in (a, b))
        if a.shape != (len(b), len(b)) or b.ndim != 2:
            raise ValueError(f"a must be square, with as many rows as b; not {a.shape}, {b.shape}")
        super().__init__(LinearQuadratic(a, b, noise, cost), horizon)
        self.observation_space, self.action_space = (
            spaces.Box(-np.inf, np.inf, (size,), np.float64) for size in b.shape
        )
