_target_: opelab.estimators.DoubleRL
n_folds: 4
