# @package _global_
defaults:
  - override /policy_pair: tmc0_tmc1
  - override /function_class: tabular

env:
  _target_: opelab.envs.ToyMC
  horizon: 250

gamma: 0.99
lambda: 0.9
n_episodes: 1024
