"""SCOPE-RL with continuous actions: scope_rl_control.py LOG.npz SETTINGS_JSON POLICY.npz...

SETTINGS_JSON has `bandwidths` in the actions' units, `fqe` as for d3rlpy_control.py, and optionally
`reward_scale`, `seed`, `marginal` (the arguments of `fit_weights`) and the marginal estimators'
`n_step_pdis`. Prints its version, and for each policy the CPU seconds of each part and every
estimator's value at each bandwidth.
"""

import json
import sys
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from d3rlpy.preprocessing import MinMaxActionScaler
from d3rlpy_control import fqe_arguments, read_log, target_policy, transitions
from scipy.special import erfcx
from scope_rl.ope import CreateOPEInput, OffPolicyEvaluation, continuous
from scope_rl.policy import ContinuousEvalHead
from threadpoolctl import threadpool_limits

BASIC = [
    continuous.DirectMethod,
    continuous.TrajectoryWiseImportanceSampling,
    continuous.PerDecisionImportanceSampling,
    continuous.DoublyRobust,
    continuous.SelfNormalizedTIS,
    continuous.SelfNormalizedPDIS,
    continuous.SelfNormalizedDR,
]
MARGINAL = [
    getattr(continuous, f"{over}Marginal{kind}")
    for over in ("State", "StateAction")
    for kind in ("IS", "SNIS", "DR", "SNDR")
]
EPOCH = 10_000
FINE = 1e9


class Inputs(CreateOPEInput):
    """Its FQE would take time-outs for terminations, and spend its batches on the padding."""

    def build_and_fit_FQE(self, *arguments, **options):
        self.mdp_dataset = self.logged_dataset["transitions"]
        super().build_and_fit_FQE(*arguments, **options)


@contextmanager
def timed(seconds, part):
    start = time.process_time()
    yield
    seconds[part] = time.process_time() - start


def padded(log, policy, reward_scale):
    """After its end an episode stays in a state of its own, and takes the target's action."""
    horizon, ends = int(log["horizon"]), np.flatnonzero(log["terminals"] | log["timeouts"])
    lengths = np.diff(ends, prepend=-1)
    if (log["timeouts"][ends] & (lengths < horizon)).any():
        raise ValueError("SCOPE-RL cannot take an episode that is cut before the horizon")
    real = (np.arange(horizon) < lengths[:, None]).ravel()

    def pad(values, filling):
        whole = np.full((len(real), *values.shape[1:]), filling, dtype=float)
        whole[real] = values
        return whole

    flagged = np.column_stack([log["states"], np.zeros(len(log["states"]), dtype=np.float32)])
    states = pad(flagged, np.eye(flagged.shape[1])[-1]).astype(np.float32)
    targets = policy.predict(states)
    return {
        "n_trajectories": len(ends),
        "step_per_trajectory": horizon,
        "action_type": "continuous",
        "n_actions": None,
        "action_dim": targets.shape[1],
        "state_dim": states.shape[1],
        "behavior_policy": "behavior",
        "dataset_id": 0,
        "state": states,
        "action": pad(log["actions"], targets),
        "reward": pad(log["rewards"] * reward_scale, 0),
        "pscore": np.ones(len(real)),  # CreateOPEInput wants one of these for each step
        "done": np.arange(len(real)) % horizon == horizon - 1,
        "terminal": np.arange(len(real)) % horizon == horizon - 1,
        "real": real,
        "transitions": transitions(log | {"states": flagged}, reward_scale),
    }


def pscores(log, dataset, targets, bandwidth):
    """Such that its kernel over them is a likelihood ratio, and is 1 on the padding.

    Its kernel has the constant of one dimension however many there are, and is a density even at a
    bound, where the behaviour has a mass. Their products over an episode can underflow a double.
    """
    real, actions, unit = dataset["real"], log["actions"], bandwidth * np.sqrt(2 * np.pi)
    at_bound = (actions <= log["low"]) | (actions >= log["high"])
    peak_over_tail = 2 / erfcx(np.abs(actions - targets[real]) / (bandwidth * np.sqrt(2)))
    scores = np.ones(targets.shape, dtype=np.longdouble)
    scores[real] = log["densities"] * np.where(at_bound, peak_over_tail, unit)
    return scores / unit ** (1 / targets.shape[1])


