_target_: opelab.estimators.StateActionRatio
