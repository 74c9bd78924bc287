_target_: opelab.estimators.DoublyRobust
q: [mdp, reg, mrdr, fqe, retrace, q_lambda, tree]
normalise: true
