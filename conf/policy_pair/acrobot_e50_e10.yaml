# Pump energy: turn the elbow the way that it is swinging.
behavior:
  _target_: opelab.policies.EpsilonGreedy
  q: ${..target.q}
  epsilon: 0.5
target:
  _target_: opelab.policies.EpsilonGreedy
  q:
    _target_: opelab.policies.LinearScores
    weights: [[0, 0, 0, 0, 0.5, -1], [0, 0, 0, 0, 0, 0], [0, 0, 0, 0, -0.5, 1]]
  epsilon: 0.1
