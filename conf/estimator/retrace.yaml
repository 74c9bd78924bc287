_target_: opelab.estimators.Retrace
lam: ${lambda}
