_target_: opelab.estimators.Reg
