"""Made-up problems with features, each hard in a way that real logs are.

Each module has the dynamics, and action scores for the logged policy and for a candidate.
"""

from opelab.envs.applied.base import Applied

__all__ = ["Applied"]
