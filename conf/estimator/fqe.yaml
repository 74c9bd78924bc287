_target_: opelab.estimators.FQE
