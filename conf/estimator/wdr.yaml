_target_: opelab.estimators.DoublyRobust
q: ${q}
normalise: true
