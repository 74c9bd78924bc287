"""The arrays that opelab and its peers are timed on. It needs numpy alone."""

import numpy as np

N_EPISODES, N_STEPS, N_ACTIONS, GAMMA = 100_000, 100, 2, 0.99


def make_arrays(with_q: bool) -> dict[str, np.ndarray]:
    rng, shape = np.random.default_rng(0), (N_EPISODES, N_STEPS)
    arrays = {"actions": rng.integers(N_ACTIONS, size=shape), "rewards": rng.random(shape)}
    arrays["behavior_probs"] = np.full(shape, 1 / N_ACTIONS)
    probs = arrays["target_probs"] = np.empty((*shape, N_ACTIONS))
    probs[..., 0] = rng.uniform(0.45, 0.55, shape)
    np.subtract(1, probs[..., 0], out=probs[..., 1])
    return arrays | ({"q": rng.random(probs.shape)} if with_q else {})
