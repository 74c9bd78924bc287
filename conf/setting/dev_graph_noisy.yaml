# @package _global_
defaults:
  - override /env: toygraph

env: {horizon: 12, stochastic_rewards: true}
