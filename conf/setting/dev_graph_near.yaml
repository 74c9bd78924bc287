# @package _global_
defaults:
  - override /env: toygraph
  - override /policy_pair: tg1_tg2

env: {horizon: 16, stochastic_transitions: true}
