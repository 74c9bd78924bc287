# Doses by weight with some scatter, and a rule that has most of the insight into the right dose.
behavior:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.envs.applied.dosing.by_weight, _partial_: true}
  std: 18.0
target:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.envs.applied.dosing.blend, _partial_: true, insight: 0.8}
  std: 0.0
