# Jiang and Li's recursion unrolls to DR's sum, so one class serves both.
_target_: opelab.estimators.DoublyRobust
q: [mdp, reg, mrdr, fqe, retrace, q_lambda, tree]
normalise: false
