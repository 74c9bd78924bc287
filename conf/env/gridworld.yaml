# @package _global_
defaults:
  - override /policy_pair: optimal_e50_e10
  - override /function_class: tabular

env:
  _target_: opelab.envs.GridWorld
  horizon: 40
  slip: 0.2
  pixels: false

gamma: 0.99
lambda: 0.9
n_episodes: 512
