# @package _global_
defaults:
  - /experiment/estimators/paper
  - override /env: toygraph
  - override /policy_pair: tg0_tg2

env:
  horizon: 4
  stochastic_transitions: true
