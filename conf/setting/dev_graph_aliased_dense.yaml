# @package _global_
defaults:
  - override /env: toygraph

env: {horizon: 8, stochastic_transitions: true, aliased: true}
