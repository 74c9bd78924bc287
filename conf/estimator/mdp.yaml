_target_: opelab.estimators.MDP
