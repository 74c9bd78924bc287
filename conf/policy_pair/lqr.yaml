# Each applies a share of the best linear feedback. A std of 0 is deterministic.
behavior:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.envs.lqr.feedback, a: "${env.a}", b: "${env.b}", cost: "${env.cost}", share: 0.4}
  std: 0.7
target:
  _target_: opelab.policies.Gaussian
  mean: {_target_: opelab.envs.lqr.feedback, a: "${env.a}", b: "${env.b}", cost: "${env.cost}", share: 0.8}
  std: 0.0
