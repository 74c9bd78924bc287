# @package _global_
defaults:
  - override /policy_pair: banners
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 1
  scenario:
    _target_: opelab.envs.applied.banners.Banners

gamma: 1.0
lambda: 0.9
n_episodes: 15000
truth_episodes: 400000
