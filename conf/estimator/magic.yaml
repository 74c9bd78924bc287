_target_: opelab.estimators.MAGIC
q: [mdp, reg, mrdr, fqe, retrace, q_lambda, tree]
J: 25  # a count of evenly spaced steps, or a list such as [-1, 3, inf]
confidence: 0.5
n_resamples: 200
