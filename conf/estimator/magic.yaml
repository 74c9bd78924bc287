_target_: opelab.estimators.MAGIC
q: ${q}
J: 25  # auto, a count of evenly spaced steps, or a list such as [-1, 3, inf]
confidence: 0.5
n_resamples: 200
