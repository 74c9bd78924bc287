"""Importance sampling, direct methods, their hybrids, and density ratios."""

from opelab.estimators.base import DirectMethod, Estimator
from opelab.estimators.density_ratio import IH
from opelab.estimators.doubly_robust import DoublyRobust
from opelab.estimators.fqe import FQE
from opelab.estimators.importance import ImportanceSampling, Naive
from opelab.estimators.magic import MAGIC
from opelab.estimators.mdp import MDP
from opelab.estimators.mrdr import MRDR
from opelab.estimators.problem import Problem
from opelab.estimators.reg import Reg
from opelab.estimators.results import Estimate, QFunction
from opelab.estimators.shrinkage import DoublyRobustShrinkage, Switch
from opelab.estimators.state_action import DoubleRL, StateActionRatio
from opelab.estimators.status import NoEstimate
from opelab.estimators.traces import QLambda, Retrace, TreeBackup

__all__ = [
    "FQE",
    "IH",
    "MAGIC",
    "MDP",
    "MRDR",
    "DirectMethod",
    "DoubleRL",
    "DoublyRobust",
    "DoublyRobustShrinkage",
    "Estimate",
    "Estimator",
    "ImportanceSampling",
    "Naive",
    "NoEstimate",
    "Problem",
    "QFunction",
    "QLambda",
    "Reg",
    "Retrace",
    "StateActionRatio",
    "Switch",
    "TreeBackup",
]
