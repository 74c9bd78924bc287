# Rungs run from the worst controller at 0 to the best at 9. A std of 0 is deterministic.
behavior:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.policies.Controller, env: hopper, rung: 5}
  std: 0.3
target:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.policies.Controller, env: hopper, rung: 8}
  std: 0.0
