"""What gives action probabilities: a map from a batch of observations to (batch, actions)."""

from opelab.policies.basic import EpsilonGreedy, Fixed, Policy, Softmax, Table
from opelab.policies.coercion import as_policy
from opelab.policies.scores import LinearScores, QNetwork

__all__ = [
    "EpsilonGreedy",
    "Fixed",
    "LinearScores",
    "Policy",
    "QNetwork",
    "Softmax",
    "Table",
    "as_policy",
]
