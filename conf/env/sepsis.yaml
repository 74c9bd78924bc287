# @package _global_
defaults:
  - override /policy_pair: clinicians_tilted
  - override /function_class: tabular

env:
  _target_: opelab.envs.sepsis.Sepsis
  horizon: 100

gamma: 1.0
lambda: 0.9
n_episodes: 5000