def fit_values(dataset, head, gamma, seed, n_steps, **settings):
    if n_steps % EPOCH:
        raise ValueError(f"SCOPE-RL trains in whole epochs of {EPOCH:,} steps, not {n_steps:,}")
    maker = Inputs(model_args={"fqe": fqe_arguments(n_steps, **settings)}, gamma=gamma)
    (inputs,) = maker.obtain_whole_inputs(
        dataset, [head], require_value_prediction=True, n_steps=n_steps, random_state=seed
    ).values()
    inputs["state_action_value_prediction"][~dataset["real"]] = 0
    return inputs


def fit_weights(dataset, head, gamma, seed, method, n_steps, bandwidth, hidden_dim=100, **learner):
    # CreateOPEInput keeps its gamma from these learners, whose own default is 1.
    learner = {"gamma": gamma, **learner}
    kind = {"dice": "dual", "mwl": "weight"}[method]
    models = {f"state_{kind}": learner, f"state_action_{kind}": learner, "hidden_dim": hidden_dim}
    # This scaler changes nothing, but MWL for states fails without one.
    ones = np.ones(dataset["action_dim"])
    scaler = MinMaxActionScaler(minimum=-ones, maximum=ones)
    maker = Inputs(model_args=models, gamma=gamma, bandwidth=float(bandwidth), action_scaler=scaler)
    (inputs,) = maker.obtain_whole_inputs(
        dataset,
        [head],
        require_weight_prediction=True,
        w_function_method=method,
        n_steps=n_steps,
        random_state=seed,
    ).values()
    return {key: value for key, value in inputs.items() if key.endswith("importance_weight")}


def estimate(log, dataset, inputs, kinds, bandwidth, n_step_pdis=0):
    targets = inputs["evaluation_policy_action"].astype(np.longdouble)
    # OffPolicyEvaluation casts actions to integers, so it gets them in units too fine to matter.
    fine = np.full(dataset["action_dim"], FINE)
    scores = pscores(log, dataset, inputs["evaluation_policy_action"], bandwidth)
    evaluation = OffPolicyEvaluation(
        dataset | {"action": dataset["action"] * FINE, "pscore": scores},
        [kind() for kind in kinds],
        n_step_pdis=n_step_pdis,
        bandwidth=float(bandwidth),
        action_scaler=MinMaxActionScaler(minimum=-fine, maximum=fine),
        disable_reward_after_done=False,  # it would drop the last step's own reward
    )
    inputs = {"target": inputs | {"evaluation_policy_action": targets * FINE}}
    values = evaluation.estimate_policy_value(inputs)["target"]
    return {name: float(value) for name, value in values.items() if name != "on_policy"}


def evaluate(log, policy, bandwidths, fqe, marginal=None, n_step_pdis=0, reward_scale=1.0, seed=0):
    d3rlpy.seed(seed)
    dataset, head = padded(log, policy, reward_scale), ContinuousEvalHead(policy, "target")
    gamma, seconds, values = float(log["gamma"]), {"weights": 0.0}, {}
    with timed(seconds, "fqe"):
        inputs = fit_values(dataset, head, gamma, seed, **fqe)
    if marginal:
        with timed(seconds, "weights"):
            targets = inputs["evaluation_policy_action"]
            scores = pscores(log, dataset, targets, marginal["bandwidth"]).astype(float)
            inputs |= fit_weights(dataset | {"pscore": scores}, head, gamma, seed, **marginal)
    with timed(seconds, "estimators"):
        kinds = BASIC + MARGINAL if marginal else BASIC
        for bandwidth in bandwidths:
            found = estimate(log, dataset, inputs, kinds, bandwidth, n_step_pdis)
            for name, value in found.items():
                values.setdefault(name, {})[bandwidth] = value / reward_scale
    return {"seconds": seconds, "values": values}


def main(log_path, settings, *policy_paths):
    log, settings = read_log(log_path), json.loads(settings)
    policies = {
        Path(path).stem: evaluate(log, target_policy(log, path), **settings)
        for path in policy_paths
    }
    print(json.dumps({"version": version("scope-rl"), "policies": policies}))


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main(*sys.argv[1:])
