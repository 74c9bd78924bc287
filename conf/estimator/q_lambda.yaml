_target_: opelab.estimators.QLambda
lam: ${lambda}
