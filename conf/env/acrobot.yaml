# @package _global_
defaults:
  - override /policy_pair: acrobot_e50_e10
  - override /function_class: nn

env:
  _target_: opelab.envs.make
  id: Acrobot-v1
  horizon: 200

gamma: 0.99
lambda: 0.9
n_episodes: 128
truth_episodes: 2000
