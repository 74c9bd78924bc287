behavior:
  _target_: opelab.policies.Softmax
  temperature: 0.8
  q: {_target_: opelab.envs.applied.stock.logged, _partial_: true}
target:
  _target_: opelab.policies.Softmax
  temperature: 0.5
  q: {_target_: opelab.envs.applied.stock.candidate, _partial_: true}
