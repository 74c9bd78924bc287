# @package _global_
defaults:
  - override /policy_pair: machine
  - override /function_class: auto

env:
  _target_: opelab.envs.applied.Applied
  horizon: 60
  scenario:
    _target_: opelab.envs.applied.machine.Machine

gamma: 1.0
lambda: 0.9
n_episodes: 600
truth_episodes: 400000
