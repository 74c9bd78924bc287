# @package _global_
defaults:
  - override /policy_pair: stock
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 28
  scenario:
    _target_: opelab.envs.applied.stock.Stock

gamma: 0.98
lambda: 0.9
n_episodes: 600
truth_episodes: 400000
