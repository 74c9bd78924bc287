# @package _global_
defaults:
  - override /policy_pair: dosing
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 1
  scenario:
    _target_: opelab.envs.applied.dosing.Dosing

gamma: 1.0
n_episodes: 5000
truth_episodes: 1000000
