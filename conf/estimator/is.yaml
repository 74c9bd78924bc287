_target_: opelab.estimators.ImportanceSampling
stepwise: false
normalise: false
