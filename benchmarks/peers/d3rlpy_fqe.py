"""d3rlpy's DiscreteFQE on Mountain Car: d3rlpy_fqe.py LOG.npz POLICY.npz SETTINGS_JSON.

Prints its version, and the estimate against training seconds for each of the settings.
"""

import json
import sys
import time

import d3rlpy
import numpy as np
import torch
from d3rlpy.models import VectorEncoderFactory

CHECK_EVERY = 25


def greedy_policy(dataset, weights):
    algo = d3rlpy.algos.DQNConfig(encoder_factory=VectorEncoderFactory([64, 64])).create()
    algo.build_with_dataset(dataset)
    arrays = [weights[f"{part}{i}"] for i in range(3) for part in ("weight", "bias")]
    arrays[0] = arrays[0] / weights["scale"]
    arrays[1] = arrays[1] - arrays[0] @ weights["centre"]
    for parameter, array in zip(algo.impl.modules.q_funcs.parameters(), arrays, strict=True):
        parameter.data = torch.tensor(array, dtype=torch.float32)
    return algo


def trace(dataset, policy, starts, seconds, **settings):
    d3rlpy.seed(0)
    encoder = VectorEncoderFactory([64, 64])
    config = d3rlpy.ope.FQEConfig(encoder_factory=encoder, gamma=0.99, **settings)
    fqe = d3rlpy.ope.DiscreteFQE(algo=policy, config=config)
    fqe.build_with_dataset(dataset)
    points, spent = [], 0.0
    while spent < seconds:
        start = time.perf_counter()
        for _ in range(CHECK_EVERY):
            fqe.update(dataset.sample_transition_batch(config.batch_size))
        spent += time.perf_counter() - start
        points.append((spent, float(fqe.predict_value(starts, policy.predict(starts)).mean())))
    return {"points": points, "steps_a_second": CHECK_EVERY * len(points) / spent}


def main(log_path, policy_path, settings):
    torch.set_num_threads(1)
    log, weights = dict(np.load(log_path)), dict(np.load(policy_path))
    # Its scaler would not reach the policy, so both are given standardised observations.
    mean, spread = log["observations"].mean(axis=0), log["observations"].std(axis=0)
    log["observations"] = (log["observations"] - mean) / spread
    weights["centre"], weights["scale"] = (
        (weights["centre"] - mean) / spread,
        weights["scale"] / spread,
    )
    dataset = d3rlpy.dataset.MDPDataset(**log)
    policy = greedy_policy(dataset, weights)
    starts = np.array([episode.observations[0] for episode in dataset.episodes])
    runs = [trace(dataset, policy, starts, **one) for one in json.loads(settings)]
    print(json.dumps({"version": d3rlpy.__version__, "runs": runs}))


if __name__ == "__main__":
    main(*sys.argv[1:])
