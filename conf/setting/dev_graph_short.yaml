# @package _global_
defaults:
  - override /env: toygraph

env: {horizon: 4, stochastic_transitions: true}
