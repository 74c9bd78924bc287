"""The Cressie-Read interval of vw-estimators for each log: LOGS.npz LARGEST_RATIO."""

import json
import sys

import numpy as np
from estimators.bandits.cressieread import Interval

logs, intervals = np.load(sys.argv[1]), []
for ratios, rewards in zip(logs["ratios"], logs["rewards"], strict=True):
    interval = Interval(wmax=float(sys.argv[2]))
    for ratio, reward in zip(ratios.tolist(), rewards.tolist(), strict=True):
        interval.add_example(p_log=1.0, r=reward, p_pred=ratio)
    intervals.append(interval.get(alpha=0.05))
print(json.dumps(intervals))
