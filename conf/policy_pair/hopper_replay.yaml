# The log of a training run: every other rung with noise, in turn.
behavior:
  _target_: opelab.policies.Replay
  policies:
    - {_target_: opelab.policies.Gaussian, std: 0.3, mean: {_target_: opelab.policies.Controller, env: hopper, rung: 1}}
    - {_target_: opelab.policies.Gaussian, std: 0.3, mean: {_target_: opelab.policies.Controller, env: hopper, rung: 3}}
    - {_target_: opelab.policies.Gaussian, std: 0.3, mean: {_target_: opelab.policies.Controller, env: hopper, rung: 5}}
    - {_target_: opelab.policies.Gaussian, std: 0.3, mean: {_target_: opelab.policies.Controller, env: hopper, rung: 7}}
    - {_target_: opelab.policies.Gaussian, std: 0.3, mean: {_target_: opelab.policies.Controller, env: hopper, rung: 9}}
target:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.policies.Controller, env: hopper, rung: 8}
  std: 0.0
