# @package _global_
defaults:
  - override /env: acrobot
  - override /function_class: linear

env: {horizon: 150}
n_episodes: 64
truth_episodes: 1000
n_seeds: 10
