# Push the cart the way that the pole is falling.
behavior:
  _target_: opelab.policies.EpsilonGreedy
  q: ${..target.q}
  epsilon: 0.7
target:
  _target_: opelab.policies.EpsilonGreedy
  q:
    _target_: opelab.policies.LinearScores
    weights: [[0, 0, 0, 0], [0.02, 0.1, 1, 0.5]]
  epsilon: 0.3
