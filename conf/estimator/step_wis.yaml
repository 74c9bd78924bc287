_target_: opelab.estimators.ImportanceSampling
stepwise: true
normalise: true
