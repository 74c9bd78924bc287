# Random, and greedy on the shipped double DQN.
behavior:
  _target_: opelab.policies.EpsilonGreedy
  q: ${..target.q}
  epsilon: 1.0
target:
  _target_: opelab.policies.EpsilonGreedy
  q:
    _target_: opelab.policies.QNetwork
    weights: mountaincar
  epsilon: 0.0
