_target_: opelab.estimators.Naive
