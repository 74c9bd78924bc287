# Two temperatures of the shipped double DQN.
behavior:
  _target_: opelab.policies.Softmax
  q: ${..target.q}
  temperature: 3.0
target:
  _target_: opelab.policies.Softmax
  q:
    _target_: opelab.policies.QNetwork
    weights: mountaincar
  temperature: 1.0
