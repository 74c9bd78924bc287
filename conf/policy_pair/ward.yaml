behavior:
  _target_: opelab.policies.Softmax
  temperature: 0.7
  q: {_target_: opelab.envs.applied.ward.logged, _partial_: true}
target:
  _target_: opelab.policies.EpsilonGreedy
  epsilon: 0.3
  q: {_target_: opelab.envs.applied.ward.candidate, _partial_: true}
