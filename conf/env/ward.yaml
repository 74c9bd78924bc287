# @package _global_
defaults:
  - override /policy_pair: ward
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 12
  scenario:
    _target_: opelab.envs.applied.ward.Ward

gamma: 1.0
lambda: 0.9
n_episodes: 2500
truth_episodes: 400000
