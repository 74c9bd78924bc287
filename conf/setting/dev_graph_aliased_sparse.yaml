# @package _global_
defaults:
  - override /env: toygraph

env: {horizon: 6, stochastic_transitions: true, sparse_rewards: true, aliased: true}
