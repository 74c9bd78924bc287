# @package _global_
defaults:
  - override /policy_pair: tg0_tg2
  - override /function_class: tabular

env:
  _target_: opelab.envs.ToyGraph
  horizon: 4
  stochastic_transitions: false
  stochastic_rewards: false
  sparse_rewards: false
  aliased: false

gamma: 0.98
lambda: 1.0
n_episodes: 1024
