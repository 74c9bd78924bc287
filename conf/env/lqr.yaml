# @package _global_
defaults:
  - override /policy_pair: lqr
  - override /function_class: auto

env:
  _target_: opelab.envs.LQR
  a: [[0.9, 0.2, 0.0], [0.0, 0.9, 0.2], [-0.1, 0.0, 0.8]]
  b: [[0.3, 0.0], [0.0, 0.2], [0.1, 0.5]]
  noise: 0.3
  cost: 0.5
  horizon: 20

gamma: 0.95
n_episodes: 500
