"""d3rlpy's FQE with continuous actions: d3rlpy_control.py LOG.npz SETTINGS_JSON POLICY.npz...

SETTINGS_JSON is a list. Each has `n_steps`, and optionally `reward_scale`, `seed` and the other
arguments of `fqe_arguments`. Prints its version, and for each of the settings and each policy the
steps, training CPU seconds and estimate at 20 checkpoints.
"""

import json
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from d3rlpy.models import VectorEncoderFactory
from d3rlpy.optimizers import AdamFactory, CosineAnnealingLRFactory
from threadpoolctl import threadpool_limits

CHECKPOINTS = 20


def read_log(path):
    """With `states`, the standardised observations: d3rlpy's scaler would not reach the policy."""
    log = dict(np.load(path))
    seen = log["observations"].astype(float)
    log["mean"], log["spread"] = seen.mean(axis=0), seen.std(axis=0)
    log["spread"][log["spread"] == 0] = 1
    log["states"] = ((seen - log["mean"]) / log["spread"]).astype(np.float32)
    log["terminals"] = log["terminals"].astype(bool)
    log["timeouts"] = log["timeouts"].astype(bool) & ~log["terminals"]
    return log


def transitions(log, reward_scale):
    return d3rlpy.dataset.MDPDataset(
        log["states"],
        log["actions"].astype(np.float32),
        (log["rewards"] * reward_scale).astype(np.float32),
        log["terminals"],
        log["timeouts"],
        action_space=d3rlpy.ActionSpace.CONTINUOUS,
    )


def target_policy(log, path):
    weights, width = dict(np.load(path)), len(log["mean"])

    def act(observations):
        values = (observations - weights["centre"]) / weights["scale"]
        for i in range(sum(name.startswith("weight") for name in weights)):
            values = np.maximum(values, 0) if i else values
            values = values @ weights[f"weight{i}"].T + weights[f"bias{i}"]
        return values.clip(log["low"], log["high"])

    def best_action(states):
        observations = states.numpy()[:, :width] * log["spread"] + log["mean"]
        return torch.tensor(act(observations), dtype=torch.float32)

    # Its own actors all end in tanh, so no weights could make one clip as the target does.
    algo = d3rlpy.algos.DDPGConfig().create()
    algo.create_impl((width,), log["actions"].shape[1])
    algo.impl.inner_predict_best_action = best_action
    expected = act(log["observations"].astype(float))
    np.testing.assert_allclose(algo.predict(log["states"]), expected, rtol=0, atol=1e-5)
    return algo


def fqe_arguments(n_steps, hidden_units=(64, 64), activation="relu", cosine=False, **others):
    """For FQEConfig. `others` are its own: learning_rate, batch_size, target_update_interval."""
    schedule = CosineAnnealingLRFactory(n_steps) if cosine else None
    return {
        "encoder_factory": VectorEncoderFactory(list(hidden_units), activation=activation),
        "optim_factory": AdamFactory(lr_scheduler_factory=schedule),
        **others,
    }


def trace(log, policy, n_steps, reward_scale=1.0, seed=0, **settings):
    d3rlpy.seed(seed)
    dataset = transitions(log, reward_scale)
    config = d3rlpy.ope.FQEConfig(gamma=float(log["gamma"]), **fqe_arguments(n_steps, **settings))
    fqe = d3rlpy.ope.FQE(algo=policy, config=config)
    fqe.build_with_dataset(dataset)
    starts = np.array([episode.observations[0] for episode in dataset.episodes])
    points, spent = [], 0.0
    for checkpoint in range(1, CHECKPOINTS + 1):
        start = time.process_time()
        while fqe.grad_step < n_steps * checkpoint // CHECKPOINTS:
            fqe.update(dataset.sample_transition_batch(config.batch_size))
        spent += time.process_time() - start
        value = fqe.predict_value(starts, policy.predict(starts)).mean()
        points.append((fqe.grad_step, spent, float(value) / reward_scale))
    return points


def main(log_path, settings, *policy_paths):
    log = read_log(log_path)
    policies = {Path(path).stem: target_policy(log, path) for path in policy_paths}
    runs = [
        {name: trace(log, policy, **one) for name, policy in policies.items()}
        for one in json.loads(settings)
    ]
    print(json.dumps({"version": d3rlpy.__version__, "runs": runs}))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main(*sys.argv[1:])
