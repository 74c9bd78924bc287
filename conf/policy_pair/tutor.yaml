behavior:
  _target_: opelab.policies.Softmax
  temperature: 1.0
  q: {_target_: opelab.envs.applied.tutor.logged, _partial_: true}
target:
  _target_: opelab.policies.Softmax
  temperature: 1.0
  q: {_target_: opelab.envs.applied.tutor.candidate, _partial_: true}
