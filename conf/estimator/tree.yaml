_target_: opelab.estimators.TreeBackup
lam: ${lambda}
