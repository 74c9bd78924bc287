# The log of a training run: every other rung with noise, in turn.
behavior:
  _target_: opelab.policies.Replay
  policies:
    - {_target_: opelab.policies.Gaussian, std: 1.0, mean: {_target_: opelab.policies.Controller, env: pendulum, rung: 1}}
    - {_target_: opelab.policies.Gaussian, std: 1.0, mean: {_target_: opelab.policies.Controller, env: pendulum, rung: 3}}
    - {_target_: opelab.policies.Gaussian, std: 1.0, mean: {_target_: opelab.policies.Controller, env: pendulum, rung: 5}}
    - {_target_: opelab.policies.Gaussian, std: 1.0, mean: {_target_: opelab.policies.Controller, env: pendulum, rung: 7}}
    - {_target_: opelab.policies.Gaussian, std: 1.0, mean: {_target_: opelab.policies.Controller, env: pendulum, rung: 9}}
target:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.policies.Controller, env: pendulum, rung: 8}
  std: 0.0
