_target_: opelab.estimators.MRDR
ridge: 1.0e-3
centre: true
