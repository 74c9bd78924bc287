# Noisy versions of the best policy, for any environment with a P table.
behavior:
  _target_: opelab.policies.EpsilonGreedy
  q: ${..target.q}
  epsilon: 0.5
target:
  _target_: opelab.policies.EpsilonGreedy
  q:
    _target_: opelab.envs.optimal_q
    env: ${env}
  epsilon: 0.1
