"""Maps from a batch of observations to (batch, actions) probabilities, or to continuous actions."""

from opelab.policies.actors import Gaussian, Replay
from opelab.policies.basic import EpsilonGreedy, Fixed, Policy, Softmax, Table
from opelab.policies.coercion import as_policy
from opelab.policies.scores import Controller, LinearScores, QNetwork

__all__ = [
    "Controller",
    "EpsilonGreedy",
    "Fixed",
    "Gaussian",
    "LinearScores",
    "Policy",
    "QNetwork",
    "Replay",
    "Softmax",
    "Table",
    "as_policy",
]
