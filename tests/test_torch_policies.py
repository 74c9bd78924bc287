"""A torch module acts as it would in deployment, and is handed back as it was."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from opelab.policies import EpsilonGreedy, Softmax, as_policy

SEEN = np.random.default_rng(0).normal(size=(6, 3))


class Actor(nn.Sequential):
    def __init__(self):
        torch.manual_seed(0)
        frozen = nn.BatchNorm1d(8).eval()
        layers = nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), frozen, nn.Linear(8, 2)
        super().__init__(*layers, nn.Softmax(dim=1))

    def probabilities(self, seen):
        return self(torch.tensor(seen, dtype=torch.float32)).numpy()


USES = {
    "policy": as_policy,
    "greedy": lambda q: EpsilonGreedy(q, 0.2),
    "softmax": lambda q: Softmax(q, 0.5),
}


def modes(module):
    return [part.training for part in module.modules()]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("as_method", [False, True])
def test_a_module_runs_in_evaluation_mode(use, as_method):
    actor = Actor()
    before, deployed = modes(actor), copy.deepcopy(actor).eval().requires_grad_(False)
    expected = USES[use](lambda seen: deployed.probabilities(seen))(SEEN)
    policy = USES[use](actor.probabilities if as_method else actor)
    assert policy(SEEN) == pytest.approx(expected)
    with torch.inference_mode():
        assert policy(SEEN[:1]) == pytest.approx(expected[:1], abs=1e-6)
    assert modes(actor) == before
    assert not actor[1].running_mean.any()

    with pytest.raises(RuntimeError):
        policy(SEEN[:, :2])
    assert modes(actor) == before


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_module_of_another_precision(dtype):
    expected = as_policy(Actor())(SEEN)
    assert as_policy(Actor().to(dtype))(SEEN[::-1]) == pytest.approx(expected[::-1], abs=0.02)


def test_a_scalar_observation_keeps_its_fraction():
    module = nn.Sequential(nn.Unflatten(0, (-1, 1)), nn.ZeroPad1d((0, 1)))
    assert as_policy(module)(np.array([0.5, 2])).tolist() == [[0.5, 0], [2, 0]]
