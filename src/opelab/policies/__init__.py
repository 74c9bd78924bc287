"""What gives action probabilities: a map from a batch of observations to (batch, actions)."""

from opelab.policies.basic import EpsilonGreedy, Fixed, Policy, Softmax, Table
from opelab.policies.coercion import as_policy

__all__ = ["EpsilonGreedy", "Fixed", "Policy", "Softmax", "Table", "as_policy"]
