# @package _global_
defaults:
  - override /policy_pair: tutor
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 10
  scenario:
    _target_: opelab.envs.applied.tutor.Tutor

gamma: 1.0
lambda: 0.9
n_episodes: 3000
truth_episodes: 400000
