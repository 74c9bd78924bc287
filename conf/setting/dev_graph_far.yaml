# @package _global_
defaults:
  - override /env: toygraph

env: {horizon: 16, stochastic_transitions: true}
