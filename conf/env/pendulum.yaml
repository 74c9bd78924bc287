# @package _global_
defaults:
  - override /policy_pair: pendulum
  - override /function_class: auto

env:
  _target_: opelab.envs.make
  id: Pendulum-v1
  horizon: 200

gamma: 0.98
n_episodes: 250
truth_episodes: 100000
